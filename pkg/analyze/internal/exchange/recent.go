package exchange

const recentQueries, maxPassed = 512, 16

// recent holds the latest queries, some of them since released or reused. They are numbered from one.
type recent struct {
	count   uint64
	queries [recentQueries]*Exchange
	// latest holds a query's number by the hash of its name, and before leads from each to the one that it replaced there.
	latest [2 * recentQueries]uint64
	before [recentQueries]uint64
	// arrived holds, by the same hash, the count when a copy of a query last came into the node.
	arrived [2 * recentQueries]uint64
}

func (r *recent) add(q *Exchange) {
	r.count++
	latest := &r.latest[q.NameHash%uint64(len(r.latest))]
	r.queries[r.count%recentQueries], r.before[r.count%recentQueries], *latest = q, *latest, r.count
}

// noteCopy takes each copy of a query that has been added.
func (r *recent) noteCopy(q *Exchange) {
	if q.Ended {
		r.arrived[q.NameHash%uint64(len(r.arrived))] = r.count
	}
}

// mayHaveArrived is false only if none of those for q's name has come into the node.
func (r *recent) mayHaveArrived(q *Exchange) bool {
	return r.holds(r.arrived[q.NameHash%uint64(len(r.arrived))])
}

func (r *recent) holds(number uint64) bool { return number > 0 && r.count-number < recentQueries }

// find returns the newest query since some time that satisfies match, or nil.
func (r *recent) find(since Instant, match func(*Exchange) bool) *Exchange {
	for n := r.count; r.holds(n); n-- {
		if q := r.queries[n%recentQueries]; q.Live() && q.Query.At >= since && match(q) {
			return q
		}
	}
	return nil
}

// findTrigger returns a query for q's name that satisfies match and may have prompted it, or nil.
// It prefers the oldest of q's type that still waits and has prompted no other, since a server works in turn.
//
// It gives up after [maxPassed] that are not of that kind, or a name that is asked in a loop would cost a whole search each time.
func (r *recent) findTrigger(q *Exchange, match func(*Exchange) bool) *Exchange {
	var waiting, other *Exchange
	passed := 0
	for n := r.latest[q.NameHash%uint64(len(r.latest))]; r.holds(n) && passed < maxPassed; n = r.before[n%recentQueries] {
		switch p := r.queries[n%recentQueries]; {
		case p.NameHash != q.NameHash:
		case p == q || !p.Live() || !match(p) || !p.mayPrompt(q) || p.Name != q.Name:
			passed++
		case !p.Answered() && p.upstream.began == 0 && p.Type == q.Type:
			waiting = p
		default:
			if other == nil || p.Type == q.Type && other.Type != q.Type {
				other = p
			}
			if p.Answered() || p.upstream.began != 0 {
				passed++
			}
		}
	}
	if waiting != nil {
		return waiting
	}
	return other
}
