package store

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const (
	// historyBytes holds over 50,000 lookups of ten queries each; a test checks that.
	historyBytes = 7424 << 10
	// notableBytes is how much of that failed and slow lookups may take before they give way to others.
	notableBytes = historyBytes * 3 / 4
)

// A history holds past lookups, in a queue for each client and class. When it is
// full, ordinary lookups give way before failed and slow ones, and the client that
// has most before the others. So a busy pod cannot erase a crashed one.
type history struct {
	queues map[queueKey]*queue
	// bytes is the size of the ordinary queues, and of the notable ones.
	bytes          [2]int
	count, evicted uint64
	// forgotten is what was lost with queues that are gone.
	forgotten snapshot.Gaps
}

type class int

const (
	ordinary class = iota
	notable
)

type queueKey struct {
	client workload.ClientKey
	class  class
}

type queue struct {
	chunks []*chunk // oldest first; never empty
	bytes  int
	// forgotten and forgottenNumber are those of the latest lookup that was evicted.
	forgotten       time.Time
	forgottenNumber uint64
}

func noteGap(g *snapshot.Gaps, c class, until time.Time) {
	if c == notable {
		g.Notable = maxTime(g.Notable, until)
	} else {
		g.Ordinary = maxTime(g.Ordinary, until)
	}
}

func newHistory() *history { return &history{queues: map[queueKey]*queue{}} }

// add returns the lookup's number.
func (h *history) add(l *analyze.Lookup, client *workload.Client) uint64 {
	key := queueKey{client.Key, ordinary}
	if snapshot.Failed(l) || l.Duration >= snapshot.SlowLookup {
		key.class = notable
	}
	q := h.queues[key]
	if q == nil {
		q = &queue{}
		h.queues[key] = q
	}
	h.count++
	grown := 0
	if len(q.chunks) == 0 || !q.chunks[len(q.chunks)-1].takes(l, client) {
		q.chunks = append(q.chunks, newChunk(h.count, l, client, len(q.chunks) > 0))
	} else {
		grown -= q.chunks[len(q.chunks)-1].size()
	}
	newest := q.chunks[len(q.chunks)-1]
	newest.add(h.count, l)
	grown += newest.size()
	q.bytes += grown
	h.bytes[key.class] += grown

	for h.bytes[ordinary]+h.bytes[notable] > historyBytes {
		h.evict()
	}
	return h.count
}

func (h *history) evict() {
	class := ordinary
	if h.bytes[notable] > notableBytes {
		class = notable
	}
	// Among queues of a chunk or so, which is what past Jobs leave, the oldest goes.
	weight := func(q *queue) int { return max(q.bytes, 2*chunkBytes) }
	var key queueKey
	var victim *queue
	for k, q := range h.queues {
		if k.class == class && (victim == nil || cmp.Or(cmp.Compare(weight(q), weight(victim)), cmp.Compare(victim.chunks[0].lastNumber, q.chunks[0].lastNumber)) > 0) {
			key, victim = k, q
		}
	}
	oldest := victim.chunks[0]
	h.evicted += uint64(oldest.count)
	victim.forgotten, victim.forgottenNumber = oldest.lastStart, oldest.lastNumber
	if h.dropOldest(key, victim); len(victim.chunks) == 0 {
		noteGap(&h.forgotten, class, oldest.lastStart)
	}
}

func (h *history) dropOldest(key queueKey, q *queue) {
	size := q.chunks[0].size()
	q.chunks[0], q.chunks = nil, q.chunks[1:]
	q.bytes -= size
	h.bytes[key.class] -= size
	if len(q.chunks) == 0 {
		delete(h.queues, key)
	}
}

func (h *history) forget(before time.Time) {
	for key, q := range h.queues {
		for len(q.chunks) > 0 && q.chunks[0].lastStart.Before(before) {
			h.dropOldest(key, q)
		}
	}
}

// recalls returns from when no failed or slow lookup has had to make room.
func (h *history) recalls() time.Time {
	since := h.forgotten.Notable
	for key, q := range h.queues {
		if key.class == notable {
			since = maxTime(since, q.forgotten)
		}
	}
	return since
}

// A Replay asks for past lookups.
type Replay struct {
	Match  func(*workload.Client) bool
	Window snapshot.Window
	// After leaves out the lookups up to this number.
	After uint64
}

// Replay returns the matching lookups in the order in which they ended, where some are
// missing, and the number of the latest lookup of any client. They are unpacked as they are read.
func (s *Store) Replay(r Replay) (lookups iter.Seq[*snapshot.Lookup], gaps snapshot.Gaps, latest uint64) {
	var chunks []chunk
	s.mu.Lock()
	if h := s.history; h != nil {
		gaps, latest = h.forgotten, h.count
		for key, q := range h.queues {
			before := len(chunks)
			for _, c := range q.chunks {
				if r.Match(c.client) {
					chunks = append(chunks, *c) // a chunk only grows, so a copy stays valid
				}
			}
			if len(chunks) > before && q.forgottenNumber > r.After {
				noteGap(&gaps, key.class, q.forgotten)
			}
		}
	}
	s.mu.Unlock()
	for _, gap := range []*time.Time{&gaps.Ordinary, &gaps.Notable} {
		if gap.Before(r.Window.Since) {
			*gap = time.Time{}
		}
	}

	return func(yield func(*snapshot.Lookup) bool) {
		var wanted []packed
		for i := range chunks {
			for p := range chunks[i].all() {
				if p.number > r.After && r.Window.Contains(p.start.Time()) {
					wanted = append(wanted, p)
				}
			}
		}
		slices.SortFunc(wanted, func(a, b packed) int { return cmp.Compare(a.number, b.number) })
		for _, p := range wanted {
			if !yield(p.unpack()) {
				return
			}
		}
	}, gaps, latest
}
