package analyze

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const (
	// waitingAfter is how long a step may go unanswered before it is reported as waiting.
	waitingAfter = time.Second
	// settleTime lets the last copies of a finished lookup's messages go by.
	settleTime = 20 * time.Millisecond
	// maxHold is how long a lookup waits for its client to be identified.
	maxHold = 30 * time.Second
)

// An openChain is kept apart from its chain so that a sweep touches only those that are due.
type openChain struct {
	chain *chain
	due   instant
}

// patient reports whether lookups that look finished should stay open, in case
// their last response was lost beyond the capture point. That takes seconds of
// traffic in memory, so a busy recording has to show some loss first.
func (a *Analyzer) patient() bool {
	const busy = 4096 // queries in one timeout
	if a.now >= a.load.until {
		a.load.before, a.load.queries, a.load.until = a.load.queries, 0, a.now+defaultTimeout
	}
	return a.cfg.Recorded && (max(a.load.before, a.load.queries) < busy || a.now-a.lastLoss < time.Minute)
}

// sweep ends whatever has been quiet for long enough.
func (a *Analyzer) sweep(patient bool) {
	// The more there is to look through, the less often it is worth it.
	a.nextSweep = a.now + min(settleTime/8+time.Duration(len(a.open)+len(a.passing))*5*time.Microsecond, copyWindow)
	hurry := a.wasPatient && !patient
	a.wasPatient = patient

	kept := a.open[:0]
	for _, o := range a.open {
		if o.due <= a.now || hurry {
			if o.due = a.review(o.chain, patient); o.due <= a.now {
				a.finish(o.chain, false)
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
	a.fitIndexes()
	if a.now >= a.nextForget {
		a.nextForget = a.now + servingWindow
		a.roles.forget(a.now - peerLifetime)
		maps.DeleteFunc(a.clients, func(_ netip.Addr, cl *client) bool {
			// What was learned is worth keeping for a client that rarely asks.
			return a.now-cl.seen > 6*peerLifetime || !cl.learned && a.now-cl.seen > servingWindow
		})
	}
}

func (a *Analyzer) fitIndexes() {
	a.exchanges.fit(a.held + len(a.passing))
	a.chains.fit(len(a.open))
}

// review returns when the chain should be looked at again, which is not after now if it is over.
func (a *Analyzer) review(c *chain, patient bool) instant {
	if c.identity.Pending {
		a.identify(c)
	}
	var touched instant
	for i := range c.active() {
		touched = max(touched, c.active()[i].touched())
	}
	due := touched + c.patience(patient)
	if c.identity.Pending {
		due = max(due, c.first().query.at+maxHold)
	}
	if due <= a.now || patient {
		return due
	}
	waiting := c.waiting()
	if waiting && !c.announced && !c.identity.Pending && a.cfg.Waiting != nil && a.now-c.last().queries[0].query.at >= waitingAfter {
		c.announced = true
		a.explain(c, true, func(l *Lookup) {
			if l.Outcome == Unknown {
				a.cfg.Waiting(l)
			}
		})
	}
	// A response, or another step, may bring the end forward.
	if !waiting {
		return min(due, a.now+pairWindow)
	}
	return min(due, a.now+min(pairWindow, a.now-c.first().query.at+settleTime))
}

// patience returns how long after its latest message the chain may still go on.
// A patient caller also waits for what is possible but unlikely.
func (c *chain) patience(patient bool) time.Duration {
	last := c.last()
	timeout, waited := max(defaultTimeout, c.client.given.Timeout), last.timeout()
	switch waiting := c.waiting(); {
	case patient, waiting && (c.client.keepsPort || last.any(func(q *exchange) bool { return q.asked != last.queries[0].asked })):
		// c-ares doubles its timeout, and glibc varies it from server to server.
		return max(timeout, 2*waited) + stepGap
	case waiting && waited > 0:
		return waited + stepGap
	case waiting:
		return timeout + stepGap
	}

	switch worse, better, paired := last.results(); {
	case !worse.Conclusive() && last.onePort() && !last.queries[0].edns && !last.askedTwiceAtOnce():
		return timeout/2 + stepGap // musl waits out an error as if it were silence
	case better == NXDomain && len(c.steps) > 1 && !c.askedBare() && !c.atOnce:
		return timeout + stepGap // no resolver ends here
	case !worse.Conclusive() || last.any(func(q *exchange) bool { return q.truncated || !q.answered() }):
	case better == NXDomain && len(c.client.search) > 0 && strings.HasSuffix(last.name, c.client.search[0]) && last.name != c.stem:
	case better != Answer && (len(c.steps) == 1 || last.name != c.stem):
		return stepGap * 2 / 3 // some resolvers end here, and a trace should not keep them waiting
	case paired && !c.atOnce:
		return settleTime
	default:
		return pairWindow
	}
	return stepGap
}

// finish reports a chain and frees it. The caller removes it from a.open.
func (a *Analyzer) finish(c *chain, cut bool) {
	if c.identity.Pending {
		a.identify(c)
	}
	if a.cfg.Lookup != nil {
		a.explain(c, cut, a.cfg.Lookup)
	}
	for i := range c.steps {
		queries := c.steps[i].queries
		for _, q := range queries {
			a.release(q)
		}
		a.held -= len(queries)
		clear(queries)
	}
	c.entry.remove()
	a.spareChains.put(c)
}

// cutWhere ends the chains that satisfy match, whether or not they are over.
func (a *Analyzer) cutWhere(match func(*chain) bool) {
	a.open = slices.DeleteFunc(a.open, func(o openChain) bool {
		c := o.chain
		if !match(c) {
			return false
		}
		end := c.last().touched() + c.patience(false)
		if c.last().waiting() {
			end -= stepGap - pairWindow // a client acts at once when its time is up
		}
		a.finish(c, a.now < end)
		return true
	})
}

func (a *Analyzer) cutAll() {
	a.cutWhere(func(*chain) bool { return true })
	for _, q := range a.passing {
		a.finishPassing(q, true)
	}
	a.passing = nil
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
	case !q.forwarded || a.cfg.Forwarded == nil:
	case !q.answered() && (cut || q.query.at <= a.blindUntil):
		a.cfg.Forwarded(Unseen)
	default:
		a.cfg.Forwarded(q.result)
	}
	a.release(q)
}
