package analyze

import "slices"

// hangs reports whether a call has waited long for a response.
func (a *Analyzer) hangs(c *call) bool {
	overdue := func(w *walk) bool { return w.waiting() && a.now-w.step()[0].query.at >= waitingAfter }
	return !c.identity.Pending && slices.ContainsFunc(c.walks, overdue)
}

// announce reports a call that hangs, once.
func (a *Analyzer) announce(c *call) {
	if a.cfg.Waiting != nil && !c.announced && a.hangs(c) {
		c.announced = true
		a.previewUnknown(c, a.cfg.Waiting)
	}
}

// Hanging reports the lookups that have gone a second without a response, as they now stand, oldest
// first. Each is valid only during the call. It stops at a limit, and returns how many it left out.
func (a *Analyzer) Hanging(limit int, report func(*Lookup)) (omitted int) {
	for _, o := range a.open {
		// A call that waits is reviewed often, so this passes over most others without reading them.
		switch {
		case o.due > a.now+pairWindow || !a.hangs(o.call):
		case limit > 0:
			limit--
			a.previewUnknown(o.call, report)
		default:
			omitted++
		}
	}
	return omitted
}

func (a *Analyzer) previewUnknown(c *call, report func(*Lookup)) {
	a.preview(c, func(l *Lookup) {
		if l.Outcome == Unknown {
			report(l)
		}
	})
}
