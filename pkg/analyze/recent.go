package analyze

const recentQueries = 512

// recent holds the latest queries, some of them since released or reused. They are numbered from one.
type recent struct {
	count   uint64
	queries [recentQueries]*exchange
	// latest holds a query's number by the hash of its name, and before leads from each to the one that it replaced there.
	latest [2 * recentQueries]uint64
	before [recentQueries]uint64
	// arrived holds, by the same hash, the count when a copy of a query last came into the node.
	arrived [2 * recentQueries]uint64
}

func (r *recent) add(q *exchange) {
	r.count++
	latest := &r.latest[q.nameHash%uint64(len(r.latest))]
	r.queries[r.count%recentQueries], r.before[r.count%recentQueries], *latest = q, *latest, r.count
}

// noteCopy takes each copy of a query that has been added.
func (r *recent) noteCopy(q *exchange) {
	if q.ended {
		r.arrived[q.nameHash%uint64(len(r.arrived))] = r.count
	}
}

// mayHaveArrived is false only if none of those for q's name has come into the node.
func (r *recent) mayHaveArrived(q *exchange) bool {
	return r.holds(r.arrived[q.nameHash%uint64(len(r.arrived))])
}

func (r *recent) holds(number uint64) bool { return number > 0 && r.count-number < recentQueries }

// find returns the newest query since some time that satisfies match, or nil.
func (r *recent) find(since instant, match func(*exchange) bool) *exchange {
	for n := r.count; r.holds(n); n-- {
		if q := r.queries[n%recentQueries]; q.live() && q.query.at >= since && match(q) {
			return q
		}
	}
	return nil
}

// findCause returns a query for q's name that satisfies match and may have prompted it, or nil.
// It prefers the oldest of q's type that still waits and has prompted no other, since a server works in turn.
//
// It gives up after [maxCandidates] that are not of that kind, or a name that is asked in a loop would cost a whole search each time.
func (r *recent) findCause(q *exchange, match func(*exchange) bool) *exchange {
	var waiting, other *exchange
	passed := 0
	for n := r.latest[q.nameHash%uint64(len(r.latest))]; r.holds(n) && passed < maxCandidates; n = r.before[n%recentQueries] {
		switch p := r.queries[n%recentQueries]; {
		case p.nameHash != q.nameHash:
		case p == q || !p.live() || !match(p) || !p.mayPrompt(q) || p.name != q.name:
			passed++
		case !p.answered() && p.upstream.began == 0 && p.typ == q.typ:
			waiting = p
		default:
			if other == nil || p.typ == q.typ && other.typ != q.typ {
				other = p
			}
			if p.answered() || p.upstream.began != 0 {
				passed++
			}
		}
	}
	if waiting != nil {
		return waiting
	}
	return other
}
