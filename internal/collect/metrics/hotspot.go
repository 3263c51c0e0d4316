package metrics

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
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
	folder         *tally.Folder
}

// A spotTable holds the keys that have a series, and those that may earn one.
type spotTable struct {
	admitted map[string]*spot
	// candidates are few, and in a flood each is soon replaced, which costs less in a slice than in a map.
	candidates []spot
	// spent is the number of admissions not yet paid back by cooling.
	spent int
}

type spot struct {
	key string
	// hash is the key's, which is quicker to compare.
	hash uint64
	// count is the series' value or, for a candidate, what has not been passed on yet.
	count uint64
	// heat is the recent number of lookups or, for a domain, of names.
	heat uint64
	// spilled is set once a candidate name has warmed its domain.
	spilled bool
}

func (s spot) cold() bool { return s.heat == 0 }

func (h *hotspots) add(name string, n uint64, b *budget) {
	if h.total += n; name == "" {
		h.other += n
		return
	}
	if s := h.names.add(name, n, 1, func(s *spot) { h.spill(s, b) }); s != nil && s.heat >= namesAfter {
		h.names.admit(*s, nameSlots, b)
	}
}

// spill passes what a candidate name has counted on to its domain.
func (h *hotspots) spill(from *spot, b *budget) {
	n, heat := from.count, uint64(1)
	if from.spilled {
		heat = 0
	}
	from.count, from.spilled = 0, true
	domain := h.folder.Fold(from.key)
	if domain == tally.OtherName {
		h.other += n
		return
	}
	if s := h.domains.add(domain, n, heat, h.overflow); s != nil && s.heat >= domainsAfter {
		h.domains.admit(*s, domainSlots, b)
	}
}

func (h *hotspots) overflow(from *spot) { h.other, from.count = h.other+from.count, 0 }

// settle hands on what the candidates hold, so that a scrape's series add up
// to the total. A name that earns a series between two scrapes keeps its whole count.
func (h *hotspots) settle(b *budget) {
	for i := range h.names.candidates {
		if s := &h.names.candidates[i]; s.count > 0 {
			h.spill(s, b)
		}
	}
	for i := range h.domains.candidates {
		h.overflow(&h.domains.candidates[i])
	}
}

// A hotspotCounts is the values of the series.
type hotspotCounts struct {
	total  uint64
	byName map[string]uint64
}

// nameless has all in the overflow. It counts the total, since a sum of the series falls when one is removed.
func (r hotspotCounts) nameless() hotspotCounts {
	return hotspotCounts{r.total, map[string]uint64{tally.OtherName: r.total}}
}

func (h *hotspots) read(b *budget) hotspotCounts {
	h.settle(b)
	byName := map[string]uint64{tally.OtherName: h.other}
	for name, spot := range h.names.admitted {
		byName[name] += spot.count
	}
	for domain, spot := range h.domains.admitted {
		byName[domain] += spot.count // a client can ask for that very name
	}
	return hotspotCounts{h.total, byName}
}

func (h *hotspots) cool(b *budget) {
	h.settle(b)
	h.names.cool(b)
	h.domains.cool(b)
}

func (h *hotspots) series() int { return len(h.names.admitted) + len(h.domains.admitted) }

// add counts for a key. If that is still a candidate, it returns its spot, which is valid until the table changes.
func (t *spotTable) add(key string, n, heat uint64, evict func(*spot)) *spot {
	if s := t.admitted[key]; s != nil {
		s.count, s.heat = s.count+n, s.heat+heat
		return nil
	}
	s := t.candidate(key, evict)
	s.count, s.heat = s.count+n, s.heat+heat
	return s
}

// candidate finds the spot of a key, or makes room for one.
func (t *spotTable) candidate(key string, evict func(*spot)) *spot {
	hash := xxhash.Sum64String(key)
	for i := range t.candidates {
		if s := &t.candidates[i]; s.hash == hash && s.key == key {
			return s
		}
	}
	// Misra and Gries: a flood of rare keys cancels out, and leaves the frequent ones.
	for len(t.candidates) >= maxCandidates {
		for i := range t.candidates {
			s := &t.candidates[i]
			if s.heat -= min(s.heat, max(1, s.heat/8)); s.heat == 0 {
				evict(s)
			}
		}
		t.candidates = slices.DeleteFunc(t.candidates, spot.cold)
	}
	t.candidates = append(t.candidates, spot{key: key, hash: hash})
	return &t.candidates[len(t.candidates)-1]
}

// admit gives a candidate a series if it is its turn and there is room, or a much colder key to replace.
func (t *spotTable) admit(s spot, slots int, b *budget) {
	if t.spent >= slots {
		return
	}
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
	if t.admitted == nil {
		t.admitted = map[string]*spot{}
	}
	t.candidates = slices.DeleteFunc(t.candidates, func(o spot) bool { return o.key == s.key })
	t.admitted[s.key] = new(s)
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
	for i := range t.candidates {
		t.candidates[i].heat /= 4
	}
	t.candidates = slices.DeleteFunc(t.candidates, spot.cold)
}
