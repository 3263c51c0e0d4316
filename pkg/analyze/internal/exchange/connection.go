package exchange

import (
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

const maxHandshakes = 4096

// A FailedConnection is a TCP connection to a DNS port that never opened, so that its query was never sent.
type FailedConnection struct {
	Sent time.Time
	// Owner is the sender's [Identity.Owner], unless that is a server.
	Owner any `json:"-"`
	// Forwarder is the address at which the sender is asked, if it is a server at work.
	Forwarder netip.Addr
	// Asked is the address that the sender used. Server is the same after Service translation.
	Asked, Server netip.Addr
	Fate          Fate
}

// A handshake is a connection that is being opened. Its sequence number is the
// same in every copy and retransmission, whatever translates the addresses.
type handshake struct {
	FailedConnection
	seq        uint32
	from       netip.Addr
	host, open bool
	// wanted is set if its failure would say something about this node's DNS.
	wanted bool
}

type handshakes struct {
	bySeq map[uint32]*handshake
	queue []*handshake // oldest first
}

func (x *Matcher) addHandshake(m *capture.Message, at Instant) {
	hs := &x.handshakes
	switch h := hs.bySeq[m.Tag]; {
	case x.cfg.FailedConnection == nil:
	case h == nil && m.Signal == capture.Connect:
		if len(hs.queue) >= maxHandshakes {
			x.endHandshakes(InstantOf(hs.queue[maxHandshakes/2].Sent), false)
		}
		h = x.newHandshake(m, at)
		hs.bySeq[m.Tag], hs.queue = h, append(hs.queue, h)
	case h == nil:
	case m.Signal == capture.Connect:
		if m.Dst.Addr() != h.Asked {
			h.Server = m.Dst.Addr()
		}
	case m.Signal == capture.Accept:
		h.open = true
	case h.Fate == Ordinary:
		h.Fate = icmpFate(m)
	}
}

func (x *Matcher) newHandshake(m *capture.Message, at Instant) *handshake {
	to, origin := m.Dst.Addr(), x.originOf(m)
	h := &handshake{
		FailedConnection: FailedConnection{Sent: TimeOf(at), Asked: to, Server: to},
		seq:              m.Tag, from: m.Src.Addr(), host: origin == capture.FromHost,
	}
	if origin == capture.FromOutside {
		return h
	}
	from := x.askedAt(h.from)
	if cause := x.roles.beingServedBy(from, h.host, at); cause != nil {
		h.Forwarder = cause.Server
	} else if s := x.roles.servers[from]; s != nil && slices.Contains(s.upstreams, to) {
		h.Forwarder = from // a server checks its upstreams, and tries on after its clients have given up
	}
	// The node's own are mostly kubelet's probes, and one to an address that nobody has asked may be a scan.
	h.wanted = h.Forwarder.IsValid() || !h.host && x.roles.servers[to] != nil
	return h
}

// endHandshakes ends those that began up to some time. If they are not due, their silence proves nothing.
func (x *Matcher) endHandshakes(until Instant, due bool) {
	hs := &x.handshakes
	n := 0
	for ; n < len(hs.queue) && InstantOf(hs.queue[n].Sent) <= until; n++ {
		h := hs.queue[n]
		switch delete(hs.bySeq, h.seq); {
		case h.open || !h.wanted:
		case h.Fate != Ordinary || due && InstantOf(h.Sent) > x.BlindUntil:
			if x.cfg.Identify != nil && !h.Forwarder.IsValid() {
				h.Owner = x.cfg.Identify(h.from, h.host, h.Sent).Owner
			}
			x.cfg.FailedConnection(&h.FailedConnection)
		case !due && len(hs.queue) >= maxHandshakes:
			x.stats.Evicted++
		}
	}
	hs.queue = slices.Delete(hs.queue, 0, n)
}
