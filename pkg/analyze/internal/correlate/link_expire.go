package correlate

import (
	"maps"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

// An openCall is kept apart from its call so that a sweep touches only those that are due.
type openCall struct {
	call *call
	due  instant
}

// affordable returns how long calls can be waited for. Waiting for lost answers
// takes seconds of all traffic in memory, so only a recording does, and a busy
// one has to show some loss first.
func (a *Linker) affordable() waitPolicy {
	const many = 4096 // queries in one timeout
	if a.Now >= a.load.until {
		a.load.before, a.load.queries, a.load.until = a.load.queries, 0, a.Now+resolver.DefaultTimeout
	}
	quiet, lossy := max(a.load.before, a.load.queries) < many, a.Now-a.lastLoss < time.Minute
	if a.cfg.Recorded && (quiet || lossy) {
		return forLostAnswers
	}
	return forPauses
}

// sweep ends whatever has been quiet for long enough.
func (a *Linker) sweep(l waitPolicy) {
	// The more there is to look through, the less often it is worth it.
	a.nextSweep = a.Now + min(settleTime/8+time.Duration(len(a.open)+a.matcher.Held())*5*time.Microsecond, exchange.CopyWindow)
	hurry := l < a.waitPolicy
	a.waitPolicy = l

	kept := a.open[:0]
	for _, o := range a.open {
		if o.due <= a.Now || hurry {
			if o.due = a.review(o.call, l); o.due <= a.Now {
				a.finish(o.call, o.call.client.paused(a.Now) && o.call.mayContinue(a.Now))
				continue
			}
		}
		kept = append(kept, o)
	}
	clear(a.open[len(kept):])
	a.open = kept

	a.matcher.Sweep()
	a.expected.Fit()
	if a.Now >= a.nextForget {
		a.nextForget = a.Now + exchange.ServingWindow
		a.matcher.Forget()
		// The spares that a burst leaves are strewn over all the memory that it took, and would pin that for good.
		a.spareCalls = nil
		maps.DeleteFunc(a.clients, func(_ clientKey, cl *client) bool {
			// What was learned is worth keeping for a client that rarely asks.
			return a.Now-cl.seen > 6*exchange.PeerLifetime || !cl.worthKeeping() && !cl.paused(a.Now) && cl.open == 0 && a.Now-cl.seen > exchange.ServingWindow
		})
	}
}

// review returns when the call should be looked at again, which is not after now if it is over.
func (a *Linker) review(c *call, l waitPolicy) instant {
	if c.identity.Pending {
		a.identify(c)
	}
	a.settleDoubts(c)
	due := c.touched + c.idleTimeout(l)
	if c.identity.Pending {
		due = max(due, c.first.Query.At+maxHold)
	}
	if due <= a.Now {
		return due
	}
	// Expected queries are out of date if the list has grown since, or if fileQuery has put them off.
	waiting, outdated := c.waiting(), c.suffixes != len(c.client.search)
	if waiting || outdated {
		a.indexCall(c)
		c.suffixes = len(c.client.search)
		for _, w := range c.walks {
			a.fileWalk(w)
		}
	}
	switch {
	case l == forLostAnswers && !slices.ContainsFunc(c.walks, (*walk).inDoubt):
		return due
	case !waiting && c.client.learned && !c.unindexed():
		return min(due, a.Now+pairWindow) // its list may grow
	case !waiting:
		return min(due, a.Now+stepGap) // another step may bring the end forward
	}
	a.announce(c)
	return min(due, a.Now+min(pairWindow, a.Now-c.first.Query.At+settleTime)) // and so may a response
}

// finish reports a call and frees it. The caller removes it from a.open.
func (a *Linker) finish(c *call, cut bool) {
	if c.identity.Pending {
		a.identify(c)
	}
	if a.cfg.Lookup != nil || a.cfg.Lookups != nil {
		a.explainer.explain(c, cut, a.explainer.keepDraft)
	}
	if !cut {
		c.learnDelivery()
	}
	if c.stem != "" && !c.resolved {
		c.noteSearch()
	}
	if c.size() == 1 {
		c.client.noteEnd(a.Now)
	}
	if a.guessed == c {
		a.guessed = nil
	}
	a.unfile(c)
	c.label.leave()
	for _, w := range c.walks {
		for _, q := range w.queries {
			a.matcher.Release(q)
		}
		a.held -= len(w.queries)
		w.reset()
	}
	c.client.open--
	a.held--
	a.spareCalls.Put(c)
}

// mayContinue reports whether the client is still likely to add to the call.
func (c *call) mayContinue(now instant) bool {
	l := forUsual
	if c.client.paused(now) {
		l = forPauses
	}
	end := c.touched + c.idleTimeout(l)
	if c.waiting() {
		end -= stepGap - pairWindow // a client acts at once when its time is up
	}
	return now < end
}

// cutWhere ends the calls that satisfy match, whether or not they are over.
func (a *Linker) cutWhere(match func(*call) bool) {
	a.open = slices.DeleteFunc(a.open, func(o openCall) bool {
		if !match(o.call) {
			return false
		}
		a.settleDoubtsNow(o.call)
		a.finish(o.call, o.call.mayContinue(a.Now))
		return true
	})
}

func (a *Linker) cutAll() {
	a.cutWhere(func(*call) bool { return true })
	a.matcher.Flush()
}
