// Package ledger is one node's account of what became of its queries: how many went well, and where and how the others did not.
//
// An [Entry] counts the events of one [Key] in runs, each of a steady rate. A replica that answers all day and is silent for a
// minute has two runs of good steps, and one run of trouble between them. So a ledger grows with what happens, and not with time.
//
// A lookup that has trouble is entered once, under the query that cost it most, with all that is known of it. Good steps are only the
// denominators, so each [Margin] keeps just one side of them: a node with 30 pods and 10 servers has 40 entries, not 300.
//
// The counts within a run are taken to be evenly spread. A period that begins inside one gets its share, which is an estimate.
package ledger

import (
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A Ledger has one entry for each key. It does not change once it has left its [Book].
type Ledger []Entry

// An Entry is the events of one key, oldest first.
type Entry struct {
	Key
	Runs []Run
}

// A Run is some events at a steady rate. They count by when their queries were sent.
type Run struct {
	timespan.Span
	Count uint64
	// Wait is the time that their responses took, together. On the server leg, that leaves out the wait for an upstream.
	Wait time.Duration
}

// A Key says where some events were, and what happened. A field that is zero is not known, or has been folded away.
type Key struct {
	// Sender is nil on the server leg. Within a ledger, equal senders are one pointer.
	Sender *Sender
	// Asked is the address that the sender used. Server is the same after Service translation, as far as that was seen.
	Asked, Server netip.Addr
	// Zone is the [ZoneOf] an outside name. It may be a hash.
	Zone string

	Leg    Leg
	Margin Margin
	// Outside is set for names that cluster DNS has to forward.
	Outside bool
	Symptom Symptom
	// Rcode goes with the symptom [Error].
	Rcode  uint8
	Effect Effect
	Clues  Clue
}

// A Sender is a client or, on the upstream leg, a server that forwards.
type Sender struct {
	Workload workload.Ref
	Pod      string
	Started  timespan.Instant
	// Gone is set if the pod is known to run no more.
	Gone bool
	// Neighbour tells apart the clients that are outside a report's scope, and have no name there. Any number of them share 1.
	Neighbour int
	// Forwarder is the address at which a server is asked.
	Forwarder netip.Addr
}

// A Leg is a part of a query's way that one node can see.
type Leg uint8

// The legs.
const (
	// ClientLeg is from a client on the node to its server, and back. It counts the steps of lookups,
	// since the A and AAAA queries of one step, and their retries, share their fate.
	ClientLeg Leg = iota
	// ServerLeg is from a query's arrival on its server's node to the response.
	ServerLeg
	// UpstreamLeg is from a server on the node to where it forwards, and back.
	UpstreamLeg
)

// A Margin says which parts of a key an entry has.
type Margin uint8

// The margins. Each of the middle three counts a client's good steps once more.
const (
	// Whole is for all trouble, and for the good queries of the other legs.
	Whole Margin = iota
	// ByRoute has the addresses, BySender the sender and the address that it asked, and ByZone, for outside names only, the zone.
	ByRoute
	BySender
	ByZone
	// BySecond has an upstream's answers in each of the latest seconds, which show a rate limit.
	BySecond
)

// A Symptom is what went wrong with a query.
type Symptom uint8

// The symptoms.
const (
	None Symptom = iota
	Silence
	// Rejected, Filtered and Unreachable are ICMP errors, as in package analyze.
	Rejected
	Filtered
	Unreachable
	// Late is a response that [IsLate], and Error one with a code such as SERVFAIL.
	Late
	Error
	// Misaddressed, Unassembled and DroppedOnNode are responses that did not reach the application, as in package analyze.
	Misaddressed
	Unassembled
	DroppedOnNode
	// Truncated is a response that was, with none over TCP after it. Unconnected is a TCP connection that did not open.
	Truncated
	Unconnected
	// Garbled is a last query that had no valid name.
	Garbled
)

// An Effect is what a symptom did to an application.
type Effect uint8

// The effects.
const (
	// Harmless: another server or a quick retry made up for it.
	Harmless Effect = iota
	// Presumed: it would hurt, but the lookup is not in view.
	Presumed
	// Delayed and Failed are the lookups that were hurt; see [tally.Hurt].
	Delayed
	Failed
)

// A Clue is a set of further facts about a query.
type Clue uint16

// The clues.
const (
	// Passed: its last copy was seen going on, and not coming into the node.
	Passed Clue = 1 << iota
	// AAAA: it was of that type, on the upstream leg.
	AAAA
	// SecondOfPair: it left a socket just after a query that was answered.
	SecondOfPair
	// Retried: the client asked again from the same socket, after a timeout. Recovered: the step got its answer or denial in the end.
	Retried
	Recovered
	// GaveUp: its response came when the client had stopped waiting.
	GaveUp
	// ByName: its lookup ended at a search suffix or at a broken alias, for which there are rules about names.
	ByName
	// Remote: it came from another node. Relayed: the trouble is not the server's own, but that of what it forwarded.
	Remote
	Relayed
	// Probe: a server checked its upstream, and no client waited.
	Probe
	// Unzoned: its zone was folded away, though other entries may have that one. Without this, no zone means one of the rarest.
	Unzoned
)

// Has reports whether a key has a clue.
func (k *Key) Has(c Clue) bool { return k.Clues&c != 0 }

// A response is late from these times on. Cluster DNS answers its own names from memory, in
// under a millisecond. An outside name can take a few round trips across a continent.
const (
	LateInside  = 50 * time.Millisecond
	LateOutside = 250 * time.Millisecond
)

// IsLate reports whether a response is. That alone hurts nobody, but several such steps do.
func IsLate(latency time.Duration, outside bool) bool {
	return latency >= LateOutside || !outside && latency >= LateInside
}

// Total returns all of an entry's events as one run.
func (e *Entry) Total() (sum Run) {
	for _, r := range e.Runs {
		sum = sum.plus(r)
	}
	return sum
}

func (r Run) plus(o Run) Run { return Run{r.Union(o.Span), r.Count + o.Count, r.Wait + o.Wait} }

// In returns how many of a run's events are within a span.
func (r Run) In(span timespan.Span) float64 { return float64(r.Count) * r.ShareIn(span) }

// Serves reports whether the node has a DNS server that was at work.
func (l Ledger) Serves() bool {
	return slices.ContainsFunc(l, func(e Entry) bool { return e.Leg != ClientLeg })
}

// Valid reports whether a ledger that was decoded is fit to be judged.
func (l Ledger) Valid() bool {
	return !slices.ContainsFunc(l, func(e Entry) bool {
		needsSender := e.Margin == BySender || e.Margin == Whole && e.Leg != ServerLeg
		return needsSender && e.Sender == nil || e.Symptom != None && e.Margin != Whole || e.Leg > UpstreamLeg || e.Margin > BySecond || e.Symptom > Garbled ||
			slices.ContainsFunc(e.Runs, func(r Run) bool { return r.First <= 0 || r.Last < r.First || r.Last >= timespan.Forever })
	})
}
