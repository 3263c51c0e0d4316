package capture

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

const (
	portVXLAN      = 4789
	portVXLANLinux = 8472 // the kernel's default, kept by flannel and Cilium
	portGeneve     = 6081

	maxTunnels   = 4
	udpHeaderLen = 8
)

// A decoder finds the messages in one frame after another, without allocating.
type decoder struct {
	ports                []uint16
	signals, wantRecords bool
	stats                Stats
	// message is filled in layer by layer. It is the frame's last, if count is not zero.
	message Message
	// earlier holds the frame's other messages, which only TCP can have.
	earlier []Message
	count   int
	tunnels int

	// records are those of the response at hand, and published the latest that were handed out.
	records   Records
	published *Records

	names     nameCache
	streams   table[streamKey, stream]
	datagrams table[datagramKey, datagram]

	vlan   layers.Dot1Q
	ip4    layers.IPv4
	ip6    layers.IPv6
	udp    layers.UDP
	tcp    layers.TCP
	vxlan  layers.VXLAN
	geneve layers.Geneve
}

func newDecoder(ports []uint16, cfg Config) *decoder {
	return &decoder{
		ports:       ports,
		signals:     cfg.Signals,
		wantRecords: cfg.Records,
		streams:     table[streamKey, stream]{limit: maxStreams, lifetime: streamLifetime},
		datagrams:   table[datagramKey, datagram]{limit: maxDatagrams, lifetime: datagramLifetime},
	}
}

// A payload is the captured start of something that was size bytes long on the wire.
type payload struct {
	data []byte
	size int
}

// skip drops the first n bytes, which need not have been captured.
func (p payload) skip(n int) payload {
	return payload{p.data[min(n, len(p.data)):], p.size - n}
}

// A packet is what IPv4 and IPv6 have in common.
type packet struct {
	src, dst netip.Addr
	protocol layers.IPProtocol
	payload
}

func (d *decoder) decode(f *frame) {
	d.stats.Packets++
	d.count, d.tunnels = 0, 0
	d.earlier = d.earlier[:0]
	d.message.Time, d.message.Point, d.message.Fragmented = f.time, f.point, false
	if packet := d.decodeLink(f.link, f.data); !d.decodeUsual(packet) {
		d.decodeIP(packet)
	}
}

// parse decodes one layer, and counts a failure.
func (d *decoder) parse(layer gopacket.DecodingLayer, data []byte) bool {
	return d.require(layer.DecodeFromBytes(data, gopacket.NilDecodeFeedback) == nil)
}

// require counts the packet as malformed unless ok.
func (d *decoder) require(ok bool) bool {
	if !ok {
		d.stats.Malformed++
	}
	return ok
}

// decodeIP takes nil for something that is not IP.
func (d *decoder) decodeIP(data []byte) {
	if data == nil || !d.require(len(data) > 0) {
		return
	}
	switch data[0] >> 4 {
	case 4:
		d.decodeIPv4(data)
	case 6:
		d.decodeIPv6(data)
	}
}

// decodeUsual is a shortcut for nearly every packet: a whole UDP datagram on a
// DNS port, in IPv4 with no options. It reports whether data is one.
func (d *decoder) decodeUsual(data []byte) bool {
	const ipHeaderLen, fragmentBits = 20, 0x3fff
	be := binary.BigEndian
	if len(data) < ipHeaderLen+udpHeaderLen {
		return false
	}
	udp := data[ipHeaderLen:]
	if data[0] != 0x45 || int(be.Uint16(data[2:])) != len(data) || be.Uint16(data[6:])&fragmentBits != 0 ||
		layers.IPProtocol(data[9]) != layers.IPProtocolUDP || int(be.Uint16(udp[4:])) != len(udp) || !d.isDNS(udp) {
		return false
	}
	e := &d.message
	e.HopLimit, e.Tag, e.TCP = data[8], uint32(be.Uint16(data[4:])), false
	e.Src = netip.AddrPortFrom(netip.AddrFrom4([4]byte(data[12:])), be.Uint16(udp))
	e.Dst = netip.AddrPortFrom(netip.AddrFrom4([4]byte(data[16:])), be.Uint16(udp[2:]))
	d.decodeMessage(udp[udpHeaderLen:], false, false)
	return true
}

func (d *decoder) decodeIPv4(data []byte) {
	ip := &d.ip4
	if !d.parse(ip, data) {
		return
	}
	d.message.HopLimit, d.message.Tag = ip.TTL, uint32(ip.Id)
	p := packet{
		src:      netip.AddrFrom4([4]byte(ip.SrcIP)),
		dst:      netip.AddrFrom4([4]byte(ip.DstIP)),
		protocol: ip.Protocol,
		payload:  payload{ip.Payload, max(len(ip.Payload), int(ip.Length)-len(ip.Contents))},
	}
	if ip.Flags&layers.IPv4MoreFragments != 0 || ip.FragOffset != 0 {
		d.decodeFragment(&p, uint32(ip.Id), int(ip.FragOffset)*fragmentUnit)
		return
	}
	d.decodeTransport(&p)
}

func (d *decoder) decodeIPv6(data []byte) {
	ip := &d.ip6
	if !d.parse(ip, data) {
		return
	}
	d.message.HopLimit, d.message.Tag = ip.HopLimit, 0
	p := packet{
		src:      netip.AddrFrom16([16]byte(ip.SrcIP)),
		dst:      netip.AddrFrom16([16]byte(ip.DstIP)),
		protocol: ip.NextHeader,
		payload:  payload{ip.Payload, int(ip.Length)},
	}
	if ip.HopByHop != nil {
		p.protocol, p.size = ip.HopByHop.NextHeader, max(len(p.data), p.size-ip.HopByHop.ActualLength)
	}
	const unit = 8 // extension headers are multiples of this
	for p.protocol == layers.IPProtocolIPv6Routing || p.protocol == layers.IPProtocolIPv6Destination {
		if !d.require(len(p.data) >= unit) {
			return
		}
		p.protocol, p.payload = layers.IPProtocol(p.data[0]), p.skip((int(p.data[1])+1)*unit)
	}
	if p.protocol != layers.IPProtocolIPv6Fragment {
		d.decodeTransport(&p)
	} else if header := p.data; d.require(len(header) >= unit) {
		p.protocol, p.payload = layers.IPProtocol(header[0]), p.skip(unit)
		d.decodeFragment(&p, binary.BigEndian.Uint32(header[4:]), int(binary.BigEndian.Uint16(header[2:])&^7))
	}
}

func (d *decoder) decodeTransport(p *packet) {
	switch p.protocol {
	case layers.IPProtocolUDP:
		d.decodeUDP(p)
	case layers.IPProtocolTCP:
		if d.isDNS(p.data) && d.parse(&d.tcp, p.data) {
			d.address(p, uint16(d.tcp.SrcPort), uint16(d.tcp.DstPort))
			d.decodeSegment(p.skip(len(d.tcp.Contents)))
			d.decodeHandshake()
		}
	case layers.IPProtocolICMPv4, layers.IPProtocolICMPv6:
		d.decodeICMP(p)
	case layers.IPProtocolIPv4, layers.IPProtocolIPv6:
		if d.enterTunnel() {
			d.decodeIP(p.data)
		}
	}
}

func (d *decoder) decodeUDP(p *packet) {
	udp := &d.udp
	if !d.parse(udp, p.data) {
		return
	}
	switch {
	case d.isDNS(p.data):
		d.address(p, uint16(udp.SrcPort), uint16(udp.DstPort))
		d.decodeMessage(udp.Payload, len(udp.Payload)+udpHeaderLen < int(udp.Length), len(p.data) < p.size)
	case udp.DstPort == portVXLAN || udp.DstPort == portVXLANLinux:
		if d.enterTunnel() && d.parse(&d.vxlan, udp.Payload) {
			d.decodeIP(d.findIP(layers.EthernetTypeTransparentEthernetBridging, d.vxlan.Payload))
		}
	case udp.DstPort == portGeneve:
		d.geneve.Options = d.geneve.Options[:0]
		if d.enterTunnel() && d.parse(&d.geneve, udp.Payload) {
			d.decodeIP(d.findIP(d.geneve.Protocol, d.geneve.Payload))
		}
	}
}

func (d *decoder) enterTunnel() bool {
	d.tunnels++
	return d.require(d.tunnels <= maxTunnels)
}

// isDNS reports whether a UDP or TCP packet is to or from a DNS port.
func (d *decoder) isDNS(header []byte) bool {
	return len(header) >= 4 &&
		(slices.Contains(d.ports, binary.BigEndian.Uint16(header)) ||
			slices.Contains(d.ports, binary.BigEndian.Uint16(header[2:])))
}

func (d *decoder) address(p *packet, srcPort, dstPort uint16) {
	d.message.Src = netip.AddrPortFrom(p.src, srcPort)
	d.message.Dst = netip.AddrPortFrom(p.dst, dstPort)
	d.message.TCP = p.protocol == layers.IPProtocolTCP
}
