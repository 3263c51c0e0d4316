package analyze

import (
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

// A bond is a way in which a query can belong to a chain. The strongest wins.
type bond uint8

const (
	unrelated bond = iota

	// echoes: it repeats an answered query as Go would, had the answer been lost.
	echoes

	// It is the next step...
	followsLoosely // although the known settings predict another
	followsUnseen  // although no response was seen
	followsAtOnce  // on the same socket, without waiting
	followsPartly  // after one of two responses, as when two calls' queries were mixed up
	follows

	// It belongs to a step that is there already...
	retries      // as a retry with a new ID
	undoesEcho   // as the twin of an echo, so that both are a new call after all
	pairsLoosely // as the other of A and AAAA, from another socket
	pairs        // the same, from the same socket
	retransmits  // as a retry with the same ID
)

// A candidate is a chain that a query could join.
type candidate struct {
	chain *chain
	bond  bond
	step  *step
	stem  string
	// rank chooses among equal bonds.
	rank instant
}

// link adds a local client's query to the chain that it fits best, or starts one.
func (a *Analyzer) link(q *exchange) {
	if a.held >= a.cfg.MaxQueries {
		a.shed()
	}
	a.held++
	a.load.queries++
	a.inCluster = a.inCluster || strings.Contains(q.name, ".svc.")

	sender := q.sender()
	key := a.hasher.chainKey(q.name, sender)

	var best candidate
	newest := true // no chain so far has asked this name
	for e, n := a.chains.first(key), 0; e != nil && n < maxScan && best.bond < pairs; e, n = e.next, n+1 {
		if c := e.value; e.hash == key && c.sender == sender {
			next := c.consider(q, newest)
			if next.bond > best.bond || next.bond == best.bond && next.rank > best.rank {
				best = next
			}
			newest = newest && c.last().name != q.name
		}
	}

	c := best.chain
	switch {
	case best.bond == unrelated:
		a.startChain(q, key)
		return
	case best.bond == undoesEcho:
		n := len(best.step.queries) - 1
		fresh := a.startChain(best.step.queries[n], key).last()
		best.step.queries, fresh.queries = best.step.queries[:n], append(fresh.queries, q)
	case best.bond >= followsLoosely && best.bond <= follows:
		c.client.noteStep(c.last(), q)
		c.stem, c.atOnce = best.stem, c.atOnce || best.bond == followsAtOnce
		c.addStep(q)
	default:
		if q.query.at-best.step.sent() >= minTimeout && best.bond != echoes {
			a.lastLoss = a.now
		}
		c.atOnce = c.atOnce || best.bond == pairs && best.step != c.last()
		best.step.queries = append(best.step.queries, q)
	}
	c.echo = best.bond == echoes
	c.entry.remove()
	a.chains.insert(&c.entry, c, key)
}

func (a *Analyzer) startChain(q *exchange, key uint64) *chain {
	c := a.spareChains.get()
	*c = chain{sender: q.sender(), steps: c.steps[:0]}
	c.addStep(q)
	a.identify(c)
	a.chains.insert(&c.entry, c, key)
	a.open = append(a.open, openChain{c, a.now + settleTime})
	return c
}

// consider says how q could join the chain. The chain is newest if the client
// has not asked for q's name since.
func (c *chain) consider(q *exchange, newest bool) candidate {
	for i := range slices.Backward(c.steps) {
		s := &c.steps[i]
		if s.name != q.name {
			continue
		}
		if b := c.joinStep(s, q, newest); b != unrelated {
			return candidate{chain: c, bond: b, step: s, rank: -s.sent()} // first come, first served
		}
		if i > 0 || !c.mayAskBareAgain() {
			return candidate{}
		}
	}
	return c.extend(q)
}

// mayAskBareAgain reports whether the chain could be an absolute name followed
// by a walk for the same name, which ends by asking for it again.
func (c *chain) mayAskBareAgain() bool {
	return len(c.steps) > 1 && c.steps[0].name == c.stem && c.client.ndots > dots(c.stem)
}

// joinStep says how q could join a step for the same name.
func (c *chain) joinStep(s *step, q *exchange, newest bool) bond {
	if len(s.queries) >= maxStepQueries {
		return unrelated
	}
	isLast, previous := s == c.last(), s.latest(q.typ)
	switch {
	case previous == nil:
		return c.pair(s, q)
	case previous.id == q.id && isRetransmission(s, previous, q, newest && isLast):
		return retransmits
	case !isLast:
		return unrelated
	case previous.truncated && q.tcp && !previous.tcp && q.query.at-previous.response.at < stepGap:
		return retries
	}
	return c.retryWithNewID(s, previous, q, newest)
}

// pair says how q could complete a step that lacks its type.
func (c *chain) pair(s *step, q *exchange) bond {
	other := s.queries[0]
	if other.typ+q.typ != dns.TypeA+dns.TypeAAAA || q.typ != dns.TypeA && q.typ != dns.TypeAAAA ||
		q.query.at-s.touched() > pairWindow || q.edns != other.edns {
		return unrelated
	}
	if s.any(func(p *exchange) bool { return p.client == q.client }) {
		return pairs
	}
	// A walk asks for the same types at every step that gets an answer.
	if start := &c.steps[0]; s == c.last() && (s == start || start.latest(q.typ) != nil || !start.result().Conclusive()) {
		return pairsLoosely
	}
	return unrelated
}

// isRetransmission reports whether q, which has the ID and question of
// previous, repeats it. If not, the client has merely used an ID again.
func isRetransmission(s *step, previous, q *exchange, newest bool) bool {
	age := q.query.at - previous.query.at
	switch {
	case s.any(func(p *exchange) bool { return !p.result.Conclusive() || p.truncated }):
		return true // glibc repeats both types when either goes wrong
	case age < pairWindow:
		return q.client == previous.client && q.asked != previous.asked // musl asks every server
	}
	// The response may have been lost after we saw it.
	const maxLost = 3
	onTime := q.client == previous.client || (age+settleTime)%time.Second < pairWindow
	return newest && age >= minTimeout && onTime && len(s.queries) < 2*(1+maxLost)
}

// retryWithNewID recognises the retries of Go's resolver, which have nothing in
// common with the first attempt but the question, EDNS and their timing.
func (c *chain) retryWithNewID(s *step, previous, q *exchange, newest bool) bond {
	if !q.edns || !previous.edns || q.client == previous.client {
		return unrelated
	}
	if c.echo && q.typ != s.queries[len(s.queries)-1].typ && q.query.at-s.sent() < pairWindow {
		return undoesEcho
	}
	attempts := 0
	for _, p := range s.queries {
		if p.typ == q.typ && p.asked == q.asked {
			attempts++
		}
	}
	if attempts >= c.client.attempts() {
		return unrelated
	}
	timedOut := c.client.isTimeout(q.query.at - previous.query.at)
	switch _, _, paired := s.results(); {
	case !previous.answered():
		if timedOut {
			return retries
		}
	case !previous.result.Conclusive():
		if timedOut || q.query.at-previous.response.at < pairWindow {
			return retries
		}
	case timedOut && newest && paired && !s.onePort():
		return echoes
	}
	return unrelated
}
