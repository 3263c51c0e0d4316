// Package analyze rebuilds, from captured DNS messages, the lookups that
// applications made. It works in three stages:
//
//  1. The copies of a message are merged, and each query is matched with its
//     response. Queries from other nodes, and those that a server forwards, are
//     set aside.
//  2. A client's queries are linked into calls, each with a walk for every record
//     type. An open call is filed under the questions that it may ask next.
//  3. When a call falls quiet, a model of real resolvers explains it as one
//     lookup or, rarely, as several. Where no model fits, the call teaches the
//     analyzer the client's search list.
//
// The package opens no socket and reads no clock: time comes with the input.
// An [Analyzer] handles one node's view, in bounded memory.
package analyze

import (
	"math"
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// Config connects an [Analyzer] to its surroundings. Every field is optional.
// The functions are called from the Analyzer's methods, and must not call back into it.
type Config struct {
	// Lookup receives each finished lookup, which is valid only during the call.
	Lookup func(*Lookup)
	// Lookups receives the same ones, several at a time where they end together.
	Lookups func([]Lookup)
	// Waiting receives a lookup that has gone a second without a response, once,
	// with the outcome [Unknown]. Lookup receives it again when it ends.
	Waiting func(*Lookup)
	// ForwardedQuery receives each query that a server sent upstream, which is valid only during the call.
	ForwardedQuery func(*ForwardedQuery)
	// Served receives each query that came to a server on the node, Response each response
	// as it is first seen, and FailedConnection each TCP connection that did not open.
	// Their arguments are valid only during the call. The last needs [capture.Config.Signals].
	Served           func(*ServedQuery)
	Response         func(*Response)
	FailedConnection func(*FailedConnection)
	// Identify says who used an address at some time. If host is set, the
	// packets came from the node's own network namespace.
	Identify func(addr netip.Addr, host bool, at time.Time) Identity

	// Recorded says that the input is a recording, where promptness does not
	// matter and no other analyzer is at work. Lookups then stay open long enough
	// to see a client ask again for an answer that was lost beyond the capture
	// point, and other nodes' clients are counted, as [Lookup.Partial].
	Recorded bool
	// Elsewhere reports that another recording counts a client. See [Divide].
	Elsewhere func(netip.Addr) bool

	// MaxQueries bounds the queries held for open lookups, at about 550 bytes
	// each. A lookup itself counts as one more. The default is 32,768.
	MaxQueries int
}

// An Identity is what the caller knows about a client.
type Identity struct {
	// Owner is any comparable value. It comes back as [Lookup.Owner], and what
	// was learned about an address is forgotten when its owner changes.
	Owner any
	// Settings are the client's resolver settings, or nil. The same client should
	// yield the same pointer.
	Settings *Settings
	// Pending asks the analyzer to hold the client's lookups and ask again,
	// which it does for up to 30 seconds.
	Pending bool
	// Guest reports that the address is a pod's. Unless the input is recorded, that pod has to be on this node.
	Guest bool
}

// Stats counts what an [Analyzer] did besides reporting lookups.
type Stats struct {
	// Duplicates counts the copies of messages that were merged.
	Duplicates uint64 `json:"duplicates"`
	// Remote counts the queries left to their client's node.
	Remote uint64 `json:"remote_queries"`
	// Unsolicited counts the responses that matched no open query.
	Unsolicited uint64 `json:"unsolicited"`
	// Rejected counts the queries that drew an ICMP error.
	Rejected uint64 `json:"rejected"`
	// Unanswered counts the queries that were still open when the input ended.
	Unanswered uint64 `json:"unanswered_at_end"`
	// EvictedLookups counts the lookups and forwarded queries closed early to
	// stay within bounds, and ShedClients how often a client lost all of its own.
	EvictedLookups uint64 `json:"evicted_lookups"`
	ShedClients    uint64 `json:"shed_clients"`
	// EvictedPeers counts the clients and servers that there was no room to remember.
	EvictedPeers uint64 `json:"evicted_peers"`
	// EvictedAnswers counts the answers that were forgotten while a client could still have them cached.
	EvictedAnswers uint64 `json:"evicted_answers"`
	// CrowdedQueries counts the queries that look like a later step of a walk, and were
	// taken for a lookup of their own because too many open ones began alike.
	CrowdedQueries uint64 `json:"crowded_queries"`
}

// An instant is a time, as the span since the Unix epoch.
type instant = time.Duration

const never instant = math.MinInt64 / 2

func instantOf(t time.Time) instant { return instant(t.UnixNano()) }
func timeOf(t instant) time.Time    { return time.Unix(0, int64(t)).UTC() }

// An Analyzer turns one node's messages into lookups. It is not safe for concurrent use.
type Analyzer struct {
	cfg    Config
	stats  Stats
	hasher hasher
	shared

	// began is the time of the first message.
	began      instant
	now        instant
	nextSweep  instant
	nextForget instant
	// blindUntil is the latest time at which packets may have been missed.
	blindUntil instant
	// lastLoss is when a client last asked again after a timeout.
	lastLoss instant
	// load counts queries in the period that lasts until some time, and in the one before.
	load struct {
		queries, before int
		until           instant
	}

	exchanges  index[exchange] // every query that a message may still belong to
	passing    []*exchange     // those that are part of no lookup, oldest first
	roles      roles
	noGuest    netip.Addr // see isGuest
	handshakes handshakes
	// observe, if set, takes every query in place of the later stages.
	observe func(*exchange)

	tickets index[call]
	labels  [4096]label
	open    []openCall // oldest first
	held    int        // open calls, and their queries
	clients map[netip.Addr]*client
	// inCluster is set once a name has shown that the traffic is a cluster's.
	inCluster bool

	spareExchanges pool[exchange]
	spareCalls     pool[call]
	merged         []mergedStep
	batch          batch
	forwarded      ForwardedQuery
	served         ServedQuery
	response       Response
}

// New returns an analyzer that has seen nothing.
func New(cfg Config) *Analyzer {
	if cfg.MaxQueries <= 0 {
		cfg.MaxQueries = 1 << 15
	}
	a := &Analyzer{cfg: cfg, blindUntil: never, lastLoss: never, roles: newRoles(), clients: map[netip.Addr]*client{}}
	a.hasher, a.leniency = newHasher(), forPauses
	a.handshakes.bySeq = map[uint32]*handshake{}
	a.fitIndexes()
	return a
}

// Add takes the next message. Messages may be slightly out of order. If time
// jumps, the lookups that the jump cuts off end as [Unknown].
func (a *Analyzer) Add(m *capture.Message) {
	at := instantOf(m.Time)
	if a.began == 0 {
		a.began = at
	}
	if a.setClock(at); a.now >= a.nextSweep {
		a.sweep(a.affordable())
	}
	switch {
	case m.Signal != capture.NoSignal:
		a.addSignal(m, at)
	case m.Response:
		a.addResponse(m, at)
	case m.Name != "" && !m.Dst.Addr().IsMulticast():
		a.addQuery(m, at)
	}
	if a.batch.ended > 0 {
		a.deliver()
	}
}

// Advance says that every message up to now has been added, and that the input
// is quiet. It ends the lookups that are over.
func (a *Analyzer) Advance(now time.Time) {
	a.setClock(instantOf(now))
	a.sweep(forPauses)
	a.deliver()
}

// Gap says that packets were missed at some time up to until, which may be
// ahead of the messages added so far. Silence before then proves nothing, so
// the lookups affected end as [Unknown] and not as timeouts.
func (a *Analyzer) Gap(until time.Time) { a.blindUntil = max(a.blindUntil, instantOf(until)) }

// Flush ends every open lookup, as at the end of the input.
func (a *Analyzer) Flush() {
	a.sweep(forPauses)
	for _, o := range a.open {
		a.stats.Unanswered += uint64(o.call.unanswered())
	}
	a.cutAll()
	a.deliver()
}

// Stats returns the counts so far.
func (a *Analyzer) Stats() Stats {
	stats := a.stats
	stats.EvictedPeers += a.roles.evicted
	stats.EvictedAnswers = a.answers.evicted
	return stats
}

func (a *Analyzer) setClock(at instant) {
	const (
		maxDisorder = 2 * time.Second
		// No resolver waits this long, so nothing that is open can go on.
		maxSilence = time.Minute
	)
	switch {
	case at < a.now-maxDisorder:
		a.cutAll()
		for _, cl := range a.clients {
			cl.seen, cl.loneSince = at, at
			cl.shedAt, cl.pausedAt, cl.garbledAt, cl.floodedAt = never, never, never, never
		}
		a.now, a.nextSweep, a.nextForget, a.load.until = at, at, at, at
		a.blindUntil, a.lastLoss, a.answers.answerSets = never, never, nil
	case at > a.now+maxSilence:
		// Silence and a clock that was set forward look alike. A client that had
		// begun to wait before it has failed either way; the others may not have.
		a.cutWhere(func(c *call) bool { return a.now-c.sent() < waitingAfter })
		a.now = at
	case at > a.now:
		a.now = at
	}
}
