package main

import (
	"container/heap"
	"encoding/binary"
	"strings"
)

var be, le = binary.BigEndian, binary.LittleEndian

func appendName(b []byte, name string) []byte {
	for l := range strings.SplitSeq(name, ".") {
		if l != "" {
			b = append(append(b, byte(len(l))), l...)
		}
	}
	return append(b, 0)
}

func header(id, flags, answers, authorities uint16, q question) (b []byte) {
	for _, v := range []uint16{id, flags, 1, answers, authorities, 0} {
		b = be.AppendUint16(b, v)
	}
	return be.AppendUint16(be.AppendUint16(appendName(b, q.name), q.qtype), 1)
}

func appendRecord(b []byte, name string, typ uint16, ttl uint32, data []byte) []byte {
	b = be.AppendUint32(be.AppendUint16(be.AppendUint16(appendName(b, name), typ), 1), ttl)
	return append(be.AppendUint16(b, uint16(len(data))), data...)
}

func query(id uint16, q question) []byte { return header(id, 0x0100, 0, 0, q) }

// An answer is a response code, and a record's data unless it is a denial or an error.
type answer struct {
	rcode uint16
	data  []byte
}

func response(id uint16, q question, a answer, ttl uint32) []byte {
	flags, zone := 0x8180|a.rcode, q.name[strings.LastIndexByte(q.name, '.')+1:]
	if strings.HasSuffix(q.name, ".cluster.local") {
		flags, zone = 0x8500|a.rcode, "cluster.local"
	}
	if a.rcode == servFail {
		return header(id, flags, 0, 0, q)
	} else if a.data != nil {
		return appendRecord(header(id, flags, 1, 0, q), q.name, q.qtype, ttl, a.data)
	}
	soa := appendName(appendName(nil, "ns.dns."+zone), "hostmaster."+zone)
	for _, v := range []uint32{1772400000, 7200, 1800, 86400, 30} {
		soa = be.AppendUint32(soa, v)
	}
	return appendRecord(header(id, flags, 0, 1, q), zone, typeSOA, ttl, soa)
}

// A datagram keeps its IP ID while NAT rewrites its addresses and each router lowers its TTL.
type datagram struct {
	src, dst     addr
	sport, dport uint16
	id           uint16
	ttl          byte
	payload      []byte
}

func newDatagram(src, dst addr, sport, dport uint16, payload []byte) datagram {
	return datagram{src, dst, sport, dport, uint16(rnd.Intn(65536)), 64, payload}
}

type packet struct {
	t, seq int64
	node   *node
	data   []byte
}

// A lookup is simulated to its end at once, so its packets wait here until their time has come.
type queue []packet

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].t < q[j].t || q[i].t == q[j].t && q[i].seq < q[j].seq }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(x any)        { *q = append(*q, x.(packet)) }
func (q *queue) Pop() any          { n := len(*q) - 1; p := (*q)[n]; *q = (*q)[:n]; return p }

var pending queue

const uplink, in, out = 2, 0, 4 // an ifindex, and Linux's two packet types

// see records that a node's tcpdump saw d on an interface, as LINUX_SLL2.
func (n *node) see(t int64, ifindex int, direction byte, d datagram) {
	if t >= end {
		return
	}
	b := make([]byte, 48, 48+len(d.payload))
	b[0], b[9], b[10], b[11] = 8, 1, direction, 6
	be.PutUint32(b[4:], uint32(ifindex))
	copy(b[12:], []byte{2, direction, byte(n.index), 0, byte(ifindex >> 8), byte(ifindex)})
	ip := b[20:]
	ip[0], ip[6], ip[8], ip[9] = 0x45, 0x40, d.ttl, 17
	be.PutUint16(ip[2:], uint16(28+len(d.payload)))
	be.PutUint16(ip[4:], d.id)
	copy(ip[12:], d.src[:])
	copy(ip[16:], d.dst[:])
	var sum uint32
	for i := 0; i < 20; i += 2 {
		sum += uint32(be.Uint16(ip[i:]))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	be.PutUint16(ip[10:], ^uint16(sum))
	be.PutUint16(ip[20:], d.sport)
	be.PutUint16(ip[22:], d.dport)
	be.PutUint16(ip[24:], uint16(8+len(d.payload))) // The UDP checksum stays 0: not computed.
	truth.Packets++
	heap.Push(&pending, packet{t, truth.Packets, n, append(b, d.payload...)})
}

// route records a node passing d from one interface to another, with nat applied in between.
func (n *node) route(t int64, from, to int, d *datagram, nat func()) int64 {
	n.see(t, from, in, *d)
	d.ttl--
	if nat != nil {
		nat()
	}
	n.see(t+15, to, out, *d)
	return t + 15
}

func flush(before int64) {
	var h [16]byte
	for len(pending) > 0 && pending[0].t < before {
		p := heap.Pop(&pending).(packet)
		for i, v := range []int64{epoch.Unix() + p.t/second, p.t % second, int64(len(p.data)), int64(len(p.data))} {
			le.PutUint32(h[4*i:], uint32(v))
		}
		_, _ = p.node.w.Write(h[:]) // Flush returns the first error
		_, _ = p.node.w.Write(p.data)
	}
}
