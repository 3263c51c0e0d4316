package history

import (
	"slices"
	"sync"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/hub/archive"
)

// A cache holds the sums that are in use. Parts never change, so nothing in it is ever out of date.
type cache struct {
	mu sync.Mutex
	// entries have the one last used first.
	entries []*cached
}

type cached struct {
	view  View
	parts []archive.Part
	sum   func() (*Cell, error)
	used  time.Time
	grace time.Duration
}

func (e *cached) has(p archive.Part) bool { return holds(e.parts, p) }

func holds(parts []archive.Part, p archive.Part) bool {
	return slices.ContainsFunc(parts, func(o archive.Part) bool { return o.ID == p.ID })
}

// get returns the sum of some parts. If it has that of some of them, add gets that and the rest: the present gains a part at a time.
func (c *cache) get(view View, parts []archive.Part, add func(known *Cell, rest []archive.Part) (*Cell, error)) (*Cell, error) {
	// A diagnosis uses up to twelve, and comes again within this time.
	const maxEntries, idle = 16, 25 * time.Second
	c.mu.Lock()
	now, e := time.Now(), &cached{}
	for _, o := range c.entries {
		if o.view == view && len(o.parts) > len(e.parts) && !slices.ContainsFunc(o.parts, func(p archive.Part) bool { return !holds(parts, p) }) {
			e = o
		}
	}
	known := e
	if len(known.parts) < len(parts) {
		e = &cached{view: view, parts: parts, sum: sync.OnceValues(func() (sum *Cell, err error) {
			if known.sum != nil {
				if sum, err = known.sum(); err != nil {
					return nil, err
				}
			}
			return add(sum, slices.DeleteFunc(slices.Clone(parts), known.has))
		})}
	}
	e.used = now
	c.entries = slices.DeleteFunc(c.entries, func(o *cached) bool { return o == known || now.Sub(o.used) > max(idle, o.grace) })
	c.entries = slices.Concat([]*cached{e}, c.entries[:min(len(c.entries), maxEntries-1)])
	c.mu.Unlock()
	// What was dear to make stays longer. Otherwise a diagnosis that has once been slow would find nothing, and be slower.
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		e.grace = max(e.grace, 10*time.Since(now))
	}()
	return e.sum()
}
