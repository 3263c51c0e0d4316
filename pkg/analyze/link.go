package analyze

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

// A bond is a way in which a query can belong to a call. The strongest wins.
type bond uint8

const (
	unrelated bond = iota

	// echoes: it repeats an answered query as Go would, had the answer been lost beyond the capture point.
	echoes
	// followsLoosely: it could be a later step, though the client's settings predict another.
	followsLoosely
	// followsUnseen: it is the next step, though no response was seen.
	followsUnseen
	// followsAtOnce: it is the next step, sent without waiting, as by BusyBox.
	followsAtOnce
	// beginsLate: it begins the walk of another type after the first has moved on, as with Envoy and Ruby.
	beginsLate
	// runsAhead: it is the next step, while another walk of the call still waits, as with gRPC and curl.
	runsAhead
	// follows: it is the next step.
	follows
	// chases: it asks for the target of an alias, as Netty does.
	chases
	// retries: it asks again under a new ID.
	retries
	// pairsLoosely: another walk of the call has asked for this name.
	pairsLoosely
	// pairs: the same, from the same socket.
	pairs
)

// A candidate is a call that a query could join.
//
// One is returned through four functions for each query. Go keeps it in registers
// only while neither struct has over four fields, and that saves 2% of a report's time.
type candidate struct {
	call *call
	// doubt chooses among equal bonds: how far the query's timing is from the expected.
	doubt time.Duration
	fit
}

// A fit is how a query would join a call.
type fit struct {
	bond bond
	// stemLen is set if the query is a further step. If the call has no stem yet, that much of the query's name is it.
	stemLen uint16
	// guess is set if the query may as well begin another call.
	guess bool
	// due is set if the walk has just been denied, and so is about to ask this whatever others do.
	due bool
}

func (c candidate) beats(o candidate) bool {
	if c.guess && o.due {
		return false
	}
	return c.bond > o.bond || c.bond == o.bond && c.doubt < o.doubt
}

// link adds a local client's query to the call that it fits best, or begins one.
// If an open query has the same ID and question, namesake is the latest such.
func (a *Analyzer) link(q, namesake *exchange) {
	a.held++
	a.load.queries++
	a.inCluster = a.inCluster || strings.Contains(q.name, ".svc.")

	if namesake != nil {
		a.issueTickets(namesake.walk.call)
	}
	if namesake == nil || !a.retransmits(q, namesake) {
		a.attach(q)
		return
	}
	// A client that repeats its ID did not also retry under a new one.
	if c := namesake.walk.call; c.guess != nil && !c.guess.isEcho {
		a.takeBack(c)
	}
	if namesake.doubt != Ordinary && namesake.result.Conclusive() && !namesake.truncated && q.query.at-namesake.response.at >= minRetry {
		a.undeliver(namesake)
	}
	a.noteRetry(q, namesake)
	namesake.walk.add(q, namesake)
	a.fileQuery(q.walk)
}

// attach links a query that is no retransmission.
func (a *Analyzer) attach(q *exchange) {
	label := a.labelOf(q)
	best := a.search(q, label)
	c := best.call
	if best.bond == echoes && c.echoedJustBefore(q) {
		// Both responses being lost is less likely than a client that polls.
		a.takeBack(c)
		a.attach(q)
		return
	}
	if best.bond == unrelated {
		c = a.beginCall(q, label)
	} else {
		c.client.floodedAt, c.client.lone = never, 0
	}

	w := c.walkFor(q.typ)
	switch {
	case w == nil:
		c.client.notePause(c, q)
		w = c.beginWalk(q.typ)
	case best.stemLen > 0:
		c.client.notePause(c, q)
		c.client.noteStep(w, q)
		if c.stem == "" {
			c.stem = q.name[:best.stemLen]
		}
		c.atOnce, c.label.searched = c.atOnce || best.bond == followsAtOnce, true
	case best.bond == chases:
		w.chased = true
	case best.bond == echoes:
		c.guess, q.isEcho = q, true
	default:
		previous := w.step().newest()
		if previous.doubt == Stranded && previous.result.Conclusive() && !previous.truncated {
			a.undeliver(previous)
		}
		a.noteRetry(q, previous)
		if best.guess && (c.guess == nil || c.guess.isEcho) {
			c.guess, c.guessUntil = q, w.step().sent()+c.client.timeout()+stepGap
		}
	}
	c.interleaved = c.interleaved || q != c.first && c.client.latest != c.first.query.at
	c.client.latest = c.first.query.at
	w.add(q, nil)
	a.fileQuery(w)
}

// noteResponse moves the call of a query that has just been answered, if it has one, to its new state.
func (a *Analyzer) noteResponse(q *exchange) {
	if q.walk == nil {
		return
	}
	c := q.walk.call
	c.touched = max(c.touched, q.response.at)
	if q.result == Answer {
		c.resolved = true
		a.answers.put(q)
	}
	a.fileResponse(q.walk)
}

// noteRetry remembers that queries are being lost.
func (a *Analyzer) noteRetry(q, previous *exchange) {
	if q.query.at-previous.query.at >= minTimeout {
		a.lastLoss = a.now
	}
}

// consider says how q could join the call.
func (c *call) consider(q *exchange) candidate {
	w := c.walkFor(q.typ)
	switch {
	case q.query.at < c.first.query.at-settleTime:
		return candidate{} // a query that was taken back meets calls that began after it
	case w == nil:
		return c.considerNewWalk(q)
	case w.name() == q.name:
		return w.considerRetry(q)
	}
	return w.considerSequel(q)
}

// considerNewWalk says how q could begin the walk of a type that the call lacks.
func (c *call) considerNewWalk(q *exchange) candidate {
	gap := q.query.at - c.touched
	if !asksForHost(q.typ) || !asksForHost(c.first.typ) || q.edns != c.first.edns {
		return candidate{}
	}
	next := candidate{call: c, doubt: gap}
	atFirstStep := c.stem == "" && q.name == c.first.name
	// A cache in the pod can hold a step for one type and not for the other. And glibc,
	// once it asks for one type after the other, leaves out the second if the first is lost.
	atLatestStep := slices.ContainsFunc(c.walks, func(w *walk) bool { return w.name() == q.name })
	switch {
	case gap <= pairWindow && (atFirstStep || atLatestStep && q.typ != dns.TypeCNAME):
		next.bond = c.pairing(q)
	case q.name != c.first.name:
	case q.typ == dns.TypeCNAME && !atFirstStep && !c.client.paused(q.query.at):
	case gap <= c.twinPatience(forPauses):
		next.bond = beginsLate
	}
	return next
}

// pairing returns the bond that q has from other walks having asked for its name, if they have.
func (c *call) pairing(q *exchange) bond {
	bond := unrelated
	for _, w := range c.walks {
		if w.typ == q.typ {
			continue
		}
		for _, p := range slices.Backward(w.queries) {
			if p.nameHash == q.nameHash && p.client == q.client {
				return pairs
			} else if p.nameHash == q.nameHash {
				bond = pairsLoosely
			}
		}
	}
	return bond
}

func (a *Analyzer) beginCall(q *exchange, l *label) *call {
	c := a.spareCalls.get()
	*c = call{sender: q.sender(), senderHash: hashAddr(q.sender()), label: l, first: q, touched: q.query.at, room: c.room}
	l.enter(c)
	a.identify(c)
	c.suffixes = len(c.client.search)
	a.held++
	a.open = append(a.open, openCall{c, a.now + settleTime})
	return c
}

// takeBack undoes a wrong guess: that query, and all that came after it, are linked afresh.
func (a *Analyzer) takeBack(c *call) {
	since := c.guess.query.at
	var kept, moved []*exchange
	a.unfile(c)
	for _, w := range c.walks {
		for _, q := range w.queries {
			if q.query.at < since || q == c.first {
				kept = append(kept, q)
			} else {
				moved = append(moved, q)
			}
		}
		w.reset()
	}

	c.walks, c.touched, c.resolved, c.guess, c.guessedWrong = nil, never, false, nil, true
	for _, q := range kept {
		w := c.walkFor(q.typ)
		if w == nil {
			w = c.beginWalk(q.typ)
		}
		w.add(q, nil)
	}
	if !slices.ContainsFunc(c.walks, func(w *walk) bool { return w.steps > 1 }) {
		c.stem = ""
	}
	for _, w := range c.walks {
		a.fileWalk(w)
	}
	a.fileInvitations(c)
	a.fileUnpredicted(c)

	slices.SortStableFunc(moved, func(p, q *exchange) int { return cmp.Compare(p.query.at, q.query.at) })
	for _, q := range moved {
		q.walk, q.isEcho = nil, false
		a.attach(q)
	}
}
