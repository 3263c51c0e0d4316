package agent

import (
	"cmp"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/wire"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const historyBytes = 3 << 20

// A history holds the latest lookups of each client. When it is full, the
// client that has most gives way, so a busy pod cannot erase a crashed one.
type history struct {
	clients map[*workload.Client]*pastLookups
	bytes   int
	count   uint64
	evicted uint64
	// spare is an evicted lookup that nobody refers to. Reusing it keeps a full history from making garbage.
	spare *wire.Lookup
}

type pastLookups struct {
	lookups []*wire.Lookup // oldest first
	bytes   int
	// forgotten is the latest lookup that was evicted.
	forgotten struct {
		start  time.Time
		number uint64
	}
}

func newHistory() *history { return &history{clients: map[*workload.Client]*pastLookups{}} }

// sizeOf estimates the memory that a lookup takes.
func sizeOf(l *analyze.Lookup) int { return 400 + len(l.Steps)*(112+len(l.Name)) + l.Queries*80 }

// add numbers a lookup, and returns its copy of it. If shared, earlier copies may still be in use.
func (h *history) add(l *analyze.Lookup, client *workload.Client, shared bool) *wire.Lookup {
	own := h.clients[client]
	if own == nil {
		own = &pastLookups{}
		h.clients[client] = own
	}
	h.count++
	kept := h.clone(l)
	kept.Number, kept.Client = h.count, client
	own.lookups, own.bytes, h.bytes = append(own.lookups, kept), own.bytes+sizeOf(l), h.bytes+sizeOf(l)

	for h.bytes > historyBytes {
		victim := own
		if own.bytes < historyBytes/len(h.clients) {
			for _, other := range h.clients {
				if other.bytes > victim.bytes {
					victim = other
				}
			}
		}
		victim.forgotten.start, victim.forgotten.number = victim.lookups[0].Start, victim.lookups[0].Number
		if !shared {
			h.spare = victim.lookups[0]
		}
		h.dropOldest(victim)
		h.evicted++
	}
	return kept
}

func (h *history) clone(l *analyze.Lookup) *wire.Lookup {
	kept := h.spare
	if h.spare = nil; kept == nil || len(kept.Steps) != len(l.Steps) || kept.Queries != l.Queries {
		return &wire.Lookup{Lookup: l.Clone()}
	}
	spellings, steps := kept.Spellings[:0], kept.Steps
	*kept.Lookup = *l
	spellings = append(spellings, l.Spellings...)
	for i := range steps {
		queries := steps[i].Queries[:0]
		queries = append(queries, l.Steps[i].Queries...)
		steps[i] = l.Steps[i]
		steps[i].Queries = queries
	}
	kept.Spellings, kept.Steps = spellings, steps
	return kept
}

func (h *history) dropOldest(p *pastLookups) {
	size := sizeOf(p.lookups[0].Lookup)
	p.lookups[0], p.lookups = nil, p.lookups[1:]
	p.bytes, h.bytes = p.bytes-size, h.bytes-size
}

func (h *history) forget(now time.Time) {
	for client, p := range h.clients {
		for len(p.lookups) > 0 && now.Sub(p.lookups[0].Start).Abs() > wire.History {
			h.dropOldest(p)
		}
		if len(p.lookups) == 0 {
			delete(h.clients, client)
		}
	}
}

// replay returns the matching lookups from some time and after some number, in
// the order in which they ended, and the time up to which some are missing.
func (h *history) replay(match func(*workload.Client) bool, since time.Time, after uint64) (lookups []*wire.Lookup, forgotten time.Time) {
	for client, p := range h.clients {
		if !match(client) {
			continue
		}
		if f := p.forgotten; f.number > after && f.start.After(since) && f.start.After(forgotten) {
			forgotten = f.start
		}
		for _, l := range p.lookups {
			if l.Number > after && !l.Start.Before(since) {
				lookups = append(lookups, l)
			}
		}
	}
	slices.SortFunc(lookups, func(a, b *wire.Lookup) int { return cmp.Compare(a.Number, b.Number) })
	return lookups, forgotten
}
