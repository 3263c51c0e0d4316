package analyze

import (
	"hash/fnv"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/correlate"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

const (
	maxSurveyed = 1 << 16
	sampleSize  = 32
	// skew is how far apart two nodes' clocks may put one query. An address takes longer to move to another node's pod.
	skew = 5 * time.Second
)

// A Survey is a first pass over one of several recordings. It notes how near
// each client is, for [Divide].
type Survey struct {
	linker  *correlate.Linker
	clients map[netip.Addr]*presence
}

// A presence is one recording's view of a client.
type presence struct {
	// distance is in hops, or -1 for the node's own address.
	distance    int
	queries     int
	first, last exchange.Instant
	// sample holds the lowest fingerprints of its queries, in order. Views that
	// share many queries are all but sure to share one of these.
	sample []uint64
}

// NewSurvey returns an empty survey.
func NewSurvey() *Survey {
	s := &Survey{clients: map[netip.Addr]*presence{}}
	observe := func(q *exchange.Exchange) {
		distance := exchange.Hops(q.Query.HopLimit)
		if q.Host {
			distance = -1
		} else if !q.Remote {
			distance = 0 // though BPF may have routed it before its first copy
		}
		s.note(q, q.Client, distance)
		if q.Masked.IsValid() {
			s.note(q, q.Masked, -1)
		}
	}
	s.linker = correlate.New(correlate.Config{Config: exchange.Config{MaxQueries: defaultMaxQueries, Observe: observe}})
	return s
}

// Add takes the recording's next message.
func (s *Survey) Add(m *capture.Message) {
	if !m.Response && m.Signal == capture.NoSignal {
		s.linker.Add(m)
	}
}

// Finish says that the recording has ended.
func (s *Survey) Finish() {
	s.linker.Flush()
	s.linker = nil
}

func (s *Survey) note(q *exchange.Exchange, from netip.AddrPort, distance int) {
	p := s.clients[from.Addr()]
	if p == nil {
		if len(s.clients) >= maxSurveyed {
			return
		}
		p = &presence{distance: distance, first: q.Query.At}
		s.clients[from.Addr()] = p
	}
	p.distance, p.queries, p.last = min(p.distance, distance), p.queries+1, q.Query.At

	h := fnv.New64a()
	_, _ = h.Write([]byte{byte(q.ID), byte(q.ID >> 8), byte(from.Port()), byte(from.Port() >> 8), byte(q.Query.Tag)})
	_, _ = h.Write([]byte(q.Name))
	if i, found := slices.BinarySearch(p.sample, h.Sum64()); !found && i < sampleSize {
		p.sample = slices.Insert(p.sample[:min(len(p.sample), sampleSize-1)], i, h.Sum64())
	}
}

// Divide gives each client to the recording that saw it from nearest, so that a
// query that crossed two nodes is counted once, whatever their clocks say. It
// returns a [Config.Elsewhere] for each of the finished surveys.
func Divide(surveys []*Survey) []func(netip.Addr) bool {
	elsewhere := make([]func(netip.Addr) bool, len(surveys))
	for i, s := range surveys {
		lost := map[netip.Addr]bool{}
		for addr, here := range s.clients {
			for j, other := range surveys {
				if there := other.clients[addr]; j != i && there != nil && there.supersedes(here, j < i) {
					lost[addr] = true
				}
			}
		}
		elsewhere[i] = func(addr netip.Addr) bool { return lost[addr] }
	}
	return elsewhere
}

// supersedes reports whether p is a better view of the traffic that other saw.
func (p *presence) supersedes(other *presence, winsTies bool) bool {
	shared := slices.ContainsFunc(p.sample, func(f uint64) bool { return slices.Contains(other.sample, f) })
	if p.distance != other.distance {
		return p.distance < other.distance && (shared || p.first <= other.last+skew && other.first <= p.last+skew)
	}
	// Equally near and nothing in common: the next file of one node, or the other half of a client's steps.
	return shared && (p.queries > other.queries || p.queries == other.queries && winsTies)
}
