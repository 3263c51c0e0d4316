package correlate

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

// A matchKind is a way in which a query can belong to a call. The strongest wins.
type matchKind uint8

const (
	unrelated matchKind = iota

	// retriesAnswered: it repeats an answered query as Go would, had the answer been lost beyond the capture point.
	retriesAnswered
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
// only while neither struct has over four fields.
type candidate struct {
	call *call
	// doubt chooses among equal matches: how far the query's timing is from the expected.
	doubt time.Duration
	fit
}

// A fit is how a query would join a call.
type fit struct {
	kind matchKind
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
	return c.kind > o.kind || c.kind == o.kind && c.doubt < o.doubt
}

// Link adds a local client's query to the call that it fits best, or begins one.
// If an open query has the same ID and question, namesake is the latest such.
func (a *Linker) Link(q, namesake *exchange.Exchange) {
	a.held++
	a.load.queries++
	a.explainer.inCluster = a.explainer.inCluster || strings.Contains(q.Name, ".svc.")

	if namesake != nil {
		a.indexCall(walkOf(namesake).call)
	}
	if namesake == nil || !a.retransmits(q, namesake) {
		a.attach(q)
		return
	}
	// A client that repeats its ID did not also retry under a new one.
	if c := walkOf(namesake).call; c.guess != nil && !c.guess.RetriesAnswered {
		a.takeBack(c)
	}
	if namesake.Doubt != exchange.Ordinary && namesake.Result.Conclusive() && !namesake.Truncated && q.Query.At-namesake.Response.At >= resolver.MinRetry {
		a.Undeliver(namesake)
	}
	a.noteRetry(q, namesake)
	walkOf(namesake).add(q, namesake)
	a.fileQuery(walkOf(q))
}

// attach links a query that is no retransmission.
func (a *Linker) attach(q *exchange.Exchange) {
	label := a.labelOf(q)
	best := a.search(q, label)
	c := best.call
	if wrong := a.twinsTheGuess(q, best); wrong != nil {
		a.takeBack(wrong)
		a.attach(q)
		return
	}
	if best.kind == unrelated {
		c = a.beginCall(q, label)
		if label.calls > 1 && !c.client.floods(q.Query.At) {
			a.noteAskedAgain(q, c.senderHash)
		}
	} else {
		c.client.floodedAt, c.client.lone = never, 0
	}

	w := c.walkFor(q.Type)
	switch {
	case w == nil:
		c.client.notePause(c, q)
		w = c.beginWalk(q.Type)
	case best.stemLen > 0:
		c.client.notePause(c, q)
		c.client.noteStep(w, q)
		if c.stem == "" {
			c.stem = q.Name[:best.stemLen]
		}
		c.atOnce, c.label.searched = c.atOnce || best.kind == followsAtOnce, true
	case best.kind == chases:
		w.chased = true
	case best.kind == retriesAnswered:
		c.guess, q.RetriesAnswered, a.guessed = q, true, c
	default:
		previous := w.step().newest()
		if previous.Doubt == exchange.DroppedOnNode && previous.Result.Conclusive() && !previous.Truncated {
			a.Undeliver(previous)
		}
		a.noteRetry(q, previous)
		if best.guess && (c.guess == nil || c.guess.RetriesAnswered) {
			c.guess, c.guessUntil, a.guessed = q, w.step().sent()+c.client.timeout()+stepGap, c
		}
	}
	c.interleaved = c.interleaved || q != c.first && c.client.latest != c.first.Query.At
	c.client.latest = c.first.Query.At
	w.add(q, nil)
	a.fileQuery(w)
}

// NoteResponse moves the call of a query that has just been answered to its new state.
func (a *Linker) NoteResponse(q *exchange.Exchange) {
	c := walkOf(q).call
	c.touched = max(c.touched, q.Response.At)
	switch {
	case q.Result == resolver.Answer && !c.outrun(q):
		c.resolved = true
		a.answers.put(q)
	case q.Result == resolver.NXDomain && c.resolved && c.stem == "":
		c.resolved = c.any(func(p *exchange.Exchange) bool { return p.Result == resolver.Answer && !c.outrun(p) })
	}
	a.fileResponse(walkOf(q))
	a.notePatience(q)
}

// noteRetry remembers that queries are being lost.
func (a *Linker) noteRetry(q, previous *exchange.Exchange) {
	if q.Query.At-previous.Query.At >= resolver.MinTimeout {
		a.lastLoss = a.Now
	}
}

// consider says how q could join the call.
func (c *call) consider(q *exchange.Exchange) candidate {
	w := c.walkFor(q.Type)
	switch {
	case q.Query.At < c.first.Query.At-settleTime:
		return candidate{} // a query that was taken back meets calls that began after it
	case w == nil:
		return c.considerNewWalk(q)
	case w.name() == q.Name:
		return w.considerRetry(q)
	}
	return w.considerNextStep(q)
}

// considerNewWalk says how q could begin the walk of a type that the call lacks.
func (c *call) considerNewWalk(q *exchange.Exchange) candidate {
	gap := q.Query.At - c.touched
	if !asksForHost(q.Type) || !asksForHost(c.first.Type) || q.EDNS != c.first.EDNS {
		return candidate{}
	}
	next := candidate{call: c, doubt: gap}
	atFirstStep := c.stem == "" && q.Name == c.first.Name
	// A cache in the pod can hold a step for one type and not for the other. And glibc,
	// once it asks for one type after the other, leaves out the second if the first is lost.
	atLatestStep := slices.ContainsFunc(c.walks, func(w *walk) bool { return w.name() == q.Name })
	switch {
	case gap <= pairWindow && (atFirstStep || atLatestStep && q.Type != dns.TypeCNAME):
		next.kind = c.pairing(q)
	case q.Name != c.first.Name:
	case q.Type == dns.TypeCNAME && !atFirstStep && !c.client.paused(q.Query.At):
	case gap <= c.twinTimeout(forPauses):
		next.kind = beginsLate
	}
	return next
}

// pairing returns the kind of match that q has from other walks having asked for its name, if they have.
func (c *call) pairing(q *exchange.Exchange) matchKind {
	bond := unrelated
	for _, w := range c.walks {
		if w.typ == q.Type {
			continue
		}
		for _, p := range slices.Backward(w.queries) {
			if p.NameHash == q.NameHash && p.Client == q.Client {
				return pairs
			} else if p.NameHash == q.NameHash {
				bond = pairsLoosely
			}
		}
	}
	return bond
}

func (a *Linker) beginCall(q *exchange.Exchange, l *labelGroup) *call {
	c := a.spareCalls.Get()
	*c = call{sender: q.Sender(), senderHash: q.Sender().Hash(), label: l, first: q, touched: q.Query.At, room: c.room}
	l.enter(c)
	a.identify(c)
	c.suffixes = len(c.client.search)
	a.held++
	a.open = append(a.open, openCall{c, a.Now + settleTime})
	return c
}

// takeBack undoes a wrong guess: that query, and all that came after it, are linked afresh.
func (a *Linker) takeBack(c *call) {
	since := c.guess.Query.At
	var kept, moved []*exchange.Exchange
	a.unfile(c)
	for _, w := range c.walks {
		for _, q := range w.queries {
			if q.Query.At < since || q == c.first {
				kept = append(kept, q)
			} else {
				moved = append(moved, q)
			}
		}
		w.reset()
	}

	c.walks, c.touched, c.resolved, c.guess, c.guessedWrong = nil, never, false, nil, true
	for _, q := range kept {
		w := c.walkFor(q.Type)
		if w == nil {
			w = c.beginWalk(q.Type)
		}
		w.add(q, nil)
	}
	if !slices.ContainsFunc(c.walks, func(w *walk) bool { return w.steps > 1 }) {
		c.stem = ""
	}
	for _, w := range c.walks {
		a.fileWalk(w)
	}
	a.fileTwins(c)
	a.fileUnpredicted(c)

	slices.SortStableFunc(moved, func(p, q *exchange.Exchange) int { return cmp.Compare(p.Query.At, q.Query.At) })
	for _, q := range moved {
		q.Holder, q.RetriesAnswered = nil, false
		a.attach(q)
	}
}
