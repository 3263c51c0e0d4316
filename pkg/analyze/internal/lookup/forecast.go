package lookup

import (
	"slices"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/dnsname"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

// A Forecast is what a lookup would come to under a lower ndots, walked as its client walked it.
type Forecast struct {
	// Queries is what a client sends that ends all its walks at the first answer.
	Queries int
	// PastAnswer is what a client sends besides that has a walk for each address
	// family. If the name came last, the lookup cannot show which kind its client is.
	PastAnswer int
	// MayResolve is set if the client gave up at a suffix, and would ask for the name as written instead.
	MayResolve bool
}

// Forecast replays [Lookup.Name], the spelling with most to lose, under a lower ndots.
// A lookup that tried every name is taken to cost what it did.
func (l *Lookup) Forecast(ndots int) Forecast {
	f := Forecast{Queries: l.Queries}
	if dnsname.Dots(l.Name) < ndots {
		return f
	}
	bare := slices.IndexFunc(l.Steps, func(s Step) bool { return s.Name == l.Name })
	switch {
	case bare == 0:
		// It goes first already, as Erlang has it whatever ndots is.
	case l.Outcome == Resolved && l.ResolvedAs != l.Name:
		f.Queries += l.Steps[0].countTypes()
		if bare > 0 {
			f.Queries -= l.Steps[bare].countTypes() // these walks come to it anyway
		}
	case l.Outcome == Resolved && bare < 0:
		f.Queries = 0 // the answer is cached
	case l.Outcome == Resolved:
		denied := l.Steps[bare].deniedFamily()
		for i := range l.Steps[:bare] {
			f.Queries -= len(l.Steps[i].Queries)
			f.PastAnswer += l.Steps[i].count(denied)
		}
	case l.Outcome != Unknown && bare < 0 && len(l.Steps) > 1 && l.Steps[len(l.Steps)-1].Result != resolver.NXDomain:
		f.Queries, f.MayResolve = l.Steps[0].countTypes(), true
	}
	return f
}

// PastAnswer returns the queries that one address family's walk sent after the step
// at which the other's was answered. It also reports whether the lookup could
// show any: that it searched, and was answered for one family only, at a suffix.
func (l *Lookup) PastAnswer() (queries int, possible bool) {
	i := slices.IndexFunc(l.Steps, func(s Step) bool { return s.Result == resolver.Answer })
	if i < 0 || l.Steps[i].deniedFamily() == dns.TypeNone {
		return 0, false
	}
	for j := i + 1; j < len(l.Steps); j++ {
		// BusyBox has asked for the later steps in both families.
		if _, searched := dnsname.CutStem(l.Steps[j].Name, l.Name); searched && l.Steps[j].countTypes() == 1 {
			queries += len(l.Steps[j].Queries)
		}
	}
	return queries, queries > 0 || i > 0 && l.ResolvedAs != l.Name
}

// WalksApart reports whether the walk for one address family took a step before
// the other had finished the one before, as no resolver does that pairs them.
func (l *Lookup) WalksApart() bool {
	for i := 1; i < len(l.Steps); i++ {
		pair, next := l.Steps[i-1].Queries, &l.Steps[i].Queries[0]
		if len(pair) != 2 || pair[0].Type == pair[1].Type || l.Steps[i-1].Result != resolver.NXDomain {
			continue
		}
		if next.Offset < max(pair[0].Offset+pair[0].Latency, pair[1].Offset+pair[1].Latency) {
			return true
		}
	}
	return false
}

// deniedFamily returns A or AAAA if it got NODATA and no answer, or else [dns.TypeNone].
func (s *Step) deniedFamily() uint16 {
	for i := range s.Queries {
		if q := &s.Queries[i]; q.Result == resolver.NoData && (q.Type == dns.TypeA || q.Type == dns.TypeAAAA) {
			return q.Type
		}
	}
	return dns.TypeNone
}

// count returns the number of queries of a type.
func (s *Step) count(typ uint16) (n int) {
	for i := range s.Queries {
		if s.Queries[i].Type == typ {
			n++
		}
	}
	return n
}

// countTypes is the length of [Step.Types], without its allocation.
func (s *Step) countTypes() (n int) {
	for i := range s.Queries {
		if !slices.ContainsFunc(s.Queries[:i], func(q Query) bool { return q.Type == s.Queries[i].Type }) {
			n++
		}
	}
	return n
}
