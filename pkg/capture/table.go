package capture

import "time"

// A table holds reassembly state in two generations. When the younger one is
// full or old, the older one goes, so entries in use survive a flood of others.
type table[K comparable, V any] struct {
	limit    int           // entries in a generation
	lifetime time.Duration // of a generation
	evicted  uint64

	young, old map[K]*V
	born       time.Time
	// spent is the number of extra bytes granted during this generation.
	spent int
}

// get returns the entry for key, which it creates if need be.
func (t *table[K, V]) get(key K, now time.Time) *V {
	switch age := now.Sub(t.born).Abs(); {
	case t.young == nil || age/2 >= t.lifetime:
		t.young = nil
		t.rotate(now)
	case age >= t.lifetime:
		t.rotate(now)
	}
	if v, ok := t.young[key]; ok {
		return v
	}
	v, ok := t.old[key]
	if ok {
		delete(t.old, key)
	} else {
		v = new(V)
	}
	if len(t.young) >= t.limit {
		t.evicted += uint64(len(t.old))
		t.rotate(now)
	}
	t.young[key] = v
	return v
}

func (t *table[K, V]) rotate(now time.Time) {
	t.young, t.old, t.born, t.spent = map[K]*V{}, t.young, now, 0
}

// grant reports whether an entry may keep n more bytes.
func (t *table[K, V]) grant(n int) bool {
	const budget = 2 << 20
	if t.spent+n > budget {
		t.evicted++
		return false
	}
	t.spent += n
	return true
}
