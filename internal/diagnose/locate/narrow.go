package locate

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// tie is the difference in evidence that rounding can make.
const tie = 1e-6

// narrow returns the slice that best tells the failures of a span from its good trials.
func (s *search) narrow(span timespan.Span) (best candidate) {
	most := -1.0
	for _, t := range s.tables {
		c, gains := candidate{table: t, span: span}, map[Dim]float64{}
		for len(c.slice) < maxTerms {
			term, gain := s.bestTerm(c)
			if gain <= 0 {
				break
			}
			c.slice, gains[term.Dim] = append(c.slice, term), gain
		}
		c.slice = s.withoutIdleTerms(c)
		total := 0.0
		for _, term := range c.slice {
			total += gains[term.Dim]
		}
		if total > most+tie {
			best, most = c, total
		}
	}
	return s.measured(best)
}

// withoutIdleTerms drops those that, given the later ones, leave out a part which fares no better, or list values to no end.
// An early term can describe a pattern in the noise, which among millions of trials is clearer than a small fault.
func (s *search) withoutIdleTerms(c candidate) Slice {
	for i := len(c.slice) - 2; i >= 0; i-- {
		wider := slices.Delete(slices.Clone(c.slice), i, i+1)
		in := s.sample(c.table, c.slice, c.span)
		out := s.sample(c.table, wider, c.span).minus(in)
		if in.Rate() < standsOut*out.Rate() || out.Trials < 1 && len(c.slice[i].Values) > 1 {
			c.slice = wider
		}
	}
	return c.slice
}

func (s *search) measured(c candidate) candidate {
	c.in = s.sample(c.table, c.slice, c.span)
	c.siblings = s.sample(c.table, nil, c.span).minus(c.in)
	return c
}

// bestTerm returns the one that gains most evidence beyond what it costs to state.
func (s *search) bestTerm(c candidate) (best Term, most float64) {
	var all Sample
	var byValue [MaxDims]map[Value]Sample
	for _, dim := range c.table.Dims {
		byValue[dim] = map[Value]Sample{}
	}
	s.visit(c.table, c.slice, func(r *Row, bad float64) {
		if n := r.Count * r.ShareIn(c.span); n > 0 {
			all.add(n, bad)
			for _, dim := range c.table.Dims {
				sum := byValue[dim][r.Place[dim]]
				sum.add(n, bad)
				byValue[dim][r.Place[dim]] = sum
			}
		}
	})
	for _, dim := range c.table.Dims {
		// Trials of no known value say nothing for or against this dimension, but the failures among them are left out.
		samples, known := byValue[dim], all
		if unknown := samples[0]; unknown.Bad == 0 {
			known = all.minus(unknown)
		}
		delete(samples, 0)
		if values, gain := bestValues(samples, known); gain > most+tie && !c.slice.By(dim) {
			best, most = Term{dim, values}, gain
		}
	}
	return best, most
}

// bestValues tries the worst value, the worst two, and so on. The best set is always one of those (Neill, Fast subset scan, 2012).
func bestValues(samples map[Value]Sample, all Sample) (best []Value, most float64) {
	// A term costs the logarithm of the number of sets of its size, and these besides, for the choice of a dimension and a size.
	const termCost, valueCost = 2.5, 1
	ranked := slices.SortedFunc(maps.Keys(samples), func(a, b Value) int {
		return cmp.Or(cmp.Compare(samples[b].Rate(), samples[a].Rate()), cmp.Compare(a, b))
	})
	var in Sample
	cost := termCost
	for i, v := range ranked {
		in, cost = in.Plus(samples[v]), cost+valueCost+math.Log(float64(len(ranked)-i)/float64(i+1))
		if gain := in.StandsOut(all.minus(in)) - cost; gain > most {
			best, most = ranked[:i+1], gain
		}
	}
	return slices.Sorted(slices.Values(best)), most
}
