package correlate

import (
	"slices"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

const (
	maxSteps       = 35 // 32 suffixes, the bare name at either end, and an alias's target
	maxStepQueries = 32
)

// A call has a slot for the walk of each type that one call can ask for. Any
// other type comes alone, and takes the first.
const (
	slotA = iota
	slotAAAA
	slotCNAME
	walksPerCall
)

func slotOf(typ uint16) int {
	switch typ {
	case dns.TypeAAAA:
		return slotAAAA
	case dns.TypeCNAME:
		return slotCNAME
	}
	return slotA
}

// asksForHost reports whether a type is one of those that a call for a host's addresses combines.
func asksForHost(typ uint16) bool { return typ == dns.TypeA || slotOf(typ) != slotA }

// A call is the queries of one client that may be one lookup, while more can come.
//
// It holds a walk for each record type. Most resolvers keep those in step, but
// gRPC, curl and Envoy do not, and neither does a client that is short of CPU.
// So each walk is followed alone, and they are merged when the call is explained.
type call struct {
	sender exchange.Sender
	// senderHash is its hash.
	senderHash uint64
	label      *labelGroup
	identity   exchange.Identity
	client     *client

	first *exchange.Exchange
	// walks holds those that have begun, in that order. It is backed by room, which outlives the call.
	walks []*walk
	room  [walksPerCall]*walk
	// touched is the time of the latest message.
	touched instant
	// stem is what the names of all steps begin with, once there are two.
	stem string

	// suffixes is the length of the search list by which its expected queries were last filed.
	suffixes int

	// guess is a query that was taken for a retry, and may yet prove to be another call's.
	guess *exchange.Exchange
	// guessUntil is when that proof is due.
	guessUntil instant
	// guessedWrong is set once it has come.
	guessedWrong bool

	// askedAgain is when its client began another call with a question for which this one still waited, or zero.
	askedAgain instant

	// resolved is set once any query has been answered.
	resolved bool
	// atOnce is set if steps were sent without waiting for each other.
	atOnce bool
	// interleaved is set if the client asked for something else in the middle of the call.
	interleaved bool
	// announced is set once the call has been reported as waiting.
	announced bool

	// These expect the walks that have not begun, and any step that was not predicted.
	expectedTwins [3]expectedQuery
	unpredicted   expectedQuery
}

// A walk is a call's queries of one type.
type walk struct {
	call *call
	typ  uint16
	// queries are in the order of their steps. The latest step begins at stepStart.
	queries          []*exchange.Exchange
	stepStart, steps int
	// chased is set if the latest step is for an alias's target, and so no part of the search.
	chased bool

	// again is the entry for the latest question, and next those for the ones that may follow.
	again expectedQuery
	next  [3]expectedQuery
}

// walkOf returns the walk of a query that has been linked.
func walkOf(q *exchange.Exchange) *walk { return q.Holder.(*walk) }

// walkFor returns the call's walk of a type, or nil.
func (c *call) walkFor(typ uint16) *walk {
	for _, w := range c.walks {
		if w.typ == typ {
			return w
		}
	}
	return nil
}

// beginWalk adds a walk that has no query yet.
func (c *call) beginWalk(typ uint16) *walk {
	n := len(c.walks)
	if c.room[n] == nil {
		c.room[n] = new(walk)
	}
	w := c.room[n]
	w.call, w.typ, c.walks = c, typ, c.room[:n+1]
	w.reset()
	return w
}

func (w *walk) reset() {
	clear(w.queries)
	w.queries, w.stepStart, w.steps, w.chased = w.queries[:0], 0, 0, false
}

// add puts a query into the step for its name, which is a new one unless q repeats another.
func (w *walk) add(q, repeated *exchange.Exchange) {
	q.Holder, w.call.touched = w, max(w.call.touched, q.Query.At, q.Response.At)
	w.call.resolved = w.call.resolved || q.Result == resolver.Answer
	switch {
	case len(w.queries) > 0 && w.name() == q.Name:
	case repeated != nil:
		_, end := w.bounds(repeated)
		w.queries = slices.Insert(w.queries, end, q)
		w.stepStart++
		return
	default:
		w.stepStart = len(w.queries)
		w.steps++
	}
	w.queries = append(w.queries, q)
}

// step returns the latest step, and name its name.
func (w *walk) step() step   { return w.queries[w.stepStart:] }
func (w *walk) name() string { return w.queries[w.stepStart].Name }

// bounds returns where the step that holds q begins and ends.
func (w *walk) bounds(q *exchange.Exchange) (start, end int) {
	start = slices.Index(w.queries, q)
	for start > 0 && w.queries[start-1].Name == q.Name {
		start--
	}
	return start, w.stepEnd(start)
}

func (w *walk) stepEnd(start int) int {
	end := start + 1
	for end < len(w.queries) && w.queries[end].Name == w.queries[start].Name {
		end++
	}
	return end
}

// waiting reports whether the client is still owed a response in this walk.
func (w *walk) waiting() bool {
	if !w.call.atOnce {
		return w.step().waiting()
	}
	for start := 0; start < len(w.queries); start = w.stepEnd(start) {
		if step(w.queries[start:w.stepEnd(start)]).waiting() {
			return true
		}
	}
	return false
}

// beganBare reports whether a walk of several steps asked for the name as written first.
func (w *walk) beganBare() bool { return w.call.first.Name == w.call.stem }

func (c *call) waiting() bool { return slices.ContainsFunc(c.walks, (*walk).waiting) }

// outrun is [step.outrun] for the queries of all walks for q's name.
func (c *call) outrun(q *exchange.Exchange) bool {
	if !c.any(func(p *exchange.Exchange) bool { return p.Asked != q.Asked }) {
		return false
	}
	var same step
	for _, w := range c.walks {
		same = append(same, slices.DeleteFunc(slices.Clone(w.queries), func(p *exchange.Exchange) bool { return p.Name != q.Name })...)
	}
	return same.outrun(q)
}

// any reports whether one of the call's queries satisfies match.
func (c *call) any(match func(*exchange.Exchange) bool) bool {
	return slices.ContainsFunc(c.walks, func(w *walk) bool { return slices.ContainsFunc(w.queries, match) })
}

// onePort reports whether the call's latest steps all left from one socket.
func (c *call) onePort() bool {
	port := c.walks[0].step()[0].Client
	return !slices.ContainsFunc(c.walks, func(w *walk) bool {
		return w.step().any(func(q *exchange.Exchange) bool { return q.Client != port })
	})
}

func (c *call) size() (n int) {
	for _, w := range c.walks {
		n += len(w.queries)
	}
	return n
}

// sent returns the time of the latest query.
func (c *call) sent() instant {
	at := never
	for _, w := range c.walks {
		at = max(at, w.step().sent())
	}
	return at
}

// unanswered counts the questions that are open.
func (c *call) unanswered() (n int) {
	for _, w := range c.walks {
		for start := 0; start < len(w.queries); start = w.stepEnd(start) {
			if !w.queries[w.stepEnd(start)-1].Answered() {
				n++
			}
		}
	}
	return n
}
