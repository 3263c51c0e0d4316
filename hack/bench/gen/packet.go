package main

import (
	"encoding/binary"
	"strings"
)

var be, le = binary.BigEndian, binary.LittleEndian

func appendName(b []byte, name string) []byte {
	for l := range strings.SplitSeq(name, ".") {
		b = append(append(b, byte(len(l))), l...)
	}
	return append(b, 0)
}

func question(id, flags, an, ns, qtype uint16, name string) []byte {
	var b []byte
	for _, v := range []uint16{id, flags, 1, an, ns, 0} {
		b = be.AppendUint16(b, v)
	}
	return be.AppendUint16(be.AppendUint16(appendName(b, name), qtype), 1)
}

func appendRR(b []byte, typ uint16, rdata []byte) []byte {
	b = be.AppendUint32(be.AppendUint16(be.AppendUint16(b, typ), 1), 30)
	return append(be.AppendUint16(b, uint16(len(rdata))), rdata...)
}

// response is NXDOMAIN+SOA, NODATA+SOA (AAAA of a cluster name) or one address.
func response(id, qtype uint16, name string, exists bool) []byte {
	cluster := strings.HasSuffix(name, ".cluster.local")
	if exists && (qtype == 1 || !cluster) {
		addr := []byte{192, 0, 2, byte(len(name))}
		if qtype == 28 {
			addr = []byte{0x20, 1, 0xd, 0xb8, 15: byte(len(name))}
		}
		return appendRR(append(question(id, 0x8580, 1, 0, qtype, name), 0xc0, 12), qtype, addr)
	}
	flags, zone := uint16(0x8583), "cluster.local"
	if exists {
		flags = 0x8580
	}
	if !cluster {
		zone = name[strings.LastIndexByte(name, '.')+1:]
	}
	soa := appendName(appendName(nil, "ns.dns."+zone), "hostmaster."+zone)
	for _, v := range []uint32{1700000000, 7200, 1800, 86400, 30} {
		soa = be.AppendUint32(soa, v)
	}
	return appendRR(appendName(question(id, flags, 0, 1, qtype, name), zone), 6, soa)
}

func frame(src, dst [4]byte, sport, dport uint16, payload []byte) []byte {
	b := make([]byte, 42, 42+len(payload))
	b[0], b[6] = 2, 2
	copy(b[2:], dst[:])
	copy(b[8:], src[:])
	b[12], b[14], b[20], b[22], b[23] = 8, 0x45, 0x40, 64, 17
	be.PutUint16(b[16:], uint16(28+len(payload)))
	copy(b[26:], src[:])
	copy(b[30:], dst[:])
	var sum uint32
	for i := 14; i < 34; i += 2 {
		sum += uint32(be.Uint16(b[i:]))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	be.PutUint16(b[24:], ^uint16(sum))
	be.PutUint16(b[34:], sport)
	be.PutUint16(b[36:], dport)
	be.PutUint16(b[38:], uint16(8+len(payload))) // UDP checksum 0: not computed
	return append(b, payload...)
}
