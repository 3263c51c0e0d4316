package snapshot

import (
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A response is slow from these times on. Cluster DNS answers its own names from memory, in
// under a millisecond. An outside name can take a few round trips across a continent.
const (
	SlowInside  = 50 * time.Millisecond
	SlowOutside = 250 * time.Millisecond
)

// IsSlow reports whether a response is late.
func IsSlow(latency time.Duration, external bool) bool {
	return latency >= SlowOutside || !external && latency >= SlowInside
}

// A Slice is what became of a node's queries in a short time. A timeline is a series of them, oldest first.
// Queries count by when they were sent.
type Slice struct {
	Start, End Instant
	// Dropping is set if the capture lost packets, so that silence proves nothing.
	Dropping bool   `json:",omitempty"`
	Paths    []Path `json:",omitempty"`
}

// A Leg is a part of a query's way that one node can see.
type Leg uint8

// The legs.
const (
	// ClientLeg is from a client on the node to its server, and back.
	ClientLeg Leg = iota
	// ServerLeg is from a query's arrival on its server's node to the response.
	ServerLeg
	// UpstreamLeg is from a server on the node to where it forwards, and back.
	UpstreamLeg
)

// A Route is where some queries went.
type Route struct {
	Leg Leg `json:",omitempty"`
	// Asked is the address that the sender used. Server is the same after Service translation, as far as that was seen.
	Asked, Server netip.Addr
	// External is set for questions that cluster DNS has to forward.
	External bool `json:",omitempty"`

	// Forwarder is the address at which the sender is asked, on the upstream leg.
	Forwarder netip.Addr `json:",omitzero"`
	// Zone is the questions' domain, if that has had trouble on the upstream leg. It may be a [Hash].
	Zone string `json:",omitempty"`
}

// A Path is the queries from one client that took one route.
type Path struct {
	// Number tells the clients of one snapshot apart. It is zero for a pool of clients that had no trouble.
	Number int `json:",omitempty"`
	// Client is nil for such a pool, for a client that is outside the snapshot's scope, and on the other legs.
	Client *workload.Client `json:",omitempty"`
	// Pooled is the number of clients in a pool.
	Pooled int `json:",omitempty"`
	Route
	Flow
}

// A Flow counts what became of some queries.
type Flow struct {
	// Answered counts those that got any response but a refusal. Lost counts those that timed out or were refused.
	Answered, Lost uint64 `json:",omitempty"`
	// Unseen counts those whose response the capture may have missed.
	Unseen uint64 `json:",omitempty"`
	// Failed counts those that got SERVFAIL. On the upstream leg they are lost, and on the others answered.
	Failed uint64 `json:",omitempty"`

	// Of the answered, Slow counts those that were late, and Passed those that were seen to go on from the node.
	Slow, Passed uint64 `json:",omitempty"`
	// Of the lost, Stuck counts those that were not, and Refused those that got REFUSED.
	Stuck, Refused uint64 `json:",omitempty"`
	// Of the lost, these count the fates of package analyze, and TCP connections that did not open.
	Rejected, Barred, Undelivered, Unconnected uint64 `json:",omitempty"`
	// Of the rejected, Unreachable counts those of that fate.
	Unreachable uint64 `json:",omitempty"`
	// Of the lost on the upstream leg, AAAA counts those of that type.
	AAAA uint64 `json:",omitempty"`

	// Lookups counts the lookups that lost any. Retried counts the lost queries
	// that the client repeated after a timeout, and Recovered those for which asking again helped.
	Lookups, Retried, Recovered uint64 `json:",omitempty"`
	// Wait is the time that the responses took, together. On the server leg, UpstreamWait is its part that was an upstream's.
	Wait, UpstreamWait time.Duration `json:",omitempty"`

	// Delays is when the slow ones were sent.
	Answers, Losses, Delays Span `json:",omitzero"`
	// Port is that from which all lost queries came, or zero if there were several.
	Port uint16 `json:",omitempty"`
}

// Add adds the counts of o.
func (f *Flow) Add(o *Flow) {
	f.Answered += o.Answered
	f.Unseen += o.Unseen
	f.Failed += o.Failed
	f.Passed += o.Passed
	f.Wait += o.Wait
	f.UpstreamWait += o.UpstreamWait
	f.Answers = f.Answers.Union(o.Answers)
	if o.Lost+o.Slow == 0 {
		return
	}
	if f.Lost == 0 {
		f.Port = o.Port
	} else if o.Lost > 0 && o.Port != f.Port {
		f.Port = 0
	}
	f.Lost += o.Lost
	f.Slow += o.Slow
	f.Stuck += o.Stuck
	f.Refused += o.Refused
	f.Rejected += o.Rejected
	f.Unreachable += o.Unreachable
	f.Barred += o.Barred
	f.Undelivered += o.Undelivered
	f.Unconnected += o.Unconnected
	f.AAAA += o.AAAA
	f.Lookups += o.Lookups
	f.Retried += o.Retried
	f.Recovered += o.Recovered
	f.Losses, f.Delays = f.Losses.Union(o.Losses), f.Delays.Union(o.Delays)
}

// Troubled reports whether any query was lost, or more were late or failed than a healthy server's odd one.
func (f *Flow) Troubled() bool { return f.Lost > 0 || (f.Slow+f.Failed)*8 > f.Answered }
