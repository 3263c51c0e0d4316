package capture

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/miekg/dns"
)

const (
	headerLen       = 12
	questionTailLen = 4  // type and class
	recordHeaderLen = 10 // type, class, TTL and data length
	pointerBits     = 0xc0
	// These are in the header's third byte.
	responseBit, truncatedBit = 0x80, 0x02

	// headLen is as much of a message as reassembly keeps: the header, the
	// longest question, and room for the first records.
	headLen = 1024
)

// decodeMessage reads one DNS message, or counts it as malformed. If
// partial, data is only the message's start; snapped says that the capture is
// to blame for that, and not reassembly.
func (d *decoder) decodeMessage(data []byte, partial, snapped bool) {
	if snapped && partial {
		d.stats.CutShort++
	}
	if len(data) < headerLen {
		d.require(partial)
		return
	}
	if !d.require(countsFit(data, partial)) {
		return
	}
	be := binary.BigEndian
	end, name, typ := headerLen, "", uint16(0)
	if be.Uint16(data[4:]) > 0 {
		name, end = d.names.get(data)
		whole := end <= len(data)
		if whole {
			typ = be.Uint16(data[end-questionTailLen:])
		}
		if !d.require(name != "" || partial && !whole) {
			if data[2]&responseBit == 0 && !d.message.TCP {
				d.signal(Garbled)
			}
			return
		}
	}

	d.count++
	m := &d.message
	m.ID, m.Name, m.Type = be.Uint16(data), name, typ
	m.Answer = Answer{} // apart, or Go clears a copy first
	m.Response, m.Truncated, m.Rcode = data[2]&responseBit != 0, data[2]&truncatedBit != 0, data[3]&0x0f
	m.Signal, m.From = NoSignal, netip.Addr{}
	m.EDNS = be.Uint16(data[10:]) > 0
	if !m.Response {
		d.stats.Queries++
		return
	}
	d.stats.Responses++
	if m.Rcode == dns.RcodeNameError {
		d.stats.NXDomain++
	}
	d.records = Records{Addrs: d.records.Addrs[:0], Aliases: d.records.Aliases[:0]}
	readAnswer(m, &d.records, data, end)
	if d.wantRecords && (len(d.records.Addrs) > 1 || len(d.records.Aliases) > 2) {
		m.Answer.Records = d.publishRecords(int(be.Uint16(data[6:])))
	}
}

// publishRecords copies the records at hand. The next message is often the same response at another place.
func (d *decoder) publishRecords(announced int) *Records {
	r, last := &d.records, d.published
	r.Omitted = announced - len(r.Addrs) - len(r.Aliases)
	if last == nil || last.Omitted != r.Omitted || !slices.Equal(last.Addrs, r.Addrs) || !slices.Equal(last.Aliases, r.Aliases) {
		d.published = &Records{slices.Clone(r.Addrs), slices.Clone(r.Aliases), r.Omitted}
	}
	return d.published
}

// countsFit reports whether a message has room for the records that its header
// announces. Random bytes can pass for a name, but all but never for this.
func countsFit(data []byte, partial bool) bool {
	const leastQuestion, leastRecord = 1 + questionTailLen, 1 + recordHeaderLen
	be := binary.BigEndian
	questions := int(be.Uint16(data[4:]))
	// Some servers cut a truncated response off, and leave its counts.
	if questions <= 1 && (partial || data[2]&(responseBit|truncatedBit) == responseBit|truncatedBit) {
		return true
	}
	records := int(be.Uint16(data[6:])) + int(be.Uint16(data[8:])) + int(be.Uint16(data[10:]))
	return headerLen+questions*leastQuestion+records*leastRecord <= len(data)
}

// questionEnd returns the offset after the first question, and whether data reaches it.
func questionEnd(data []byte) (int, bool) {
	end := skipName(data, headerLen) + questionTailLen
	return end, end <= len(data)
}

// skipName returns the offset after the name at off, which is past the end of
// data if the name is incomplete.
func skipName(data []byte, off int) int {
	for off < len(data) {
		switch n := int(data[off]); {
		case n == 0:
			return off + 1
		case n&pointerBits == pointerBits:
			return off + 2
		default:
			off += n + 1
		}
	}
	return len(data) + 1
}

// readAnswer fills m.Answer and records from those at off, as far as data goes.
// Unpacking whole records would cost several allocations each.
func readAnswer(m *Message, records *Records, data []byte, off int) {
	be := binary.BigEndian
	a := &m.Answer
	answers, authorities := int(be.Uint16(data[6:])), int(be.Uint16(data[8:]))
	for i := 0; i < answers || i < answers+authorities && !a.Found; i++ {
		start := skipName(data, off) + recordHeaderLen
		if start > len(data) || start+int(be.Uint16(data[start-2:])) > len(data) {
			// What is announced but was not captured is most likely what was asked for.
			a.Found = a.Found || i < answers
			return
		}
		off = start + int(be.Uint16(data[start-2:]))
		typ, ttl, rdata := be.Uint16(data[start-10:]), be.Uint32(data[start-6:]), data[start:off]
		if i >= answers {
			if typ == dns.TypeSOA && len(rdata) >= 4 {
				a.TTL = min(ttl, be.Uint32(rdata[len(rdata)-4:])) // RFC 2308, section 5
				return
			}
			continue
		}
		if i == 0 || ttl < a.TTL {
			a.TTL = ttl
		}
		// Types from IXFR to ANY ask for records of other types.
		a.Found = a.Found || typ == m.Type || m.Type >= dns.TypeIXFR && m.Type <= dns.TypeANY
		switch typ {
		case dns.TypeA, dns.TypeAAAA:
			addr, ok := netip.AddrFromSlice(rdata)
			if ok && (!a.Addr.IsValid() || addr.Less(a.Addr)) {
				a.Addr = addr
			}
			if ok && len(records.Addrs) < maxAddrs {
				records.Addrs = append(records.Addrs, addr)
			}
		case dns.TypeCNAME:
			a.Canonical = unpackName(data, start)
			a.Alias = cmp.Or(a.Alias, a.Canonical)
			if len(records.Aliases) < maxAliases {
				records.Aliases = append(records.Aliases, a.Canonical)
			}
		}
	}
}
