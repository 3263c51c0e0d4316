// Package analyze rebuilds, from captured DNS messages, the lookups that
// applications made. It is the interface to three stages, each in an internal package:
//
//  1. exchange merges the copies of a message, and matches each query with its response.
//  2. correlate links a client's queries into calls, and explains each as a lookup.
//  3. resolver is the model of real resolvers by which it does that.
//
// The package opens no socket and reads no clock: time comes with the input.
// An [Analyzer] handles one node's view, in bounded memory.
package analyze

import (
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/correlate"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

const defaultMaxQueries = 1 << 15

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
	// IdentifyProcess takes its place for a query that has a [capture.Process].
	IdentifyProcess func(p *capture.Process, addr netip.Addr, host bool, at time.Time) Identity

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

// An Analyzer turns one node's messages into lookups. It is not safe for concurrent use.
type Analyzer struct{ linker *correlate.Linker }

// New returns an analyzer that has seen nothing.
func New(cfg Config) *Analyzer {
	if cfg.MaxQueries <= 0 {
		cfg.MaxQueries = defaultMaxQueries
	}
	return &Analyzer{correlate.New(correlate.Config{Lookup: cfg.Lookup, Lookups: cfg.Lookups, Waiting: cfg.Waiting, Config: exchange.Config{
		ForwardedQuery: cfg.ForwardedQuery, Served: cfg.Served, Response: cfg.Response, FailedConnection: cfg.FailedConnection,
		Identify: cfg.Identify, IdentifyProcess: cfg.IdentifyProcess, Recorded: cfg.Recorded, Elsewhere: cfg.Elsewhere, MaxQueries: cfg.MaxQueries,
	}})}
}

// Add takes the next message. Messages may be slightly out of order. If time
// jumps, the lookups that the jump cuts off end as [Unknown].
func (a *Analyzer) Add(m *capture.Message) { a.linker.Add(m) }

// Advance says that every message up to now has been added, and that the input
// is quiet. It ends the lookups that are over.
func (a *Analyzer) Advance(now time.Time) { a.linker.Advance(now) }

// Gap says that packets were missed at some time up to until, which may be
// ahead of the messages added so far. Silence before then proves nothing, so
// the lookups affected end as [Unknown] and not as timeouts.
func (a *Analyzer) Gap(until time.Time) { a.linker.Gap(until) }

// Flush ends every open lookup, as at the end of the input.
func (a *Analyzer) Flush() { a.linker.Flush() }

// Hanging reports the lookups that have gone a second without a response, as they now stand, oldest
// first. Each is valid only during the call. It stops at a limit, and returns how many it left out.
func (a *Analyzer) Hanging(limit int, report func(*Lookup)) (omitted int) {
	return a.linker.Hanging(limit, report)
}

// Stats returns the counts so far.
func (a *Analyzer) Stats() Stats {
	calls, messages := a.linker.Stats()
	return Stats{
		Duplicates: messages.Duplicates, Remote: messages.Remote, Unsolicited: messages.Unsolicited, Rejected: messages.Rejected,
		Unanswered: calls.Unanswered, EvictedLookups: calls.EvictedLookups + messages.Evicted, ShedClients: calls.ShedClients,
		EvictedPeers: calls.EvictedPeers + messages.EvictedServers, EvictedAnswers: calls.EvictedAnswers, CrowdedQueries: calls.CrowdedQueries,
	}
}
