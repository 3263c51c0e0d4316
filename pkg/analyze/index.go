package analyze

import (
	"math/bits"
	"slices"
)

// An index is a hash table whose entries are part of their values, so that
// adding and removing cost no allocation and no search. Several values may have
// one hash; a bucket lists the newest first.
type index[T any] struct {
	buckets []*entry[T] // a power of two
}

// fit resizes the index for so many values, if it is far from their number.
// A table no larger than it needs to be stays in the CPU's cache.
func (x *index[T]) fit(values int) {
	size := max(1024, 1<<bits.Len(uint(values)))
	if size <= len(x.buckets) && size*8 > len(x.buckets) {
		return
	}
	old := x.buckets
	x.buckets = make([]*entry[T], size)
	var entries []*entry[T]
	for _, e := range old {
		for entries = entries[:0]; e != nil; e = e.next {
			entries = append(entries, e)
		}
		for _, e := range slices.Backward(entries) {
			x.insert(e, e.value, e.hash)
		}
	}
}

type entry[T any] struct {
	value *T
	hash  uint64
	next  *entry[T]
	// from is the pointer that leads here, or nil if the entry is in no index.
	from **entry[T]
}

// maxScan bounds the search of a bucket, which a client can fill with one question.
const maxScan = 256

// first returns the head of the bucket that holds hash, among others.
func (x *index[T]) first(hash uint64) *entry[T] { return x.buckets[hash&uint64(len(x.buckets)-1)] }

func (x *index[T]) insert(e *entry[T], value *T, hash uint64) {
	head := &x.buckets[hash&uint64(len(x.buckets)-1)]
	*e = entry[T]{value: value, hash: hash, next: *head, from: head}
	if e.next != nil {
		e.next.from = &e.next
	}
	*head = e
}

func (e *entry[T]) remove() {
	if *e.from = e.next; e.next != nil {
		e.next.from = e.from
	}
	e.from, e.next = nil, nil
}

// A pool keeps values for reuse, but not so many that a past burst pins memory.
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
	const limit = 4096
	if len(*p) < limit {
		*p = append(*p, v)
	}
}
