package analyze

import (
	"math"
	"net/netip"
)

// maxCandidates bounds the calls that are weighed from each end of a queue. They
// all expect the same question, so passing over some costs only the choice among equals.
const maxCandidates = 16

// Among more than throng calls that begin alike, a step that was not predicted is found only if it belongs to the first
// in line or to the latest. In a flood, where no call waits, only the latest counts. Weighing more would make the cost depend on the names.
const throng, throngCandidates = 1024, 2

// A search is for the call that a query fits best.
type search struct {
	tickets *index[call]
	query   *exchange
	sender  netip.Addr
	best    candidate
	// crowded is set if some calls were passed over, and inFlood if the last of those were a flood's.
	crowded, inFlood bool
	// inTurn takes the first of equal bonds, whatever its timing.
	inTurn bool
}

func (a *Analyzer) search(q *exchange, l *label) candidate {
	if l.ticketless != nil {
		if next, ok := l.carriedOnBy(q); ok {
			return next
		}
		a.issueTickets(l.ticketless)
	}
	s := search{tickets: &a.tickets, query: q, sender: q.sender()}
	sender := hashAddr(s.sender)
	s.weighInTurn(ticketKey(sender, q.nameHash, q.typ, ready))
	if s.best.bond == pairs {
		return s.best
	}
	s.weighBothEnds(ticketKey(sender, q.nameHash, q.typ, pending))
	if s.best.bond < follows {
		s.weigh(ticketKey(sender, q.nameHash, q.typ, done), newestFirst, maxCandidates)
	}
	if s.best.bond > followsLoosely {
		return s.best
	}
	limit := maxCandidates
	switch {
	case l.unpredicted == 0:
		return s.best
	case l.unpredicted > throng:
		limit = throngCandidates
	}
	for end := 0; end < len(q.name) && (end == 0 || l.searched); end++ {
		end += len(firstLabel(q.name[end:]))
		prefix := a.hasher.prefix(q.name[:end])
		if s.weigh(prefixKey(sender, prefix), newestFirst, limit) {
			continue
		}
		if !s.inFlood {
			s.weigh(prefixKey(sender, prefix), oldestFirst, limit)
		}
		s.weighInTurn(ticketKey(sender, anySuffix(prefix), q.typ, ready))
	}
	if s.crowded && s.best.bond == unrelated {
		if cl := a.clients[q.client.Addr()]; cl != nil && cl.looksMidWalk(q.name) {
			a.stats.CrowdedQueries++
		}
	}
	return s.best
}

// weighInTurn is for walks that are ready. If there are many, the client is behind.
// It serves them in turn then, and so must we, or the oldest would starve.
func (s *search) weighInTurn(key uint64) {
	if !s.weigh(key, newestFirst, maxCandidates) {
		s.best.doubt, s.inTurn = math.MaxInt64, true
		s.weigh(key, oldestFirst, maxCandidates)
		s.inTurn = false
	}
}

func (s *search) weighBothEnds(key uint64) {
	if !s.weigh(key, newestFirst, maxCandidates) {
		s.weigh(key, oldestFirst, maxCandidates)
	}
}

// weigh considers the calls at one end of a queue, and reports whether those were all.
func (s *search) weigh(key uint64, order direction, limit int) bool {
	n := -1 // the place of c in the queue
	for c := range s.tickets.scan(key, order) {
		if n++; s.best.bond == pairs {
			break
		}
		if inFlood := n == 1 && c.client.floods(s.query.query.at); inFlood || n == limit {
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
		if next.beats(s.best) && (next.bond != echoes || n == 0) {
			s.best = next
		}
	}
	return true
}
