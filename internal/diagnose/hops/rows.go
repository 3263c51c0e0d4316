package hops

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A row is one run of one node's ledger.
type row struct {
	node *node
	*ledger.Key
	*ledger.Run
}

func (r row) inside() bool  { return !r.Outside }
func (r row) outside() bool { return r.Outside }
func (r row) late() bool    { return r.Symptom == ledger.Late }
func (r row) errs() bool    { return r.Symptom == ledger.Error }
func (r row) icmp() bool    { return r.Symptom >= ledger.Rejected && r.Symptom <= ledger.Unreachable }
func (r row) lost() bool    { return r.Symptom == ledger.Silence || r.icmp() }

// stuck reports whether a query came into its node and, unlike the good ones, was not seen to go on.
func (r row) stuck() bool { return !r.Has(ledger.Passed) && !r.node.hides[r.Asked] }

// harms includes the harm that is presumed, and hurts only the lookups that the report counts.
func (r row) harms() bool { return r.Effect != ledger.Harmless }
func (r row) hurts() bool { return r.Effect >= ledger.Delayed && r.named() }

// named reports whether its client is in the report's scope.
func (r row) named() bool { return r.Leg == ledger.ClientLeg && r.Sender.Neighbour == 0 }

func (r row) server() netip.Addr     { return r.Server }
func (r row) asked() netip.Addr      { return r.Asked }
func (r row) forwarder() netip.Addr  { return r.Sender.Forwarder }
func (r row) nodeName() string       { return r.node.name }
func (r row) workload() workload.Ref { return r.Sender.Workload }
func (r row) zone() string           { return r.Zone }

// A client is a sender, which is one only together with its node.
type client struct {
	node *node
	ledger.Sender
}

func (r row) client() client { return client{r.node, *r.Sender} }

func having(c ledger.Clue) func(row) bool     { return func(r row) bool { return r.Has(c) } }
func showing(s ledger.Symptom) func(row) bool { return func(r row) bool { return r.Symptom == s } }

// among returns a test for the rows that have one of some values.
func among[T comparable](values []T, of func(row) T) func(row) bool {
	set := make(map[T]bool, len(values))
	for _, v := range values {
		set[v] = true
	}
	return func(r row) bool { return set[of(r)] }
}

func not(test func(row) bool) func(row) bool { return func(r row) bool { return !test(r) } }

type rows []row

// where returns those that pass all of some tests.
func (rs rows) where(tests ...func(row) bool) (kept rows) {
	for _, r := range rs {
		if !slices.ContainsFunc(tests, func(test func(row) bool) bool { return !test(r) }) {
			kept = append(kept, r)
		}
	}
	return kept
}

func (rs rows) split(test func(row) bool) (pass, fail rows) {
	return rs.where(test), rs.where(not(test))
}

func (rs rows) during(span timespan.Span) rows {
	return rs.where(func(r row) bool { return r.Overlaps(span) })
}

// mostly reports whether over half of the events pass a test, and nearlyAll whether nine in ten do. A fault has some strays in its slice.
func (rs rows) mostly(test func(row) bool) bool { return rs.countOf(test)*2 > rs.count() }
func (rs rows) nearlyAll(test func(row) bool) bool {
	return len(rs) > 0 && rs.countOf(test)*10 >= rs.count()*9
}

func (rs rows) countOf(test func(row) bool) (n uint64) {
	for _, r := range rs {
		if test(r) {
			n += r.Count
		}
	}
	return n
}

func (rs rows) count() (n uint64) {
	for _, r := range rs {
		n += r.Count
	}
	return n
}

// in returns how many of the events are within a span.
func (rs rows) in(span timespan.Span) (n float64) {
	for _, r := range rs {
		n += r.In(span)
	}
	return n
}

func (rs rows) span() (span timespan.Span) {
	for _, r := range rs {
		span = span.Union(r.Span)
	}
	return span
}

func (rs rows) meanWait() time.Duration {
	var total time.Duration
	for _, r := range rs {
		total += r.Wait
	}
	return total / time.Duration(max(1, rs.count()))
}

// lull returns the longest time between two events.
func (rs rows) lull() (longest time.Duration) {
	sorted := slices.SortedFunc(slices.Values(rs), func(a, b row) int { return cmp.Compare(a.First, b.First) })
	latest := sorted[0].Last
	for _, r := range sorted {
		longest, latest = max(longest, r.First.Sub(latest)), max(latest, r.Last)
	}
	return longest
}

func counts[T comparable](rs rows, of func(row) T) (values []T, counts map[T]uint64) {
	counts = map[T]uint64{}
	for _, r := range rs {
		v := of(r)
		if counts[v] == 0 {
			values = append(values, v)
		}
		counts[v] += r.Count
	}
	slices.SortStableFunc(values, func(a, b T) int { return cmp.Compare(counts[b], counts[a]) })
	return values, counts
}

// ranked returns the values that some rows have, the commonest first.
func ranked[T comparable](rs rows, of func(row) T) []T {
	values, _ := counts(rs, of)
	return values
}

// chief leaves out the strays: the values that are under a tenth as common as the first.
func chief[T comparable](rs rows, of func(row) T) []T {
	values, n := counts(rs, of)
	if i := slices.IndexFunc(values, func(v T) bool { return n[v]*10 < n[values[0]] }); i >= 0 {
		return values[:i]
	}
	return values
}

func chiefAddrs(rs rows, of func(row) netip.Addr) []netip.Addr {
	return slices.SortedFunc(slices.Values(chief(rs, of)), netip.Addr.Compare)
}

func chiefNames(rs rows, of func(row) string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(chief(rs, of))), func(name string) bool { return name == "" })
}
