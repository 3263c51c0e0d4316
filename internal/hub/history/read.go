package history

import (
	"errors"
	"maps"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/hub/archive"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// A Selection is the cells that add up to a period, as of one moment.
type Selection struct {
	// Span is the period that was asked for, widened to whole cells.
	Span timespan.Span

	history   *History
	parts     [len(widths)][]archive.Part
	unwritten []*unwrittenCell
	lost      []timespan.Span
}

// Expired returns the time before which nothing is kept.
func (h *History) Expired() timespan.Instant {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.kept.Expired
}

// Select chooses the widest cells that fit into a span.
func (h *History) Select(span timespan.Span) *Selection { return h.selectUpTo(top, span) }

func (h *History) selectUpTo(widest int, span timespan.Span) *Selection {
	h.mu.Lock()
	h.close()
	span.First = max(span.First, h.kept.Expired)
	all := h.archive.Parts(cells, span.Widen(widths[top]))
	unwritten, lost := slices.Clone(h.unwritten), slices.Clone(h.kept.Lost)
	h.mu.Unlock()

	// A leaf has counts that are in no narrower cell, so it cannot be taken in part.
	asked := span
	span = slotAt(0, span.First).span().Union(slotAt(0, span.Last).span())
	for i := range all {
		if all[i].Leaf && all[i].Overlaps(asked) {
			span = span.Union(all[i].Span)
		}
	}
	for _, c := range unwritten {
		if c.span().Overlaps(asked) {
			span = span.Union(c.span())
		}
	}
	fits := func(s slot) bool { return s.span().Clip(span) == s.span() }
	leaves := map[slot]bool{}
	for i := range all {
		leaves[slotOf(&all[i])] = leaves[slotOf(&all[i])] || all[i].Leaf
	}
	// whole reports whether a slot's own cells stand for the narrower ones.
	whole := func(s slot) bool {
		for wider := s; fits(wider); wider = wider.parent() {
			if wider.level <= widest || leaves[wider] {
				return true
			} else if wider.level == top {
				break
			}
		}
		return false
	}

	s := &Selection{Span: span, history: h, lost: slices.DeleteFunc(lost, func(l timespan.Span) bool { return !l.Overlaps(span) })}
	for _, p := range all {
		if own := slotOf(&p); whole(own) && (!p.Rolled || !whole(own.parent())) {
			s.parts[p.Level] = append(s.parts[p.Level], p)
		}
	}
	s.unwritten = slices.DeleteFunc(unwritten, func(c *unwrittenCell) bool { return !fits(c.slot) })
	return s
}

// A View is the part of each cell that a question needs. The cache holds no more.
type View uint8

// The views.
const (
	Whole View = iota
	// Ledgers leaves out each place's tallies.
	Ledgers
	// NeedingSearch has only [tally.Summary.NeedingSearch].
	NeedingSearch
)

// of neither changes nor copies a cell. For [NeedingSearch], that is a first step.
func (v View) of(c *Cell) *Cell {
	part := *c
	switch v {
	case Ledgers:
		part.Places = slices.Clone(c.Places)
		for i := range part.Places {
			part.Places[i].Tallies = nil
		}
	case NeedingSearch:
		part.Places = nil
	case Whole:
	}
	return &part
}

// Cells returns them, with siblings added up. If the error is [archive.ErrRemoved], select again.
func (s *Selection) Cells(view View) ([]*Cell, error) {
	reduce := func(c *Cell) *Cell {
		if view == NeedingSearch {
			return &Cell{Tallies: c.Tallies.NeedingSearch()}
		}
		return view.of(c)
	}
	all := []*Cell{{Tallies: &tally.Summary{}, Lost: s.lost}}
	for _, parts := range s.siblings() {
		c, err := s.history.cache.get(view, parts, func(known *Cell, rest []archive.Part) (*Cell, error) {
			c, err := s.history.addUp(known, rest, view)
			if err != nil {
				return nil, err
			}
			return reduce(c), nil
		})
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	for _, c := range s.unwritten {
		all = append(all, reduce(c.Cell))
	}
	return all, nil
}

// siblings groups the parts by their parents, the oldest first. Periods that end now share the later groups, however far back they begin.
func (s *Selection) siblings() (groups [][]archive.Part) {
	for level, parts := range s.parts {
		byParent := map[slot][]archive.Part{}
		for _, p := range parts {
			var parent slot
			if level < top {
				parent = slotOf(&p).parent()
			}
			byParent[parent] = append(byParent[parent], p)
		}
		groups = slices.AppendSeq(groups, maps.Values(byParent))
	}
	slices.SortFunc(groups, func(a, b []archive.Part) int { return timespan.Compare(a[0].Span, b[0].Span) })
	return groups
}

// addUp adds some parts to a cell, which may be nil. The time of one that is damaged is lost.
func (h *History) addUp(known *Cell, parts []archive.Part, view View) (*Cell, error) {
	// The ledgers are fitted now and then, so that they do not grow with the number of parts.
	const fitEvery = 8
	sum := NewSum()
	if known != nil {
		sum.Add(known, nil)
	}
	for i := range parts {
		c, err := unpackCell(h.archive, &parts[i])
		switch {
		case errors.Is(err, archive.ErrRemoved):
			return nil, err
		case err != nil:
			sum.lost = addLost(sum.lost, parts[i].Span)
			continue
		}
		if sum.Add(view.of(c), nil); i%fitEvery == fitEvery-1 {
			sum.fit()
		}
	}
	return sum.Cell(), nil
}

// Series calls visit with the cells of a span, as narrow as a picture can use and can be read in about a second.
func (h *History) Series(span timespan.Span, visit func(timespan.Span, *Cell)) {
	const maxCells, maxBytes = 480, 8 << 20
	var s *Selection
	var parts []archive.Part
	for widest := range widths {
		s = h.selectUpTo(widest, span)
		size := 0
		parts = slices.Concat(s.parts[:]...)
		for _, p := range parts {
			size += p.Size
		}
		if len(parts) <= maxCells && size <= maxBytes {
			break
		}
	}
	for i := range parts {
		if c, err := unpackCell(h.archive, &parts[i]); err == nil {
			visit(parts[i].Span, c)
		}
	}
	for _, c := range s.unwritten {
		visit(c.span(), c.Cell)
	}
}
