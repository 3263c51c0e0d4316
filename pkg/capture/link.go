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

// decodeLink returns the IP packet in a frame, or nil.
func (d *decoder) decodeLink(link layers.LinkType, data []byte) []byte {
	n, supported := linkHeaderLen(link)
	if !supported {
		d.stats.Unsupported++
		return nil
	}
	if !d.require(len(data) >= n) {
		return nil
	}
	// gopacket refuses cooked headers from devices with long hardware addresses,
	// such as IPv6 tunnels and InfiniBand, so their few fields are read here.
	be, typ := binary.BigEndian, uint16(layers.EthernetTypeIPv4)
	switch link {
	case layers.LinkTypeEthernet:
		typ = be.Uint16(data[12:])
	case layers.LinkTypeLinuxSLL:
		d.message.Point, typ = Point{Direction: direction(data[1])}, be.Uint16(data[14:])
	case layers.LinkTypeLinuxSLL2:
		d.message.Point, typ = Point{Interface: be.Uint32(data[4:]), Direction: direction(data[10])}, be.Uint16(data)
	}
	if layers.EthernetType(typ) == layers.EthernetTypeIPv4 {
		return data[n:]
	}
	return d.findIP(layers.EthernetType(typ), data[n:])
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

// findIP returns the IP packet in data of some type, or nil.
func (d *decoder) findIP(typ layers.EthernetType, data []byte) []byte {
	const pppoeHeaderLen = 8 // PPPoE's six bytes and PPP's protocol
	for {
		switch typ {
		case layers.EthernetTypeTransparentEthernetBridging:
			if !d.require(len(data) >= ethernetHeaderLen) {
				return nil
			}
			typ, data = layers.EthernetType(binary.BigEndian.Uint16(data[12:])), data[ethernetHeaderLen:]
		case layers.EthernetTypeDot1Q, layers.EthernetTypeQinQ:
			if !d.parse(&d.vlan, data) {
				return nil
			}
			typ, data = d.vlan.Type, d.vlan.Payload
		case layers.EthernetTypePPPoESession:
			if !d.require(len(data) >= pppoeHeaderLen) {
				return nil
			}
			if ppp := layers.PPPType(binary.BigEndian.Uint16(data[6:])); ppp != layers.PPPTypeIPv4 && ppp != layers.PPPTypeIPv6 {
				return nil
			}
			return data[pppoeHeaderLen:]
		case layers.EthernetTypeIPv4, layers.EthernetTypeIPv6:
			return data
		default:
			return nil
		}
	}
}
