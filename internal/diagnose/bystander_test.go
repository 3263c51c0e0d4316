package diagnose_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// redirect has a lookup ask another Service, in which one replica stands for the first and the next for the rest.
func redirect(l *analyze.Lookup, service, replica netip.Addr) {
	for _, step := range l.Steps {
		for i := range step.Queries {
			q := &step.Queries[i]
			if q.Asked = service; q.Server == kit.Replica(0) {
				q.Server = replica
			} else {
				q.Server = replica.Next()
			}
		}
	}
}

// Two servers fail at once, as on a starved node. One is a mail relay's own, which nobody else asks.
func TestAServersVictimsAreItsOwnClients(t *testing.T) {
	random, s, own := rand.New(rand.NewPCG(1, 1)), store.NewRecorded("node"), netip.MustParseAddr("10.245.9.9")
	for i := range 20_000 {
		at, client := time.Duration(i)*10*time.Millisecond, "relay"
		if i%10 == 0 {
			client = "web"
		}
		l := kit.Walk("api.example.com", random, func(server netip.Addr) bool { return at > time.Minute && server == kit.Replica(0) })
		if client == "relay" {
			redirect(l, netip.MustParseAddr("10.96.9.9"), own)
		}
		l.Start = kit.Epoch.Add(at)
		s.AddLookups(snapshot.Lookup{Client: kit.Client(client), Lookup: l})
	}
	s.Cover(kit.Epoch, kit.Epoch.Add(200*time.Second))
	snap := s.Snapshot(store.Question{}, kit.Epoch)
	snap.Live = true
	var got []string
	for _, f := range kit.Serious(diagnose.Diagnose(snapshot.NewSet(snap), nil, 0).Servers) {
		got = append(got, fmt.Sprint(f.ID, f.Servers, f.Affected))
	}
	slices.Sort(got)
	kit.Equal(t, "faults", []string{"server-silent[10.245.0.0] [shop/deployment/web]", "server-silent[10.245.9.9] [shop/deployment/relay]"}, got)
}
