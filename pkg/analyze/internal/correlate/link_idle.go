package correlate

import (
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

// This file says how long a call that has fallen quiet may still go on.

// A waitPolicy is how unlikely a next step may be, and still be waited for. Waiting costs memory, and delays a trace.
type waitPolicy uint8

const (
	// forUsual waits for what clients do when nothing holds them up.
	forUsual waitPolicy = iota
	// forPauses also waits for a client that its CPU limit has stopped.
	forPauses
	// forLostAnswers also waits for a retry after a response that was lost beyond the capture point.
	forLostAnswers
)

// idleTimeout returns how long after its latest message the call may still go on.
func (c *call) idleTimeout(l waitPolicy) time.Duration {
	if c.isOfFlood() {
		return settleTime
	}
	longest := max(settleTime, c.twinTimeout(l))
	for _, w := range c.walks {
		longest = max(longest, w.idleTimeout(l))
	}
	if c.guess != nil && l > forUsual {
		longest = max(longest, c.guessUntil-c.touched)
	}
	return longest
}

// isOfFlood reports whether the call is one more lone query of a client that sends nothing else, and is no start of a search.
// Holding thousands of those doubles the cost of each. The first twin or step that comes in time ends this.
func (c *call) isOfFlood() bool {
	q := c.first
	if !c.client.floods(c.touched) || c.size() > 1 || !q.Result.Conclusive() || q.Truncated || q.Doubt != exchange.Ordinary {
		return false
	}
	_, suffix := c.client.cutFirstSuffix(q.Name)
	return suffix == "" && (c.client.confirmed || !strings.Contains(q.Name, ".svc."))
}

// twinTimeout returns how long the walk of another type may take to begin.
func (c *call) twinTimeout(l waitPolicy) time.Duration {
	hasA, hasAAAA := c.walkFor(dns.TypeA) != nil, c.walkFor(dns.TypeAAAA) != nil
	switch {
	case !asksForHost(c.first.Type):
		return 0
	case hasA && hasAAAA && c.first.EDNS && !c.resolved:
		return stepGap // Netty 4.1 asks for a CNAME when both have failed
	case hasA && hasAAAA && c.first.EDNS && c.stem == "":
		return pairWindow // Go's LookupCNAME asks for it with them
	case hasA && hasAAAA:
		return 0
	case !hasA && !c.resolved, c.stem == "" && c.mayGoOn(), c.client.paused(c.touched):
		// Without its twin, the call would be taken for a failure, or the twin for another call.
		return c.pause(l)
	}
	return stepGap
}

// mayGoOn reports whether some walk of an unresolved call has a step ahead of it.
func (c *call) mayGoOn() bool {
	var room [2]expansion
	return !c.resolved && len(c.walks[0].nextSteps(room[:0])) > 0
}

// idleTimeout returns how long after the call's latest message the walk may still go on.
func (w *walk) idleTimeout(l waitPolicy) time.Duration {
	s := w.step()
	switch result := s.result(); {
	case l == forLostAnswers:
		return max(w.backedOffTimeout(s), w.idleTimeout(forPauses))
	case l > forUsual && w.inDoubt():
		return w.backedOffTimeout(s)
	case w.waiting():
		return w.idleWhileWaiting(s)
	case !result.Conclusive():
		return w.idleAfterError()
	case s.any(func(q *exchange.Exchange) bool { return q.Truncated || !q.Answered() }):
		return max(stepGap, w.idleAfterDenial(l)) // TCP may follow, or a spare query's response
	case w.mayChase(), w.call.atOnce:
		return stepGap
	}
	return w.idleAfterDenial(l)
}

// backedOffTimeout allows for a client that doubles its timeout, as c-ares, Ruby and Erlang do.
func (w *walk) backedOffTimeout(s step) time.Duration {
	return max(resolver.DefaultTimeout, w.call.client.timeout(), 2*s.timeout()) + stepGap
}

func (w *walk) idleWhileWaiting(s step) time.Duration {
	waited := s.timeout()
	// glibc and musl stay on their socket, and Go and dig keep to resolv.conf. They
	// wait as long each time, though glibc varies that from server to server.
	cl := w.call.client
	sameServer := !s.any(func(q *exchange.Exchange) bool { return q.Asked != s[0].Asked })
	steady := s.newest().Client == s[0].Client || s[0].EDNS && cl.isTimeout(waited)
	if waited > 0 && sameServer && steady && !cl.keepsPort {
		return waited + stepGap
	}
	return w.backedOffTimeout(s)
}

func (w *walk) idleAfterError() time.Duration {
	s := w.step()
	// glibc makes two prompt attempts and moves on. musl makes one or three, and
	// then waits out half its timeout as if for silence. Erlang waits too.
	attempts := s.count(func(q *exchange.Exchange) bool { return q.Asked == s[0].Asked })
	likeGlibc := attempts == resolver.DefaultAttempts && s.timeout() == 0
	// Whether a client heeds ICMP depends on its socket, and on the error.
	if s.newest().Fate.ICMPError() && (attempts < resolver.DefaultAttempts || s.timeout() > 0) {
		return w.backedOffTimeout(s)
	}
	if !s[0].EDNS && !likeGlibc {
		return max(resolver.DefaultTimeout, w.call.client.timeout())/2 + stepGap
	}
	return stepGap
}

// idleAfterDenial is zero for a walk that has its answer.
func (w *walk) idleAfterDenial(l waitPolicy) time.Duration {
	c, cl, result := w.call, w.call.client, w.step().result()
	var room [2]expansion
	predicted := len(w.nextSteps(room[:0])) > 0
	unknownSuffix := c.stem != "" && !w.beganBare()
	switch {
	case result == resolver.Answer, w.ended():
		return 0
	case c.resolved && result == resolver.NoData && c.stem == "" && !predicted && len(cl.search) > 0:
		return 0 // an absolute name
	case !predicted && !unknownSuffix:
		return stepGap // the list may be longer than we know, or the client may ignore ndots
	case c.resolved && (result == resolver.NoData || w.typ == dns.TypeCNAME) && !cl.walksPastAnswer && !cl.paused(c.touched):
		return stepGap * 2 / 3 // most resolvers end here, and a trace should not keep them waiting
	case cl.caches && (c.resolved || w.hasFreshAnswer()):
		return stepGap // the rest is in its cache
	}
	return c.pause(l)
}

// pause returns how long the client may be stopped. That takes seconds of its
// traffic in memory, so a very busy client has to show a pause first.
func (c *call) pause(l waitPolicy) time.Duration {
	switch cl := c.client; {
	case l == forUsual:
		return stepGap
	case cl.paused(c.touched):
		return maxRepeatedPause
	case cl.open > busy:
		return stepGap
	}
	return maxPause
}
