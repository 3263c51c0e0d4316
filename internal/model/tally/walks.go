package tally

import (
	"math"
	"strings"

	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// MaxNdots is the highest value that resolvers accept.
const MaxNdots = 15

// Walks is what a workload's lookups show about how its resolvers search.
type Walks struct {
	// BareFirst[n] is the change in queries if the names with n dots were asked as written first.
	// BareFirstPast[n] is what a client would add to that if it walks past answers.
	BareFirst, BareFirstPast byDots `json:",omitempty"`
	// PastQueries counts the queries that one family's walk sent after the other's answer.
	PastQueries uint64
	// Past counts the lookups that sent any, of the Telling ones that had the chance.
	Past, Telling uint64
	// Apart counts the lookups whose two families were out of step, of those that Searched.
	Apart, Searched uint64
}

// byDots holds a count for each number of dots in a name, up to the highest that has one.
type byDots []int64

func (b *byDots) add(dots int, n int64) {
	if n != 0 && dots <= MaxNdots {
		*b = append(*b, make([]int64, max(0, dots+1-len(*b)))...)
		(*b)[dots] += n
	}
}

func (b *byDots) merge(o byDots) {
	for dots, n := range o {
		b.add(dots, n)
	}
}

// from returns the sum for names with so many dots or more.
func (b *byDots) from(dots int) (sum int64) {
	for _, n := range (*b)[min(dots, len(*b)):] {
		sum += n
	}
	return sum
}

func (w *Walks) add(l *analyze.Lookup) {
	if len(l.Steps) > 1 {
		w.Searched++
		if l.WalksApart() {
			w.Apart++
		}
	}
	if queries, possible := l.PastAnswer(); possible {
		w.Telling++
		w.Past += uint64(min(queries, 1))
		w.PastQueries += uint64(queries)
	}
	if dots := strings.Count(l.Name, "."); dots > 0 && dots < min(l.Settings.Ndots, MaxNdots+1) {
		f := l.Forecast(dots)
		w.BareFirst.add(dots, int64(f.Queries-l.Queries))
		w.BareFirstPast.add(dots, int64(f.PastAnswer))
	}
}

func (w *Walks) merge(o *Walks) {
	w.BareFirst.merge(o.BareFirst)
	w.BareFirstPast.merge(o.BareFirstPast)
	w.PastQueries += o.PastQueries
	w.Past += o.Past
	w.Telling += o.Telling
	w.Apart += o.Apart
	w.Searched += o.Searched
}

// PastShare returns the share of the workload's lookups that would walk past an answer.
func (w *Walks) PastShare() float64 {
	// Concurrent calls for one name can seem out of step now and then.
	const oneIn = 10
	switch {
	case w.Telling > 0:
		return float64(w.Past) / float64(w.Telling)
	case w.Apart > 0 && w.Apart*oneIn >= w.Searched:
		return 1 // of the clients that walk apart, only Ruby stops
	}
	return 0
}

// Change returns how many queries more, or fewer, the lookups would take under a lower ndots.
func (w *Walks) Change(ndots int) int64 {
	return w.BareFirst.from(ndots) + int64(math.Round(float64(w.BareFirstPast.from(ndots))*w.PastShare()))
}
