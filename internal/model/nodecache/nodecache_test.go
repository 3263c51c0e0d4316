package nodecache_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/nodecache"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func TestLookupsThatEndOutOfOrderMissNoMoreOften(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var lookups []*analyze.Lookup
		for i := range 600 {
			l := kit.Lookup("db.shop.svc.cozy.local", analyze.NXDomain)
			l.Start = l.Start.Add(time.Duration(i) * 200 * time.Millisecond)
			lookups = append(lookups, l)
		}
		for i := range len(lookups) - 40 {
			if j := i + random.IntN(40); random.IntN(10) == 0 {
				held := lookups[i]
				copy(lookups[i:], lookups[i+1:j+1])
				lookups[j] = held
			}
		}
		var cache nodecache.Cache
		var total tally.CacheReplay
		for _, l := range lookups {
			total.Add(cache.Replay(l, "cozy.local"))
		}
		if total.Misses < 23 || total.Misses > 25 {
			t.Errorf("seed %d: %d misses in two minutes, want one every 5 s", seed, total.Misses)
		}
	}
}

func TestAFloodOfNamesIsCountedAndPasses(t *testing.T) {
	var cache nodecache.Cache
	var total tally.CacheReplay
	for i := range 30_000 {
		total.Add(cache.Replay(kit.Lookup(fmt.Sprint(i, ".cozy.local"), analyze.NXDomain), "cozy.local"))
	}
	// Its sets do not all fill at once.
	if kept := 30_000 - total.Crowded; total.Misses != 30_000 || kept > 2*9984 || kept < 19_000 {
		t.Errorf("the flood: %+v", total)
	}
	l := kit.Lookup("later.cozy.local", analyze.NXDomain)
	l.Start = l.Start.Add(10 * time.Second)
	kit.Equal(t, "afterwards", tally.CacheReplay{Misses: 1}, cache.Replay(l, "cozy.local"))
}
