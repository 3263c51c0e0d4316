package analyze

import (
	"net/netip"
	"slices"
	"time"
)

// What resolvers do in time, with room for a busy or throttled CPU.
const (
	// pairWindow is the longest gap between a step's A and AAAA queries, or
	// between a response and a retry that it prompts.
	pairWindow = 200 * time.Millisecond
	// stepGap is the longest gap between a response and the next step.
	stepGap = 600 * time.Millisecond
	// minTimeout is below the shortest wait for a response, musl's half second.
	minTimeout = 400 * time.Millisecond
	// defaultTimeout is resolv.conf's default, and the first wait of c-ares whatever that file says.
	defaultTimeout  = 5 * time.Second
	defaultAttempts = 2

	maxSteps       = 34 // 32 suffixes, and the bare name at either end
	maxStepQueries = 64
)

// A chain is a series of steps of one client that may be one lookup.
type chain struct {
	entry entry[chain]

	sender   netip.Addr
	identity Identity
	client   *client

	steps []step
	// stem is what the names of all steps begin with, once there are two.
	stem string
	// atOnce is set if steps were sent without waiting for each other.
	atOnce bool
	// echo is set while the latest query may as well be the start of a new call.
	echo bool
	// announced is set once the chain has been reported as waiting.
	announced bool
}

// A step is the queries for one name, in the order sent. They are of one type, or A and AAAA.
type step struct {
	name    string
	queries []*exchange
	// These are set when the chain is explained: the step's result, and the same as the client saw it.
	onWire, toClient Result
}

func (c *chain) first() *exchange { return c.steps[0].queries[0] }
func (c *chain) last() *step      { return &c.steps[len(c.steps)-1] }

func (c *chain) addStep(q *exchange) {
	c.steps = slices.Grow(c.steps, 1)[:len(c.steps)+1]
	s := c.last() // reused, with the room that it had
	s.name, s.queries = q.name, append(s.queries[:0], q)
}

func (c *chain) size() (n int) {
	for i := range c.steps {
		n += len(c.steps[i].queries)
	}
	return n
}

func (c *chain) unanswered() (n int) {
	for i := range c.steps {
		for _, q := range c.steps[i].queries {
			if !q.answered() && c.steps[i].latest(q.typ) == q {
				n++
			}
		}
	}
	return n
}

// active returns the steps that may still be under way.
func (c *chain) active() []step {
	if c.atOnce {
		return c.steps
	}
	return c.steps[len(c.steps)-1:]
}

// waiting reports whether the client is still owed a response.
func (c *chain) waiting() bool {
	for i := range c.active() {
		if c.active()[i].waiting() {
			return true
		}
	}
	return false
}

// askedBare reports whether a chain of several steps has asked for its stem.
func (c *chain) askedBare() bool { return c.steps[0].name == c.stem || c.last().name == c.stem }

// latest returns the step's latest query of a type, or nil.
func (s *step) latest(typ uint16) *exchange {
	for _, q := range slices.Backward(s.queries) {
		if q.typ == typ {
			return q
		}
	}
	return nil
}

// sent returns the time of the step's latest query.
func (s *step) sent() instant { return s.queries[len(s.queries)-1].query.at }

// touched returns the time of the step's latest message.
func (s *step) touched() instant {
	at := s.sent()
	for _, q := range s.queries {
		at = max(at, q.response.at)
	}
	return at
}

// results returns the best result for each of the step's two types, the worse
// one first. For a step of one type they are the same, and paired is false.
func (s *step) results() (worse, better Result, paired bool) {
	for _, q := range s.queries {
		if q.typ == s.queries[0].typ {
			worse = max(worse, q.result)
		} else {
			better, paired = max(better, q.result), true
		}
	}
	if !paired {
		return worse, worse, false
	}
	return min(worse, better), max(worse, better), true
}

// result is what the client can conclude: one address will do, but a denial takes both types.
func (s *step) result() Result {
	worse, better, _ := s.results()
	if better == Answer || worse.Conclusive() {
		return better
	}
	return worse
}

// waiting reports whether the client is still owed a response: the latest query
// of some type is open, and no spare one, sent with it, was answered instead.
func (s *step) waiting() bool {
	for _, q := range s.queries {
		if !q.answered() && s.latest(q.typ) == q && !slices.ContainsFunc(s.queries, func(p *exchange) bool {
			return p.typ == q.typ && p.result.Conclusive() && !p.truncated && q.query.at-p.query.at < pairWindow
		}) {
			return true
		}
	}
	return false
}

// any reports whether one of the step's queries satisfies match.
func (s *step) any(match func(*exchange) bool) bool { return slices.ContainsFunc(s.queries, match) }

// onePort reports whether all of the step's queries left from one socket.
func (s *step) onePort() bool {
	return !s.any(func(q *exchange) bool { return q.client != s.queries[0].client })
}

// askedTwiceAtOnce reports whether the step made two prompt attempts at one
// server, as glibc does after an error. musl makes one or three.
func (s *step) askedTwiceAtOnce() bool {
	first, attempts := s.queries[0], 0
	for _, q := range s.queries {
		if q.typ == first.typ && q.asked == first.asked {
			attempts++
		}
	}
	return attempts == defaultAttempts && s.timeout() == 0
}

// timeout returns the longest that the step has waited before asking again, or
// zero if it has not had to.
func (s *step) timeout() (longest time.Duration) {
	for i := 1; i < len(s.queries); i++ {
		if gap := s.queries[i].query.at - s.queries[i-1].query.at; gap >= minTimeout {
			longest = max(longest, gap)
		}
	}
	return longest
}
