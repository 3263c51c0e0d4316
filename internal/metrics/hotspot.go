package metrics

import (
	"time"

	"github.com/dnsprobe/dnsprobe/internal/summary"
)

// A name gets a series after namesAfter lookups, and a domain after so many
// names that got none. Every new series is stored for good, so a table admits
// a few at once and then one in each cooling period.
const (
	namesAfter, nameSlots     = 3, 5
	domainsAfter, domainSlots = 20, 2
	maxCandidates             = 32

	coolingPeriod = 10 * time.Minute
)

// hotspots counts one workload's NXDOMAINs of one cause. Each of them goes to
// exactly one series: its name's, its domain's, or the overflow.
type hotspots struct {
	names, domains spotTable
	other, total   uint64
	folder         *summary.Folder
}

// A spotTable holds the keys that have a series, and those that may earn one.
type spotTable struct {
	admitted, candidates map[string]*spot
	// spent is the number of admissions not yet paid back by cooling.
	spent int
}

type spot struct {
	// count is the series' value or, for a candidate, what has not been passed on yet.
	count uint64
	// heat is the recent number of lookups or, for a domain, of names.
	heat uint64
	// spilled is set once a candidate name has warmed its domain.
	spilled bool
}

func (h *hotspots) add(name string, n uint64, b *budget) {
	if h.total += n; name == "" {
		h.other += n
		return
	}
	if s := h.names.add(name, n, 1, func(name string, s *spot) { h.spill(name, s, b) }); s != nil && s.heat >= namesAfter {
		h.names.admit(name, nameSlots, b)
	}
}

// spill passes what a candidate name has counted on to its domain.
func (h *hotspots) spill(name string, from *spot, b *budget) {
	n, heat := from.count, uint64(1)
	if from.spilled {
		heat = 0
	}
	from.count, from.spilled = 0, true
	domain := h.folder.Fold(name)
	if domain == summary.OtherName {
		h.other += n
		return
	}
	if s := h.domains.add(domain, n, heat, h.overflow); s != nil && s.heat >= domainsAfter {
		h.domains.admit(domain, domainSlots, b)
	}
}

func (h *hotspots) overflow(_ string, from *spot) { h.other, from.count = h.other+from.count, 0 }

// settle hands on what the candidates hold, so that a scrape's series add up
// to the total. A name that earns a series between two scrapes keeps its whole count.
func (h *hotspots) settle(b *budget) {
	for name, s := range h.names.candidates {
		if s.count > 0 {
			h.spill(name, s, b)
		}
	}
	for domain, s := range h.domains.candidates {
		h.overflow(domain, s)
	}
}

// A hotspotReading is the values of the series.
type hotspotReading struct {
	total  uint64
	byName map[string]uint64
}

func (h *hotspots) read(b *budget) hotspotReading {
	h.settle(b)
	byName := map[string]uint64{summary.OtherName: h.other}
	for name, spot := range h.names.admitted {
		byName[name] += spot.count
	}
	for domain, spot := range h.domains.admitted {
		byName[domain] += spot.count // a client can ask for that very name
	}
	return hotspotReading{h.total, byName}
}

func (h *hotspots) cool(b *budget) {
	h.settle(b)
	h.names.cool(b)
	h.domains.cool(b)
}

func (h *hotspots) series() int { return len(h.names.admitted) + len(h.domains.admitted) }

// add counts for a key, and returns its spot if it is still a candidate.
func (t *spotTable) add(key string, n, heat uint64, evict func(string, *spot)) *spot {
	if s := t.admitted[key]; s != nil {
		s.count, s.heat = s.count+n, s.heat+heat
		return nil
	}
	s := t.candidates[key]
	if s == nil {
		if t.candidates == nil {
			t.candidates, t.admitted = map[string]*spot{}, map[string]*spot{}
		}
		// Misra and Gries: a flood of rare keys cancels out, and leaves the frequent ones.
		for len(t.candidates) >= maxCandidates {
			for other, c := range t.candidates {
				if c.heat -= min(c.heat, max(1, c.heat/8)); c.heat == 0 {
					delete(t.candidates, other)
					evict(other, c)
				}
			}
		}
		s = &spot{}
		t.candidates[key] = s
	}
	s.count, s.heat = s.count+n, s.heat+heat
	return s
}

// admit gives a candidate a series if it is its turn and there is room, or a much colder key to replace.
func (t *spotTable) admit(key string, slots int, b *budget) {
	if t.spent >= slots {
		return
	}
	s := t.candidates[key]
	if len(t.admitted) >= slots {
		coldest := ""
		for other, o := range t.admitted {
			if coldest == "" || o.heat < t.admitted[coldest].heat {
				coldest = other
			}
		}
		if s.heat <= 2*t.admitted[coldest].heat {
			return
		}
		delete(t.admitted, coldest)
	} else if !b.take(hotspotPool, 1) {
		return
	}
	delete(t.candidates, key)
	t.admitted[key] = s
	t.spent++
}

// cool lets a period pass. A key is forgotten after a few in which it did not come up.
func (t *spotTable) cool(b *budget) {
	const maxHeat = 1 << 12
	t.spent = max(0, t.spent-1)
	for key, s := range t.admitted {
		if s.heat == 0 {
			delete(t.admitted, key)
			b.release(hotspotPool, 1)
		}
		s.heat = min(s.heat, maxHeat) / 4
	}
	for key, s := range t.candidates {
		if s.heat /= 4; s.heat == 0 {
			delete(t.candidates, key)
		}
	}
}
