package capture

import (
	"encoding/binary"

	"github.com/gopacket/gopacket/layers"
)

// linkTypeRawDLT is raw IP as some writers label it: with Linux's DLT_RAW, not LINKTYPE_RAW.
const linkTypeRawDLT layers.LinkType = 12

const ethernetHeaderLen = 14

// linkHeaderLen returns the length of a link type's header, and whether the type is supported.
func linkHeaderLen(link layers.LinkType) (int, bool) {
	switch link {
	case layers.LinkTypeRaw, linkTypeRawDLT, layers.LinkTypeIPv4, layers.LinkTypeIPv6:
		return 0, true
	case layers.LinkTypeNull, layers.LinkTypeLoop:
		return 4, true
	case layers.LinkTypeEthernet:
		return ethernetHeaderLen, true
	case layers.LinkTypeLinuxSLL:
		return 16, true
	case layers.LinkTypeLinuxSLL2:
		return 20, true
	}
	return 0, false
}

func (d *decoder) decodeLink(link layers.LinkType, data []byte) {
	n, supported := linkHeaderLen(link)
	if !supported {
		d.stats.Unsupported++
		return
	}
	if !d.require(len(data) >= n) {
		return
	}
	// gopacket refuses cooked headers from devices with long hardware addresses,
	// such as IPv6 tunnels and InfiniBand, so their few fields are read here.
	be := binary.BigEndian
	switch link {
	case layers.LinkTypeEthernet:
		d.decodeEtherType(layers.EthernetTypeTransparentEthernetBridging, data)
	case layers.LinkTypeLinuxSLL:
		d.message.Point = Point{Direction: direction(data[1])}
		d.decodeEtherType(layers.EthernetType(be.Uint16(data[14:])), data[n:])
	case layers.LinkTypeLinuxSLL2:
		d.message.Point = Point{Interface: be.Uint32(data[4:]), Direction: direction(data[10])}
		d.decodeEtherType(layers.EthernetType(be.Uint16(data)), data[n:])
	default:
		d.decodeIP(data[n:])
	}
}

// direction translates the packet type of packet(7).
func direction(packetType uint8) Direction {
	switch layers.LinuxSLLPacketType(packetType) {
	case layers.LinuxSLLPacketTypeOutgoing:
		return Outgoing
	case layers.LinuxSLLPacketTypeOtherhost:
		return Bridged
	}
	return Incoming
}

func (d *decoder) decodeEtherType(typ layers.EthernetType, data []byte) {
	for {
		switch typ {
		case layers.EthernetTypeTransparentEthernetBridging:
			if !d.require(len(data) >= ethernetHeaderLen) {
				return
			}
			typ, data = layers.EthernetType(binary.BigEndian.Uint16(data[12:])), data[ethernetHeaderLen:]
		case layers.EthernetTypeDot1Q, layers.EthernetTypeQinQ:
			if !d.parse(&d.vlan, data) {
				return
			}
			typ, data = d.vlan.Type, d.vlan.Payload
		case layers.EthernetTypePPPoESession:
			d.decodePPPoE(data)
			return
		case layers.EthernetTypeIPv4, layers.EthernetTypeIPv6:
			d.decodeIP(data)
			return
		default:
			return
		}
	}
}

func (d *decoder) decodePPPoE(data []byte) {
	const headerLen = 8 // PPPoE's six bytes and PPP's protocol
	if !d.require(len(data) >= headerLen) {
		return
	}
	if typ := layers.PPPType(binary.BigEndian.Uint16(data[6:])); typ == layers.PPPTypeIPv4 || typ == layers.PPPTypeIPv6 {
		d.decodeIP(data[headerLen:])
	}
}
