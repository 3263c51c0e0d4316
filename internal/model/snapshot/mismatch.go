package snapshot

import (
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// An AnswerMismatch is a name about which servers say different things.
type AnswerMismatch struct {
	// Name is as on the wire. It may be a [Hash].
	Name string
	// Upstream is set if the servers are upstreams, and not those that clients ask.
	Upstream bool `json:",omitempty"`
	// TTL is the longest that any of them gave.
	TTL      time.Duration
	Opinions []Opinion
	// Settled is set if one of them has changed its answer since.
	Settled bool `json:",omitempty"`
}

// Said returns when any of the servers said what it does.
func (m *AnswerMismatch) Said() (said timespan.Span) {
	for _, o := range m.Opinions {
		said = said.Union(o.Said)
	}
	return said
}

// An Opinion is what one server has been saying.
type Opinion struct {
	// Asked is the address that was used, and Server the same after Service translation.
	Asked, Server netip.Addr
	Claim
	Count uint64
	Said  timespan.Span
	// Expires is when its latest answer does. An answer from a cache does not move that.
	Expires timespan.Instant
	// Changed is set if it said something else before.
	Changed bool `json:",omitempty"`
}

// A Claim is as much of an answer as all servers should agree on.
type Claim struct {
	Denied bool `json:",omitempty"`
	// Addr is set for a Service's own name. Those of other names may differ by design.
	Addr netip.Addr `json:",omitzero"`
}
