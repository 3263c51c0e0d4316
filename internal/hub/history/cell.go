package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// A Cell is the counts of all nodes for some time. It never changes.
type Cell struct {
	// Tallies may lack their indexes, so they can only be merged into others.
	Tallies *tally.Summary
	Places  []Place
	// Lost are the times of which a part could not be kept.
	Lost []timespan.Span
}

// Where is a node, or a pool of them.
type Where struct {
	Name string
	Pool bool
}

// A Place is what a cell keeps apart for one of those.
type Place struct {
	Where
	// Tallies have no names. They are nil for a pool.
	Tallies    *tally.Summary
	Ledger     ledger.Ledger
	Mismatches []snapshot.AnswerMismatch
}

func (c *Cell) valid() bool {
	return c.Tallies.Valid() && !slices.ContainsFunc(c.Places, func(p Place) bool { return p.Tallies != nil && !p.Tallies.Valid() || !p.Ledger.Valid() })
}

// coarsen halves a large cluster's cell before it is shared. What goes says little: the last digits of names'
// times, and the order in which a pool's nodes pushed within a minute.
func (c *Cell) coarsen(width time.Duration) {
	c.Tallies.Coarsen()
	for i, p := range c.Places {
		if p.Pool && width <= time.Minute {
			c.Places[i].Ledger = p.Ledger.JoinSenders()
		}
	}
}

// A Sum is a cell in the making.
type Sum struct {
	tallies *tally.Summary
	places  map[Where]*placeSum
	lost    []timespan.Span
}

type placeSum struct {
	tallies    *tally.Summary
	ledger     ledger.Sum
	mismatches map[mismatchKey]snapshot.AnswerMismatch
}

// A mismatch is a state, of which the latest counts.
type mismatchKey struct {
	name     string
	upstream bool
	began    int64
}

const maxMismatches, maxLost = 64, 64

// NewSum returns an empty one.
func NewSum() *Sum {
	return &Sum{tallies: tally.New(tally.HistoryLimits), places: map[Where]*placeSum{}}
}

func (s *Sum) place(where Where) *placeSum {
	p := s.places[where]
	if p == nil {
		p = &placeSum{mismatches: map[mismatchKey]snapshot.AnswerMismatch{}}
		if s.places[where] = p; !where.Pool {
			p.tallies = tally.New(tally.AgentLimits)
		}
	}
	return p
}

// AddBucket takes one of a node's. It neither changes nor keeps it.
func (s *Sum) AddBucket(where Where, b *snapshot.Bucket) {
	s.tallies.Absorb(b.Tallies)
	if p := s.place(where); where.Pool {
		p.ledger.Pool(b.Ledger)
	} else {
		p.ledger.Add(b.Ledger)
		p.tallies.Absorb(b.Tallies.Nameless())
	}
}

// Add takes a cell. Of its tallies, it takes the workloads that satisfy keep, which may be nil.
func (s *Sum) Add(c *Cell, keep func(*tally.Workload) bool) {
	absorb := func(to, from *tally.Summary) {
		if keep != nil {
			from = from.Only(keep)
		}
		to.Absorb(from)
	}
	absorb(s.tallies, c.Tallies)
	for i := range c.Places {
		from := &c.Places[i]
		p := s.place(from.Where)
		if p.ledger.Add(from.Ledger); p.tallies != nil && from.Tallies != nil {
			absorb(p.tallies, from.Tallies)
		}
		p.addMismatches(from.Mismatches)
	}
	for _, span := range c.Lost {
		s.lost = addLost(s.lost, span)
	}
}

func addLost(lost []timespan.Span, span timespan.Span) []timespan.Span {
	for i := range lost {
		if lost[i].Widen(widths[0]).Overlaps(span) || i == maxLost-1 {
			lost[i] = lost[i].Union(span)
			return lost
		}
	}
	return append(lost, span)
}

func (p *placeSum) addMismatches(all []snapshot.AnswerMismatch) {
	for _, m := range all {
		// A corrected clock may have moved it by a moment.
		key := mismatchKey{m.Name, m.Upstream, m.Said().First.Second() / 10}
		known, isKnown := p.mismatches[key]
		if !isKnown && len(p.mismatches) < maxMismatches || isKnown && !known.Settled && m.Said().Last >= known.Said().Last {
			p.mismatches[key] = m
		}
	}
}

// fitted uses up the ledger of a place.
func (s *Sum) fitted(where Where) ledger.Ledger {
	entries, folded := s.places[where].ledger.Ledger().Fit(limitsFor(where, len(s.places)))
	s.tallies.Capture.EvictedPaths += folded
	return entries
}

func (s *Sum) fit() {
	for where, p := range s.places {
		entries := s.fitted(where)
		p.ledger = ledger.Sum{}
		p.ledger.Add(entries)
	}
}

// Cell returns the sum, and uses it up.
func (s *Sum) Cell() *Cell {
	c := &Cell{Tallies: s.tallies, Lost: s.lost}
	for where, p := range s.places {
		mismatches := slices.SortedFunc(maps.Values(p.mismatches), func(a, b snapshot.AnswerMismatch) int {
			return cmp.Or(timespan.Compare(a.Said(), b.Said()), cmp.Compare(a.Name, b.Name))
		})
		c.Places = append(c.Places, Place{where, p.tallies, s.fitted(where), mismatches})
	}
	slices.SortFunc(c.Places, func(a, b Place) int { return cmp.Compare(a.Name, b.Name) })
	return c
}

// limitsFor shares among a cell's places what a diagnosis can judge in a fraction of a second.
func limitsFor(where Where, places int) ledger.Limits {
	const entries, runs = 1 << 16, 1 << 16
	most, least := ledger.FileLimits, ledger.BriefLimits
	if where.Pool {
		return ledger.Limits{Entries: 2 * most.Entries, Zones: most.Zones, Runs: most.Runs}
	}
	share := func(all, least, most int) int { return min(max(all/places, least), most) }
	return ledger.Limits{
		Entries: share(entries, least.Entries, most.Entries), Zones: share(entries/32, ledger.AgentLimits.Zones, most.Zones), Runs: share(runs, least.Runs, most.Runs),
	}
}
