package correlate

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/dnsname"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// A client is what is known about the resolver behind one address, or in one container: what the
// caller said, completed by what the traffic shows.
//
// It may be copied to try things on: its slices are replaced, and never changed in place.
type client struct {
	*shared
	owner any
	given *resolver.Settings
	seen  instant
	// open counts its calls, and latest is the start of the one that it last added to.
	open   int
	latest instant
	// shedAt is when its open lookups were last evicted.
	shedAt instant
	// answered is set once it has had a response.
	answered bool

	inference
	habits
	// patience is the longest that it has waited for a response to a query without EDNS, and not asked again.
	patience time.Duration
}

// A clientKey has a cgroup where that is known, since each container brings its own resolver.
type clientKey struct {
	addr   netip.Addr
	cgroup uint64
}

func clientKeyOf(addr netip.Addr, p *capture.Process) clientKey {
	if p == nil {
		return clientKey{addr: addr}
	}
	return clientKey{addr, p.Cgroup}
}

// shared is what all clients of an analyzer have in common.
type shared struct {
	answers answers
	// waitPolicy is that of the latest sweep.
	waitPolicy waitPolicy
}

// habits are what a client has been seen to do. They decide how long its calls are waited for.
type habits struct {
	// keepsPort is set once a walk has stayed on one socket, as those of c-ares, Netty and Ruby do.
	keepsPort bool
	// caches is set once a call has ended with an answer that the client had from before.
	caches bool
	// walksPastAnswer is set once the walk for one address family has gone on after the other's answer.
	walksPastAnswer bool
	// overcomes is a doubt about a response's delivery that has proved needless, and suffers one that has proved right.
	overcomes, suffers exchange.Fate
	// garbledAt is when it last sent a query with no valid name.
	garbledAt instant
	// pausedAt is when a walk last went on after more than [stepGap].
	pausedAt instant
	// lone counts the calls that have ended with one query since loneSince, while none has had a second.
	lone      int
	loneSince instant
	// floodedAt is when [busy] of those last took no more than a second.
	floodedAt instant
}

// busy is the number of calls from which waiting for all that a client might do costs too much.
const busy = 1024

// noteEnd counts a call that has ended with its first query.
func (h *habits) noteEnd(now instant) {
	switch h.lone++; {
	case now-h.loneSince > time.Second:
		h.lone, h.loneSince = 0, now
	case h.lone == busy:
		h.floodedAt, h.lone, h.loneSince = now, 0, now
	}
}

// floods reports whether the client sends lone queries in great numbers, and nothing else.
func (h *habits) floods(at instant) bool { return at-h.floodedAt < floodMemory }

var noSettings resolver.Settings

// NoteGarbled is part of [exchange.Consumer].
func (a *Linker) NoteGarbled(from netip.Addr, p *capture.Process, at instant) {
	if cl := a.clients[clientKeyOf(from, p)]; cl != nil {
		cl.garbledAt = at
	}
}

// identify asks who the call's client is, and finds what is known about it.
func (a *Linker) identify(c *call) {
	addr := c.first.Client.Addr()
	if p := c.first.Process; p != nil && a.cfg.IdentifyProcess != nil {
		c.identity = a.cfg.IdentifyProcess(p, addr, c.first.Host, exchange.TimeOf(c.first.Query.At))
	} else if a.cfg.Identify != nil {
		c.identity = a.cfg.Identify(addr, c.first.Host, exchange.TimeOf(c.first.Query.At))
	}
	key := clientKeyOf(addr, c.first.Process)
	given := cmp.Or(c.identity.Settings, &noSettings)
	cl, known := a.clients[key]
	if !known || cl.owner != c.identity.Owner || cl.given != given {
		cl = a.newClient(c.identity.Owner, given)
		if known || len(a.clients) < a.cfg.MaxQueries/2 {
			a.clients[key] = cl
		} else {
			a.stats.EvictedPeers++
		}
	}
	cl.seen = a.Now

	// One address can have two lists: the node's, and that of a host-network pod.
	// A name that does not begin a walk of the learned one starts from the given one.
	if len(given.Search) > 0 && cl.search[0] != given.Search[0] && !strings.HasSuffix(c.first.Name, cl.search[0]) {
		cl = a.newClient(cl.owner, given)
	}
	if c.client != nil {
		c.client.open--
	}
	c.client = cl
	cl.open++
}

func (a *Linker) newClient(owner any, given *resolver.Settings) *client {
	return &client{shared: &a.shared, owner: owner, given: given, shedAt: never, inference: newInference(given), habits: habits{pausedAt: never, garbledAt: never, floodedAt: never}}
}

// worthKeeping reports whether forgetting the client would lose something that traffic had to show.
func (cl *client) worthKeeping() bool { return cl.learned || cl.caches || cl.walksPastAnswer }

func (cl *client) settings() resolver.Settings {
	s := *cl.given
	s.Search, s.Ndots = cl.search, cl.ndots
	if cl.learned || s.Source == "" {
		s.Source = resolver.SourceTraffic
	}
	return s
}

func (cl *client) attempts() int { return cmp.Or(cl.given.Attempts, resolver.DefaultAttempts) }

func (cl *client) timeout() time.Duration { return cmp.Or(cl.given.Timeout, resolver.DefaultTimeout) }

// isTimeout reports whether gap is the timeout of the client's resolv.conf, as far as that is known.
func (cl *client) isTimeout(gap time.Duration) bool {
	if cl.given.Timeout == 0 {
		return wholeSeconds(gap)
	}
	return onTime(gap, cl.given.Timeout)
}

func (cl *client) paused(at instant) bool { return at-cl.pausedAt < pauseMemory }

// notePause learns from the delay with which q carries a call on. A pause counts only
// in a client that has other calls under way, since only those can make the next one longer.
func (cl *client) notePause(c *call, q *exchange.Exchange) {
	if q.Query.At-c.touched > stepGap && cl.latest != c.first.Query.At && !c.waiting() && !slices.ContainsFunc(c.walks, (*walk).troubled) {
		cl.pausedAt = q.Query.At
	}
}

// noteStep learns what it can from q's being a walk's next step, in time for the walks that run beside it.
func (cl *client) noteStep(w *walk, q *exchange.Exchange) {
	cl.keepsPort = cl.keepsPort || q.Client == w.step()[0].Client
	if !cl.confirmed {
		cl.adoptCluster(dnsname.ClusterSteps(w.name(), q.Name))
	}
	// A walk that goes on from the end of a list that was inferred shows the node's next suffix.
	if stem, n := w.call.stem, len(cl.search); cl.learned && w.steps >= n && stem != "" && n > 0 && dnsname.Expands(w.name(), stem, cl.search[n-1]) {
		if suffix, _ := dnsname.CutStem(q.Name, stem); suffix != "" && !slices.Contains(cl.search, suffix) {
			cl.adopt(append(slices.Clip(cl.search), suffix))
		}
	}
}

// suffixAfter returns the suffix that is tried for stem after another, or first
// after "". It passes over those that would make the name too long, and returns "" at the end.
func (cl *client) suffixAfter(stem, previous string) string {
	from := 0
	if previous != "" {
		from = slices.Index(cl.search, previous) + 1
	}
	return firstToFit(stem, cl.search[from:])
}

func firstToFit(stem string, suffixes []string) string {
	for _, suffix := range suffixes {
		if len(stem)+1+len(suffix) <= dnsname.MaxNameLen {
			return suffix
		}
	}
	return ""
}

// cutFirstSuffix returns the stem for which name is the first expansion, and that suffix, or "".
func (cl *client) cutFirstSuffix(name string) (stem, first string) {
	for _, suffix := range cl.search {
		if stem, ok := dnsname.CutSuffix(name, suffix); ok && suffix == firstToFit(stem, cl.search) {
			return stem, suffix
		}
		if len(name)+len(suffix) < dnsname.MaxNameLen {
			break // whatever the stem, this suffix fits it
		}
	}
	return "", ""
}

// mayGoBareFirst reports whether the client's ndots would have it ask for name as written, and search afterwards.
func (cl *client) mayGoBareFirst(name string) bool {
	return dnsname.Dots(name) >= cl.ndots || !cl.ndotsBounded && dnsname.Dots(name) > 0
}

// looksMidWalk reports whether name is under one of the client's later suffixes, and not under the first.
func (cl *client) looksMidWalk(name string) bool {
	return slices.IndexFunc(cl.search, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) > 0
}
