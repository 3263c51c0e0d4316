// Package locate finds where and when trials fail more than their like. It knows nothing of DNS.
//
// Each trial has a [Place]: a value in each of some dimensions, such as node and server. A [Fault] is a [Slice] of those, in a span
// of time. With 60 failures in 1,500 trials at one server and none in 1,500 at another, it is that server. The search
//
//  1. scans each value of each dimension for the span in which it stands out most,
//  2. narrows all trials of that span down, for as long as the part left out fares clearly better,
//  3. dates the slice on its own series, so that a stray failure hours before does not,
//  4. takes away the slice's excess over its siblings, and begins again.
//
// It fails where two faults look like one: the same time, like rates, and values of one dimension. They are then one fault with two values.
package locate

import (
	"math"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// The thresholds.
const (
	// Floor is the share of trials that may fail anywhere. It is 1% of lookups, at four steps a lookup.
	Floor = 0.0025
	// MinBad failures make a fault. Two can share one cause by accident, as two packets in a full queue do.
	MinBad = 3
	// falseAlarms bounds the chance that a search finds a fault where failures are random and under the floor.
	falseAlarms = 0.01
	// standsOut is how many times more often a slice must fail than its siblings. Like places differ by less, with
	// their load and their clients' habits, and among millions of trials any such difference beats chance.
	standsOut = 4
	// maxTerms bounds a slice, as more would describe single events.
	maxTerms = 3
	// minLull is the shortest calm that parts two faults of one slice.
	minLull = time.Minute
	// afterwards is for how long the trials beside a fault say whether it has ended, and not how its slice usually fares.
	afterwards = 10 * time.Minute
	// maxFaults bounds the work. The worst come first.
	maxFaults = 32
)

// MaxDims bounds the dimensions.
const MaxDims = 11

type (
	// A Dim is a dimension, below [MaxDims].
	Dim uint8
	// A Value is one of a dimension's, which count from one. Zero is unknown, and is in no slice of that dimension.
	Value int32
	// A Place is a value in each dimension.
	Place [MaxDims]Value
)

// A Row is some trials at one place, evenly spread over a span.
type Row struct {
	Place Place
	timespan.Span
	Count float64
}

// A Table has all the good trials, by some of the dimensions. A slice can combine only the dimensions of one table.
// Of two slices that fit as well, the one from the earlier table and dimension wins.
type Table struct {
	Dims []Dim
	Good []Row

	byValue index
}

// A Term allows some values of one dimension, in ascending order.
type Term struct {
	Dim    Dim
	Values []Value
}

// A Slice is the places that satisfy all its terms. With none, it is everywhere.
type Slice []Term

// Has reports whether a place is in the slice.
func (s Slice) Has(p *Place) bool {
	for _, term := range s {
		if _, ok := slices.BinarySearch(term.Values, p[term.Dim]); !ok {
			return false
		}
	}
	return true
}

// By reports whether the slice has a term for any of some dimensions.
func (s Slice) By(dims ...Dim) bool {
	return slices.ContainsFunc(s, func(t Term) bool { return slices.Contains(dims, t.Dim) })
}

// A Fault is a slice that failed too often for a time.
type Fault struct {
	Slice Slice
	Span  timespan.Span
	// Rows are its failures, by their index. No row is in two faults.
	Rows []int
	// During is the slice's trials in the span, and Siblings all others then.
	During, Siblings Sample
	// Around is its trials in the span, widened to a minute if it is shorter. After is those of the next ten minutes.
	Around, After Sample
}

// Faults returns those among some failures, the clearest first.
func Faults(bad []Row, tables ...*Table) (faults []Fault) {
	s := newSearch(bad, tables)
	for range maxFaults {
		c, found := s.next()
		if !found {
			break
		}
		if f, own := s.take(c); own >= MinBad {
			faults = append(faults, f)
		}
	}
	return faults
}

// A search is the failures that are still to be explained.
type search struct {
	tables []*Table
	bad    []Row
	// left is the share of each row that no fault accounts for, and owned says that a fault lists it all the same.
	left  []float64
	owned []bool
	// void is set for those of a fault in which nearly all trials failed. They cannot show how they would have fared without it.
	void    []bool
	byValue index
	// bar is the evidence that a fault needs, given how many slices and spans are tried.
	bar float64
}

func newSearch(bad []Row, tables []*Table) *search {
	s := &search{tables: tables, bad: bad, left: slices.Repeat([]float64{1}, len(bad)), owned: make([]bool, len(bad)), void: make([]bool, len(bad))}
	values, failures := 1.0, 1.0
	for _, t := range tables {
		for _, dim := range t.Dims {
			values += float64(len(s.byValue.of(bad, dim)))
		}
	}
	for i := range bad {
		failures += bad[i].Count
	}
	s.bar = math.Log(values * failures / falseAlarms)
	return s
}

// A candidate is a slice of one table, in a span.
type candidate struct {
	table        *Table
	slice        Slice
	span         timespan.Span
	in, siblings Sample
}

func (s *search) next() (c candidate, found bool) {
	seed, found := s.seed()
	if !found {
		return seed, false
	}
	// The span decides the slice and the slice the span, so each is chosen twice.
	if c = s.date(s.narrow(s.date(s.narrow(seed.span)).span)); s.beatsChance(c) {
		return c, true
	}
	c = s.date(seed)
	return c, s.beatsChance(c)
}

func (s *search) beatsChance(c candidate) bool {
	return c.in.Bad >= MinBad-0.5 && c.in.Excess(Floor) >= s.bar
}

// take makes a fault of a candidate, and counts the failures that no earlier one has.
func (s *search) take(c candidate) (f Fault, own float64) {
	f = Fault{Slice: c.slice, Span: c.span, During: c.in, Siblings: c.siblings}
	f.Around = s.sample(c.table, c.slice, c.span.Widen(max(0, time.Minute-c.span.Duration())/2))
	f.After = s.sample(c.table, c.slice, timespan.Span{First: c.span.Last + 1, Last: c.span.Last.Add(afterwards)})
	remains := min(c.siblings.Rate()/c.in.Rate(), 1.0/standsOut)
	for i := range s.bad {
		if r := &s.bad[i]; r.Overlaps(c.span) && c.slice.Has(&r.Place) {
			if s.left[i] *= remains; c.in.Rate() > maxRate {
				s.left[i], s.void[i] = 0, true
			}
			if !s.owned[i] {
				s.owned[i], f.Rows, own = true, append(f.Rows, i), own+r.Count
			}
		}
	}
	return f, own
}

// visit calls count for each row of a slice, with the share of it that is bad.
func (s *search) visit(t *Table, slice Slice, count func(r *Row, bad float64)) {
	for i := range t.byValue.rows(t.Good, slice) {
		count(&t.Good[i], 0)
	}
	for i := range s.byValue.rows(s.bad, slice) {
		if !s.void[i] {
			count(&s.bad[i], s.left[i])
		}
	}
}

func (s *search) sample(t *Table, slice Slice, span timespan.Span) (sum Sample) {
	s.visit(t, slice, func(r *Row, bad float64) { sum.add(r.Count*r.ShareIn(span), bad) })
	return sum
}
