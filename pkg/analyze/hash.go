package analyze

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"net/netip"
)

// A hasher hashes names for the indexes. Its seed is secret, so that no client can choose names that collide.
type hasher struct {
	seed maphash.Seed
	// A message's name, and a call's prefix, are usually those of the one before.
	lastName, lastPrefix memo
	scratch              []byte
}

func newHasher() hasher {
	seed := maphash.MakeSeed()
	empty := memo{sum: maphash.String(seed, "")}
	return hasher{seed: seed, lastName: empty, lastPrefix: empty}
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

// All three give the same hash for the same text.
func (h *hasher) name(name string) uint64     { return h.lastName.hash(h.seed, name) }
func (h *hasher) prefix(prefix string) uint64 { return h.lastPrefix.hash(h.seed, prefix) }

func (h *hasher) expansion(stem, suffix string) uint64 {
	if suffix == "" {
		return maphash.String(h.seed, stem)
	}
	h.scratch = expansion{stem, suffix}.appendTo(h.scratch[:0])
	return maphash.Bytes(h.seed, h.scratch)
}

func hashAddr(addr netip.Addr) uint64 {
	bytes := addr.As16()
	return binary.LittleEndian.Uint64(bytes[8:])
}

// mix spreads two values over all bits of a hash, by a folded multiplication with 2^64 divided by the golden ratio.
func mix(a, b uint64) uint64 {
	const multiplier = 0x9e3779b97f4a7c15
	high, low := bits.Mul64(a+b*multiplier, multiplier)
	return high ^ low
}
