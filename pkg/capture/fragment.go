package capture

import (
	"net/netip"
	"time"

	"github.com/gopacket/gopacket/layers"
)

const (
	fragmentUnit     = 8
	maxDatagrams     = 1024
	datagramLifetime = 2 * time.Second
)

type datagramKey struct {
	point    Point
	src, dst netip.Addr
	id       uint32
}

// A datagram is the start of a fragmented UDP datagram: enough for the longest question.
type datagram struct {
	head [36 * fragmentUnit]byte
	have [36]bool // which units of head have arrived
}

// decodeFragment delivers a message as soon as its question is whole, which is
// nearly always in the first fragment. Waiting for the rest would turn large
// answers into timeouts, since a filter on ports passes no other fragment.
func (d *decoder) decodeFragment(p *packet, id uint32, offset int) {
	d.message.Fragmented = true
	if offset == 0 && (p.protocol != layers.IPProtocolUDP || holdsQuestion(p.data) || len(p.data) < p.size) {
		d.decodeTransport(p)
		return
	}
	if p.protocol != layers.IPProtocolUDP || offset >= len(datagram{}.head) {
		return
	}
	g := d.datagrams.get(datagramKey{d.message.Point, p.src, p.dst, id}, d.message.Time)
	for i := range copy(g.head[offset:], p.data) {
		g.have[(offset+i)/fragmentUnit] = true
	}
	n := 0
	for n < len(g.head) && g.have[n/fragmentUnit] {
		n += fragmentUnit
	}
	if holdsQuestion(g.head[:n]) {
		p.payload = payload{g.head[:n], n}
		d.decodeUDP(p)
		*g = datagram{}
	}
}

func holdsQuestion(udp []byte) bool {
	_, whole := questionEnd(udp[min(udpHeaderLen, len(udp)):])
	return whole
}
