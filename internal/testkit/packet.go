package testkit

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// Epoch is when synthetic captures begin.
var Epoch = time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)

// The packet types of packet(7).
const (
	In      = 0
	Bridged = 3
	Out     = 4
)

// A Packet is one sighting of a UDP datagram or, if TCP is set, of a segment.
type Packet struct {
	At       time.Duration
	Src, Dst netip.AddrPort
	Payload  []byte
	TCP      *layers.TCP
	// Hops is how often it has been routed.
	Hops       uint8
	IPID       uint16
	Interface  uint32
	PacketType byte
	// Fragment says that more fragments follow, in IPv4.
	Fragment bool
	// quoted, if set, makes it an ICMP error about that packet, with that code.
	quoted *Packet
	code   uint8
}

// Rejection returns the ICMP error with which some address turns an IPv4 packet away.
func (p Packet) Rejection(by netip.Addr) Packet {
	return Packet{At: p.At + 50*time.Microsecond, Src: netip.AddrPortFrom(by, 0), Dst: p.Src, Interface: p.Interface, PacketType: Out, quoted: &p, code: layers.ICMPv4CodePort}
}

// NoRoute is [Packet.Rejection] by a router that has no way to the address.
func (p Packet) NoRoute(by netip.Addr) Packet {
	p = p.Rejection(by)
	p.code = layers.ICMPv4CodeNet
	return p
}

// Serialize puts layers together.
func Serialize(stack ...gopacket.SerializableLayer) []byte {
	buffer := gopacket.NewSerializeBuffer()
	Must(0, gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, stack...))
	return buffer.Bytes()
}

// IP returns the packet from its IP header on.
func (p Packet) IP() []byte {
	protocol := layers.IPProtocolUDP
	var transport gopacket.SerializableLayer = &layers.UDP{SrcPort: layers.UDPPort(p.Src.Port()), DstPort: layers.UDPPort(p.Dst.Port())}
	if p.TCP != nil {
		tcp := *p.TCP
		tcp.SrcPort, tcp.DstPort = layers.TCPPort(p.Src.Port()), layers.TCPPort(p.Dst.Port())
		protocol, transport = layers.IPProtocolTCP, &tcp
	}
	if p.quoted != nil {
		code := layers.CreateICMPv4TypeCode(layers.ICMPv4TypeDestinationUnreachable, p.code)
		protocol, transport, p.Payload = layers.IPProtocolICMPv4, &layers.ICMPv4{TypeCode: code}, p.quoted.IP()
	}
	var flags layers.IPv4Flag
	if p.Fragment {
		flags = layers.IPv4MoreFragments
	}
	src, dst := p.Src.Addr().AsSlice(), p.Dst.Addr().AsSlice()
	if p.Src.Addr().Is6() {
		return Serialize(&layers.IPv6{Version: 6, SrcIP: src, DstIP: dst, HopLimit: 64 - p.Hops, NextHeader: protocol}, transport, gopacket.Payload(p.Payload))
	}
	return Serialize(&layers.IPv4{Version: 4, SrcIP: src, DstIP: dst, TTL: 64 - p.Hops, Id: p.IPID, Flags: flags, Protocol: protocol}, transport, gopacket.Payload(p.Payload))
}

// Cooked returns the packet as tcpdump -i any writes it.
func (p Packet) Cooked() []byte {
	header := make([]byte, 20)
	binary.BigEndian.PutUint16(header, uint16(layers.EthernetTypeIPv4))
	if p.Src.Addr().Is6() {
		binary.BigEndian.PutUint16(header, uint16(layers.EthernetTypeIPv6))
	}
	binary.BigEndian.PutUint32(header[4:], p.Interface)
	header[10] = p.PacketType
	return append(header, p.IP()...)
}

// Pcap returns a capture of the packets, in the order of their times.
func Pcap(packets []Packet) []byte {
	packets = slices.SortedStableFunc(slices.Values(packets), func(a, b Packet) int { return cmp.Compare(a.At, b.At) })
	frames := make([][]byte, len(packets))
	for i, p := range packets {
		frames[i] = p.Cooked()
	}
	return writePcap(layers.LinkTypeLinuxSLL2, frames, func(i int) time.Duration { return packets[i].At })
}

// Frames returns a capture of frames, a millisecond apart.
func Frames(link layers.LinkType, frames ...[]byte) []byte {
	return writePcap(link, frames, func(i int) time.Duration { return time.Duration(i) * time.Millisecond })
}

func writePcap(link layers.LinkType, frames [][]byte, at func(int) time.Duration) []byte {
	var file bytes.Buffer
	w := pcapgo.NewWriter(&file)
	Must(0, w.WriteFileHeader(1<<16, link))
	for i, frame := range frames {
		Must(0, w.WritePacket(gopacket.CaptureInfo{Timestamp: Epoch.Add(at(i)), CaptureLength: len(frame), Length: len(frame)}, frame))
	}
	return file.Bytes()
}
