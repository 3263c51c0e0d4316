package analyze

import (
	"iter"
	"math/bits"
)

// An index is a hash table whose entries are part of their values, so that
// adding and removing cost no allocation.
//
// The entries that have one hash form a queue, which is a ring. Only the oldest
// of each has a slot, so a long queue does not slow the others down. Slots hold the
// hash and are probed in line, so that a search touches no value but those that it finds.
type index[T any] struct {
	slots  []slot[T] // a power of two, at most half of them in use
	queues int
}

type slot[T any] struct {
	hash   uint64
	oldest *entry[T]
}

type entry[T any] struct {
	value *T
	hash  uint64
	// older and newer are nil if the entry is in no index. In the oldest, older leads to the newest.
	older, newer *entry[T]
}

func (e *entry[T]) filed() bool { return e.older != nil }

// find returns the slot that has a hash, or else the empty one that would.
func (x *index[T]) find(hash uint64) uint64 {
	mask := uint64(len(x.slots) - 1)
	i := hash & mask
	for x.slots[i].hash != hash && x.slots[i].oldest != nil {
		i = (i + 1) & mask
	}
	return i
}

// fit resizes the index, if it is half full or nearly empty.
// A table no larger than it needs to be stays in the CPU's cache.
func (x *index[T]) fit() {
	size := max(1024, 2<<bits.Len(uint(x.queues)))
	if size <= len(x.slots) && size*8 > len(x.slots) {
		return
	}
	old := x.slots
	x.slots = make([]slot[T], size)
	for _, s := range old {
		if s.oldest != nil {
			x.slots[x.find(s.hash)] = s
		}
	}
}

func (x *index[T]) insert(e *entry[T], value *T, hash uint64) {
	e.value, e.hash = value, hash
	s := &x.slots[x.find(hash)]
	if oldest := s.oldest; oldest != nil {
		e.older, e.newer = oldest.older, oldest
		e.older.newer, oldest.older = e, e
		return
	}
	e.older, e.newer, *s = e, e, slot[T]{hash, e}
	if x.queues++; 2*x.queues > len(x.slots) {
		x.fit()
	}
}

// remove does nothing if the entry is not filed.
func (x *index[T]) remove(e *entry[T]) {
	if e.older != nil {
		x.unlink(e)
	}
}

func (x *index[T]) unlink(e *entry[T]) {
	if i := x.find(e.hash); e.newer == e {
		x.vacate(i)
	} else {
		if x.slots[i].oldest == e {
			x.slots[i].oldest = e.newer
		}
		e.older.newer, e.newer.older = e.newer, e.older
	}
	e.older, e.newer = nil, nil
}

// vacate empties a slot, and moves up those that were placed beyond it, so that no search ends too soon.
func (x *index[T]) vacate(hole uint64) {
	mask := uint64(len(x.slots) - 1)
	for i := (hole + 1) & mask; x.slots[i].oldest != nil; i = (i + 1) & mask {
		if (i-x.slots[i].hash)&mask >= (i-hole)&mask {
			x.slots[hole], hole = x.slots[i], i
		}
	}
	x.slots[hole] = slot[T]{}
	x.queues--
}

// refile puts an entry under a hash, or under none for zero. It keeps its place if it is there already.
func (x *index[T]) refile(e *entry[T], value *T, hash uint64) {
	if e.filed() && e.hash == hash {
		return
	}
	x.remove(e)
	if hash != 0 {
		x.insert(e, value, hash)
	}
}

// maxScan bounds the search of a queue, which a client can fill with one question.
const maxScan = 256

type direction bool

const newestFirst, oldestFirst direction = false, true

// scan yields the values that have one hash. The index must not change meanwhile.
func (x *index[T]) scan(hash uint64, order direction) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		first := x.slots[x.find(hash)].oldest
		if first == nil {
			return
		}
		if order == newestFirst {
			first = first.older
		}
		for e, n := first, 1; yield(e.value) && n < maxScan; n++ {
			if e = e.neighbour(order); e == first {
				return
			}
		}
	}
}

// newest returns the value that was last filed under a hash, or nil.
func (x *index[T]) newest(hash uint64) *T {
	if oldest := x.slots[x.find(hash)].oldest; oldest != nil {
		return oldest.older.value
	}
	return nil
}

func (e *entry[T]) neighbour(order direction) *entry[T] {
	if order == oldestFirst {
		return e.newer
	}
	return e.older
}

// A pool keeps values for reuse, but not so many that a past burst pins memory.
//
// Exchanges and calls are pooled, so nothing may point to one after its release:
//
//   - A call owns its walks and their exchanges. [Analyzer.finish] takes all of them out
//     of the indexes and releases them together.
//   - An exchange that is part of no call belongs to [Analyzer.passing].
//   - [roles] does keep pointers to exchanges. They may since have been reused, so it
//     asks [exchange.live] and compares the question before it believes one.
//   - Merged steps point to exchanges only while their call is being explained.
//   - A [Lookup] holds copies, and a client holds no pointer to either.
type pool[T any] []*T

func (p *pool[T]) get() *T {
	n := len(*p) - 1
	if n < 0 {
		return new(T)
	}
	v := (*p)[n]
	(*p)[n], *p = nil, (*p)[:n]
	return v
}

func (p *pool[T]) put(v *T) {
	const limit = 1024
	if len(*p) < limit {
		*p = append(*p, v)
	}
}
