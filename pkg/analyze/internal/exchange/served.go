package exchange

import (
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// A ServedQuery is one that came to a server on the node, from here or from another node.
type ServedQuery struct {
	Arrived time.Time
	Server  netip.Addr
	Name    string
	Result  resolver.Result
	// Fate, Rcode and Passed are as in [Query].
	Fate   Fate
	Rcode  uint8
	Passed bool
	// Remote is set if it came from another node.
	Remote bool
	// Latency is from its arrival on the node to the response, and Upstream the part
	// of that in which the server waited for what it had forwarded. Both are zero without a response.
	Latency, Upstream time.Duration
	// Forwarded is set if the server asked upstream.
	Forwarded bool
}

// A Response is what one server said to a question.
type Response struct {
	At time.Time
	// Forwarder is the server that asked, or the zero address for a client.
	Forwarder netip.Addr
	// Asked is the address that was used. Server is the same after Service translation.
	Asked, Server netip.Addr

	Name   string
	Type   uint16
	Result resolver.Result
	Answer capture.Answer
}

// resultAtEnd returns the result of a query that is not watched any longer.
func (x *Matcher) resultAtEnd(q *Exchange) resolver.Result {
	if q.open() && (x.Now-q.Query.At < resolver.ForwardTimeout || q.Query.At <= x.BlindUntil) {
		return resolver.Unseen
	}
	return q.Result
}

func (x *Matcher) reportServed(q *Exchange) {
	s := &x.served
	*s = ServedQuery{Arrived: TimeOf(q.Query.At), Server: q.Server, Name: q.Name, Result: x.resultAtEnd(q), Forwarded: q.upstream.began != 0}
	s.Fate, s.Rcode, s.Passed, s.Remote = q.Fate, q.Rcode, !q.Ended, q.Remote
	if q.Fate.Undelivered() {
		return // the server has done its part, but its result is gone
	}
	if q.Answered() {
		s.Latency = max(0, q.Response.At-q.Query.At)
	}
	if s.Forwarded && q.Answered() {
		// An upstream's response that came later, or that could not be tied to the query, has not ended the wait.
		ended := q.Response.At
		if q.upstream.ended != 0 {
			ended = min(ended, q.upstream.ended)
		}
		s.Upstream = min(max(0, ended-q.upstream.began), s.Latency)
	}
	x.cfg.Served(s)
}

func (x *Matcher) reportResponse(q *Exchange) {
	r := &x.response
	r.At, r.Forwarder, r.Asked, r.Server = TimeOf(q.Response.At), q.forwarder, q.Asked, q.Server
	r.Name, r.Type, r.Result = q.Name, q.Type, q.Result
	r.Answer = q.Answer // apart, or Go copies it twice
	x.cfg.Response(r)
}
