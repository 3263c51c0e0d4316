package index

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"net/netip"
)

// A Hasher hashes names for the indexes. Its seed is secret, so that no client can choose names that collide.
type Hasher struct {
	seed maphash.Seed
	// A message's name, and a call's prefix, are usually those of the one before.
	lastName, lastPrefix memo
	scratch              []byte
}

// NewHasher has a random seed, so that a client cannot choose names that collide.
func NewHasher() Hasher {
	seed := maphash.MakeSeed()
	empty := memo{sum: maphash.String(seed, "")}
	return Hasher{seed: seed, lastName: empty, lastPrefix: empty}
}

type memo struct {
	text string
	sum  uint64
}

func (m *memo) hash(seed maphash.Seed, text string) uint64 {
	if text != m.text {
		m.text, m.sum = text, maphash.String(seed, text)
	}
	return m.sum
}

// Name hashes a whole name.
func (h *Hasher) Name(name string) uint64 { return h.lastName.hash(h.seed, name) }

// Prefix hashes the first labels of one, to the same as Name would.
func (h *Hasher) Prefix(prefix string) uint64 { return h.lastPrefix.hash(h.seed, prefix) }

// Expansion hashes a stem under a suffix, which may be "", to the same as Name would.
func (h *Hasher) Expansion(stem, suffix string) uint64 {
	if suffix == "" {
		return maphash.String(h.seed, stem)
	}
	h.scratch = append(append(append(h.scratch[:0], stem...), '.'), suffix...)
	return maphash.Bytes(h.seed, h.scratch)
}

// HashAddr folds an address into one word.
func HashAddr(addr netip.Addr) uint64 {
	bytes := addr.As16()
	return binary.LittleEndian.Uint64(bytes[8:])
}

// Mix spreads two values over all bits of a hash, by a folded multiplication with 2^64 divided by the golden ratio.
func Mix(a, b uint64) uint64 {
	const multiplier = 0x9e3779b97f4a7c15
	high, low := bits.Mul64(a+b*multiplier, multiplier)
	return high ^ low
}
