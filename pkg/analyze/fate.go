package analyze

import (
	"net/netip"
	"slices"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// A Fate is why a query came to nothing, where the wire shows more than silence.
type Fate uint8

// The fates.
const (
	// Ordinary is that of a query which was answered, or met with silence.
	Ordinary Fate = iota
	// Rejected is a TCP reset, or an ICMP error from the address that was asked: nothing listens there. The result is [Refused].
	Rejected
	// Barred is a firewall's rejection on the way, such as kube-proxy's for a Service with no endpoint. The result is [Refused].
	Barred
	// Misaddressed is a response that the client did not take, because it came from another address than the one asked. The result is [Timeout].
	Misaddressed
	// Unassembled is a response in fragments that the client never got whole. The result is [Timeout].
	Unassembled
	// Stranded is a response that came into the client's node and went no further. The result is [Timeout].
	Stranded
	// Unreachable is an ICMP error that is not about the port: there is no way to the address. The result is [Refused].
	Unreachable
)

func (f Fate) String() string {
	switch f {
	case Rejected, Barred, Unreachable:
		return "rejected"
	case Misaddressed:
		return "misaddressed"
	case Unassembled:
		return "unassembled"
	case Stranded:
		return "stranded"
	}
	return ""
}

// Bounced reports whether the query was turned away before any DNS server read it.
func (f Fate) Bounced() bool { return f == Rejected || f == Barred || f == Unreachable }

// Undelivered reports whether a response was sent, and did not reach the application.
func (f Fate) Undelivered() bool { return f == Misaddressed || f == Unassembled || f == Stranded }

func (a *Analyzer) addSignal(m *capture.Message, at instant) {
	switch {
	case m.TCP:
		a.addHandshake(m, at)
	case m.Signal == capture.Garbled:
		if cl := a.clients[m.Src.Addr()]; cl != nil {
			cl.garbledAt = at
		}
	case m.Response:
		// The client's socket has not taken it. With the right source, that only means that it was late.
		if q := a.quotedBy(m, func(q *exchange) bool { return q.isFrom(m.Dst) }); q != nil && q.doubt != Ordinary && q.doubt != Stranded && q.answered() {
			a.undeliver(q)
		}
	default:
		if q := a.quotedBy(m, func(q *exchange) bool { return q.isFrom(m.Src) && q.open() }); q != nil {
			a.stats.Rejected++
			q.result, q.response, q.fate = Refused, sightingOf(m, at), bounceOf(m)
			if q.noteServer(m.Dst.Addr()); q.walk != nil {
				a.noteResponse(q)
			}
		}
	}
}

func bounceOf(m *capture.Message) Fate {
	switch {
	case m.Signal == capture.Unreachable:
		return Unreachable
	case m.Signal == capture.PortUnreachable && m.From != m.Dst.Addr():
		return Barred
	}
	return Rejected
}

// quotedBy returns the exchange that an ICMP error is about, if it satisfies match.
func (a *Analyzer) quotedBy(m *capture.Message, match func(*exchange) bool) *exchange {
	// RFC 792 promises only the ports. The IPv4 ID has to do the rest.
	if m.Name == "" {
		return a.roles.recent.find(a.now-defaultTimeout, func(q *exchange) bool { return !q.tcp && q.query.tag == m.Tag && match(q) })
	}
	for q := range a.exchanges.scan(exchangeKey(a.hasher.name(m.Name), m.ID), newestFirst) {
		// The error has copies too, which must not strike an earlier attempt.
		if q.asks(m) && match(q) && (m.Response || q.query.tag == m.Tag) {
			return q
		}
	}
	return nil
}

// weighDelivery notes whether a copy of the response, which is the latest so far, may fail to reach the application.
func (a *Analyzer) weighDelivery(q *exchange, m *capture.Message) {
	if q.walk == nil || q.remote {
		return
	}
	toClient := m.Point.Direction == capture.Outgoing && m.Dst == q.client
	// Only a guest whose query came in through an interface has its response go out through one.
	wired := !q.host && isArrival(q.query.point)
	if toClient && wired {
		q.delivered, a.roles.server(q.server).delivers = true, true
	}
	switch {
	case toClient && m.Src.Addr() != q.asked && !q.redirected() && !q.walk.asked(m.Src.Addr()):
		q.doubt = Misaddressed
	case m.Fragmented:
		q.doubt = Unassembled
	case m.Point.Direction == capture.Incoming && wired && !q.delivered && a.roles.server(q.server).delivers:
		q.doubt = Stranded
	default:
		q.doubt = Ordinary
	}
}

// asked reports whether the walk has sent to an address. musl asks all its servers under one ID, and takes a response from any.
func (w *walk) asked(addr netip.Addr) bool {
	return slices.ContainsFunc(w.queries, func(q *exchange) bool { return q.asked == addr })
}

// inDoubt reports whether the walk has to be watched for a timeout, to learn if its latest response arrived.
func (w *walk) inDoubt() bool {
	q := w.step().newest()
	return q.doubt != Ordinary && q.answered() && w.call.client.overcomes != q.doubt
}

// undeliver takes a response back.
func (a *Analyzer) undeliver(q *exchange) {
	q.result, q.fate, q.answer, q.truncated = Timeout, q.doubt, capture.Answer{}, false
	w, c := q.walk, q.walk.call
	c.resolved = c.any(func(p *exchange) bool { return p.result == Answer })
	c.client.overcomes, c.client.suffers = Ordinary, q.doubt
	a.issueTickets(c)
	a.fileWalk(w)
	a.fileUnpredicted(c)
}

// settleDoubts gives up on a response that is in doubt like an earlier one of its step, which was lost.
// No retry follows a client's last attempt, so nothing else would show that.
func (a *Analyzer) settleDoubts(c *call) {
	for _, w := range c.walks {
		s := w.step()
		if q := s.newest(); q.doubt != Ordinary && q.answered() && a.now-q.response.at >= settleTime &&
			slices.ContainsFunc(s, func(p *exchange) bool { return p.fate == q.doubt }) {
			a.undeliver(q)
		}
	}
}

// settleDoubtsNow is for a call that is cut off before a retry could show anything. What became of the client's earlier responses has to decide.
func (a *Analyzer) settleDoubtsNow(c *call) {
	for _, w := range c.walks {
		if q := w.step().newest(); w.inDoubt() && q.doubt == c.client.suffers {
			a.undeliver(q)
		}
	}
}

// learnDelivery spares a client's later calls the wait, if this one was in doubt and did not ask again.
func (c *call) learnDelivery() {
	for _, w := range c.walks {
		if w.inDoubt() {
			c.client.overcomes = w.step().newest().doubt
		}
	}
}
