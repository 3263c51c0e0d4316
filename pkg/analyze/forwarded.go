package analyze

import (
	"net/netip"
	"time"
)

// A ForwardedQuery is one that a server or cache on the node sent upstream.
type ForwardedQuery struct {
	Sent time.Time
	// Forwarder is the address at which the server that sent it is asked. Owner is its [Identity.Owner], unless it runs on the node itself.
	Forwarder netip.Addr
	Owner     any `json:"-"`
	// Upstream is the address that it was sent to. Server is the same after Service translation.
	Upstream, Server netip.Addr

	Name   string
	Type   uint16
	Result Result
	Fate   Fate
	// Probe is set for a server's own checks of its upstreams, which no client waits for.
	Probe bool
	// Latency is zero without a response.
	Latency time.Duration
}

// reportForwarded tells of a forwarded query that has ended. If cut, its response may yet come.
func (a *Analyzer) reportForwarded(q *exchange, cut bool) {
	result := q.result
	if !q.answered() && (cut && a.now-q.query.at < forwardTimeout || q.query.at <= a.blindUntil) {
		result = Unseen
	}
	if a.cfg.ForwardedQuery == nil {
		return
	}
	f := &a.forwarded
	*f = ForwardedQuery{
		Sent: timeOf(q.query.at), Forwarder: q.forwarder, Upstream: q.asked, Server: q.server,
		Name: q.name, Type: q.typ, Result: result, Fate: q.fate, Probe: isHealthProbe(q) || isLoopProbe(q),
	}
	if q.answered() {
		f.Latency = max(0, q.response.at-q.query.at)
	}
	if a.cfg.Identify != nil && !q.host {
		f.Owner = a.cfg.Identify(q.client.Addr(), false, f.Sent).Owner
	}
	a.cfg.ForwardedQuery(f)
}
