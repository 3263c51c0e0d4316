package locate_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/locate"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

const shelf, colour locate.Dim = 0, 1

// search makes a trial a second, for two hours, at each of ten shelves in each of two colours.
func search(seed uint64, rate func(place locate.Place, at time.Duration) float64) (found []string) {
	random, table := rand.New(rand.NewPCG(seed, 0)), &locate.Table{Dims: []locate.Dim{shelf, colour}}
	var bad []locate.Row
	for i := range locate.Value(20) {
		place := locate.Place{shelf: 1 + i/2, colour: 1 + i%2}
		for minute := time.Duration(0); minute < 2*time.Hour; minute += time.Minute {
			good := locate.Row{Place: place, Span: timespan.Of(kit.Epoch.Add(minute), kit.Epoch.Add(minute+59*time.Second))}
			for at := minute; at < minute+time.Minute; at += time.Second {
				if random.Float64() < rate(place, at) {
					bad = append(bad, locate.Row{Place: place, Span: timespan.Of(kit.Epoch.Add(at), kit.Epoch.Add(at)), Count: 1})
				} else {
					good.Count++
				}
			}
			table.Good = append(table.Good, good)
		}
	}
	for _, f := range locate.Faults(bad, table) {
		slices.SortFunc(f.Slice, func(a, b locate.Term) int { return cmp.Compare(a.Dim, b.Dim) })
		since := func(at timespan.Instant) float64 { return at.Time().Sub(kit.Epoch).Round(10 * time.Minute).Minutes() }
		found = append(found, fmt.Sprint(f.Slice, " ", since(f.Span.First), "-", since(f.Span.Last)))
	}
	slices.Sort(found)
	return found
}

type fault struct {
	shelves     []locate.Value
	colour      locate.Value
	from, until time.Duration
	rate        float64
}

func TestFaults(t *testing.T) {
	const m, noise = time.Minute, 0.001
	for name, c := range map[string]struct {
		faults []fault
		want   []string
	}{
		"only noise":                 {},
		"one value, for a while":     {[]fault{{[]locate.Value{3}, 0, 40 * m, 60 * m, 0.05}}, []string{"[{0 [3]}] 40-60"}},
		"two dimensions":             {[]fault{{[]locate.Value{3}, 2, 40 * m, 60 * m, 0.1}}, []string{"[{0 [3]} {1 [2]}] 40-60"}},
		"most values":                {[]fault{{[]locate.Value{1, 2, 3, 4, 5, 6, 7}, 0, 0, 20 * m, 0.5}}, []string{"[{0 [1 2 3 4 5 6 7]}] 0-20"}},
		"everywhere, all the time":   {[]fault{{nil, 0, 0, 120 * m, 0.02}}, []string{"[] 0-120"}},
		"twice in one place":         {[]fault{{nil, 1, 10 * m, 20 * m, 1}, {nil, 1, 40 * m, 50 * m, 1}}, []string{"[{1 [1]}] 10-20", "[{1 [1]}] 40-50"}},
		"a small one beside a large": {[]fault{{nil, 1, 40 * m, 80 * m, 0.5}, {[]locate.Value{3}, 0, 90 * m, 110 * m, 0.05}}, []string{"[{0 [3]}] 90-110", "[{1 [1]}] 40-80"}},
		"one within a general one":   {[]fault{{[]locate.Value{3}, 0, 40 * m, 60 * m, 0.5}, {nil, 0, 0, 120 * m, 0.02}}, []string{"[] 0-120", "[{0 [3]}] 40-60"}},
	} {
		for seed := range uint64(5) {
			kit.Equal(t, fmt.Sprint(name, ", seed ", seed), c.want, search(seed, func(p locate.Place, at time.Duration) float64 {
				for _, f := range c.faults {
					if (f.shelves == nil || slices.Contains(f.shelves, p[shelf])) && (f.colour == 0 || f.colour == p[colour]) && at >= f.from && at < f.until {
						return f.rate
					}
				}
				return noise
			}))
		}
	}
}

// Among enough trials, noise that has a pattern is clearer than a small fault.
func TestAPatternInTheNoiseIsNoPartOfAFault(t *testing.T) {
	table, span := &locate.Table{Dims: []locate.Dim{shelf, colour}}, timespan.Of(kit.Epoch, kit.Epoch.Add(time.Minute))
	var bad []locate.Row
	for i := range locate.Value(2000) {
		place, failures := locate.Place{shelf: 1 + i/2, colour: 1 + i%2}, float64(i%2*10)
		if place[shelf] == 3 {
			failures = 200
		}
		table.Good = append(table.Good, locate.Row{Place: place, Span: span, Count: 10_000 - failures})
		bad = append(bad, locate.Row{Place: place, Span: span, Count: failures})
	}
	var found []locate.Slice
	for _, f := range locate.Faults(bad, table) {
		found = append(found, f.Slice)
	}
	kit.Equal(t, "slices", "[[{0 [3]}]]", fmt.Sprint(found))
}
