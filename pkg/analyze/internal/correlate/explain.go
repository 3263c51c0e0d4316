package correlate

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/dnsname"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/lookup"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

// A explanation explains the first steps of a call as one lookup.
type explanation struct {
	// steps is how many it covers, and finished whether a resolver would end there.
	steps    int
	finished bool
	// spellings are the names that fit equally well, shortest first.
	spellings []string
}

// A visibility says how much of a call the capture can vouch for.
type visibility struct {
	// cut is set if the call is being closed while the client may go on.
	cut bool
	// blind is set if packets were missed, and partial if they never came this way.
	blind, partial bool
	// early is set if the call may have begun before the input did.
	early bool
	// byHand is set if each step is a call of its own; see [call.walkedByHand].
	byHand bool
}

// An explainer turns calls that have ended into lookups. It plays each known resolver on each name that the
// application could have written, and keeps the names that explain most steps. Where none fits, the call teaches
// its client's search list. It files nothing: whether a query joins a call is the linker's business.
type explainer struct {
	*exchange.Clock
	cfg *Config
	// began is the time of the first message, and inCluster is set once a name has shown that the traffic is a cluster's.
	began     instant
	inCluster bool

	merged []mergedStep
	batch  batch
}

// explain reports the call as one or more lookups, and learns from it.
func (e *explainer) explain(c *call, cut bool, report func(*lookup.Lookup)) {
	cl, start := c.client, c.first.Query.At
	v := visibility{
		cut: cut,
		// A call that begins soon after a loss may be the rest of one that began before it.
		blind:   start <= max(e.BlindUntil, cl.shedAt)+stepGap,
		partial: c.first.Remote && e.inCluster,
		early:   start <= e.began+stepGap,
	}
	cl.answered = cl.answered || c.first.Answered()

	steps := e.merge(c)
	if c.walkedByHand(steps) {
		for i := range steps {
			report(e.build(c, steps[i:i+1], e.asWritten(steps[i].name()), visibility{blind: v.blind, partial: v.partial, byHand: true}))
		}
		return
	}
	search := searchOf(steps, c.atOnce)
	cl.learnDomain(search[len(search)-1].step)
	r := e.read(c, search, cl.ndots, v)
	if len(search) > 1 && (r.steps < len(search) || !r.finished) {
		cl.learn(c, withoutChase(steps), !v.blind && !v.partial)
		r = e.reread(c, search, v)
	}
	if r.steps > 1 && r.finished && dnsname.FitsAnySuffix(r.spellings[0]) {
		cl.confirmed, cl.rivalVotes, cl.misreadings = true, 0, 0
		cl.complete = cl.complete || !cl.learned && r.steps > len(cl.search) && search[r.steps-1].name() == r.spellings[0]
	}
	for r.steps < len(search) {
		// Only the end of the call can have been cut off.
		report(e.build(c, steps[:r.steps], r, visibility{blind: v.blind, partial: v.partial}))
		steps, search = steps[r.steps:], search[r.steps:]
		cl.misreadings++
		r = e.reread(c, search, v)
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
	report(e.build(c, steps, r, v))
}

// preview is explain for a call that stays open. It learns nothing.
func (e *explainer) preview(c *call, report func(*lookup.Lookup)) {
	cl := c.client
	c.client = new(*cl)
	e.explain(c, true, report)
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
	if i := slices.IndexFunc(steps, func(s mergedStep) bool { return s.onWire == resolver.Answer }); i >= 0 && !atOnce {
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
	first := steps[1].step[0].Query.At - steps[0].touched()
	for i := 1; i < len(steps); i++ {
		pause := steps[i].step[0].Query.At - steps[i-1].touched()
		if pause < minSleep || (pause-first).Abs() > first/10 || steps[i-1].onWire != resolver.NXDomain {
			return false
		}
	}
	return true
}

// asWritten reads one step as a name with a final dot.
func (e *explainer) asWritten(name string) explanation {
	l := e.batch.draft()
	l.Spellings = append(l.Spellings[:0], name)
	return explanation{steps: 1, finished: true, spellings: l.Spellings}
}

// reread is read for steps that the client's settings may not explain as one whole walk.
func (e *explainer) reread(c *call, steps []mergedStep, v visibility) explanation {
	cl := c.client
	r := e.read(c, steps, cl.ndots, v)
	if r.steps == len(steps) {
		return r
	}
	// Erlang ignores ndots, and a process can set its own through RES_OPTIONS.
	stem := dnsname.CommonStem(steps[0].name(), steps[1].name())
	bareFirst := steps[0].name() == stem
	if bareFirst && steps[len(steps)-1].name() == stem {
		return r // an absolute name, and then a walk for it
	}
	shown := dnsname.Dots(stem) + 1
	if bareFirst {
		shown = dnsname.Dots(stem)
	}
	if other := e.read(c, steps, shown, v); other.steps == len(steps) {
		return other
	}
	r = e.read(c, steps, cl.ndots, v)
	if n := pieceOfWalk(stem, cl.search, steps); n > r.steps {
		r.weigh(stem, n, false)
	}
	return r
}

// read finds the names for which some resolver would take the most of these steps.
func (e *explainer) read(c *call, steps []mergedStep, ndots int, v visibility) explanation {
	cl, asked := c.client, steps[0].name()
	best := explanation{spellings: e.batch.draft().Spellings[:0]}
	try := func(name string, resolvers ...*resolver.Model) {
		for _, r := range resolvers {
			n, alike := 0, !r.AtOnce
			finished := r.Walk(name, cl.search, ndots, func(suffix string) (resolver.Result, bool) {
				if n == len(steps) || !dnsname.Expands(steps[n].name(), name, suffix) {
					return resolver.Unseen, false
				}
				result := steps[n].toClient
				n, alike = n+1, alike && result == resolver.NXDomain && suffix != ""
				return result, true
			})
			// One step that would have to go on is a walk only if we could not see it go on.
			if n > 1 || n == 1 && (finished || v.cut && len(steps) == 1) {
				best.weigh(name, n, finished)
			}
			// Stepwise resolvers walk alike as long as every suffix fits and is denied.
			if n == len(steps) && finished || alike && dnsname.FitsEverySuffix(name, cl.search) {
				return
			}
		}
	}

	if name, first := cl.cutFirstSuffix(asked); first != "" && c.atOnce {
		try(name, &resolver.BusyBox, &resolver.Go)
	} else if first != "" {
		try(name, resolver.Stepwise...)
	}
	if len(steps) > 1 && strings.HasPrefix(steps[1].name(), asked) {
		try(asked, resolver.Stepwise...)
	}
	if best.steps == 0 || best.steps == 1 && best.finished {
		best.weigh(asked, 1, true) // written with a final dot
	}
	slices.SortFunc(best.spellings, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	e.batch.draft().Spellings = best.spellings
	return best
}

// weigh keeps name if it explains the steps as well as any so far.
func (r *explanation) weigh(name string, steps int, finished bool) {
	switch {
	case steps > r.steps || steps == r.steps && finished && !r.finished:
		*r = explanation{steps, finished, append(r.spellings[:0], name)}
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
		suffix, ok := dnsname.CutStem(steps[n].name(), stem)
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
