package tally

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A Sign is something about a lookup that diagnosis needs once its steps are gone.
type Sign int

// The signs.
const (
	// Suffixed: it resolved through a search suffix.
	Suffixed Sign = iota
	// BareFirst: it asked for the name as written first, and BareOnly: for nothing else.
	BareFirst
	BareOnly
	// Stopped: it gave up at a suffix, which had no address or gave an error.
	Stopped
	// TimedOut: a step got no response, or a query an ICMP error.
	TimedOut
	// Completed: a server answered a step with an alias for a later one, as autopath does.
	Completed
	// NoTCP: a response was truncated, and none came over TCP.
	NoTCP
	// AAAAMismatch: A was answered, but AAAA got NXDOMAIN, an error or nothing.
	AAAAMismatch
	// Repeated: the same pod had the same result less than half its TTL before.
	Repeated
	// PastAnswer: the walk for one address family went on after the other's answer.
	PastAnswer
	// Curable: it gave up at a suffix, and with a lower ndots would ask for the name as written first.
	Curable
	// AtStart: the pod had only just started.
	AtStart
	// WasHurt: see [Hurt].
	WasHurt
	// Garbled: after the suffixes, it sent no valid name.
	Garbled
	// Direct: it searched at an address that is no Service's, and not on its node.
	Direct
	// OnlyIPv6: it was asked over IPv4, and got an IPv6 address and NODATA for A.
	OnlyIPv6
	// Outrun: it asked two nameservers at once, and went on after one's denial although the other answered.
	Outrun

	numSigns
)

// HurtWait is the wait that a user feels, and the shortest timeout that resolv.conf can state.
const HurtWait = time.Second

// Hurt reports whether a lookup ended in errors or timeouts, or has waited for [HurtWait] or more.
func Hurt(l *analyze.Lookup) bool {
	return !l.Partial && (l.Outcome == analyze.Failed || l.Duration >= HurtWait && l.Waited() >= HurtWait)
}

// Signs counts lookups by what they showed.
type Signs [numSigns]uint32

// SignTimes holds when each sign was first and last shown, in microseconds since the Unix epoch.
type SignTimes [numSigns][2]int64

// Of returns the first and the last sighting of a sign, which are zero if there was none.
func (s *SignTimes) Of(sign Sign) (first, last time.Time) {
	if s[sign][1] == 0 {
		return first, last
	}
	return time.UnixMicro(s[sign][0]), time.UnixMicro(s[sign][1])
}

func (s *SignTimes) note(sign Sign, first, last int64) {
	if seen := &s[sign]; seen[1] == 0 {
		*seen = [2]int64{first, last}
	} else if last != 0 {
		*seen = [2]int64{min(seen[0], first), max(seen[1], last)}
	}
}

func (s *SignTimes) merge(o *SignTimes) {
	for sign, seen := range o {
		s.note(Sign(sign), seen[0], seen[1])
	}
}

func (s *Signs) note(l *analyze.Lookup, client *workload.Client, seen *SignTimes) {
	const startUp = 30 * time.Second
	at := l.Start.UnixMicro()
	mark := func(sign Sign, shown bool) {
		if shown {
			s[sign]++
			seen.note(sign, at, at)
		}
	}
	final, bareFirst := l.FinalStep(), l.Steps[0].Name == l.Name
	suffixed := l.Outcome == analyze.Resolved && l.ResolvedAs != l.Name
	mark(Suffixed, suffixed)
	mark(BareFirst, bareFirst)
	mark(BareOnly, bareFirst && len(l.Steps) == 1)
	mark(Stopped, l.StoppedEarly && (final.Result != analyze.NoData || hasNoAddress(l, final)))
	mark(Completed, suffixed && !l.Cached && l.Answer.Alias != "" && isLaterStep(l))
	pastAnswer, _ := l.PastAnswer()
	mark(PastAnswer, pastAnswer > 0)
	mark(Curable, l.Outcome != analyze.Resolved && l.Forecast(1).MayResolve)
	mark(AtStart, !client.Started.IsZero() && l.Start.Sub(client.Started) < startUp)

	mark(WasHurt, Hurt(l))
	mark(OnlyIPv6, onlyIPv6(l))
	mark(Outrun, outrunner(l).IsValid())
	mark(Garbled, l.Garbled)
	first := &l.Steps[0].Queries[0]
	mark(Direct, !bareFirst && first.Passed && first.Asked == first.Server && first.Result == analyze.NXDomain)

	var timedOut, noTCP bool
	for i := range l.Steps {
		step := &l.Steps[i]
		timedOut = timedOut || step.Result == analyze.Timeout
		for j := range step.Queries {
			q := &step.Queries[j]
			timedOut = timedOut || q.Fate.ICMPError()
			noTCP = noTCP || q.Truncated && l.Outcome != analyze.Unknown && !answeredOverTCP(step)
		}
	}
	mark(TimedOut, timedOut)
	mark(NoTCP, noTCP)
	mark(AAAAMismatch, final.Result == analyze.Answer && aaaaDisagrees(final))
}

// hasNoAddress tells a suffix that has nothing to offer from a name that exists
// without the one type asked for, as a Service of the other IP family does.
func hasNoAddress(l *analyze.Lookup, step *analyze.Step) bool {
	_, domain := l.Settings.ClusterDomain()
	return has(step, dns.TypeA, analyze.NoData) && (has(step, dns.TypeAAAA, analyze.NoData) || !strings.HasSuffix(step.Name, ".svc."+domain))
}

func has(step *analyze.Step, typ uint16, result analyze.Result) bool {
	return best(step, typ) == result
}

// best returns the best result of a step's queries of one type.
func best(step *analyze.Step, typ uint16) (result analyze.Result) {
	for i := range step.Queries {
		if step.Queries[i].Type == typ {
			result = max(result, step.Queries[i].Result)
		}
	}
	return result
}

// isLaterStep reports whether the alias in the answer is the name itself, or another expansion of it.
func isLaterStep(l *analyze.Lookup) bool {
	suffix, ok := strings.CutPrefix(l.Answer.Alias, l.Name)
	return ok && (suffix == "" || suffix[0] == '.' && slices.Contains(l.Settings.Search, suffix[1:]))
}

func answeredOverTCP(step *analyze.Step) bool {
	return slices.ContainsFunc(step.Queries, func(q analyze.Query) bool { return q.TCP && q.Result != analyze.Timeout })
}

func aaaaDisagrees(step *analyze.Step) bool {
	switch best(step, dns.TypeAAAA) {
	case analyze.NXDomain, analyze.ServFail, analyze.Refused, analyze.Timeout:
		return has(step, dns.TypeA, analyze.Answer)
	}
	return false
}

func onlyIPv6(l *analyze.Lookup) bool {
	return l.Answer.Addr.Is6() && l.Client.Is4() && has(l.FinalStep(), dns.TypeA, analyze.NoData)
}

// outrunner returns the nameserver that denied a step which another answered, or the zero address.
func outrunner(l *analyze.Lookup) (denier netip.Addr) {
	for i := range l.Steps {
		step := &l.Steps[i]
		if step.Result != analyze.NXDomain || len(step.Queries) <= 1 {
			continue
		}
		answer := slices.IndexFunc(step.Queries, func(q analyze.Query) bool { return q.Result == analyze.Answer })
		for j := 0; answer >= 0 && j < len(step.Queries); j++ {
			if q := &step.Queries[j]; q.Result == analyze.NXDomain && q.Asked != step.Queries[answer].Asked {
				return q.Asked
			}
		}
	}
	return denier
}
