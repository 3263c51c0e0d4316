package analyze

import (
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// A ForwardedQuery is one that a server or cache on the node sent upstream.
type ForwardedQuery struct {
	Sent time.Time
	// From is the server that sent it, and Owner that address's [Identity.Owner].
	From  netip.Addr
	Owner any `json:"-"`
	// Upstream is the address that it was sent to, before any translation.
	Upstream netip.Addr

	Name   string
	Type   uint16
	TCP    bool
	Result Result
	// Latency is zero without a response.
	Latency time.Duration
	Answer  capture.Answer
}

// reportForwarded tells of a forwarded query that has ended. If cut, its response may yet come.
func (a *Analyzer) reportForwarded(q *exchange, cut bool) {
	result := q.result
	if !q.answered() && (cut || q.query.at <= a.blindUntil) {
		result = Unseen
	}
	if a.cfg.Forwarded != nil {
		a.cfg.Forwarded(result)
	}
	if a.cfg.ForwardedQuery == nil {
		return
	}
	f := &a.forwarded
	*f = ForwardedQuery{
		Sent: timeOf(q.query.at), From: q.client.Addr(), Upstream: q.asked,
		Name: q.name, Type: q.typ, TCP: q.tcp, Result: result, Answer: q.answer,
	}
	if q.answered() {
		f.Latency = max(0, q.response.at-q.query.at)
	}
	if a.cfg.Identify != nil {
		f.Owner = a.cfg.Identify(f.From, q.host, f.Sent).Owner
	}
	a.cfg.ForwardedQuery(f)
}
