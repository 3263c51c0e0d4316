package analyze

import (
	"time"

	"github.com/miekg/dns"
)

// This file tells a client's asking again from its making another call for the same name.

// retransmits reports whether q, which has the ID and question of previous,
// repeats it. If not, the client has merely used an ID again.
func (a *Analyzer) retransmits(q, previous *exchange) bool {
	w := previous.walk
	start, end := w.bounds(previous)
	if end-start >= maxStepQueries {
		return false
	}
	age := q.query.at - previous.query.at
	wentWrong := func(p *exchange) bool {
		if p.answered() {
			return p.name == q.name && (!p.result.Conclusive() || p.truncated)
		}
		// Sooner, and from another socket, it is one of many concurrent calls that drew the same ID.
		return p.name == q.name && (q.query.at-p.query.at >= minRetry || q.client == p.client || q.asked != p.asked)
	}
	if w.call.any(wentWrong) { // glibc repeats both types when either does
		return true
	}
	if age < pairWindow {
		// musl and dnsmasq ask every server.
		return q.client == previous.client && q.asked != previous.asked
	}
	// The response may have been lost after we saw it.
	if age < minTimeout || end-start >= maxTries || end < len(w.queries) && !w.call.atOnce {
		return false
	}
	if q.client == previous.client || previous.doubt != Ordinary {
		return true
	}
	// From another socket, the ID may match by chance, if the client asks for this name often.
	return wholeSeconds(age) && a.tickets.newest(ticketKey(w.call.senderHash, q.nameHash, q.typ, done)) == w.call
}

// A repeat is a query under a new ID for the name at which a walk stands.
type repeat struct {
	*exchange
	walk *walk
	// previous is the walk's latest query. gap is the time since it was sent, and delay since its response.
	previous   *exchange
	gap, delay time.Duration
}

// A retryRule is a habit of some clients. The first that fits a repeat gives its bond.
type retryRule struct {
	fits func(repeat) bool
	bond bond
	// guess is set if another call by a client that keeps its IDs would look the same, until that client retransmits.
	guess bool
}

var retryRules = []retryRule{
	{fits: repeat.fallsBackToTCP, bond: retries},
	{fits: repeat.asksEveryServer, bond: retries},
	{fits: repeat.failsOverOnItsSocket, bond: retries},
	{fits: repeat.retriesAfterError, bond: retries},
	{fits: repeat.retriesAfterServFailLikeErlang, bond: retries, guess: true},
	{fits: repeat.retriesAfterStranding, bond: retries},
	{fits: repeat.retriesLikeGo, bond: retries, guess: true},
	{fits: repeat.retriesOnItsOwnSchedule, bond: retries, guess: true},
	{fits: repeat.missedItsDeadline, bond: retries},
	{fits: repeat.lostItsAnswer, bond: echoes, guess: true},
}

// considerRetry says how q could repeat the walk's latest step.
func (w *walk) considerRetry(q *exchange) candidate {
	previous := w.step().newest()
	if len(w.step()) >= maxStepQueries || q.edns != previous.edns && previous.result != Other {
		return candidate{}
	}
	// Of all the rules, only Go's follow a denial or an answer, and only after a timeout. This spares a client that polls the rest.
	if previous.result.Conclusive() && !previous.truncated && (!q.edns || q.query.at-previous.query.at < minRetry) {
		return candidate{}
	}
	r := repeat{q, w, previous, q.query.at - previous.query.at, q.query.at - previous.response.at}
	for _, rule := range retryRules {
		if rule.fits(r) && (!rule.guess || !w.call.guessedWrong) {
			return candidate{call: w.call, fit: fit{bond: rule.bond, guess: rule.guess}, doubt: w.doubtAfterSilence(r.gap)}
		}
	}
	return candidate{}
}

// mayMissResponse reports whether a rule could fit a repeat although the walk has had its denial or answer.
func (w *walk) mayMissResponse() bool {
	last := w.step().newest()
	return last.edns && (last.result == NXDomain || last.doubt == Stranded) || w.call.client.leniency == forLostAnswers
}

// tries counts the IDs under which the step has asked the server that the repeat asks.
func (r repeat) tries() (n int) {
	s := r.walk.step()
	for i, q := range s {
		if q.asked == r.asked && !s[:i].any(func(p *exchange) bool { return p.id == q.id && p.asked == q.asked }) {
			n++
		}
	}
	return n
}

func (r repeat) newSocket() bool { return r.client != r.previous.client }

func (r repeat) hasAttemptsLeft() bool { return r.tries() < r.walk.call.client.attempts() }

// keepsItsIDs reports whether the step has already been retransmitted after a timeout.
func (r repeat) keepsItsIDs() bool {
	return r.walk.step().any(func(p *exchange) bool {
		return p.id == r.previous.id && r.previous.query.at-p.query.at >= minRetry
	})
}

// fallsBackToTCP: dig takes a new ID for TCP after a truncated response.
func (r repeat) fallsBackToTCP() bool {
	return r.previous.truncated && r.tcp && !r.previous.tcp && r.delay < stepGap
}

// asksEveryServer: hickory sends its one type to all servers at once.
func (r repeat) asksEveryServer() bool {
	return !r.previous.answered() && r.gap < pairWindow/4 && r.newSocket() && r.tries() == 0 && len(r.walk.call.walks) == 1
}

// failsOverOnItsSocket: Netty and Ruby turn to the next server after a timeout of their own.
func (r repeat) failsOverOnItsSocket() bool {
	return !r.previous.answered() && r.gap >= minTimeout && !r.newSocket() && r.asked != r.previous.asked && r.hasAttemptsLeft()
}

// retriesAfterError: Go, and dnsmasq on behalf of glibc, ask again at once from
// a new socket. Both use a socket for each type.
func (r repeat) retriesAfterError() bool {
	if !r.previous.answered() || r.previous.result.Conclusive() || !r.newSocket() || !r.mayBeGoOrDnsmasq() {
		return false
	}
	return r.hasAttemptsLeft() && (r.delay < pairWindow || r.edns && r.walk.call.client.isTimeout(r.gap))
}

// retriesAfterServFailLikeErlang: Erlang asks again after a delay, in which another call may come to the same name.
func (r repeat) retriesAfterServFailLikeErlang() bool {
	return r.previous.result == ServFail && r.newSocket() && !r.mayBeGoOrDnsmasq() && onTime(r.delay, erlangServFailDelay) && r.tries() < maxTries-1
}

func (r repeat) mayBeGoOrDnsmasq() bool {
	c := r.walk.call
	return r.edns || len(c.walks) > 1 && !c.sharesSocket()
}

// sharesSocket reports whether the call's first A and AAAA queries left from one socket.
func (c *call) sharesSocket() bool {
	a, aaaa := c.walkFor(dns.TypeA), c.walkFor(dns.TypeAAAA)
	return a != nil && aaaa != nil && a.queries[0].client == aaaa.queries[0].client
}

// retriesLikeGo: Go's retries have nothing in common with the first attempt but
// the question, EDNS and the timeout of resolv.conf.
func (r repeat) retriesLikeGo() bool {
	return !r.previous.answered() && r.edns && r.newSocket() && r.timedOut() && r.hasAttemptsLeft() && !r.keepsItsIDs()
}

// retriesAfterStranding: Go times out on a response that never left the node.
func (r repeat) retriesAfterStranding() bool {
	return r.previous.doubt == Stranded && r.walk.inDoubt() && r.edns && r.newSocket() && r.timedOut() && r.hasAttemptsLeft()
}

func (r repeat) timedOut() bool {
	cl := r.walk.call.client
	return cl.isTimeout(r.gap) || cl.paused(r.query.at) && r.gap > cl.timeout()
}

// retriesOnItsOwnSchedule: Bun and hickory wait for whole seconds, and Erlang for
// thirds of them, whatever resolv.conf says.
func (r repeat) retriesOnItsOwnSchedule() bool {
	erlang := onTime(r.gap, erlangTimeout) || onTime(r.gap, 2*erlangTimeout) || onTime(r.gap, 4*erlangTimeout)
	scheduled := wholeSeconds(r.gap) || erlang && len(r.walk.call.walks) == 1
	return !r.previous.answered() && !r.edns && r.newSocket() && scheduled && r.tries() < maxTries && !r.keepsItsIDs()
}

// missedItsDeadline: Go, paused for longer than its timeout, does not read the
// denial that is waiting for it. In mid-walk, the name is no other call's first.
func (r repeat) missedItsDeadline() bool {
	c := r.walk.call
	midWalk := r.walk.steps > 1 && r.name != c.stem || c.client.paused(r.query.at)
	return r.previous.result == NXDomain && r.edns && r.newSocket() && midWalk && r.timedOut() && r.hasAttemptsLeft()
}

// lostItsAnswer: Go asks again for one of a pair, although we saw its response.
func (r repeat) lostItsAnswer() bool {
	c := r.walk.call
	likeGo := r.edns && r.newSocket() && len(c.walks) > 1 && !c.sharesSocket()
	return likeGo && c.client.isTimeout(r.gap) && r.hasAttemptsLeft()
}

// echoedJustBefore reports whether the call took a query of another type for an echo a moment before q.
func (c *call) echoedJustBefore(q *exchange) bool {
	return c.guess != nil && c.guess.isEcho && c.guess.typ != q.typ && q.query.at-c.guess.query.at < pairWindow
}

// doubtAfterSilence says how far gap is from the time at which the walk's timer fires.
// Of concurrent walks for one name, that finds the one whose turn it is.
func (w *walk) doubtAfterSilence(gap time.Duration) time.Duration {
	if w.step().newest().answered() {
		return gap
	}
	wait := w.step().timeout()
	if wait == 0 {
		wait = w.call.client.timeout()
	}
	return (gap - wait).Abs()
}
