package correlate

import (
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/dnsname"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/lookup"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

// judge sets the outcome of a lookup that has no answer on the wire.
//
// A failure needs proof. A lookup is [NotFound] only if its walk was seen to end
// in denials, and nothing that the client was told says otherwise. A piece of a
// walk is [Resolved] if the client's cache holds the rest, and otherwise [Unknown].
func (c *call) judge(l *lookup.Lookup, steps []mergedStep, r explanation, v visibility) {
	last := l.Steps[len(steps)-1].Result
	l.Outcome = lookup.Unknown
	switch {
	case last == resolver.Unseen, (v.blind || v.partial) && (len(steps) == 1 || !r.finished):
		return
	case !last.Conclusive():
		// Whatever came before, the client was left with an error.
		if !r.finished && v.cut {
			return
		}
	case v.byHand:
	case c.endsGarbled(l.Name, steps):
		l.Outcome, l.Garbled = lookup.Failed, true
		return
	case c.explainByEarlierAnswer(l, steps, r), !c.provesDenial(l.Name, steps, r, v):
		return
	}

	l.Outcome = lookup.NotFound
	if slices.ContainsFunc(l.Steps, func(s lookup.Step) bool { return !s.Result.Conclusive() && s.Result != resolver.Unseen }) {
		l.Outcome = lookup.Failed
	}
	askedBare := slices.ContainsFunc(steps, func(s mergedStep) bool { return s.name() == l.Name })
	neverAsksBare := c.atOnce || !r.finished && last.Conclusive()
	l.StoppedEarly = !askedBare && !neverAsksBare && last != resolver.Timeout && !steps[len(steps)-1].newest().Fate.ICMPError()
}

// endsGarbled reports whether a walk went through its suffixes, and then sent no valid name in place of the bare one.
func (c *call) endsGarbled(name string, steps []mergedStep) bool {
	last := steps[len(steps)-1]
	suffix, _ := dnsname.CutStem(last.name(), name)
	return len(steps) > 1 && steps[0].name() != name && suffix != "" && c.client.garbledAt >= last.sent() && c.client.suffixAfter(name, suffix) == ""
}

func withoutA(steps []mergedStep) bool {
	return !slices.ContainsFunc(steps, func(s mergedStep) bool { return !s.withoutA() })
}

// explainByEarlierAnswer reports whether the client had an answer from another
// lookup that this one can have ended with. If so, it names the lookup after that.
func (c *call) explainByEarlierAnswer(l *lookup.Lookup, steps []mergedStep, r explanation) bool {
	cl, last := c.client, steps[len(steps)-1]
	// musl and Ruby do stop at NODATA, and never use EDNS. Another process of the pod may have had the answer.
	if r.finished && last.onWire == resolver.NoData && !last.withoutA() && !c.first.EDNS && !cl.caches {
		return false
	}
	var earlier cachedAnswer
	if len(steps) == 1 {
		earlier = c.recallOneStep(steps)
	} else {
		earlier = c.recall(l.Name, steps)
	}
	if !earlier.known {
		return false
	}
	// For AAAA alone, it is the other family's walk that is missing, and we cannot say that this call had one.
	// A bare name alone may as well be musl's, which goes no further.
	inDoubt := withoutA(steps) || len(steps) == 1 && earlier.stem == last.name() && !cl.caches
	l.Name, l.Spellings = earlier.stem, append(l.Spellings[:0], earlier.stem)
	if earlier.fresh && !inDoubt {
		l.Outcome, l.Cached, l.ResolvedAs = lookup.Resolved, true, string(earlier.appendTo(nil))
		cl.caches = true
	}
	return true
}

// provesDenial reports whether steps that end in a denial are the end of their lookup.
func (c *call) provesDenial(name string, steps []mergedStep, r explanation, v visibility) bool {
	switch last := steps[len(steps)-1]; {
	case !withoutA(steps) && (last.withoutA() || slices.ContainsFunc(steps, mergedStep.passedOver)):
		return false // the walk for A did not come this far
	case len(steps) == 1 && last.withoutA() && last.onWire == resolver.NXDomain && v.early:
		return false // it may be the end of a walk that passed its answer before the input began
	case len(steps) == 1 && (c.client.looksLikeLastSuffix(last) || c.lostItsNextSteps(steps)):
		return false
	}
	return r.finished || c.ranOutOfNames(name, steps, v)
}

// lostItsNextSteps reports whether a lone step is the first of a search that another call finished soon afterwards.
// Ruby's threads walk one type after the other, so concurrent calls for one name can take each other's steps.
func (c *call) lostItsNextSteps(lone []mergedStep) bool {
	stem, first := c.client.cutFirstSuffix(lone[0].name())
	return first != "" && c.recallUntil(lone[0].touched()+maxPause, stem, lone).searched
}

// looksLikeLastSuffix reports whether a name that was denied, alone, is more
// likely the one expired step of a cached walk than anything an application wrote:
// a name of three labels or more, under a suffix of the node, whose denials last longest.
func (cl *client) looksLikeLastSuffix(s mergedStep) bool {
	const clusterSuffixes = 3
	name := s.name()
	if s.onWire != resolver.NXDomain || !asksForHost(s.step[0].Type) {
		return false
	}
	if len(cl.search) <= clusterSuffixes || strings.HasSuffix(name, cl.search[clusterSuffixes-1]) {
		return false
	}
	return slices.ContainsFunc(cl.search[clusterSuffixes:], func(suffix string) bool {
		stem, ok := dnsname.CutSuffix(name, suffix)
		return ok && dnsname.Dots(stem) >= 2
	})
}

// ranOutOfNames reports whether a walk that no resolver's model explains still
// shows that no name was left to try.
func (c *call) ranOutOfNames(name string, steps []mergedStep, v visibility) bool {
	cl, first, last := c.client, steps[0].name(), steps[len(steps)-1].name()
	suffix, _ := dnsname.CutStem(last, name)
	fromStart := first == name || dnsname.Expands(first, name, cl.suffixAfter(name, ""))
	atLastSuffix := slices.Contains(cl.search, suffix) && cl.suffixAfter(name, suffix) == ""
	// BusyBox and Erlang 25 never ask for a single label as written.
	oneWalkAfterAnother := steps[0].sent() > steps[len(steps)-1].step[0].Query.At
	neverAsksBare := dnsname.Dots(name) == 0 && !c.first.EDNS && (len(c.walks) == 1 || c.sharesSocket()) && (!v.cut || oneWalkAfterAnother)
	// A step in the middle may be missing: had the cache held an answer for it, the walk
	// would have ended there. Not so for AAAA, which passes a name that has only A.
	return fromStart && !withoutA(steps) && (last == name || atLastSuffix && (first == name || neverAsksBare))
}
