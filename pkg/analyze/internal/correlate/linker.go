// Package correlate links one client's queries into calls, and explains each call as a lookup.
//
// The [Linker], in the files link*.go, files each open call under the questions that it may ask next. After NXDOMAIN for
// A db.prod.shop.svc.cluster.local, those are the same name for AAAA, and db.prod.svc.cluster.local for A. A new query joins the call that
// it fits best, or begins one. When a call falls quiet, the explainer, in explain*.go, finds the names and resolvers that would have walked so.
// Both read and teach the same call and client, which is why they share a package.
//
// Two calls that ask the same name at the same moment may swap steps. Their queries are still counted exactly.
package correlate

import (
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/index"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/lookup"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// Config is as in package correlate.
type Config struct {
	exchange.Config
	Lookup  func(*lookup.Lookup)
	Lookups func([]lookup.Lookup)
	Waiting func(*lookup.Lookup)
}

// Stats are as in package correlate.
type Stats struct {
	Unanswered, EvictedLookups, ShedClients, EvictedPeers, EvictedAnswers, CrowdedQueries uint64
}

// A Linker links queries into calls, and hands each call that has fallen quiet to its explainer.
//
// Calls are pooled. One owns its walks and their exchanges, and [Linker.finish] releases them together.
// A lookup holds copies, and a client holds no pointer to either.
type Linker struct {
	exchange.Clock
	cfg       Config
	stats     Stats
	matcher   *exchange.Matcher
	hasher    *index.Hasher
	explainer explainer
	shared

	nextSweep  instant
	nextForget instant
	// lastLoss is when a client last asked again after a timeout.
	lastLoss instant
	// guessed is the open call whose guess is the latest, or nil.
	guessed *call
	// load counts queries in the period that lasts until some time, and in the one before.
	load struct {
		queries, before int
		until           instant
	}

	expected   index.Index[call]
	labels     [4096]labelGroup
	open       []openCall // oldest first
	held       int        // open calls, and their queries
	clients    map[clientKey]*client
	spareCalls index.Pool[call]
}

// New returns one that has seen nothing, behind a matcher of its own.
func New(cfg Config) *Linker {
	a := &Linker{cfg: cfg, lastLoss: never, clients: map[clientKey]*client{}}
	a.BlindUntil, a.waitPolicy = never, forPauses
	a.matcher = exchange.NewMatcher(cfg.Config, &a.Clock, a)
	a.hasher, a.explainer.Clock, a.explainer.cfg = &a.matcher.Hasher, &a.Clock, &a.cfg
	a.expected.Fit()
	return a
}

// Add takes the next message.
func (a *Linker) Add(m *capture.Message) {
	at := exchange.InstantOf(m.Time)
	if a.explainer.began == 0 {
		a.explainer.began = at
	}
	if a.setClock(at); a.Now >= a.nextSweep {
		a.sweep(a.affordable())
	}
	if a.matcher.Add(m, at); a.explainer.batch.ended > 0 {
		a.explainer.deliver()
	}
}

// Advance ends the calls that are over by some time, before which no message will come.
func (a *Linker) Advance(now time.Time) {
	a.setClock(exchange.InstantOf(now))
	a.sweep(forPauses)
	a.explainer.deliver()
}

// Gap says that packets were missed at some time up to until.
func (a *Linker) Gap(until time.Time) { a.BlindUntil = max(a.BlindUntil, exchange.InstantOf(until)) }

// Flush ends every call.
func (a *Linker) Flush() {
	a.sweep(forPauses)
	for _, o := range a.open {
		a.stats.Unanswered += uint64(o.call.unanswered())
	}
	a.cutAll()
	a.explainer.deliver()
}

// Stats returns its counts so far, and its matcher's.
func (a *Linker) Stats() (Stats, exchange.Stats) {
	stats := a.stats
	stats.EvictedAnswers = a.answers.evicted
	return stats, a.matcher.Counts()
}

func (a *Linker) setClock(at instant) {
	const (
		maxDisorder = 2 * time.Second
		// No resolver waits this long, so nothing that is open can go on.
		maxSilence = time.Minute
	)
	switch {
	case at < a.Now-maxDisorder:
		a.cutAll()
		for _, cl := range a.clients {
			cl.seen, cl.loneSince = at, at
			cl.shedAt, cl.pausedAt, cl.garbledAt, cl.floodedAt = never, never, never, never
		}
		a.Now, a.nextSweep, a.nextForget, a.load.until = at, at, at, at
		a.BlindUntil, a.lastLoss, a.answers.answerSets = never, never, nil
	case at > a.Now+maxSilence:
		// Silence and a clock that was set forward look alike. A client that had
		// begun to wait before it has failed either way; the others may not have.
		a.cutWhere(func(c *call) bool { return a.Now-c.sent() < waitingAfter })
		a.Now = at
	case at > a.Now:
		a.Now = at
	}
}
