// Package sizing says how much each DNS server and upstream is asked, and how much it would be without one replica.
//
// It goes by what each server's own node counted in each second, so a replica on a node that was not watched has no row.
// It states a capacity only where it saw one reached.
package sizing

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/cluster"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/hops"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// Sizing is the load on cluster DNS, and on what it forwards to.
type Sizing struct {
	// Replicas have the highest peak first.
	Replicas []Demand `json:"replicas"`
	// Upstreams have a row for each node that asks them, and one for all if there are several.
	Upstreams []Demand `json:"upstreams"`
	// Remarks are about uneven load, peaks, limits and capacity.
	Remarks []string `json:"remarks"`
	// Pressing is set if one of those calls for a change.
	Pressing bool `json:"pressing"`
}

// A Demand is the queries to one address, in a second.
type Demand struct {
	Address netip.Addr `json:"address"`
	// Node is the replica's, or the one that asks the upstream. It is empty for all together.
	Node   string        `json:"node"`
	Mean   float64       `json:"mean_per_second"`
	Peak   uint64        `json:"peak_per_second"`
	PeakAt snapshot.Time `json:"peak_at"`
	// PeakAtLeast is set if Peak adds up loads of which not every second was kept.
	PeakAtLeast bool `json:"peak_at_least,omitempty"`
	// OneLost is with the busiest other replica of its Service gone, or for an upstream that of the node's replicas. It is nil if there is no other.
	OneLost *Estimate `json:"if_one_replica_lost" jsonschema:"nullable"`
	// Limit is a cloud's for this node's queries, if one is known.
	Limit uint64 `json:"limit_per_second,omitempty"`
	// Capacity is there only if the replica was prompt at lower rates, and slow from this one on.
	Capacity float64 `json:"slow_from_per_second,omitempty"`
}

// An Estimate is a mean and a peak that were not measured.
type Estimate struct {
	Mean float64 `json:"mean_per_second"`
	Peak float64 `json:"peak_per_second"`
}

// New returns that of a set.
func New(set *snapshot.Set, account *hops.Account, c *cluster.Cluster) Sizing {
	s, period := Sizing{Replicas: []Demand{}, Upstreams: []Demand{}, Remarks: []string{}}, periodOf(set.Total)
	services := servicesOf(set, account, c)
	growth, growthOnNode := growthWithoutOne(services)
	type way struct {
		addr netip.Addr
		node string
	}
	ways, served := map[way][]*tally.Load{}, map[netip.Addr]bool{}
	for _, l := range set.Total.Loads {
		if l.Role == tally.Serves {
			row := newDemand(l.Addr, l.Node, period, l)
			row.Capacity, row.OneLost = capacity(l.Curve()), row.times(growth[l.LoadKey])
			s.Replicas, served[l.Addr] = append(s.Replicas, row), true
		} else {
			ways[way{l.Addr, l.Node}] = append(ways[way{l.Addr, l.Node}], l)
		}
	}
	byAddr, onAmazon := map[netip.Addr][]*tally.Load{}, isOnAmazon(set)
	for w, loads := range ways {
		row := newDemand(w.addr, w.node, period, loads...)
		if !c.Knows(w.addr) && !served[w.addr] {
			row.Limit = limitOf(w.addr, onAmazon)
		}
		if i := slices.IndexFunc(loads, func(l *tally.Load) bool { return l.Role == tally.Forwards }); i >= 0 {
			forwarded := float64(loads[i].Queries) / float64(queriesOf(loads))
			if factor := growthOnNode[w.node]; factor > 0 {
				row.OneLost = row.times(1 + forwarded*(factor-1))
			}
		} else if row.Limit == 0 {
			continue
		}
		s.Upstreams, byAddr[w.addr] = append(s.Upstreams, row), append(byAddr[w.addr], loads...)
	}
	for addr, loads := range byAddr {
		if slices.ContainsFunc(loads, func(l *tally.Load) bool { return l.Node != loads[0].Node }) {
			s.Upstreams = append(s.Upstreams, newDemand(addr, "", period, loads...))
		}
	}
	for _, rows := range [][]Demand{s.Replicas, s.Upstreams} {
		slices.SortFunc(rows, func(a, b Demand) int {
			return cmp.Or(cmp.Compare(b.Peak, a.Peak), a.Address.Compare(b.Address), cmp.Compare(a.Node, b.Node))
		})
	}
	s.remark(set, services, account, c)
	return s
}

func queriesOf(loads []*tally.Load) (n uint64) {
	for _, l := range loads {
		n += l.Queries
	}
	return n
}

func newDemand(addr netip.Addr, node string, period period, loads ...*tally.Load) Demand {
	row, seconds := Demand{Address: addr, Node: node}, map[int64]uint64{}
	var span timespan.Span
	for _, l := range loads {
		span, row.PeakAtLeast = span.Union(l.Span), row.PeakAtLeast || len(loads) > 1 && l.Bands != nil
		for _, s := range l.Seconds {
			seconds[s.At] += uint64(s.Queries)
		}
	}
	for _, at := range slices.Sorted(maps.Keys(seconds)) {
		if seconds[at] > row.Peak {
			row.Peak, row.PeakAt = seconds[at], snapshot.Time(time.Unix(at, 0))
		}
	}
	row.Mean = float64(queriesOf(loads)) / period.seconds(span)
	return row
}

// A period is a summary's, and the part of it in which anything was asked.
type period struct{ whole, busy timespan.Span }

func periodOf(s *tally.Summary) period {
	p := period{whole: timespan.Of(s.Start, s.End)}
	for _, l := range s.Loads {
		p.busy = p.busy.Union(l.Span)
	}
	return p
}

// A server is taken not to have been there while only others were asked, for this long at either end.
const absence = time.Minute

func (p period) hasLeft(asked timespan.Span) bool { return p.busy.Last.Sub(asked.Last) > absence }

// seconds returns for how long a server was there, given when it was asked.
func (p period) seconds(asked timespan.Span) float64 {
	there := p.whole
	if asked.First.Sub(p.busy.First) > absence {
		there.First = asked.First
	}
	if p.hasLeft(asked) {
		there.Last = asked.Last
	}
	return max(1, there.Duration().Seconds())
}

// times returns nil for a factor of zero.
func (r *Demand) times(factor float64) *Estimate {
	if factor == 0 {
		return nil
	}
	return &Estimate{r.Mean * factor, float64(r.Peak) * factor}
}

// capacity returns the rate from which a server was slow, or zero. A stall is slow at any rate, and a busy server that copes at none.
func capacity(curve []tally.Band) float64 {
	const enough = 5 // seconds on either side
	sum := func(bands []tally.Band) (sum tally.Band) {
		for _, b := range bands {
			sum.Seconds, sum.Slow = sum.Seconds+b.Seconds, sum.Slow+b.Slow
		}
		return sum
	}
	knee := len(curve)
	for knee > 0 && curve[knee-1].Slow*2 > curve[knee-1].Seconds {
		knee--
	}
	below, above := sum(curve[:knee]), sum(curve[knee:])
	if min(below.Seconds, above.Slow) < enough || above.Slow*5 < above.Seconds*4 || below.Slow*5 > below.Seconds {
		return 0
	}
	return float64(curve[knee].Queries) / float64(curve[knee].Seconds)
}
