package analyze

import (
	"cmp"
	"slices"
	"strings"
)

// A reading explains the first steps of a chain as one lookup.
type reading struct {
	// steps is how many it covers, and finished whether a resolver would end there.
	steps    int
	finished bool
	// spellings are the names that fit equally well, shortest first.
	spellings []string
}

// A view says how much of a chain the capture can vouch for.
type view struct {
	// cut is set if the chain is being closed while the client may go on.
	cut bool
	// blind is set if packets were missed, and partial if they never came this way.
	blind, partial bool
}

// explain reports the chain as one or more lookups.
func (a *Analyzer) explain(c *chain, cut bool, report func(*Lookup)) {
	first, cl := c.first(), c.client
	v := view{
		cut: cut,
		// A chain that begins soon after a loss may be the rest of one that began before it.
		blind:   first.query.at <= max(a.blindUntil, cl.shedAt)+stepGap,
		partial: first.remote && a.inCluster,
	}
	cl.answered = cl.answered || first.answered()

	for i := range c.steps {
		c.steps[i].onWire = c.steps[i].result()
		c.steps[i].toClient = resultToClient(c.steps, i)
	}
	cl.learnDomain(c.last())
	r := a.read(c, c.steps, v)
	if len(c.steps) > 1 && (r.steps < len(c.steps) || !r.finished) {
		cl.learn(c, !v.blind && !v.partial)
		r = a.read(c, c.steps, v)
	}
	if r.steps > 1 && r.finished {
		cl.confirmed, cl.rivalVotes = true, 0
	}
	for steps := c.steps; ; r = a.read(c, steps, v) {
		if r.steps < len(steps) {
			r = orGlimpse(r, cl.search, steps, v)
		}
		// Only the end of the chain can have been cut off.
		report(a.build(c, steps[:r.steps], r, view{v.cut && r.steps == len(steps), v.blind, v.partial}))
		if steps = steps[r.steps:]; len(steps) == 0 {
			return
		}
	}
}

// read finds the names for which some resolver would take the most of these steps.
func (a *Analyzer) read(c *chain, steps []step, v view) reading {
	cl, asked := c.client, steps[0].name
	best := reading{spellings: a.lookup.Spellings[:0]}
	try := func(name string, resolvers ...*resolver) {
		for _, r := range resolvers {
			n, alike := 0, !r.atOnce
			finished := r.walk(name, cl.search, cl.ndots, func(suffix string) (Result, bool) {
				if n == len(steps) || !expands(steps[n].name, name, suffix) {
					return Unseen, false
				}
				result := steps[n].toClient
				n, alike = n+1, alike && result == NXDomain && suffix != ""
				return result, true
			})
			// One step that would have to go on is a walk only if we could not see it go on.
			if n > 1 || n == 1 && (finished || v.cut && len(steps) == 1) {
				best.weigh(name, n, finished)
			}
			// Stepwise resolvers walk alike as long as every suffix fits and is denied.
			if n == len(steps) && finished || alike && roomy(name, cl.search) {
				return
			}
		}
	}

	for _, suffix := range cl.search {
		name, ok := cutSuffix(asked, suffix)
		switch {
		case !ok || suffix != cl.nextSuffix(name, 0):
		case c.atOnce:
			try(name, &busybox, &golang)
		default:
			try(name, stepwise...)
		}
	}
	if len(steps) > 1 && strings.HasPrefix(steps[1].name, asked) {
		try(asked, stepwise...)
	}
	if best.steps == 0 || best.steps == 1 && best.finished {
		best.weigh(asked, 1, true) // written with a final dot
	}
	slices.SortFunc(best.spellings, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	a.lookup.Spellings = best.spellings
	return best
}

// weigh keeps name if it explains the steps as well as any so far.
func (r *reading) weigh(name string, steps int, finished bool) {
	switch {
	case steps > r.steps || steps == r.steps && finished && !r.finished:
		*r = reading{steps, finished, append(r.spellings[:0], name)}
	case steps == r.steps && finished == r.finished && !slices.Contains(r.spellings, name):
		r.spellings = append(r.spellings, name)
	}
}

// resultToClient returns the result of a step as the client saw it, which the
// pause before the next step can tell better than the capture does.
func resultToClient(steps []step, i int) Result {
	s := &steps[i]
	result := s.onWire
	if i+1 == len(steps) {
		return result
	}
	switch next := steps[i+1].queries[0].query.at; {
	case result == Timeout && next-s.sent() < minTimeout:
		return NXDomain // we missed the denial
	case result == NXDomain && next-s.touched() >= minTimeout && s.timeout() > 0:
		return Timeout // the client did
	}
	return result
}

// orGlimpse returns a longer reading than r if the steps are a walk of which
// some are missing: the first ones, or any if the view has holes.
func orGlimpse(r reading, search []string, steps []step, v view) reading {
	stem := commonStem(steps[0].name, steps[1].name)
	n, position := 0, -1
	for ; n < len(steps) && position < len(search) && (n == 0 || steps[n-1].onWire != Answer); n++ {
		suffix, ok := cutStem(steps[n].name, stem)
		next := slices.Index(search, suffix)
		if suffix == "" {
			next = len(search)
		}
		if !ok || next <= position || next == 0 && !v.blind && !v.partial {
			break
		}
		position = next
	}
	if n > r.steps {
		r.weigh(stem, n, false)
	}
	return r
}
