// Package lookup holds the analyzer's result, and what can be read off one.
//
// A [Lookup] is one call by an application, with a [Step] for each name that its resolver tried. For api.example.com under
// ndots:5 that is four denied steps and an answered one, and [Lookup.Forecast] says that ndots:2 would leave only the last.
//
// The wire does not show a final dot. Where several spellings fit, a lookup has them all, and goes by the shortest.
package lookup

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/dnsname"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// A Lookup is one call by an application. Names are written as in [capture.Message].
type Lookup struct {
	Start time.Time
	// Duration ends at the last response that the client waited for. The wire does not show
	// when a client gives up, so an unanswered last query counts for one more timeout.
	Duration time.Duration
	Client   netip.Addr
	// Owner is the client's [Identity.Owner].
	Owner any `json:"-"`
	// Process is the name of its [capture.Process], if that is known.
	Process string `json:",omitempty"`
	// Settings are those under which the lookup was explained.
	Settings resolver.Settings

	// Name is what the application asked for. Where several spellings fit the
	// wire it is the shortest; Spellings lists them all, shortest first.
	Name      string
	Spellings []string
	Outcome   Outcome
	// ResolvedAs is the name that answered, if one did.
	ResolvedAs string
	// Answer is from the final step.
	Answer capture.Answer
	// Records are the addresses of both families that it got, and the aliases that led there.
	// They are whole only under [capture.Config.Records].
	Records capture.Records `json:",omitzero"`
	// StoppedEarly reports that the client gave up at a search suffix, and never asked for Name itself.
	StoppedEarly bool
	// Garbled reports that the client's last query had no valid name, so that no server could answer it.
	Garbled bool
	// Dangling is set if a step was an alias for a name that was denied. It is that name.
	Dangling string
	// Cached reports that the client had its answer from an earlier lookup, so that no step shows it.
	Cached bool
	// Partial reports that the client is on another node, so that steps may be missing.
	Partial bool

	// Wasted counts those of the Queries that were not for [Lookup.FinalName].
	Queries, Wasted int
	Steps           []Step
}

// A Step is the queries for one candidate name.
type Step struct {
	Name   string
	Result resolver.Result
	// Offset is from the start of the lookup.
	Offset, Duration time.Duration
	Queries          []Query
}

// A Query is one question sent to a server. A retransmission is another query.
type Query struct {
	Type uint16
	// Asked is the address that the client used. Server is the same after
	// Service translation, as far as the node saw one.
	Asked, Server netip.Addr
	// Port is the client's.
	Port           uint16
	TCP, Truncated bool
	Result         resolver.Result
	Fate           exchange.Fate
	// Rcode is the code of a response whose result is [resolver.Other], such as FORMERR. It is zero for one that was only truncated.
	Rcode uint8
	// Passed reports that its last copy was not seen coming into the node, but going on. Where BPF redirects packets, few are.
	Passed bool
	// Offset is from the start of the lookup. Latency is zero without a response.
	Offset, Latency time.Duration
}

// Outcome is how a lookup ended.
type Outcome uint8

// The outcomes.
const (
	Resolved Outcome = iota
	// NotFound means that the name has no such record.
	NotFound
	// Failed means a timeout, SERVFAIL or REFUSED.
	Failed
	// Unknown means that only a piece of the walk was seen: the capture ended, missed
	// packets or had no room, or the client lost interest or has the rest in its cache.
	Unknown
)

func (o Outcome) String() string {
	switch o {
	case Resolved:
		return "resolved"
	case NotFound:
		return "not_found"
	case Failed:
		return "failed"
	}
	return "unknown"
}

// FinalName returns the name that answered, or else the name as written.
func (l *Lookup) FinalName() string {
	if l.Outcome == Resolved {
		return l.ResolvedAs
	}
	return l.Name
}

// FinalStep returns the step that answered, or else the last one.
func (l *Lookup) FinalStep() *Step {
	for i := range l.Steps {
		if l.Steps[i].Result == resolver.Answer {
			return &l.Steps[i]
		}
	}
	return &l.Steps[len(l.Steps)-1]
}

// Suffix returns the search suffix at which the lookup resolved or ended, or "" if that was Name itself.
func (l *Lookup) Suffix() string {
	name := cmp.Or(l.ResolvedAs, l.FinalStep().Name)
	suffix, _ := dnsname.CutStem(name, l.Name)
	return suffix
}

// Missing reports whether the lookup proves that its name does not exist. One that is
// [NotFound] does not if it stopped early, or asked only for AAAA and met a name without one.
func (l *Lookup) Missing() bool {
	passedOver := func(s Step) bool { return s.Result == resolver.NoData && s.count(dns.TypeAAAA) == len(s.Queries) }
	return l.Outcome == NotFound && !l.StoppedEarly && !slices.ContainsFunc(l.Steps, passedOver)
}

// Waited returns how long the client waited for responses. Unlike Duration, that leaves out its own pauses.
func (l *Lookup) Waited() (total time.Duration) {
	for i := range l.Steps {
		total += l.Steps[i].Waited()
	}
	return min(total, l.Duration) // steps can overlap
}

// Waited is [Lookup.Waited] for one step.
func (s *Step) Waited() (longest time.Duration) {
	for i := range s.Queries {
		q := &s.Queries[i]
		if !q.Result.Conclusive() {
			return s.Duration
		}
		longest = max(longest, q.Latency)
	}
	return min(longest, s.Duration)
}

// NXDomains returns the number of queries that were answered NXDOMAIN.
func (l *Lookup) NXDomains() (n int) {
	for i := range l.Steps {
		for j := range l.Steps[i].Queries {
			if l.Steps[i].Queries[j].Result == resolver.NXDomain {
				n++
			}
		}
	}
	return n
}

// Types returns the record types that the step asked for, in ascending order.
func (s *Step) Types() []uint16 {
	types := make([]uint16, 0, 2)
	for i := range s.Queries {
		if !slices.Contains(types, s.Queries[i].Type) {
			types = append(types, s.Queries[i].Type)
		}
	}
	slices.Sort(types)
	return types
}

// Clone returns a copy that stays valid.
func (l *Lookup) Clone() *Lookup {
	clone := new(Lookup)
	l.CopyTo(clone)
	return clone
}

// CopyTo makes such a copy in the memory of an earlier one.
func (l *Lookup) CopyTo(to *Lookup) {
	spellings, records, steps := to.Spellings, to.Records, to.Steps
	*to = *l
	to.Spellings = refill(spellings, l.Spellings)
	to.Records.Addrs, to.Records.Aliases = refill(records.Addrs, l.Records.Addrs), refill(records.Aliases, l.Records.Aliases)
	to.Steps = slices.Grow(steps[:0], len(l.Steps))[:len(l.Steps)]
	for i := range l.Steps {
		queries := refill(to.Steps[i].Queries, l.Steps[i].Queries)
		to.Steps[i] = l.Steps[i]
		to.Steps[i].Queries = queries
	}
}

func refill[T any](room, items []T) []T { return append(room[:0], items...) }
