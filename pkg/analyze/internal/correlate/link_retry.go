package correlate

import (
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/index"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

// This file tells a client's asking again from its making another call for the same name.

// retransmits reports whether q, which has the ID and question of previous,
// repeats it. If not, the client has merely used an ID again.
func (a *Linker) retransmits(q, previous *exchange.Exchange) bool {
	w := walkOf(previous)
	start, end := w.bounds(previous)
	if end-start >= maxStepQueries {
		return false
	}
	age := q.Query.At - previous.Query.At
	wentWrong := func(p *exchange.Exchange) bool {
		if p.Answered() {
			return p.Name == q.Name && (!p.Result.Conclusive() || p.Truncated)
		}
		// Sooner, and from another socket, it is one of many concurrent calls that drew the same ID.
		return p.Name == q.Name && (q.Query.At-p.Query.At >= resolver.MinRetry || q.Client == p.Client || q.Asked != p.Asked)
	}
	if w.call.any(wentWrong) { // glibc repeats both types when either does
		return true
	}
	if age < pairWindow {
		// musl and dnsmasq ask every server.
		return q.Client == previous.Client && q.Asked != previous.Asked
	}
	// The response may have been lost after we saw it.
	if age < resolver.MinTimeout || end-start >= resolver.MaxTries || end < len(w.queries) && !w.call.atOnce {
		return false
	}
	if q.Client == previous.Client || previous.Doubt != exchange.Ordinary {
		return true
	}
	// From another socket, the ID may match by chance, if the client asks for this name often.
	return wholeSeconds(age) && a.expected.Newest(questionKey(w.call.senderHash, q.NameHash, q.Type, done)) == w.call
}

// A repeat is a query under a new ID for the name at which a walk stands.
type repeat struct {
	*exchange.Exchange
	walk *walk
	// previous is the walk's latest query. gap is the time since it was sent, and delay since its response.
	previous   *exchange.Exchange
	gap, delay time.Duration
}

// A retryRule is a habit of some clients. The first that fits a repeat gives its kind of match.
type retryRule struct {
	fits func(repeat) bool
	kind matchKind
	// guess is set if another call by a client that keeps its IDs would look the same, until that client retransmits.
	guess bool
}

var retryRules = []retryRule{
	{fits: repeat.fallsBackToTCP, kind: retries},
	{fits: repeat.asksEveryServer, kind: retries},
	{fits: repeat.failsOverOnItsSocket, kind: retries},
	{fits: repeat.retriesAfterError, kind: retries},
	{fits: repeat.retriesAfterServFailLikeErlang, kind: retries, guess: true},
	{fits: repeat.retriesAfterStranding, kind: retries},
	{fits: repeat.retriesLikeGo, kind: retries, guess: true},
	{fits: repeat.retriesOnItsOwnSchedule, kind: retries, guess: true},
	{fits: repeat.missedItsDeadline, kind: retries},
	{fits: repeat.lostItsAnswer, kind: retriesAnswered, guess: true},
}

// considerRetry says how q could repeat the walk's latest step.
func (w *walk) considerRetry(q *exchange.Exchange) candidate {
	previous := w.step().newest()
	if len(w.step()) >= maxStepQueries || q.EDNS != previous.EDNS && previous.Result != resolver.Other {
		return candidate{}
	}
	if !previous.Answered() && w.step().servedInstead(previous) {
		return candidate{} // it waits for no spare server
	}
	// Of all the rules, only Go's follow a denial or an answer, and only after a timeout. This spares a client that polls the rest.
	if previous.Result.Conclusive() && !previous.Truncated && (!q.EDNS || q.Query.At-previous.Query.At < resolver.MinRetry) {
		return candidate{}
	}
	r := repeat{q, w, previous, q.Query.At - previous.Query.At, q.Query.At - previous.Response.At}
	for _, rule := range retryRules {
		if rule.fits(r) && (!rule.guess || !w.call.guessedWrong) {
			return candidate{call: w.call, fit: fit{kind: rule.kind, guess: rule.guess}, doubt: w.doubtAfterSilence(r.gap)}
		}
	}
	return candidate{}
}

// mayMissResponse reports whether a rule could fit a repeat although the walk has had its denial or answer.
func (w *walk) mayMissResponse() bool {
	last := w.step().newest()
	return last.EDNS && (last.Result == resolver.NXDomain || last.Doubt == exchange.DroppedOnNode) || w.call.client.waitPolicy == forLostAnswers
}

// tries counts the IDs under which the step has asked the server that the repeat asks.
func (r repeat) tries() (n int) {
	s := r.walk.step()
	for i, q := range s {
		if q.Asked == r.Asked && !s[:i].any(func(p *exchange.Exchange) bool { return p.ID == q.ID && p.Asked == q.Asked }) {
			n++
		}
	}
	return n
}

func (r repeat) newSocket() bool { return r.Client != r.previous.Client }

func (r repeat) hasAttemptsLeft() bool { return r.tries() < r.walk.call.client.attempts() }

// keepsItsIDs reports whether the walk has already retransmitted after a timeout, at this step or an earlier one.
func (r repeat) keepsItsIDs() bool {
	for i, q := range r.walk.queries {
		if step(r.walk.queries[:i]).any(func(p *exchange.Exchange) bool {
			return p.ID == q.ID && p.NameHash == q.NameHash && q.Query.At-p.Query.At >= resolver.MinRetry
		}) {
			return true
		}
	}
	return false
}

// fallsBackToTCP: dig takes a new ID for TCP after a truncated response.
func (r repeat) fallsBackToTCP() bool {
	return r.previous.Truncated && r.TCP && !r.previous.TCP && r.delay < stepGap
}

// asksEveryServer: hickory sends its one type to all servers at once.
func (r repeat) asksEveryServer() bool {
	return !r.previous.Answered() && r.gap < pairWindow/4 && r.newSocket() && r.tries() == 0 && len(r.walk.call.walks) == 1
}

// failsOverOnItsSocket: Netty and Ruby turn to the next server after a timeout of their own.
func (r repeat) failsOverOnItsSocket() bool {
	return !r.previous.Answered() && r.gap >= resolver.MinTimeout && !r.newSocket() && r.Asked != r.previous.Asked && r.hasAttemptsLeft()
}

// retriesAfterError: Go, and dnsmasq on behalf of glibc, ask again at once from
// a new socket. Both use a socket for each type.
func (r repeat) retriesAfterError() bool {
	if !r.previous.Answered() || r.previous.Result.Conclusive() || !r.newSocket() || !r.mayBeGoOrDnsmasq() {
		return false
	}
	return r.hasAttemptsLeft() && (r.delay < pairWindow || r.EDNS && r.walk.call.client.isTimeout(r.gap))
}

// retriesAfterServFailLikeErlang: Erlang asks again after a delay, in which another call may come to the same name.
func (r repeat) retriesAfterServFailLikeErlang() bool {
	return r.previous.Result == resolver.ServFail && r.newSocket() && !r.mayBeGoOrDnsmasq() && onTime(r.delay, resolver.ErlangServFailDelay) && r.tries() < resolver.MaxTries-1
}

func (r repeat) mayBeGoOrDnsmasq() bool {
	c := r.walk.call
	return r.EDNS || len(c.walks) > 1 && !c.sharesSocket()
}

// sharesSocket reports whether the call's first A and AAAA queries left from one socket.
func (c *call) sharesSocket() bool {
	a, aaaa := c.walkFor(dns.TypeA), c.walkFor(dns.TypeAAAA)
	return a != nil && aaaa != nil && a.queries[0].Client == aaaa.queries[0].Client
}

// retriesLikeGo: Go's retries have nothing in common with the first attempt but
// the question, EDNS and the timeout of resolv.conf.
func (r repeat) retriesLikeGo() bool {
	return !r.previous.Answered() && r.EDNS && r.newSocket() && r.timedOut() && r.hasAttemptsLeft() && !r.keepsItsIDs()
}

// retriesAfterStranding: Go times out on a response that never left the node.
func (r repeat) retriesAfterStranding() bool {
	return r.previous.Doubt == exchange.DroppedOnNode && r.walk.inDoubt() && r.EDNS && r.newSocket() && r.timedOut() && r.hasAttemptsLeft()
}

func (r repeat) timedOut() bool {
	cl := r.walk.call.client
	return cl.isTimeout(r.gap) || cl.paused(r.Query.At) && r.gap > cl.timeout()
}

// retriesOnItsOwnSchedule: Bun and hickory wait for whole seconds, and Erlang for
// thirds of them, whatever resolv.conf says.
func (r repeat) retriesOnItsOwnSchedule() bool {
	// Each of Erlang's waits is twice the one before. They are short, so with the usual slack too many gaps would fit by chance.
	wait := resolver.ErlangTimeout << max(0, r.tries()-1)
	erlang := onTime(r.gap, wait) && (r.gap < wait+pairWindow/2 || r.walk.call.client.paused(r.Query.At))
	scheduled := wholeSeconds(r.gap) || erlang && len(r.walk.call.walks) == 1
	return !r.previous.Answered() && !r.EDNS && r.newSocket() && scheduled && r.tries() < resolver.MaxTries && !r.keepsItsIDs() &&
		!r.walk.call.client.outwaits(r.gap)
}

// outwaits reports whether the client has waited for longer than gap without asking again. Then that is no timer of its.
func (cl *client) outwaits(gap time.Duration) bool { return gap < cl.patience }

// notePatience takes a response. If the call has asked again sooner than its client is now known to, that was another call.
func (a *Linker) notePatience(q *exchange.Exchange) {
	w, wait := walkOf(q), q.Response.At-q.Query.At
	switch c := w.call; {
	case wait < resolver.MinTimeout || q.EDNS || w.name() != q.Name:
	case len(w.step()) == 1:
		c.client.patience = max(c.client.patience, wait-pairWindow/2)
	case c.guess != nil && !c.guess.RetriesAnswered && c.guess.Type == q.Type && c.guess != q && c.client.outwaits(c.guess.Query.At-q.Query.At):
		a.takeBack(c)
	}
}

// missedItsDeadline: Go, paused for longer than its timeout, does not read the
// denial that is waiting for it. In mid-walk, the name is no other call's first.
func (r repeat) missedItsDeadline() bool {
	c := r.walk.call
	midWalk := r.walk.steps > 1 && r.Name != c.stem || c.client.paused(r.Query.At)
	return r.previous.Result == resolver.NXDomain && r.EDNS && r.newSocket() && midWalk && r.timedOut() && r.hasAttemptsLeft()
}

// lostItsAnswer: Go asks again for one of a pair, although we saw its response.
func (r repeat) lostItsAnswer() bool {
	c := r.walk.call
	likeGo := r.EDNS && r.newSocket() && len(c.walks) > 1 && !c.sharesSocket()
	return likeGo && c.client.isTimeout(r.gap) && r.hasAttemptsLeft()
}

// twinsTheGuess returns the call that has just taken a query for a retry, if q is the other half of that query's pair.
// Both responses being lost is less likely than a client that polls, and makes another call at about the time of its timeout.
func (a *Linker) twinsTheGuess(q *exchange.Exchange, best candidate) *call {
	// Go's two goroutines start within a millisecond or so. A poll's next call comes later than this.
	const together = pairWindow / 10
	c := a.guessed
	if c == nil || c.guess == nil || c.sender != q.Sender() || c.guess.Type == q.Type || c.guess.Name != q.Name || !asksForHost(q.Type) {
		return nil
	}
	switch gap := q.Query.At - c.guess.Query.At; {
	case best.kind == retriesAnswered && c.guess.RetriesAnswered && (best.call == c && gap < pairWindow || gap < together):
		return c
	case (best.kind == unrelated || best.kind == retriesAnswered) && gap < together && c.walkFor(q.Type) != nil && !c.walkFor(q.Type).waiting():
		return c
	}
	return nil
}

// noteAskedAgain tells the calls that still wait for a question that another call has begun with it.
func (a *Linker) noteAskedAgain(q *exchange.Exchange, sender uint64) {
	n := 0
	for c := range a.expected.Scan(questionKey(sender, q.NameHash, q.Type, pending), index.NewestFirst) {
		if w := c.walkFor(q.Type); w != nil && c.askedAgain == 0 && c.sender == q.Sender() && w.name() == q.Name && q.Query.At-w.step().sent() >= resolver.MinRetry {
			c.askedAgain = q.Query.At
		}
		if n++; n == maxCandidates {
			return
		}
	}
}

// abandoned reports whether the application left a call at a step, and made another for the name.
// Its resolver would have tried once more, had it still been waiting when its time was up.
func (c *call) abandoned(s step) bool {
	return c.askedAgain > s.sent() && c.askedAgain-s.sent() < c.client.timeout() && s.timeout() == 0 && c.client.attempts() > 1 &&
		!s.any(func(q *exchange.Exchange) bool { return walkOf(q).name() != q.Name && !q.Answered() })
}

// doubtAfterSilence says how far gap is from the time at which the walk's timer fires.
// Of concurrent walks for one name, that finds the one whose turn it is.
func (w *walk) doubtAfterSilence(gap time.Duration) time.Duration {
	if w.step().newest().Answered() {
		return gap
	}
	wait := w.step().timeout()
	if wait == 0 {
		wait = w.call.client.timeout()
	}
	return (gap - wait).Abs()
}
