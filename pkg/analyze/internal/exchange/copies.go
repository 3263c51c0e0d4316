package exchange

import (
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// CopyWindow is how far apart the copies of a message can be. They are
// microseconds apart unless a queue or a busy CPU comes between them.
const CopyWindow = 100 * time.Millisecond

// A Observation is where and when one copy of a message was seen.
type Observation struct {
	At       Instant
	Point    capture.Point
	Tag      uint32
	HopLimit uint8
}

func observationOf(m *capture.Message, at Instant) Observation {
	return Observation{at, m.Point, m.Tag, m.HopLimit}
}

// copiedBy reports whether next, a observation of a message with the same ID and
// question, is the same packet further on its way, and not a retransmission.
func (s *Observation) copiedBy(next Observation) bool {
	samePlace := s.Point == next.Point && s.HopLimit == next.HopLimit
	switch age := next.At - s.At; {
	case s.Tag != next.Tag:
		return false
	case !samePlace:
		// A copy can wait seconds for ARP, but only a tag can vouch for it then.
		return next.HopLimit <= s.HopLimit && (s.Tag != 0 || age < CopyWindow)
	case s.Point.Interface != 0 && s.Point.Direction != capture.Undirected:
		return false
	default:
		// The capture cannot tell interfaces apart, so time has to. Without a
		// tag, a prompt retry would look the same, unless it is very prompt.
		return s.Tag != 0 && age < CopyWindow || s.Point.Direction == capture.Outgoing && age < 50*time.Microsecond
	}
}

// merge takes m if it is a copy of the query, and reports whether it was.
func (q *Exchange) merge(m *capture.Message, seen Observation) bool {
	if q.inside || !q.Query.copiedBy(seen) {
		return false
	}
	if !q.isFrom(m.Src) {
		// This is masquerading, or else a server that forwards the query under
		// the same ID. A server's packet is a new one, with a full hop limit.
		if seen.Tag == 0 && seen.HopLimit == q.Query.HopLimit {
			return false
		}
		q.Masked = m.Src
	}
	q.Server, q.Ended = m.Dst.Addr(), isArrival(m.Point)
	return true
}

func isArrival(p capture.Point) bool {
	return p.Direction == capture.Incoming || p.Direction == capture.Bridged
}
