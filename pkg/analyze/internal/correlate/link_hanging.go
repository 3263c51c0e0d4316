package correlate

import (
	"slices"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/lookup"
)

// hangs reports whether a call has waited long for a response.
func (a *Linker) hangs(c *call) bool {
	overdue := func(w *walk) bool { return w.waiting() && a.Now-w.step()[0].Query.At >= waitingAfter }
	return !c.identity.Pending && slices.ContainsFunc(c.walks, overdue)
}

// announce reports a call that hangs, once.
func (a *Linker) announce(c *call) {
	if a.cfg.Waiting != nil && !c.announced && a.hangs(c) {
		c.announced = true
		a.previewUnknown(c, a.cfg.Waiting)
	}
}

// Hanging reports up to so many calls that hang, and returns how many it left out.
func (a *Linker) Hanging(limit int, report func(*lookup.Lookup)) (omitted int) {
	for _, o := range a.open {
		// A call that waits is reviewed often, so this passes over most others without reading them.
		switch {
		case o.due > a.Now+pairWindow || !a.hangs(o.call):
		case limit > 0:
			limit--
			a.previewUnknown(o.call, report)
		default:
			omitted++
		}
	}
	return omitted
}

func (a *Linker) previewUnknown(c *call, report func(*lookup.Lookup)) {
	a.explainer.preview(c, func(l *lookup.Lookup) {
		if l.Outcome == lookup.Unknown {
			report(l)
		}
	})
}
