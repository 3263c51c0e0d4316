package exchange

import (
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/index"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

func (x *Matcher) addSignal(m *capture.Message, at Instant) {
	switch {
	case m.TCP:
		x.addHandshake(m, at)
	case m.Signal == capture.Garbled:
		x.consumer.NoteGarbled(m.Src.Addr(), m.Process, at)
	case m.Response:
		// The client's socket has not taken it. With the right source, that only means that it was late.
		if q := x.quotedBy(m, func(q *Exchange) bool { return q.isFrom(m.Dst) }); q != nil && q.Doubt != Ordinary && q.Doubt != DroppedOnNode && q.Answered() {
			x.consumer.Undeliver(q)
		}
	default:
		if q := x.quotedBy(m, func(q *Exchange) bool { return q.isFrom(m.Src) && q.open() }); q != nil {
			x.stats.Rejected++
			q.Result, q.Response, q.Fate = resolver.Refused, observationOf(m, at), icmpFate(m)
			if q.noteServer(m.Dst.Addr()); q.Holder != nil {
				x.consumer.NoteResponse(q)
			}
		}
	}
}

func icmpFate(m *capture.Message) Fate {
	switch {
	case m.Signal == capture.Unreachable:
		return Unreachable
	case m.Signal == capture.PortUnreachable && m.From != m.Dst.Addr():
		return Filtered
	}
	return Rejected
}

// quotedBy returns the exchange that an ICMP error is about, if it satisfies match.
func (x *Matcher) quotedBy(m *capture.Message, match func(*Exchange) bool) *Exchange {
	// RFC 792 promises only the ports. The IPv4 ID has to do the rest.
	if m.Name == "" {
		return x.roles.recent.find(x.Now-resolver.DefaultTimeout, func(q *Exchange) bool { return !q.TCP && q.Query.Tag == m.Tag && match(q) })
	}
	for q := range x.exchanges.Scan(exchangeKey(x.Hasher.Name(m.Name), m.ID), index.NewestFirst) {
		// The error has copies too, which must not strike an earlier attempt.
		if q.asks(m) && match(q) && (m.Response || q.Query.Tag == m.Tag) {
			return q
		}
	}
	return nil
}

// weighDelivery notes whether a copy of the response, which is the latest so far, may fail to reach the application.
func (x *Matcher) weighDelivery(q *Exchange, m *capture.Message) {
	if q.Holder == nil || q.Remote {
		return
	}
	toClient := m.Point.Direction == capture.Outgoing && m.Dst == q.Client
	// Only a local pod whose query came in through an interface has its response go out through one.
	wired := !q.Host && isArrival(q.Query.Point)
	if toClient && wired {
		q.delivered, x.roles.server(q.Server).delivers, x.roles.delivers = true, true, true
	}
	switch {
	case toClient && m.Src.Addr() != q.Asked && !q.redirected() && !q.Holder.Asked(m.Src.Addr()):
		q.Doubt = Misaddressed
	case m.Fragmented:
		q.Doubt = Unassembled
	case m.Point.Direction == capture.Incoming && wired && !q.delivered && x.roles.server(q.Server).delivers:
		q.Doubt = DroppedOnNode
	default:
		q.Doubt = Ordinary
	}
}
