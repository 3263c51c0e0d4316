package capture

import (
	"encoding/binary"
	"net/netip"

	"github.com/gopacket/gopacket/layers"
)

// A Signal is a packet that is no DNS message, but says what became of one.
// A source delivers them only if [Config.Signals] is set.
type Signal uint8

// The signals.
const (
	// NoSignal marks a DNS message.
	NoSignal Signal = iota
	// Unreachable is an ICMP error. The message describes the packet that it
	// quotes, and has no name if the quote is too short. From is who sent the error.
	Unreachable
	// PortUnreachable is the same for the error that a closed port sends, and a firewall's reject rule.
	PortUnreachable
	// Connect is a TCP SYN. Accept and Reset are its two replies, and have the same Tag.
	Connect
	Accept
	Reset
	// Garbled is a UDP datagram that has the header of a query, and no valid question.
	Garbled
)

// signal makes the frame's message a signal.
func (d *decoder) signal(s Signal) {
	m := &d.message
	*m = Message{Time: m.Time, Point: m.Point, HopLimit: m.HopLimit, Src: m.Src, Dst: m.Dst, TCP: m.TCP, Tag: m.Tag, Signal: s}
	if d.signals {
		d.count++
	}
}

// decodeHandshake signals the start of a TCP connection, and its refusal.
func (d *decoder) decodeHandshake() {
	switch tcp := &d.tcp; {
	case d.count > 0: // TCP Fast Open: the query tells more
	case tcp.SYN && !tcp.ACK:
		d.message.Tag = tcp.Seq
		d.signal(Connect)
	case tcp.SYN:
		d.message.Tag = tcp.Ack - 1
		d.signal(Accept)
	case tcp.RST && tcp.ACK:
		d.message.Tag = tcp.Ack - 1
		d.signal(Reset)
	}
}

// decodeICMP signals an error that quotes a packet on a DNS port.
func (d *decoder) decodeICMP(p *packet) {
	const icmpHeaderLen = 8
	if !d.signals || len(p.data) < icmpHeaderLen || !isError(p.protocol, p.data[0]) {
		return
	}
	quoted, tag := readQuote(p.data[icmpHeaderLen:])
	if quoted.protocol != layers.IPProtocolUDP && quoted.protocol != layers.IPProtocolTCP || len(quoted.data) < udpHeaderLen || !d.isDNS(quoted.data) {
		return
	}
	be, m := binary.BigEndian, &d.message
	d.address(&quoted, be.Uint16(quoted.data), be.Uint16(quoted.data[2:]))
	if d.signal(Unreachable); isPortUnreachable(p) {
		m.Signal = PortUnreachable
	}
	if m.From, m.Tag = p.src, tag; m.TCP {
		m.Tag = be.Uint32(quoted.data[4:])
	} else if message := quoted.data[udpHeaderLen:]; len(message) > headerLen {
		if name, end := d.names.get(message); name != "" {
			m.ID, m.Response, m.Name, m.Type = be.Uint16(message), message[2]&responseBit != 0, name, be.Uint16(message[end-questionTailLen:])
		}
	}
}

// isError reports whether an ICMP type says that a packet did not arrive (RFC 792, RFC 4443).
func isError(protocol layers.IPProtocol, typ uint8) bool {
	if protocol == layers.IPProtocolICMPv6 {
		return typ >= layers.ICMPv6TypeDestinationUnreachable && typ <= layers.ICMPv6TypeTimeExceeded
	}
	return typ == layers.ICMPv4TypeDestinationUnreachable || typ == layers.ICMPv4TypeTimeExceeded
}

func isPortUnreachable(p *packet) bool {
	if p.protocol == layers.IPProtocolICMPv6 {
		return p.data[0] == layers.ICMPv6TypeDestinationUnreachable && p.data[1] == layers.ICMPv6CodePortUnreachable
	}
	return p.data[0] == layers.ICMPv4TypeDestinationUnreachable && p.data[1] == layers.ICMPv4CodePort
}

// readQuote returns the packet at the start of data, and its IPv4 ID. Its protocol is zero if it has no transport header.
// gopacket's layers are in use for the packet around it.
func readQuote(data []byte) (p packet, id uint32) {
	const ip4Len, ip6Len, fragmentHeaderLen = 20, 40, 8
	be := binary.BigEndian
	p.payload = payload{data, len(data)}
	switch {
	case len(data) >= ip4Len && data[0]>>4 == 4 && be.Uint16(data[6:])&0x1fff == 0:
		p.src, p.dst = netip.AddrFrom4([4]byte(data[12:])), netip.AddrFrom4([4]byte(data[16:]))
		p.protocol, p.payload, id = layers.IPProtocol(data[9]), p.skip(int(data[0]&0x0f)*4), uint32(be.Uint16(data[4:]))
	case len(data) >= ip6Len+fragmentHeaderLen && data[0]>>4 == 6:
		p.src, p.dst = netip.AddrFrom16([16]byte(data[8:])), netip.AddrFrom16([16]byte(data[24:]))
		p.protocol, p.payload = layers.IPProtocol(data[6]), p.skip(ip6Len)
		if p.protocol == layers.IPProtocolIPv6Fragment && be.Uint16(p.data[2:])&^7 == 0 {
			p.protocol, p.payload = layers.IPProtocol(p.data[0]), p.skip(fragmentHeaderLen)
		}
	}
	return p, id
}
