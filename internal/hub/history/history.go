// Package history is the hub's memory: cells of counts, a few single lookups, and what the cluster's objects were.
//
// Cells come in five widths, from ten seconds to a day. Each is added up from the narrower ones, which stay beside it for
// as long as there is room. A period is read from the widest cells that fit into it, so a week takes a few dozen.
//
//	1 day   ───────────────[═══════════════════════]──────────
//	1 hour  ───[═══|═══|═══]───────────────────────[═══|═══]──
//	10 min  ─[═]───────────────────────────────────────────[═]
//
// Cells only ever add. What comes late is one more cell for the same time, and is rolled up in its turn. So every count is
// in exactly one cell that has not been rolled up, and in one more at each narrower width until that is discarded.
package history

import (
	"slices"
	"sync"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/hub/archive"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// widths are those of the levels.
var widths = [...]time.Duration{10 * time.Second, time.Minute, 10 * time.Minute, time.Hour, 24 * time.Hour}

const top = len(widths) - 1

// The kinds of part.
const (
	cells    archive.Kind = "cells"
	examples archive.Kind = "examples"
	objects  archive.Kind = "objects"
)

// A slot is the place of a cell.
type slot struct {
	level int
	start timespan.Instant
}

func slotAt(level int, at timespan.Instant) slot {
	return slot{level, at - at%timespan.Instant(widths[level].Microseconds())}
}

func slotOf(p *archive.Part) slot { return slot{p.Level, p.First} }

func (s slot) span() timespan.Span {
	return timespan.Span{First: s.start, Last: s.start.Add(widths[s.level]) - 1}
}

func (s slot) parent() slot { return slotAt(s.level+1, s.start) }

// A History is safe for concurrent use, but only one goroutine may write it to the archive and tidy it.
type History struct {
	archive *archive.Archive
	cache   cache

	// mu is also held for any change to the catalogue that takes several steps.
	mu sync.Mutex
	// open takes what comes. It is closed into unwritten whenever it is to be read.
	open      map[slot]*Sum
	unwritten []*unwrittenCell
	rows      int
	kept      kept

	examples exampleLog
	objects  objectLog
}

type unwrittenCell struct {
	slot
	*Cell
}

// kept is what is stored as a value.
type kept struct {
	// Expired is the time before which nothing is kept.
	Expired timespan.Instant
	// Lost is as in [Cell], for times that may have none.
	Lost     []timespan.Span
	Replicas []replica
}

const keptKey = "history"

// Open goes on from what an archive holds. Unless its other values were whole too, nothing is vouched for until now.
func Open(a *archive.Archive, now time.Time, whole bool) *History {
	h := &History{archive: a, open: map[slot]*Sum{}, examples: newExampleLog()}
	if !a.Get(keptKey, &h.kept) || a.Incomplete || !whole {
		h.kept.Lost = addLost(h.kept.Lost, timespan.Span{First: timespan.All.First, Last: timespan.InstantOf(now)})
	}
	return h
}

// Add takes the counts and the examples of a node's delta.
func (h *History) Add(node string, where Where, d *snapshot.Delta, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	present := timespan.InstantOf(now)
	for i := range d.Buckets {
		b := &d.Buckets[i]
		level := 0
		for level < top && widths[level] < b.Duration() {
			level++
		}
		if s := slotAt(level, min(b.First+(b.Last-b.First)/2, present)); s.start >= h.kept.Expired {
			sum := h.sum(s)
			before := sum.tallies.Rows()
			sum.AddBucket(where, b)
			h.rows += sum.tallies.Rows() - before
		}
	}
	if len(d.Mismatches) > 0 {
		h.sum(slotAt(0, present)).place(where).addMismatches(d.Mismatches)
	}
	h.examples.add(node, d.Examples, now)
}

func (h *History) sum(s slot) *Sum {
	if h.open[s] == nil {
		h.open[s] = NewSum()
	}
	return h.open[s]
}

func (h *History) close() {
	for s, sum := range h.open {
		h.unwritten = append(h.unwritten, &unwrittenCell{s, sum.Cell()})
	}
	clear(h.open)
}

// Crowded reports whether what has come should be written now, to spare memory.
func (h *History) Crowded() bool {
	const maxRows = 1 << 18 // about 100 MB
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.rows > maxRows
}

// Cut returns a function that gives the archive all that has been added so far, and nothing later.
func (h *History) Cut() (write func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.close()
	h.rows = 0
	cut, lookups := slices.Clone(h.unwritten), h.examples.unwritten
	return func() {
		bySlot := map[slot][]*Cell{}
		for _, c := range cut {
			bySlot[c.slot] = append(bySlot[c.slot], c.Cell)
		}
		packed := map[slot][]byte{}
		for s, parts := range bySlot {
			packed[s] = packCell(sumOf(parts))
		}

		h.mu.Lock()
		defer h.mu.Unlock()
		for s, data := range packed {
			h.archive.Add(archive.Part{Kind: cells, Level: s.level, Span: s.span(), Leaf: true}, data)
		}
		h.unwritten = slices.Delete(h.unwritten, 0, len(cut))
		h.examples.write(h.archive, len(lookups))
		h.objects.write(h.archive)
		h.archive.Set(keptKey, h.kept)
	}
}

func sumOf(parts []*Cell) *Cell {
	if len(parts) == 1 {
		return parts[0]
	}
	sum := NewSum()
	for _, c := range parts {
		sum.Add(c, nil)
	}
	return sum.Cell()
}
