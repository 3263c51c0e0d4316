package correlate

import (
	"net/netip"
	"slices"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// Asked is part of [exchange.Holder].
func (w *walk) Asked(addr netip.Addr) bool {
	return slices.ContainsFunc(w.queries, func(q *exchange.Exchange) bool { return q.Asked == addr })
}

// inDoubt reports whether the walk has to be watched for a timeout, to learn if its latest response arrived.
func (w *walk) inDoubt() bool {
	q := w.step().newest()
	return q.Doubt != exchange.Ordinary && q.Answered() && w.call.client.overcomes != q.Doubt
}

// Undeliver takes a response back.
func (a *Linker) Undeliver(q *exchange.Exchange) {
	q.Result, q.Fate, q.Answer, q.Truncated = resolver.Timeout, q.Doubt, capture.Answer{}, false
	w, c := walkOf(q), walkOf(q).call
	c.resolved = c.any(func(p *exchange.Exchange) bool { return p.Result == resolver.Answer })
	c.client.overcomes, c.client.suffers = exchange.Ordinary, q.Doubt
	a.indexCall(c)
	a.fileWalk(w)
	a.fileUnpredicted(c)
}

// settleDoubts gives up on a response that is in doubt like an earlier one of its step, which was lost.
// No retry follows a client's last attempt, so nothing else would show that.
func (a *Linker) settleDoubts(c *call) {
	for _, w := range c.walks {
		s := w.step()
		if q := s.newest(); q.Doubt != exchange.Ordinary && q.Answered() && a.Now-q.Response.At >= settleTime &&
			slices.ContainsFunc(s, func(p *exchange.Exchange) bool { return p.Fate == q.Doubt }) {
			a.Undeliver(q)
		}
	}
}

// settleDoubtsNow is for a call that is cut off before a retry could show anything. What became of the client's earlier responses has to decide.
func (a *Linker) settleDoubtsNow(c *call) {
	for _, w := range c.walks {
		if q := w.step().newest(); w.inDoubt() && q.Doubt == c.client.suffers {
			a.Undeliver(q)
		}
	}
}

// learnDelivery spares a client's later calls the wait, if this one was in doubt and did not ask again.
func (c *call) learnDelivery() {
	for _, w := range c.walks {
		if w.inDoubt() {
			c.client.overcomes = w.step().newest().Doubt
		}
	}
}
