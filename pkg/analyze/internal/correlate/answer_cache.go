package correlate

import (
	"iter"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/dnsname"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
)

const (
	// ttlSlack allows for caches that count in whole seconds.
	ttlSlack = time.Second
	// answerMemory is how long after its TTL an answer still shows that the name exists.
	answerMemory = 10 * time.Minute
)

// answers remembers which names each client was given an answer for, and until
// when it may keep that. A client with a cache asks only for the steps that have
// expired, so this is all that tells such a piece of a walk from a failure.
//
// It is a cache of 16,384 entries in sets of four. Forgetting one turns a
// lookup from [Resolved] to [Unknown].
type answers struct {
	*answerSets
	scratch []byte
	// evicted counts those that were dropped before their TTL had passed.
	evicted uint64
}

// answerSets has the keys apart, so that the usual search, which finds nothing, stays in the CPU's cache.
type answerSets struct {
	keys   [1 << 12][4]uint32
	values [1 << 12][4]answer
}

type answer struct {
	// since is when the client could first have had it, and expires when the latest TTL ends.
	since, expires instant
	// searched has a bit for each spelling whose search it has ended.
	searched spellings
}

// spellings is a set of the ways to write one name, which differ in their dots.
type spellings uint16

func spellingOf(stem string) spellings { return 1 << min(dnsname.Dots(stem), 15) }

// locate returns a question's set, and its key in that. It takes the types that ask for a host as one, since any of them
// resolves a call. It has no secret seed, so that a capture gives the same results each time.
func (m *answers) locate(c *call, name expansion, typ uint16) (set int, key uint32) {
	if asksForHost(typ) {
		typ = dns.TypeA
	}
	m.scratch = name.appendTo(m.scratch[:0])
	hash := questionKey(c.senderHash, xxhash.Sum64(m.scratch), typ, ready)
	return int(hash % uint64(len(m.keys))), uint32(hash >> 32)
}

func (m *answers) put(q *exchange.Exchange) {
	if m.answerSets == nil {
		m.answerSets = new(answerSets)
	}
	set, key := m.locate(walkOf(q).call, expansion{stem: q.Name}, q.Type)
	keys, values := &m.keys[set], &m.values[set]
	i := slices.Index(keys[:], key)
	if i < 0 {
		i = 0
		for j := range values {
			if values[j].expires < values[i].expires {
				i = j
			}
		}
		if values[i].expires > q.Response.At {
			m.evicted++
		}
		keys[i], values[i] = key, answer{since: q.Response.At}
	}
	slot := &values[i]
	if c := walkOf(q).call; c.stem != "" && walkOf(q).steps == 1 {
		slot.searched |= spellingOf(c.stem) // the other type's walk has shown the search
	} else if walkOf(q).steps > 1 {
		if slot.searched == 0 {
			slot.since -= maxPause // a walk for the same name that was paused meanwhile finds it too
		}
		stem := walkOf(q).queries[0].Name
		if _, bareFirst := dnsname.CutStem(q.Name, stem); !bareFirst {
			stem = dnsname.CommonStem(stem, q.Name)
		}
		slot.searched |= spellingOf(stem)
	}
	slot.expires = q.Response.At + time.Duration(q.Answer.TTL)*time.Second + ttlSlack
}

// get returns an answer that was first given before some time, or else one that expired long ago.
func (m *answers) get(c *call, name expansion, before instant) answer {
	if a := m.find(c, name); a != nil && a.since <= before {
		return *a
	}
	return answer{expires: never}
}

func (m *answers) find(c *call, name expansion) *answer {
	if m.answerSets != nil {
		set, key := m.locate(c, name, c.first.Type)
		if i := slices.Index(m.keys[set][:], key); i >= 0 {
			return &m.values[set][i]
		}
	}
	return nil
}

// noteSearch marks the answers at which a search can have ended, if its last step was taken for another call.
func (c *call) noteSearch() {
	for e := range c.client.expansions(c.stem) {
		if a := c.client.answers.find(c, e); a != nil {
			a.searched |= spellingOf(c.stem)
		}
	}
}

// expansions yields a stem under each suffix, and then as written.
func (cl *client) expansions(stem string) iter.Seq[expansion] {
	return func(yield func(expansion) bool) {
		for _, suffix := range cl.search {
			if !yield(expansion{stem, suffix}) {
				return
			}
		}
		yield(expansion{stem: stem})
	}
}

// A cachedAnswer is an answer that a client got earlier, for one of a name's expansions.
type cachedAnswer struct {
	expansion
	// known is set if there is one, and fresh if its TTL had not passed when the call began.
	known, fresh bool
	// searched is set if the client has searched for this very stem.
	searched bool
}

// recall returns the answer at which a walk for stem would have ended, leaving out names that the steps have found wanting.
func (c *call) recall(stem string, steps []mergedStep) cachedAnswer {
	end := steps[len(steps)-1].touched()
	if withoutA(steps) {
		end += maxPause // the walk for A may come afterwards
	}
	return c.recallUntil(end, stem, steps)
}

// recallUntil is recall for the answers that were given up to some time.
func (c *call) recallUntil(end instant, stem string, steps []mergedStep) (best cachedAnswer) {
	cl, start := c.client, steps[0].step[0].Query.At
	for e := range cl.expansions(stem) {
		a := cl.answers.get(c, e, end)
		contradicts := func(s mergedStep) bool { return e.is(s.name()) && !s.passedOver() }
		switch {
		case start > a.expires+answerMemory, slices.ContainsFunc(steps, contradicts):
		case start <= a.expires:
			return cachedAnswer{e, true, true, a.searched&spellingOf(stem) != 0}
		case !best.known:
			best = cachedAnswer{e, true, false, a.searched&spellingOf(stem) != 0}
		}
	}
	return best
}

// recallOneStep is recall for a step that does not show its stem.
func (c *call) recallOneStep(steps []mergedStep) (best cachedAnswer) {
	name := steps[0].name()
	keep := func(r cachedAnswer) {
		if !best.known || r.fresh && !best.fresh {
			best = r
		}
	}
	for _, suffix := range c.client.search {
		if stem, ok := dnsname.CutSuffix(name, suffix); ok {
			keep(c.recall(stem, steps))
		}
	}
	// A name that was asked as written and denied is a failure, unless this client has been seen to search for it.
	if r := c.recall(name, steps); r.searched && c.mayHaveGoneBareFirst() || steps[0].withoutA() {
		keep(r)
	}
	return best
}

// hasFreshAnswer reports whether the client could finish the walk from its cache.
func (w *walk) hasFreshAnswer() bool {
	latest := []mergedStep{{step: w.step()}}
	if w.call.stem == "" {
		return w.call.recallOneStep(latest).fresh
	}
	return w.call.recall(w.call.stem, latest).fresh
}
