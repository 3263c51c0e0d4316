package snapshot_test

import (
	"encoding/json"
	"testing"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

func TestCompactSharesOnlyClientsThatAreEqual(t *testing.T) {
	s := snapshot.Snapshot{Timeline: []snapshot.Slice{
		{Paths: []snapshot.Path{{Number: 1, Client: kit.Client("web")}, {Number: 2, Client: kit.Client("api")}, {Pooled: 3}}},
		{Paths: []snapshot.Path{{Number: 1, Client: kit.Client("web")}, {Number: 2, Client: kit.Client("adopted")}, {Number: 1}}},
		{},
	}}
	before := string(kit.Must(json.Marshal(s)))
	s.Compact()
	kit.Equal(t, "snapshot", before, string(kit.Must(json.Marshal(s))))
	kit.Equal(t, "shared", true, s.Timeline[0].Paths[0].Client == s.Timeline[1].Paths[0].Client)
}
