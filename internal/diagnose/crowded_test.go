package diagnose_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// What a ledger has folded away for want of room must not look like a place of its own.
func TestACrowdedLedgerShowsTheSameFault(t *testing.T) {
	for _, entries := range []int{4096, 1024, 768, 512, 384, 256, 128} {
		random, s := rand.New(rand.NewPCG(1, 1)), store.NewRecorded("node")
		for i := range 30_000 {
			l := kit.Walk("api.example.com", random, func(server netip.Addr) bool { return server == kit.Replica(0) || random.IntN(1000) == 0 })
			l.Start = kit.Epoch.Add(time.Duration(i) * 10 * time.Millisecond)
			s.AddLookups(snapshot.Lookup{Client: kit.Client(fmt.Sprint("w", i%200)), Lookup: l})
		}
		s.Cover(kit.Epoch, kit.Epoch.Add(5*time.Minute))
		snap := s.Snapshot(store.Question{}, kit.Epoch)
		snap.Live = true
		snap.Ledger, _ = snap.Ledger.Fit(ledger.Limits{Entries: entries, Zones: 64, Runs: 8192})
		var got []string
		for _, f := range kit.Serious(diagnose.Diagnose(snapshot.NewSet(snap), nil, 0).Servers) {
			got = append(got, fmt.Sprint(f.ID, " ", f.Where))
		}
		kit.Equal(t, fmt.Sprint("with room for ", entries), []string{"server-silent map[server:10.245.0.0]"}, got)
	}
}
