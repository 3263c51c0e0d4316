package analyze

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"time"
)

// An openCall is kept apart from its call so that a sweep touches only those that are due.
type openCall struct {
	call *call
	due  instant
}

// affordable returns how long calls can be waited for. Waiting for lost answers
// takes seconds of all traffic in memory, so only a recording does, and a busy
// one has to show some loss first.
func (a *Analyzer) affordable() leniency {
	const many = 4096 // queries in one timeout
	if a.now >= a.load.until {
		a.load.before, a.load.queries, a.load.until = a.load.queries, 0, a.now+defaultTimeout
	}
	quiet, lossy := max(a.load.before, a.load.queries) < many, a.now-a.lastLoss < time.Minute
	if a.cfg.Recorded && (quiet || lossy) {
		return forLostAnswers
	}
	return forPauses
}

// sweep ends whatever has been quiet for long enough.
func (a *Analyzer) sweep(l leniency) {
	// The more there is to look through, the less often it is worth it.
	a.nextSweep = a.now + min(settleTime/8+time.Duration(len(a.open)+len(a.passing))*5*time.Microsecond, copyWindow)
	hurry := l < a.leniency
	a.leniency, a.noGuest = l, netip.Addr{}

	kept := a.open[:0]
	for _, o := range a.open {
		if o.due <= a.now || hurry {
			if o.due = a.review(o.call, l); o.due <= a.now {
				a.finish(o.call, o.call.client.paused(a.now) && o.call.mayContinue(a.now))
				continue
			}
		}
		kept = append(kept, o)
	}
	clear(a.open[len(kept):])
	a.open = kept

	a.passing = slices.DeleteFunc(a.passing, func(q *exchange) bool {
		over := q.answered() && a.now-q.response.at > copyWindow || a.now-q.query.at > defaultTimeout
		if over {
			a.finishPassing(q, false)
		}
		return over
	})
	a.endHandshakes(a.now-defaultTimeout, true)
	a.fitIndexes()
	if a.now >= a.nextForget {
		a.nextForget = a.now + servingWindow
		a.roles.forget(a.now - peerLifetime)
		// The spares that a burst leaves are strewn over all the memory that it took, and would pin that for good.
		a.spareExchanges, a.spareCalls = nil, nil
		maps.DeleteFunc(a.clients, func(_ netip.Addr, cl *client) bool {
			// What was learned is worth keeping for a client that rarely asks.
			return a.now-cl.seen > 6*peerLifetime || !cl.worthKeeping() && !cl.paused(a.now) && cl.open == 0 && a.now-cl.seen > servingWindow
		})
	}
}

func (a *Analyzer) fitIndexes() {
	a.exchanges.fit()
	a.tickets.fit()
}

// review returns when the call should be looked at again, which is not after now if it is over.
func (a *Analyzer) review(c *call, l leniency) instant {
	if c.identity.Pending {
		a.identify(c)
	}
	a.settleDoubts(c)
	due := c.touched + c.patience(l)
	if c.identity.Pending {
		due = max(due, c.first.query.at+maxHold)
	}
	if due <= a.now {
		return due
	}
	// Tickets are out of date if the list has grown since, or if fileQuery has put them off.
	waiting, outdated := c.waiting(), c.suffixes != len(c.client.search)
	if waiting || outdated {
		a.issueTickets(c)
		c.suffixes = len(c.client.search)
		for _, w := range c.walks {
			a.fileWalk(w)
		}
	}
	switch {
	case l == forLostAnswers && !slices.ContainsFunc(c.walks, (*walk).inDoubt):
		return due
	case !waiting && c.client.learned && !c.ticketless():
		return min(due, a.now+pairWindow) // its list may grow
	case !waiting:
		return min(due, a.now+stepGap) // another step may bring the end forward
	}
	a.announce(c)
	return min(due, a.now+min(pairWindow, a.now-c.first.query.at+settleTime)) // and so may a response
}

// finish reports a call and frees it. The caller removes it from a.open.
func (a *Analyzer) finish(c *call, cut bool) {
	if c.identity.Pending {
		a.identify(c)
	}
	if a.cfg.Lookup != nil || a.cfg.Lookups != nil {
		a.explain(c, cut, a.keepDraft)
	}
	if !cut {
		c.learnDelivery()
	}
	if c.stem != "" && !c.resolved {
		c.noteSearch()
	}
	if c.size() == 1 {
		c.client.noteEnd(a.now)
	}
	a.unfile(c)
	c.label.leave()
	for _, w := range c.walks {
		for _, q := range w.queries {
			a.release(q)
		}
		a.held -= len(w.queries)
		w.reset()
	}
	c.client.open--
	a.held--
	a.spareCalls.put(c)
}

// mayContinue reports whether the client is still likely to add to the call.
func (c *call) mayContinue(now instant) bool {
	l := forUsual
	if c.client.paused(now) {
		l = forPauses
	}
	end := c.touched + c.patience(l)
	if c.waiting() {
		end -= stepGap - pairWindow // a client acts at once when its time is up
	}
	return now < end
}

// cutWhere ends the calls that satisfy match, whether or not they are over.
func (a *Analyzer) cutWhere(match func(*call) bool) {
	a.open = slices.DeleteFunc(a.open, func(o openCall) bool {
		if !match(o.call) {
			return false
		}
		a.settleDoubtsNow(o.call)
		a.finish(o.call, o.call.mayContinue(a.now))
		return true
	})
}

func (a *Analyzer) cutAll() {
	a.cutWhere(func(*call) bool { return true })
	for _, q := range a.passing {
		a.finishPassing(q, true)
	}
	a.passing = nil
	a.endHandshakes(a.now-forwardTimeout, true)
	a.endHandshakes(math.MaxInt64, false)
}

// pass keeps a query that is part of no lookup until its copies and its response have gone by.
func (a *Analyzer) pass(q *exchange) {
	if limit := max(1, a.cfg.MaxQueries/2); len(a.passing) >= limit {
		oldest := (limit + 1) / 2
		for _, p := range a.passing[:oldest] {
			if p.forwarded && !p.answered() {
				a.stats.EvictedLookups++
			}
			a.finishPassing(p, true)
		}
		a.passing = slices.Delete(a.passing, 0, oldest)
	}
	a.passing = append(a.passing, q)
}

func (a *Analyzer) finishPassing(q *exchange, cut bool) {
	switch {
	case a.observe != nil:
		a.observe(q)
	case q.forwarded:
		a.reportForwarded(q, cut)
	}
	a.release(q)
}
