// Package store is the memory of one node: tallies in time buckets, a ledger of
// what became of its queries, and past lookups. It answers one question: this
// scope, from then to then.
//
// All of it is bounded. One goroutine writes, and any may read. A reader holds
// the lock only to post what is fresh, take pointers and copy the ledger, so it cannot hold capture up.
package store

import (
	"slices"
	"sync"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/nodecache"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// tallyTiers make about 60 buckets. Their room is in names. The first outlasts
// any lookup, so that each counts in the bucket in which it began.
var tallyTiers = []tier{
	{2 * time.Minute, 10 * time.Second, 1024},
	{15 * time.Minute, time.Minute, 512},
	{time.Hour, 5 * time.Minute, 512},
	{3 * time.Hour, 15 * time.Minute, 512},
	{snapshot.Retention, time.Hour, 512},
}

// A Store holds what is known about one node.
type Store struct {
	node string
	// live is set for an agent. A recording's store has no clock and no buckets: its windows are applied as it is read.
	live  bool
	start time.Time

	mu sync.Mutex
	// total holds all that has left the first tier since the start, and totalShared is as for a bucket.
	total       *tally.Summary
	totalShared bool
	tallies     series[tallies]
	book        *ledger.Book
	history     *history
	// journal is set if there is a hub.
	journal *journal
	// recorder is set if a recording's detail is wanted.
	recorder   *recorder
	mismatches mismatches
	cache      nodecache.Cache
	// domain is the cluster's, once a lookup has shown it.
	domain string
	// heardPods is set once a lookup has come from anything but the node itself.
	heardPods bool
	// neighbours is set once a lookup has been left out of the tallies.
	neighbours bool

	// measurements are windows that someone is going to ask for, oldest first.
	measurements []measurement
	// hanging holds the lookups that wait for a response, but for hangingOmitted.
	hanging        map[lookupKey]*analyze.Lookup
	hangingOmitted int
}

// New returns the store of an agent that starts now.
func New(node string, now time.Time) *Store {
	s := &Store{
		node: node, live: true, start: now, total: tally.New(tally.AgentLimits),
		book: ledger.NewBook(ledger.AgentLimits, nil), history: newHistory(),
	}
	s.tallies.tiers, s.tallies.merge = tallyTiers, mergeTallies
	return s
}

// NewRecorded returns the store of a capture file, or of a trace.
func NewRecorded(node string) *Store {
	return &Store{node: node, total: tally.New(tally.ReportLimits), book: ledger.NewBook(ledger.FileLimits, nil)}
}

// write calls count with the summaries that hold a time. The caller holds s.mu.
func (s *Store) write(at time.Time, count func(*tally.Summary)) {
	if s.journal != nil {
		count(s.journal.fresh.at(at).tallies.open)
	} else {
		s.writeOwn(at, count)
	}
}

// writeOwn is that for the store's own buckets and total.
func (s *Store) writeOwn(at time.Time, count func(*tally.Summary)) {
	if s.live {
		b := s.tallies.at(at)
		if count(b.tallies.open); !b.sealed {
			return
		}
	}
	count(s.ownTotal())
}

// enter calls add with each book that holds a time. The caller holds s.mu.
func (s *Store) enter(at time.Time, add func(*ledger.Book)) {
	if add(s.book); s.journal != nil {
		add(s.journal.at(at).book)
	}
}

func (s *Store) ownTotal() *tally.Summary {
	if s.totalShared {
		s.total, s.totalShared = s.total.Clone(s.total.Limits()), false
	}
	return s.total
}

// AddLookups counts lookups, and gives each its number in the history. It takes
// all through one stage before the next, which keeps that stage's code in the CPU's cache.
func (s *Store) AddLookups(lookups ...snapshot.Lookup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range lookups {
		s.book.AddLookup(r.Lookup, r.Client)
	}
	for _, r := range lookups {
		s.tally(r.Lookup, r.Client)
	}
	for i, r := range lookups {
		if s.live {
			lookups[i].Number = s.remember(r.Lookup, r.Client)
		} else if s.recorder != nil {
			s.recorder.add(r.Lookup, r.Client)
		}
	}
}

func (s *Store) tally(l *analyze.Lookup, client *workload.Client) {
	if s.domain == "" {
		_, s.domain = l.Settings.ClusterDomain()
	}
	replay := s.cache.Replay(l, s.domain)
	s.write(l.Start, func(t *tally.Summary) { t.Add(l, client).Remedies.Cache.Add(replay) })
	s.addAsked(l)
}

// addAsked counts the queries that a client sent past cluster DNS, which share the node's allowance at a cloud's resolver.
func (s *Store) addAsked(l *analyze.Lookup) {
	if l.Partial || !tally.MayBeCloudResolver(l.Steps[0].Queries[0].Server) || tally.AsksCluster(l) {
		return
	}
	s.write(l.Start, func(t *tally.Summary) {
		for i := range l.Steps {
			for _, q := range l.Steps[i].Queries {
				t.AddLoad(tally.LoadKey{Addr: q.Server, Node: s.node, Role: tally.Asks}, l.Start.Add(q.Offset), 0)
			}
		}
	})
}

func (s *Store) remember(l *analyze.Lookup, client *workload.Client) (number uint64) {
	s.heardPods = s.heardPods || client.Workload != workload.Host && !client.HostNetwork
	if len(s.hanging) > 0 {
		delete(s.hanging, keyOfLookup(l))
	}
	if s.journal != nil {
		s.journal.addLookup(l, client)
	}
	return s.history.add(l, client)
}

// AddNeighbour notes what became of the queries of a lookup that is not to be counted.
// They tell a fault of one client from that of its node.
func (s *Store) AddNeighbour(l *analyze.Lookup, client *workload.Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.book.AddNeighbour(l, client)
	s.cache.Replay(l, s.domain)
	s.addAsked(l)
	s.neighbours = true
}

// AddForwarded counts a query that a server on the node sent upstream.
func (s *Store) AddForwarded(q *analyze.ForwardedQuery, server *workload.Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.write(q.Sent, func(t *tally.Summary) {
		t.AddForwarded(q, server)
		t.AddLoad(tally.LoadKey{Addr: q.Server, Node: s.node, Role: tally.Forwards}, q.Sent, 0)
	})
	s.enter(q.Sent, func(b *ledger.Book) { b.AddForwarded(q, s.domain) })
}

// AddServed notes a query that came to a server on the node.
func (s *Store) AddServed(q *analyze.ServedQuery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.write(q.Arrived, func(t *tally.Summary) {
		t.AddLoad(tally.LoadKey{Addr: q.Server, Node: s.node}, q.Arrived, q.Latency-q.Upstream)
	})
	s.enter(q.Arrived, func(b *ledger.Book) { b.AddServed(q, s.domain) })
}

// AddFailedConnection notes one of a client or, if that is nil, of a server that forwards.
func (s *Store) AddFailedConnection(c *analyze.FailedConnection, client *workload.Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.enter(c.Sent, func(b *ledger.Book) { b.AddFailedConnection(c, client) })
}

// AddResponse compares a response with those of other servers.
func (s *Store) AddResponse(r *analyze.Response) {
	if hash, matters := s.mismatches.locate(r); matters {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.mismatches.add(r, hash)
	}
}

// AddOrphan counts a lookup whose pod may be one of which there was no news.
func (s *Store) AddOrphan(at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.write(at, func(t *tally.Summary) { t.Orphans++ })
}

// AddUnwatched counts a time, just before at, in which pods could not be watched.
func (s *Store) AddUnwatched(d time.Duration, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.write(at, func(t *tally.Summary) { t.Unwatched += d })
}

// AddCapture counts what was read, and lost, just before some time.
func (s *Store) AddCapture(growth tally.Capture, at time.Time) {
	if growth == (tally.Capture{}) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.write(at, func(t *tally.Summary) { t.Capture.Add(growth) })
}

// Cover sets the period of a recording.
func (s *Store) Cover(start, end time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ownTotal().Cover(start, end)
}

// Tidy lets an agent's memory age.
func (s *Store) Tidy(now time.Time) {
	if !s.live {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.measurements = slices.DeleteFunc(s.measurements, func(m measurement) bool { return now.Sub(m.Until) > measurementAfterlife })
	s.post()
	s.recut()
	for _, b := range s.tallies.buckets {
		// After the clock was set back, there can be buckets from the future.
		if !b.sealed && now.Sub(b.end).Abs() >= tallyTiers[0].age {
			b.sealed = true
			s.ownTotal().MakeRoom()
			s.total.Merge(b.tallies.read())
		}
	}
	s.tallies.coarsen(now)
	for i, b := range s.tallies.buckets {
		if b.tallies.open != nil && now.Sub(b.end) >= settleAge && (!b.sealed || !s.tallies.growing(i, now)) {
			b.tallies, b.shared = b.tallies.pack(), true // so that a late write gets a copy
		}
	}
	s.book.Tidy(timespan.Of(now.Add(-snapshot.Retention), now.Add(time.Minute))) // the clock may have been set back
	if s.history.forget(now.Add(-snapshot.Retention)); s.journal != nil {
		s.journal.tidy(now)
	}
}
