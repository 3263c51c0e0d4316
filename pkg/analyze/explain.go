package analyze

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// A reading explains the first steps of a call as one lookup.
type reading struct {
	// steps is how many it covers, and finished whether a resolver would end there.
	steps    int
	finished bool
	// spellings are the names that fit equally well, shortest first.
	spellings []string
}

// A view says how much of a call the capture can vouch for.
type view struct {
	// cut is set if the call is being closed while the client may go on.
	cut bool
	// blind is set if packets were missed, and partial if they never came this way.
	blind, partial bool
	// early is set if the call may have begun before the input did.
	early bool
	// byHand is set if each step is a call of its own; see [call.walkedByHand].
	byHand bool
}

// explain reports the call as one or more lookups, and learns from it.
func (a *Analyzer) explain(c *call, cut bool, report func(*Lookup)) {
	cl, start := c.client, c.first.query.at
	v := view{
		cut: cut,
		// A call that begins soon after a loss may be the rest of one that began before it.
		blind:   start <= max(a.blindUntil, cl.shedAt)+stepGap,
		partial: c.first.remote && a.inCluster,
		early:   start <= a.began+stepGap,
	}
	cl.answered = cl.answered || c.first.answered()

	steps := a.merge(c)
	if c.walkedByHand(steps) {
		for i := range steps {
			report(a.build(c, steps[i:i+1], a.asWritten(steps[i].name()), view{blind: v.blind, partial: v.partial, byHand: true}))
		}
		return
	}
	search := searchOf(steps, c.atOnce)
	cl.learnDomain(search[len(search)-1].step)
	r := a.read(c, search, cl.ndots, v)
	if len(search) > 1 && (r.steps < len(search) || !r.finished) {
		cl.learn(c, withoutChase(steps), !v.blind && !v.partial)
		r = a.reread(c, search, v)
	}
	if r.steps > 1 && r.finished && fitsAnySuffix(r.spellings[0]) {
		cl.confirmed, cl.rivalVotes, cl.misreadings = true, 0, 0
		cl.complete = cl.complete || !cl.learned && r.steps > len(cl.search) && search[r.steps-1].name() == r.spellings[0]
	}
	for r.steps < len(search) {
		// Only the end of the call can have been cut off.
		report(a.build(c, steps[:r.steps], r, view{blind: v.blind, partial: v.partial}))
		steps, search = steps[r.steps:], search[r.steps:]
		cl.misreadings++
		r = a.reread(c, search, v)
	}
	if past := withoutChase(steps); len(past) > len(search) {
		cl.walksPastAnswer = true
		if len(search) == 1 {
			// One step does not show where the name ends, but the other family's walk does.
			r.spellings = append(r.spellings[:0], c.stem)
		}
		if !slices.Contains(cl.search, strings.TrimPrefix(past[len(past)-2].name(), c.stem+".")) {
			cl.learn(c, past, !v.blind && !v.partial)
		}
	}
	report(a.build(c, steps, r, v))
}

// preview is explain for a call that stays open. It learns nothing.
func (a *Analyzer) preview(c *call, report func(*Lookup)) {
	cl := c.client
	c.client = new(*cl)
	a.explain(c, true, report)
	c.client = cl
}

// withoutChase drops a final step for an alias's target.
func withoutChase(steps []mergedStep) []mergedStep {
	for steps[len(steps)-1].chased {
		steps = steps[:len(steps)-1]
	}
	return steps
}

// searchOf returns the steps up to the first answer. Any later ones are the other family's, or an alias's.
func searchOf(steps []mergedStep, atOnce bool) []mergedStep {
	if i := slices.IndexFunc(steps, func(s mergedStep) bool { return s.onWire == Answer }); i >= 0 && !atOnce {
		return steps[:i+1]
	}
	return withoutChase(steps)
}

// walkedByHand reports whether the steps are separate calls for absolute names,
// as a script makes them that tries each suffix and sleeps. A CPU limit does not
// stop a client at every step, for equally long, while it asks nothing else.
func (c *call) walkedByHand(steps []mergedStep) bool {
	const minPauses, minSleep = 3, time.Second
	if len(steps) <= minPauses || c.interleaved {
		return false
	}
	first := steps[1].step[0].query.at - steps[0].touched()
	for i := 1; i < len(steps); i++ {
		pause := steps[i].step[0].query.at - steps[i-1].touched()
		if pause < minSleep || (pause-first).Abs() > first/10 || steps[i-1].onWire != NXDomain {
			return false
		}
	}
	return true
}

// asWritten reads one step as a name with a final dot.
func (a *Analyzer) asWritten(name string) reading {
	l := a.batch.draft()
	l.Spellings = append(l.Spellings[:0], name)
	return reading{steps: 1, finished: true, spellings: l.Spellings}
}

// reread is read for steps that the client's settings may not explain as one whole walk.
func (a *Analyzer) reread(c *call, steps []mergedStep, v view) reading {
	cl := c.client
	r := a.read(c, steps, cl.ndots, v)
	if r.steps == len(steps) {
		return r
	}
	// Erlang ignores ndots, and a process can set its own through RES_OPTIONS.
	stem := commonStem(steps[0].name(), steps[1].name())
	bareFirst := steps[0].name() == stem
	if bareFirst && steps[len(steps)-1].name() == stem {
		return r // an absolute name, and then a walk for it
	}
	shown := dots(stem) + 1
	if bareFirst {
		shown = dots(stem)
	}
	if other := a.read(c, steps, shown, v); other.steps == len(steps) {
		return other
	}
	r = a.read(c, steps, cl.ndots, v)
	if n := pieceOfWalk(stem, cl.search, steps); n > r.steps {
		r.weigh(stem, n, false)
	}
	return r
}

// read finds the names for which some resolver would take the most of these steps.
func (a *Analyzer) read(c *call, steps []mergedStep, ndots int, v view) reading {
	cl, asked := c.client, steps[0].name()
	best := reading{spellings: a.batch.draft().Spellings[:0]}
	try := func(name string, resolvers ...*resolver) {
		for _, r := range resolvers {
			n, alike := 0, !r.atOnce
			finished := r.walk(name, cl.search, ndots, func(suffix string) (Result, bool) {
				if n == len(steps) || !expands(steps[n].name(), name, suffix) {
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
			if n == len(steps) && finished || alike && fitsEverySuffix(name, cl.search) {
				return
			}
		}
	}

	if name, first := cl.cutFirstSuffix(asked); first != "" && c.atOnce {
		try(name, &busybox, &golang)
	} else if first != "" {
		try(name, stepwise...)
	}
	if len(steps) > 1 && strings.HasPrefix(steps[1].name(), asked) {
		try(asked, stepwise...)
	}
	if best.steps == 0 || best.steps == 1 && best.finished {
		best.weigh(asked, 1, true) // written with a final dot
	}
	slices.SortFunc(best.spellings, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	a.batch.draft().Spellings = best.spellings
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

// pieceOfWalk returns how many of the steps are in the order of a walk for stem, though some may be missing.
func pieceOfWalk(stem string, search []string, steps []mergedStep) (n int) {
	position, askedBare := -1, steps[0].name() == stem
	if askedBare {
		n++
	}
	for ; n < len(steps) && position < len(search); n++ {
		suffix, ok := cutStem(steps[n].name(), stem)
		next := slices.Index(search, suffix)
		if suffix == "" && !askedBare {
			next = len(search)
		}
		if !ok || next <= position {
			break
		}
		position = next
	}
	return n
}
