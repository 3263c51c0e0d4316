package exchange

import (
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

// A ForwardedQuery is one that a server or cache on the node sent upstream.
type ForwardedQuery struct {
	Sent time.Time
	// Forwarder is the address at which the server that sent it is asked. Owner is its [Identity.Owner], unless it runs on the node itself or serves only its own pod.
	Forwarder netip.Addr
	Owner     any `json:"-"`
	// Upstream is the address that it was sent to. Server is the same after Service translation.
	Upstream, Server netip.Addr

	Name   string
	Type   uint16
	Result resolver.Result
	Fate   Fate
	// Rcode and Passed are as in [Query].
	Rcode  uint8
	Passed bool
	// Probe is set for a server's own checks of its upstreams, which no client waits for.
	Probe bool
	// Latency is zero without a response.
	Latency time.Duration
}

// reportForwarded tells of a forwarded query that has ended. If cut, its response may yet come.
func (x *Matcher) reportForwarded(q *Exchange, cut bool) {
	result := q.Result
	if !q.Answered() && (cut && x.Now-q.Query.At < resolver.ForwardTimeout || q.Query.At <= x.BlindUntil) {
		result = resolver.Unseen
	}
	if x.cfg.ForwardedQuery == nil {
		return
	}
	f := &x.forwarded
	*f = ForwardedQuery{
		Sent: TimeOf(q.Query.At), Forwarder: q.forwarder, Upstream: q.Asked, Server: q.Server,
		Name: q.Name, Type: q.Type, Result: result, Fate: q.Fate, Rcode: q.Rcode, Passed: !q.Ended, Probe: isHealthProbe(q) || isLoopProbe(q),
	}
	if q.Answered() {
		f.Latency = max(0, q.Response.At-q.Query.At)
	}
	if x.cfg.Identify != nil && !q.Host && !q.proxied {
		f.Owner = x.cfg.Identify(q.Client.Addr(), false, f.Sent).Owner
	}
	x.cfg.ForwardedQuery(f)
}
