package record

import (
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/workload"
)

// A Slice is what became of a node's queries in a short time. A timeline is a series of them, oldest first.
// Queries count by when they were sent.
type Slice struct {
	Start, End Instant
	// Dropping is set if the capture lost packets, so that silence proves nothing.
	Dropping bool   `json:",omitempty"`
	Paths    []Path `json:",omitempty"`
}

// A Path is the queries from one client to one server.
type Path struct {
	// Number tells the clients of one snapshot apart. It is zero for a pool of clients that had no trouble.
	Number int `json:",omitempty"`
	// Client is nil for such a pool, and for a client that is outside the snapshot's scope.
	Client *workload.Client `json:",omitempty"`
	// Pooled is the number of clients in a pool.
	Pooled int `json:",omitempty"`

	// Asked is the address that the client used. Server is the same after Service translation, as far as that was seen.
	Asked, Server netip.Addr
	// External is set for questions that cluster DNS has to forward.
	External bool `json:",omitempty"`
	Flow
}

// A Flow counts what became of some queries.
type Flow struct {
	// Answered counts those that got any response but a refusal, and Failed those of them that got SERVFAIL.
	Answered, Failed uint64 `json:",omitempty"`
	// Lost counts those that timed out or were refused, and Refused the latter.
	Lost, Refused uint64 `json:",omitempty"`
	// Unseen counts those whose response the capture may have missed.
	Unseen uint64 `json:",omitempty"`

	// Lookups counts the lookups that lost any. Retried counts the lost queries
	// that the client repeated after a timeout, and Recovered those for which that helped.
	Lookups, Retried, Recovered uint64 `json:",omitempty"`
	// Wait is the time that the responses took, together.
	Wait time.Duration `json:",omitempty"`

	Answers, Losses Span `json:",omitzero"`
	// Port is that from which all lost queries came, or zero if there were several.
	Port uint16 `json:",omitempty"`
}

// Add adds the counts of o.
func (f *Flow) Add(o *Flow) {
	if f.Lost == 0 {
		f.Port = o.Port
	} else if o.Lost > 0 && o.Port != f.Port {
		f.Port = 0
	}
	f.Answered += o.Answered
	f.Failed += o.Failed
	f.Lost += o.Lost
	f.Refused += o.Refused
	f.Unseen += o.Unseen
	f.Lookups += o.Lookups
	f.Retried += o.Retried
	f.Recovered += o.Recovered
	f.Wait += o.Wait
	f.Answers, f.Losses = f.Answers.Union(o.Answers), f.Losses.Union(o.Losses)
}
