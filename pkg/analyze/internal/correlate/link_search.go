package correlate

import (
	"math"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/dnsname"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/index"
)

// maxCandidates bounds the calls that are weighed from each end of a queue. They
// all expect the same question, so passing over some costs only the choice among equals.
const maxCandidates = 16

// Among more than maxSamePrefix calls that begin alike, a step that was not predicted is found only if it belongs to the first
// in line or to the latest. In a flood, where no call waits, only the latest counts. Weighing more would make the cost depend on the names.
const maxSamePrefix, samePrefixCandidates = 1024, 2

// A search is for the call that a query fits best.
type search struct {
	expected *index.Index[call]
	query    *exchange.Exchange
	sender   exchange.Sender
	best     candidate
	// crowded is set if some calls were passed over, and inFlood if the last of those were a flood's.
	crowded, inFlood bool
	// inTurn takes the first of equal matches, whatever its timing.
	inTurn bool
}

func (a *Linker) search(q *exchange.Exchange, l *labelGroup) candidate {
	if l.unindexed != nil {
		if next, ok := l.carriedOnBy(q); ok {
			return next
		}
		a.indexCall(l.unindexed)
	}
	s := search{expected: &a.expected, query: q, sender: q.Sender()}
	sender := s.sender.Hash()
	s.weighInTurn(questionKey(sender, q.NameHash, q.Type, ready))
	if s.best.kind == pairs {
		return s.best
	}
	s.weighBothEnds(questionKey(sender, q.NameHash, q.Type, pending))
	if s.best.kind < follows {
		s.weigh(questionKey(sender, q.NameHash, q.Type, done), index.NewestFirst, maxCandidates)
	}
	if s.best.kind > followsLoosely {
		return s.best
	}
	limit := maxCandidates
	switch {
	case l.unpredicted == 0:
		return s.best
	case l.unpredicted > maxSamePrefix:
		limit = samePrefixCandidates
	}
	for end := 0; end < len(q.Name) && (end == 0 || l.searched); end++ {
		end += len(dnsname.FirstLabel(q.Name[end:]))
		prefix := a.hasher.Prefix(q.Name[:end])
		if s.weigh(prefixKey(sender, prefix), index.NewestFirst, limit) {
			continue
		}
		if !s.inFlood {
			s.weigh(prefixKey(sender, prefix), index.OldestFirst, limit)
		}
		s.weighInTurn(questionKey(sender, anySuffix(prefix), q.Type, ready))
	}
	if s.crowded && s.best.kind == unrelated {
		if cl := a.clients[clientKeyOf(q.Client.Addr(), q.Process)]; cl != nil && cl.looksMidWalk(q.Name) {
			a.stats.CrowdedQueries++
		}
	}
	return s.best
}

// weighInTurn is for walks that are ready. If there are many, the client is behind.
// It serves them in turn then, and so must we, or the oldest would starve.
func (s *search) weighInTurn(key uint64) {
	if !s.weigh(key, index.NewestFirst, maxCandidates) {
		s.best.doubt, s.inTurn = math.MaxInt64, true
		s.weigh(key, index.OldestFirst, maxCandidates)
		s.inTurn = false
	}
}

func (s *search) weighBothEnds(key uint64) {
	if !s.weigh(key, index.NewestFirst, maxCandidates) {
		s.weigh(key, index.OldestFirst, maxCandidates)
	}
}

// weigh considers the calls at one end of a queue, and reports whether those were all.
func (s *search) weigh(key uint64, order index.Direction, limit int) bool {
	n := -1 // the place of c in the queue
	for c := range s.expected.Scan(key, order) {
		if n++; s.best.kind == pairs {
			break
		}
		if inFlood := n == 1 && c.client.floods(s.query.Query.At); inFlood || n == limit {
			s.crowded, s.inFlood = true, inFlood
			return false
		}
		if c.sender != s.sender {
			continue
		}
		next := c.consider(s.query)
		if s.inTurn {
			next.doubt = 0
		}
		// Only the latest call for a name can have lost its answer. Otherwise the client is polling.
		if next.beats(s.best) && (next.kind != retriesAnswered || n == 0) {
			s.best = next
		}
	}
	return true
}
