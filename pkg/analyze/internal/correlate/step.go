package correlate

import (
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

// A step is the queries for one name, in the order sent. It is never empty.
// Within a walk they have one type; once a call's walks are merged, up to three.
type step []*exchange.Exchange

func (s step) name() string { return s[0].Name }

// newest returns the query sent last.
func (s step) newest() *exchange.Exchange { return s[len(s)-1] }

// latest returns the latest query of a type, or nil.
func (s step) latest(typ uint16) *exchange.Exchange {
	for _, q := range slices.Backward(s) {
		if q.Type == typ {
			return q
		}
	}
	return nil
}

// sent returns the time of the latest query.
func (s step) sent() instant { return s.newest().Query.At }

// touched returns the time of the latest message.
func (s step) touched() instant {
	at := s.sent()
	for _, q := range s {
		at = max(at, q.Response.At)
	}
	return at
}

// before returns the step as it stood at some time after its first query.
func (s step) before(at instant) step {
	for len(s) > 1 && s.sent() > at {
		s = s[:len(s)-1]
	}
	return s
}

// result is what the client can conclude: one answer will do, but a denial takes
// both address types. A CNAME query beside them counts only if it is answered.
func (s step) result() resolver.Result {
	if len(s) == 1 {
		return s[0].Result
	}
	return s.combinedResult()
}

func (s step) combinedResult() resolver.Result {
	var results [walksPerCall]resolver.Result // Unseen if the type was not asked
	for _, q := range s {
		if q.Result == resolver.Answer && s.outrun(q) {
			return resolver.NXDomain
		}
		results[slotOf(q.Type)] = max(results[slotOf(q.Type)], q.Result)
	}
	worse, better := min(results[slotA], results[slotAAAA]), max(results[slotA], results[slotAAAA])
	switch {
	case better == resolver.Unseen, results[slotCNAME] == resolver.Answer:
		return results[slotCNAME]
	case better == resolver.Answer, worse == resolver.Unseen, worse.Conclusive():
		return better
	}
	return worse
}

// outrun reports whether another nameserver's denial came before q's response. musl asks all of its own at once, from
// one socket. It takes the first reply to each query, and goes on to the next suffix if either of those is NXDOMAIN.
func (s step) outrun(q *exchange.Exchange) bool {
	return s.any(func(denial *exchange.Exchange) bool {
		return denial.Result == resolver.NXDomain && denial.Client == q.Client && denial.Asked != q.Asked && !s.any(func(p *exchange.Exchange) bool {
			return p.ID == denial.ID && p.Type == denial.Type && p.Result.Conclusive() && p.Response.At < denial.Response.At
		})
	})
}

// waiting reports whether the client is still owed a response: the latest query
// of some type is open, and no other query for it was answered instead.
func (s step) waiting() bool {
	for _, q := range s {
		if !q.Answered() && s.latest(q.Type) == q && !s.servedInstead(q) {
			return true
		}
	}
	return false
}

// makesNeedless reports whether p's response served the client in place of q's.
// musl and hickory ask every server at once, and c-ares repeats a slow query.
func makesNeedless(p, q *exchange.Exchange) bool {
	return p.Type == q.Type && p.Result.Conclusive() && !p.Truncated && q.Query.At < max(p.Query.At+pairWindow, p.Response.At)
}

// servedInstead reports whether another of the step's queries has made q needless.
func (s step) servedInstead(q *exchange.Exchange) bool {
	return s.any(func(p *exchange.Exchange) bool { return makesNeedless(p, q) })
}

// any reports whether one of the queries satisfies match.
func (s step) any(match func(*exchange.Exchange) bool) bool { return slices.ContainsFunc(s, match) }

// count returns how many of the queries satisfy match.
func (s step) count(match func(*exchange.Exchange) bool) (n int) {
	for _, q := range s {
		if match(q) {
			n++
		}
	}
	return n
}

// withoutA reports whether the step asked about a host, but not for its IPv4 address.
func (s step) withoutA() bool {
	return !s.any(func(q *exchange.Exchange) bool { return slotOf(q.Type) == slotA })
}

// passedOver reports whether the step found a name that exists, and did not ask whether it has an IPv4 address.
func (s step) passedOver() bool { return s.withoutA() && s.result() == resolver.NoData }

// timeout returns the longest that the client has waited before asking again, or
// zero if it has not had to.
func (s step) timeout() (longest time.Duration) {
	for i := 1; i < len(s); i++ {
		if previous := s[:i].latest(s[i].Type); previous != nil && s[i].Query.At-previous.Query.At >= resolver.MinRetry {
			longest = max(longest, s[i].Query.At-previous.Query.At)
		}
	}
	return longest
}

// heedsICMP reports whether the client has acted on an ICMP error at once. musl waits out its timeout.
func (s step) heedsICMP() bool {
	for i := 1; i < len(s); i++ {
		if previous := s[:i].latest(s[i].Type); previous != nil && previous.Fate.ICMPError() {
			return s[i].Query.At-previous.Response.At < resolver.MinRetry
		}
	}
	return true
}

// ignoresError reports whether q is a last query that got an error, from a client that took an earlier one for silence.
// musl does: it asks again from the same socket after half its timeout, and then waits out the other half.
func (s step) ignoresError(q *exchange.Exchange) bool {
	failed := func(p *exchange.Exchange) bool {
		return (p.Result == resolver.ServFail || p.Result == resolver.Refused) && p.Fate == exchange.Ordinary
	}
	return failed(q) && s.latest(q.Type) == q && !s.servedInstead(q) && s.any(func(p *exchange.Exchange) bool {
		return failed(p) && p.ID == q.ID && p.Client == q.Client && q.Query.At-p.Response.At >= resolver.MinTimeout
	})
}
