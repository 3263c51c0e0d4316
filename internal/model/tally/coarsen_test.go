package tally_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A walk inside a cluster takes well under a millisecond, which rounding to a fixed unit would lose on every node.
func TestCoarseDurationsAddUpAtAnyScale(t *testing.T) {
	random, client := rand.New(rand.NewPCG(1, 0)), testkit.Client("web")
	for _, scale := range []time.Duration{400 * time.Microsecond, 100 * time.Millisecond, time.Hour} {
		var exact, coarse time.Duration
		for range 1000 {
			s, d := tally.New(tally.AgentLimits), 1+time.Duration(random.Int64N(int64(scale)))
			w := s.Add(testkit.Lookup("api.example.com", analyze.Answer), client)
			w.Names[0].Delay = d
			s.Coarsen()
			got := w.Names[0].Delay
			if (got - d).Abs() > d/64 {
				t.Fatalf("%s became %s", d, got)
			}
			exact, coarse = exact+d, coarse+got
		}
		if off := math.Abs(float64(coarse)/float64(exact) - 1); off > 0.001 {
			t.Errorf("up to %s: the sum is off by %.2f%%", scale, 100*off)
		}
	}
}
