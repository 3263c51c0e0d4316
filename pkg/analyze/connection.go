package analyze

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

func (a *Analyzer) addHandshake(m *capture.Message, at instant) {
	hs := &a.handshakes
	switch h := hs.bySeq[m.Tag]; {
	case a.cfg.FailedConnection == nil:
	case h == nil && m.Signal == capture.Connect:
		if len(hs.queue) >= maxHandshakes {
			a.endHandshakes(instantOf(hs.queue[maxHandshakes/2].Sent), false)
		}
		h = a.newHandshake(m, at)
		hs.bySeq[m.Tag], hs.queue = h, append(hs.queue, h)
	case h == nil:
	case m.Signal == capture.Connect:
		if m.Dst.Addr() != h.Asked {
			h.Server = m.Dst.Addr()
		}
	case m.Signal == capture.Accept:
		h.open = true
	case h.Fate == Ordinary:
		h.Fate = bounceOf(m)
	}
}

func (a *Analyzer) newHandshake(m *capture.Message, at instant) *handshake {
	to, origin := m.Dst.Addr(), a.originOf(m)
	h := &handshake{
		FailedConnection: FailedConnection{Sent: timeOf(at), Asked: to, Server: to},
		seq:              m.Tag, from: m.Src.Addr(), host: origin == capture.FromHost,
	}
	if origin == capture.FromOutside {
		return h
	}
	if cause := a.roles.beingServedBy(h.from, h.host, at); cause != nil {
		h.Forwarder = cause.server
	} else if s := a.roles.servers[h.from]; s != nil && slices.Contains(s.upstreams, to) {
		h.Forwarder = h.from // a server checks its upstreams, and tries on after its clients have given up
	}
	// The node's own are mostly kubelet's probes, and one to an address that nobody has asked may be a scan.
	h.wanted = h.Forwarder.IsValid() || !h.host && a.roles.servers[to] != nil
	return h
}

// endHandshakes ends those that began up to some time. If they are not due, their silence proves nothing.
func (a *Analyzer) endHandshakes(until instant, due bool) {
	hs := &a.handshakes
	n := 0
	for ; n < len(hs.queue) && instantOf(hs.queue[n].Sent) <= until; n++ {
		h := hs.queue[n]
		switch delete(hs.bySeq, h.seq); {
		case h.open || !h.wanted:
		case h.Fate != Ordinary || due && instantOf(h.Sent) > a.blindUntil:
			if a.cfg.Identify != nil && !h.Forwarder.IsValid() {
				h.Owner = a.cfg.Identify(h.from, h.host, h.Sent).Owner
			}
			a.cfg.FailedConnection(&h.FailedConnection)
		case !due && len(hs.queue) >= maxHandshakes:
			a.stats.EvictedLookups++
		}
	}
	hs.queue = slices.Delete(hs.queue, 0, n)
}
