package locate

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// seed returns the value and the span that stand out most from all trials. If none does, that is
// everywhere, in the span that is most above the floor.
func (s *search) seed() (best candidate, found bool) {
	const bins = 128
	edges := s.edges(nil, bins)
	if edges == nil {
		return best, false
	}
	usual, most := max(Floor, s.sample(s.tables[0], nil, timespan.All).Rate()), s.bar
	try := func(t *Table, slice Slice, bad float64) {
		if bad < MinBad-0.5 || bad*-math.Log(usual) <= most { // not even if all its trials had failed
			return
		}
		if span, in := s.series(t, slice, edges).peak(usual, standsOut); in.Excess(usual) > most+tie {
			best, most = candidate{table: t, slice: slice, span: span}, in.Excess(usual)
		}
	}
	try(s.tables[0], nil, math.Inf(1))
	var tried [MaxDims]bool
	for _, t := range s.tables {
		for _, dim := range t.Dims {
			if tried[dim] {
				continue
			}
			tried[dim] = true
			byValue := s.byValue.of(s.bad, dim)
			for _, v := range slices.Sorted(maps.Keys(byValue)) {
				bad := 0.0
				for _, i := range byValue[v] {
					bad += s.bad[i].Count * s.left[i]
				}
				try(t, Slice{{dim, []Value{v}}}, bad)
			}
		}
	}
	if best.table == nil {
		best.table = s.tables[0]
		best.span, _ = s.series(best.table, nil, edges).peak(Floor, 2)
	}
	return s.measured(best), !best.span.IsZero()
}

// date finds when a slice's fault began and ended. It stays the fault that overlaps the candidate's span.
func (s *search) date(c candidate) candidate {
	const bins = 1024
	edges := s.edges(c.slice, bins)
	if edges == nil || c.in.Bad == 0 {
		return c
	}
	series := s.series(c.table, c.slice, edges)
	// Before and after its fault, a slice fails as it usually does or as its siblings do.
	otherwise := series.sum(0, len(series.bins)).minus(s.sample(c.table, c.slice, c.span.Widen(afterwards)))
	rate := min(c.in.Rate(), maxRate)
	usual := min(max(Floor, c.siblings.Rate(), otherwise.Rate()), rate/standsOut)
	lo, hi := series.bin(c.span.First), series.bin(c.span.Last)+1
	from, to := series.likeliest(lo, hi, rate, usual)
	if from == to {
		return c
	}
	from, to = series.extend(from, to, rate, usual)
	c.span = series.span(series.withoutLulls(from, to, s.bar))
	return s.measured(c)
}

// maxRate keeps one good trial from ruling a fault out.
const maxRate = 0.9

// edges returns those of some bins, which are narrow where a slice has failures. It is nil if there are none.
func (s *search) edges(slice Slice, bins int) (edges []timespan.Instant) {
	var all []timespan.Instant
	for i := range s.byValue.rows(s.bad, slice) {
		if s.left[i] > 0 {
			all = append(all, s.bad[i].First, s.bad[i].Last+1)
		}
	}
	if all == nil {
		return nil
	}
	slices.Sort(all)
	all = slices.Compact(all)
	for i := 0; i < len(all); i += 1 + len(all)/bins {
		edges = append(edges, all[i])
	}
	// A long calm gets bins of its own, however many failures lie around it.
	first, last := all[0], all[len(all)-1]
	for i := range timespan.Instant(bins / 2) {
		if at := first + (last-first)/timespan.Instant(bins/2)*i; len(all) > bins {
			next, _ := slices.BinarySearch(all, at)
			edges = append(edges, all[max(0, next-1)], all[next])
		}
	}
	edges = append(edges, timespan.All.First, last, timespan.Forever)
	slices.Sort(edges)
	return slices.Compact(edges)
}

// A series is a slice's trials in bins of time. Bin i runs from edge i to just before the next.
type series struct {
	edges []timespan.Instant
	bins  []Sample
}

func (s *search) series(t *Table, slice Slice, edges []timespan.Instant) series {
	out := series{edges, make([]Sample, len(edges)-1)}
	// slopes holds by how much the trials for each microsecond change at each edge, so that a long row costs no more than a short one.
	slopes := make([]Sample, len(edges))
	s.visit(t, slice, func(r *Row, bad float64) {
		first, last := out.bin(r.First), out.bin(r.Last)
		if first == last {
			out.bins[first].add(r.Count, bad)
			return
		}
		pace := r.Count / float64(r.Last+1-r.First)
		out.bins[first].add(pace*float64(edges[first+1]-r.First), bad)
		out.bins[last].add(pace*float64(r.Last+1-edges[last]), bad)
		slopes[first+1].add(pace, bad)
		slopes[last].add(-pace, bad)
	})
	var pace Sample
	for i := 1; i < len(out.bins)-1; i++ {
		pace = pace.Plus(slopes[i])
		width := float64(edges[i+1] - edges[i])
		// What rounding leaves of a slope must not pass for trials.
		if part := (Sample{pace.Bad * width, pace.Trials * width}); part.Trials > tie {
			out.bins[i] = out.bins[i].Plus(part)
		}
	}
	return out
}

func (s series) bin(at timespan.Instant) int {
	i, exact := slices.BinarySearchFunc(s.edges, at, cmp.Compare)
	if !exact {
		i--
	}
	return min(max(i, 0), len(s.bins)-1)
}

func (s series) span(from, to int) timespan.Span {
	return timespan.Span{First: s.edges[from], Last: s.edges[to] - 1}
}

func (s series) sum(from, to int) (sum Sample) {
	for _, b := range s.bins[from:to] {
		sum = sum.Plus(b)
	}
	return sum
}

// odds returns the evidence that a bin gives for one rate over another.
func odds(rate, other float64) func(Sample) float64 {
	forBad, forGood := math.Log(rate/other), math.Log((1-rate)/(1-other))
	return func(b Sample) float64 { return b.Bad*forBad + (b.Trials-b.Bad)*forGood }
}

// likeliest returns the stretch, among some bins, that speaks most for one rate over another. This is Kadane's algorithm.
func (s series) likeliest(lo, hi int, rate, other float64) (from, to int) {
	weigh := odds(rate, other)
	var most, sum float64
	for start, i := lo, lo; i < hi; i++ {
		if sum <= tie {
			start, sum = i, 0
		}
		if sum += weigh(s.bins[i]); sum > most+tie {
			from, to, most = start, i+1, sum
		}
	}
	return from, to
}

// extend widens a stretch for as far as that adds to the evidence.
func (s series) extend(from, to int, rate, other float64) (int, int) {
	weigh := odds(rate, other)
	for sum, i := 0.0, from-1; i >= 0; i-- {
		if sum += weigh(s.bins[i]); sum > tie {
			from, sum = i, 0
		}
	}
	for sum, i := 0.0, to; i < len(s.bins); i++ {
		if sum += weigh(s.bins[i]); sum > tie {
			to, sum = i+1, 0
		}
	}
	return from, to
}

// peak returns the span that is most above a usual rate, trying rates from some multiple of that upwards.
func (s series) peak(usual, least float64) (span timespan.Span, in Sample) {
	for rate := usual * least; rate < maxRate*standsOut && usual*least <= maxRate; rate *= standsOut {
		from, to := s.likeliest(0, len(s.bins), min(rate, maxRate), usual)
		if sum := s.sum(from, to); sum.Excess(usual) > in.Excess(usual)+tie {
			span, in = s.span(from, to), sum
		}
	}
	return span, in
}

// withoutLulls parts a stretch where it is calm beyond chance, and keeps the side with more failures.
func (s series) withoutLulls(from, to int, bar float64) (int, int) {
	for {
		all := s.sum(from, to)
		rate := min(all.Rate(), maxRate)
		lo, hi := s.likeliest(from, to, rate/(standsOut*standsOut), rate)
		if lo == hi || s.span(lo, hi).Duration() < minLull || all.minus(s.sum(lo, hi)).StandsOut(s.sum(lo, hi)) < bar {
			return from, to
		}
		if s.sum(from, lo).Bad > s.sum(hi, to).Bad {
			to = lo
		} else {
			from = hi
		}
	}
}
