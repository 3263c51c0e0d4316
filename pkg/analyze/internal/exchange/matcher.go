package exchange

import (
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/index"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// An Instant is a time, as the span since the Unix epoch.
type Instant = time.Duration

// Never is before all times, and can be subtracted from any without overflow.
const Never Instant = math.MinInt64 / 2

// InstantOf converts a time.
func InstantOf(t time.Time) Instant { return Instant(t.UnixNano()) }

// TimeOf is the inverse of [InstantOf].
func TimeOf(t Instant) time.Time { return time.Unix(0, int64(t)).UTC() }

// A Clock is the input's time.
type Clock struct {
	Now Instant
	// BlindUntil is the latest time at which packets may have been missed.
	BlindUntil Instant
}

// An Identity is what the caller knows about a client.
type Identity struct {
	// Owner is any comparable value. It comes back as [Lookup.Owner], and what
	// was learned about an address is forgotten when its owner changes.
	Owner any
	// Settings are the client's resolver settings, or nil. The same client should
	// yield the same pointer.
	Settings *resolver.Settings
	// Pending asks the analyzer to hold the client's lookups and ask again,
	// which it does for up to 30 seconds.
	Pending bool
	// LocalPod reports that the address is a pod's. Unless the input is recorded, that pod has to be on this node.
	LocalPod bool
	// Twin is that pod's address in the other family, if it has one.
	Twin netip.Addr
}

// A Consumer takes the queries of the node's own clients, and has to [Matcher.Release] each.
type Consumer interface {
	// MakeRoom precedes each new query.
	MakeRoom()
	// Link takes a query. If one that it holds has the same client, ID and question, namesake is the latest such.
	Link(q, namesake *Exchange)
	// NoteResponse says that a query has been answered, and Undeliver that its client did not take the response after all.
	NoteResponse(q *Exchange)
	Undeliver(q *Exchange)
	// NoteGarbled says that a client has sent a query with no valid name.
	NoteGarbled(from netip.Addr, p *capture.Process, at Instant)
}

// Config is as in package exchange. Only MaxQueries is needed.
type Config struct {
	ForwardedQuery   func(*ForwardedQuery)
	Served           func(*ServedQuery)
	Response         func(*Response)
	FailedConnection func(*FailedConnection)
	Identify         func(addr netip.Addr, host bool, at time.Time) Identity
	IdentifyProcess  func(p *capture.Process, addr netip.Addr, host bool, at time.Time) Identity
	Recorded         bool
	Elsewhere        func(netip.Addr) bool
	MaxQueries       int
	// Observe, if set, takes every query in place of the consumer.
	Observe func(*Exchange)
}

// Stats are as in package exchange.
type Stats struct {
	Duplicates, Remote, Unsolicited, Rejected uint64
	// Evicted counts forwarded queries and connections, and EvictedServers the servers, that there was no room for.
	Evicted, EvictedServers uint64
}

// A Matcher turns messages into exchanges.
//
// Exchanges are pooled, so nothing may point to one after its release. Only [roles]
// does, and so asks [Exchange.Live] and compares the question before it believes one.
type Matcher struct {
	*Clock
	cfg      Config
	consumer Consumer
	stats    Stats
	// Hasher is shared with the consumer, which mostly hashes the same name next.
	Hasher index.Hasher

	exchanges  index.Index[Exchange] // every query that a message may still belong to
	passing    []*Exchange           // those that are part of no lookup, oldest first
	roles      roles
	noLocalPod netip.Addr // see isLocalPod
	handshakes handshakes

	spare     index.Pool[Exchange]
	forwarded ForwardedQuery
	served    ServedQuery
	response  Response
}

// NewMatcher returns one that has seen nothing. Its consumer keeps the clock.
func NewMatcher(cfg Config, c *Clock, to Consumer) *Matcher {
	x := &Matcher{Clock: c, cfg: cfg, consumer: to, Hasher: index.NewHasher(), roles: newRoles()}
	x.handshakes.bySeq = map[uint32]*handshake{}
	x.exchanges.Fit()
	return x
}

// Add takes a message, and its time.
func (x *Matcher) Add(m *capture.Message, at Instant) {
	switch {
	case m.Signal != capture.NoSignal:
		x.addSignal(m, at)
	case m.Response:
		x.addResponse(m, at)
	case m.Name != "" && !m.Dst.Addr().IsMulticast():
		x.addQuery(m, at)
	}
}

// Held returns the number of queries that are no consumer's.
func (x *Matcher) Held() int { return len(x.passing) }

// Sweep ends those of them, and the connections, that have been quiet for long enough.
func (x *Matcher) Sweep() {
	x.noLocalPod = netip.Addr{}
	x.passing = slices.DeleteFunc(x.passing, func(q *Exchange) bool {
		over := q.Answered() && x.Now-q.Response.At > CopyWindow || x.Now-q.Query.At > resolver.DefaultTimeout
		if over {
			x.finishPassing(q, false)
		}
		return over
	})
	x.endHandshakes(x.Now-resolver.DefaultTimeout, true)
	x.exchanges.Fit()
}

// Flush ends them all.
func (x *Matcher) Flush() {
	for _, q := range x.passing {
		x.finishPassing(q, true)
	}
	x.passing = nil
	x.endHandshakes(x.Now-resolver.ForwardTimeout, true)
	x.endHandshakes(math.MaxInt64, false)
}

// Forget drops the servers that are no longer asked, and the spares that a burst has left.
func (x *Matcher) Forget() {
	x.roles.forget(x.Now - PeerLifetime)
	x.spare = nil
}

// Counts returns them so far.
func (x *Matcher) Counts() Stats {
	stats := x.stats
	stats.EvictedServers = x.roles.evicted
	return stats
}
