package capture

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"time"
)

const (
	maxStreams     = 4096
	streamLifetime = time.Minute
	// A hole in a stream is given up after this many later segments, or this long.
	maxEarlySegments = 32
	maxHoleAge       = 3 * time.Second

	lengthLen = 2 // the prefix of each message
)

// Each capture point has a stream of its own, so that copies of a message are
// reported as they are for UDP, and TCP's own retransmissions are not.
type streamKey struct {
	point    Point
	hopLimit uint8 // tells points apart where the capture names no interface
	src, dst netip.AddrPort
}

// A stream is one direction of a TCP connection. It keeps only the head of the
// message in progress, and so can step over bytes that were not captured.
type stream struct {
	started bool
	first   uint32 // sequence number of the first byte seen
	next    uint32 // sequence number expected

	head     []byte // captured start of the message in progress, with its length
	consumed int    // bytes of that message that have gone by
	snapped  bool   // some of them were not captured

	early []segment // beyond a hole, in order
	since time.Time // when the hole appeared
}

type segment struct {
	seq uint32
	payload
}

// distance returns how far seq is ahead of the stream; sequence numbers wrap.
func (s *stream) distance(seq uint32) int { return int(int32(seq - s.next)) }

// restart takes seq for the start of a message.
func (s *stream) restart(seq uint32) {
	s.next, s.head, s.consumed, s.snapped = seq, s.head[:0], 0, false
}

func (d *decoder) decodeSegment(p payload) {
	if p.size <= 0 && !d.tcp.SYN && !d.tcp.FIN {
		return
	}
	e, seq := &d.message, d.tcp.Seq
	if d.tcp.SYN {
		seq++
	}
	key := streamKey{point: e.Point, src: e.Src, dst: e.Dst}
	if e.Point.Direction != Undirected {
		key.hopLimit = e.HopLimit
	}
	s := d.streams.get(key, e.Time)
	const window = 1 << 24 // anything further off belongs to a new connection on the same ports
	if gap := s.distance(seq); !s.started || d.tcp.SYN && seq != s.first || gap > window || gap < -window {
		*s = stream{started: true, first: seq, next: seq}
	}

	overdue := d.tcp.FIN && len(s.early) == 0 || len(s.early) > 0 && e.Time.Sub(s.since) > maxHoleAge
	if s.distance(seq) <= 0 {
		d.consume(s, segment{seq, p})
	} else if p.size > 0 {
		overdue = !d.hold(s, segment{seq, p}) || overdue
	}
	for len(s.early) > 0 {
		next := s.early[0]
		if s.distance(next.seq) > 0 {
			if !overdue {
				return
			}
			s.restart(next.seq)
		}
		s.early = slices.Delete(s.early, 0, 1)
		d.consume(s, next)
	}
}

// hold keeps a segment that came early, and reports whether it can stay.
func (d *decoder) hold(s *stream, seg segment) bool {
	if len(s.early) == 0 {
		s.since = d.message.Time
	}
	seg.data = bytes.Clone(seg.data)
	at, _ := slices.BinarySearchFunc(s.early, seg, func(a, b segment) int { return int(int32(a.seq - b.seq)) })
	s.early = slices.Insert(s.early, at, seg)
	const overhead = 64
	return len(s.early) <= maxEarlySegments && d.streams.grant(len(seg.data)+overhead)
}

// consume takes the new part of a segment that starts at or before s.next.
func (d *decoder) consume(s *stream, seg segment) {
	end := seg.seq + uint32(seg.size)
	for p := seg.skip(-s.distance(seg.seq)); p.size > 0; {
		total := lengthLen
		if len(s.head) >= lengthLen {
			total += int(binary.BigEndian.Uint16(s.head))
		}
		n := min(total-s.consumed, p.size)
		if !s.snapped {
			s.head = append(s.head, p.data[:min(n, len(p.data), headLen-len(s.head))]...)
		}
		s.snapped = s.snapped || n > len(p.data)
		s.consumed, s.next, p = s.consumed+n, s.next+uint32(n), p.skip(n)

		switch {
		case s.snapped && len(s.head) < lengthLen:
			d.stats.CutShort++
			s.restart(end)
			return
		case !d.require(plausible(s.head)):
			// We joined in mid-message. The next segment is the best guess at a start.
			s.restart(end)
			return
		case s.consumed == total && total > lengthLen:
			if d.count > len(d.earlier) {
				d.earlier = append(d.earlier, d.message)
			}
			d.message.Tag = s.next
			d.decodeMessage(s.head[lengthLen:], len(s.head) < total, s.snapped)
			s.restart(s.next)
		}
	}
}

// plausible reports whether head can be the start of a length and a message.
func plausible(head []byte) bool {
	be := binary.BigEndian
	return (len(head) < lengthLen || be.Uint16(head) >= headerLen) &&
		(len(head) < lengthLen+headerLen || be.Uint16(head[lengthLen+4:]) <= 1) // questions; RFC 9619
}
