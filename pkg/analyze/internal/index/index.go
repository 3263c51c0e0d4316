// Package index finds the open queries and calls that a message may belong to, without allocating.
//
// An [Index] is a hash table whose entries are fields of their values, and which keeps the values of one hash in a queue:
//
//	x.Insert(&q.entry, q, index.Mix(h.Name(q.name), uint64(q.id)))
//	for q := range x.Scan(key, index.NewestFirst) { ... }
//
// A scan ends after 256 values. So if a client has more open queries than that with one name and one ID, the oldest are not found.
package index

import (
	"iter"
	"math/bits"
)

// An Index is a hash table whose entries are part of their values, so that
// adding and removing cost no allocation.
//
// The entries that have one hash form a queue, which is a ring. Only the oldest
// of each has a slot, so a long queue does not slow the others down. Slots hold the
// hash and are probed in line, so that a search touches no value but those that it finds.
type Index[T any] struct {
	slots  []slot[T] // a power of two, at most half of them in use
	queues int
}

type slot[T any] struct {
	hash   uint64
	oldest *Entry[T]
}

// An Entry is a value's place in an index. The value embeds it, so filing allocates nothing.
type Entry[T any] struct {
	value *T
	Hash  uint64
	// older and newer are nil if the entry is in no index. In the oldest, older leads to the newest.
	older, newer *Entry[T]
}

// Filed reports whether the entry is in an index.
func (e *Entry[T]) Filed() bool { return e.older != nil }

// find returns the slot that has a hash, or else the empty one that would.
func (x *Index[T]) find(hash uint64) uint64 {
	mask := uint64(len(x.slots) - 1)
	i := hash & mask
	for x.slots[i].hash != hash && x.slots[i].oldest != nil {
		i = (i + 1) & mask
	}
	return i
}

// Fit resizes the index, if it is half full or nearly empty.
// A table no larger than it needs to be stays in the CPU's cache.
func (x *Index[T]) Fit() {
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

// Insert files a value as the newest of those with its hash.
func (x *Index[T]) Insert(e *Entry[T], value *T, hash uint64) {
	e.value, e.Hash = value, hash
	s := &x.slots[x.find(hash)]
	if oldest := s.oldest; oldest != nil {
		e.older, e.newer = oldest.older, oldest
		e.older.newer, oldest.older = e, e
		return
	}
	e.older, e.newer, *s = e, e, slot[T]{hash, e}
	if x.queues++; 2*x.queues > len(x.slots) {
		x.Fit()
	}
}

// Remove does nothing if the entry is not filed.
func (x *Index[T]) Remove(e *Entry[T]) {
	if e.older != nil {
		x.unlink(e)
	}
}

func (x *Index[T]) unlink(e *Entry[T]) {
	if i := x.find(e.Hash); e.newer == e {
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
func (x *Index[T]) vacate(hole uint64) {
	mask := uint64(len(x.slots) - 1)
	for i := (hole + 1) & mask; x.slots[i].oldest != nil; i = (i + 1) & mask {
		if (i-x.slots[i].hash)&mask >= (i-hole)&mask {
			x.slots[hole], hole = x.slots[i], i
		}
	}
	x.slots[hole] = slot[T]{}
	x.queues--
}

// Refile puts an entry under a hash, or under none for zero. It keeps its place if it is there already.
func (x *Index[T]) Refile(e *Entry[T], value *T, hash uint64) {
	if e.Filed() && e.Hash == hash {
		return
	}
	x.Remove(e)
	if hash != 0 {
		x.Insert(e, value, hash)
	}
}

// maxScan bounds the search of a queue, which a client can fill with one question.
const maxScan = 256

// A Direction is the order of a scan.
type Direction bool

// The directions.
const (
	NewestFirst Direction = false
	OldestFirst Direction = true
)

// Scan yields the values that have one hash. The index must not change meanwhile.
func (x *Index[T]) Scan(hash uint64, order Direction) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		first := x.slots[x.find(hash)].oldest
		if first == nil {
			return
		}
		if order == NewestFirst {
			first = first.older
		}
		for e, n := first, 1; yield(e.value) && n < maxScan; n++ {
			if e = e.neighbour(order); e == first {
				return
			}
		}
	}
}

// Newest returns the value that was last filed under a hash, or nil.
func (x *Index[T]) Newest(hash uint64) *T {
	if oldest := x.slots[x.find(hash)].oldest; oldest != nil {
		return oldest.older.value
	}
	return nil
}

func (e *Entry[T]) neighbour(order Direction) *Entry[T] {
	if order == OldestFirst {
		return e.newer
	}
	return e.older
}
