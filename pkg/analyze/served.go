package analyze

import (
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// A ServedQuery is one that came to a server on the node, from here or from another node.
type ServedQuery struct {
	Arrived time.Time
	Server  netip.Addr
	Name    string
	Result  Result
	// Passed is as in [Query].
	Passed bool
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
	Result Result
	Answer capture.Answer
}

// resultAtEnd returns the result of a query that is not watched any longer.
func (a *Analyzer) resultAtEnd(q *exchange) Result {
	if q.open() && (a.now-q.query.at < forwardTimeout || q.query.at <= a.blindUntil) {
		return Unseen
	}
	return q.result
}

func (a *Analyzer) reportServed(q *exchange) {
	s := &a.served
	*s = ServedQuery{Arrived: timeOf(q.query.at), Server: q.server, Name: q.name, Result: a.resultAtEnd(q), Passed: !q.ended, Forwarded: q.upstream.began != 0}
	if q.fate.Undelivered() {
		return // the server has done its part, but its result is gone
	}
	if q.answered() {
		s.Latency = max(0, q.response.at-q.query.at)
	}
	if s.Forwarded && q.answered() {
		// An upstream's response that came later, or that could not be tied to the query, has not ended the wait.
		ended := q.response.at
		if q.upstream.ended != 0 {
			ended = min(ended, q.upstream.ended)
		}
		s.Upstream = min(max(0, ended-q.upstream.began), s.Latency)
	}
	a.cfg.Served(s)
}

func (a *Analyzer) reportResponse(q *exchange) {
	r := &a.response
	r.At, r.Forwarder, r.Asked, r.Server = timeOf(q.response.at), q.forwarder, q.asked, q.server
	r.Name, r.Type, r.Result = q.name, q.typ, q.result
	r.Answer = q.answer // apart, or Go copies it twice
	a.cfg.Response(r)
}
