package analyze

import (
	"encoding/binary"
	"hash/maphash"
	"net/netip"
	"strings"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// A hasher makes the keys of the indexes.
type hasher struct {
	seed maphash.Seed
	// A message's name, and a query's first label, are usually those of the one before.
	name, label memo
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

// exchangeKey leaves addresses out, because the node rewrites them between copies.
func (h *hasher) exchangeKey(m *capture.Message) uint64 {
	return h.name.hash(h.seed, m.Name) + uint64(m.ID)
}

// chainKey takes only the first label of name, which every step of a walk has in common.
func (h *hasher) chainKey(name string, sender netip.Addr) uint64 {
	if dot := strings.IndexByte(name, '.'); dot >= 0 {
		name = name[:dot]
	}
	address := sender.As16()
	return h.label.hash(h.seed, name) + binary.BigEndian.Uint64(address[8:])
}

// nameHash recovers some bits of the name's hash from the key of an exchange in the index.
func (q *exchange) nameHash() byte { return byte(q.entry.hash) - byte(q.id) }
