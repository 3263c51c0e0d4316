package correlate

import (
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/dnsname"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

// This file tells a walk's next step from another call for a name that begins alike.

// An expansion is a name as written, and the search suffix that is tried for it, if any.
type expansion struct{ stem, suffix string }

func (e expansion) is(name string) bool { return dnsname.Expands(name, e.stem, e.suffix) }

func (e expansion) appendTo(text []byte) []byte {
	text = append(text, e.stem...)
	if e.suffix == "" {
		return text
	}
	return append(append(text, '.'), e.suffix...)
}

// ended reports whether the walk has asked its last name: the bare one after the suffixes, or an alias's target.
func (w *walk) ended() bool { return w.chased || w.steps > 1 && w.name() == w.call.stem }

// nextSteps appends the steps that the client's settings predict after the walk's latest.
// There can be two after a first step, which may be either a name as written or an expansion.
func (w *walk) nextSteps(next []expansion) []expansion {
	c, cl, name := w.call, w.call.client, w.name()
	if w.ended() {
		return next
	}
	if c.stem != "" {
		suffix, _ := dnsname.CutStem(name, c.stem)
		position := slices.Index(cl.search, suffix)
		if suffix != "" && position < 0 {
			return next
		}
		if suffix = firstToFit(c.stem, cl.search[position+1:]); suffix != "" || !w.beganBare() {
			next = append(next, expansion{c.stem, suffix})
		}
		return next
	}

	if stem, first := cl.cutFirstSuffix(name); first != "" {
		next = append(next, expansion{stem, cl.suffixAfter(stem, first)})
	} else if !cl.confirmed {
		if stem, second := dnsname.CutClusterSuffix(name); second != "" {
			next = append(next, expansion{stem, second})
		}
	}
	if first := cl.suffixAfter(name, ""); first != "" && c.mayHaveGoneBareFirst() {
		next = append(next, expansion{name, first})
	}
	return next
}

// mayHaveGoneBareFirst reports whether a call's one step can be a name as written, with the search yet to come.
func (c *call) mayHaveGoneBareFirst() bool {
	// Erlang asks any name with a dot as written first, whatever ndots is.
	likeErlang := len(c.walks) == 1 && !c.first.EDNS && !c.resolved && dnsname.Dots(c.first.Name) > 0
	return likeErlang || c.client.mayGoBareFirst(c.first.Name)
}

// mayChase reports whether the client may now ask for the target of the alias that it was given, as Netty does.
func (w *walk) mayChase() bool {
	last := w.step().newest()
	return last.EDNS && last.Answer.Canonical != "" && !w.chased && asksForHost(w.typ) && w.call.onePort()
}

// mayBeAtOnce reports whether the walk could be BusyBox's, which asks for every
// expansion of a single label in one type before it turns to the other.
func (w *walk) mayBeAtOnce() bool {
	return w.call.atOnce || len(w.call.walks) == 1 && !w.call.first.EDNS
}

// considerNextStep says how q could be the walk's next step.
func (w *walk) considerNextStep(q *exchange.Exchange) candidate {
	c, s := w.call, w.step()
	last, result := s.newest(), s.result()
	if len(s) > 1 && result > resolver.NXDomain && s.any(c.outrun) {
		result = resolver.NXDomain
	}
	// The client may have waited for another walk's response as well.
	gap := q.Query.At - c.touched
	if w.mayChase() && q.Name == last.Answer.Canonical && q.Client == last.Client && gap <= stepGap {
		return candidate{call: c, fit: fit{kind: chases}}
	}
	if w.ended() || w.steps >= maxSteps-1 {
		return candidate{}
	}
	stem, predicted := w.relate(q)
	if stem == "" || gap > stepGap && gap > w.longestGap(q, predicted) {
		return candidate{}
	}

	next := candidate{call: c, doubt: gap, fit: fit{stemLen: uint16(len(stem))}}
	silence := q.Query.At - s.sent()
	withoutWaiting := q.Client == last.Client && silence < pairWindow && (c.atOnce || result == resolver.Answer || result == resolver.Timeout)
	singleLabel := dnsname.Dots(stem) == 0 && stem != q.Name && stem != last.Name
	switch {
	case withoutWaiting && singleLabel && w.mayBeAtOnce():
		next.kind = followsAtOnce
	case result == resolver.Answer, c.atOnce:
	case result == resolver.Timeout && silence < resolver.MinTimeout:
		// One bare name after another is more likely two calls than a lost response.
		if predicted && (w.steps > 1 || stem != last.Name && stem != q.Name) {
			next.kind = followsUnseen
		}
	case result == resolver.Timeout && !predicted && s.timeout() == 0 && c.stem == "" && (c.client.attempts() > 1 || !c.client.isTimeout(silence)):
		// A resolver asks again before it turns to a suffix. This is another call, beside one that is slow.
	case !predicted && gap <= pairWindow && c.pairing(q) != unrelated:
		next.kind = c.pairing(q) // the other family has just left the list
	case !predicted, q.EDNS != last.EDNS && last.Result != resolver.Other:
		next.kind = followsLoosely
	case result != resolver.Timeout && c.waitsBeside(w, q.Query.At):
		next.kind = max(runsAhead, c.pairing(q))
	default:
		next.kind, next.due = max(follows, c.pairing(q)), result == resolver.NXDomain && gap <= pairWindow
	}
	if result == resolver.Timeout {
		next.doubt = w.doubtAfterSilence(silence)
		if len(s) == 1 {
			next.doubt += time.Hour // its own retry is due first
		}
	}
	return next
}

// longestGap returns how long after the call's latest message the walk can still take another step.
func (w *walk) longestGap(q *exchange.Exchange, predicted bool) time.Duration {
	c := w.call
	suffix, _ := dnsname.CutStem(q.Name, c.stem)
	unknownSuffix := c.stem != "" && suffix != "" && !slices.Contains(c.client.search, suffix)
	switch {
	case c.waiting() || w.troubled():
		return c.idleTimeout(forLostAnswers)
	case predicted, unknownSuffix:
		return w.idleTimeout(forPauses)
	}
	return stepGap
}

// waitsBeside reports whether another walk than w has a query that is too young to have timed out.
func (c *call) waitsBeside(w *walk, now instant) bool {
	return slices.ContainsFunc(c.walks, func(o *walk) bool { return o != w && o.waiting() && now-o.step().sent() < resolver.MinTimeout })
}

// troubled reports whether any walk met an error at this walk's latest name, or had to ask for it again.
func (w *walk) troubled() bool {
	return slices.ContainsFunc(w.call.walks, func(o *walk) bool {
		return o.name() == w.name() && (!o.step().result().Conclusive() || o.step().timeout() > 0)
	})
}

// relate returns the stem under which q could follow the walk's latest step, or
// "", and whether the client's settings predict exactly that.
func (w *walk) relate(q *exchange.Exchange) (stem string, predicted bool) {
	var room [2]expansion
	for _, next := range w.nextSteps(room[:0]) {
		if next.is(q.Name) {
			return next.stem, true
		}
	}
	switch c := w.call; {
	case c.stem == "":
		return w.relateSecond(q)
	case slices.ContainsFunc(c.walks, func(o *walk) bool { return o.went(w.name(), q.Name) }):
		return c.stem, true
	}
	return w.relateLater(q)
}

// went reports whether the walk has taken one of its steps after another.
func (w *walk) went(from, to string) bool {
	for i := 1; i < len(w.queries); i++ {
		if w.queries[i].Name == to && w.queries[i-1].Name == from {
			return !w.chased || i < w.stepStart
		}
	}
	return false
}

// relateLater takes an unpredicted name in a call whose stem is known.
func (w *walk) relateLater(q *exchange.Exchange) (stem string, predicted bool) {
	c, cl := w.call, w.call.client
	suffix, ok := dnsname.CutStem(q.Name, c.stem)
	previous, _ := dnsname.CutStem(w.name(), c.stem)
	position, previousPosition := slices.Index(cl.search, suffix), slices.Index(cl.search, previous)
	switch {
	case !ok, slices.ContainsFunc(w.queries[1:], func(p *exchange.Exchange) bool { return p.Name == q.Name }):
	case suffix == "" && w.beganBare():
		// An absolute name, and then a walk for the same name.
		ok = dnsname.Dots(c.stem) < cl.ndots && w.steps > 1 && (cl.suffixAfter(c.stem, previous) == "" || w.troubled())
		return stemIf(ok, c.stem), false
	case q.Name == w.queries[0].Name:
	case suffix == "":
		// glibc skips the rest of the list after trouble, and a cache skips the steps that it holds.
		return c.stem, w.troubled() || c.first.Remote || previousPosition < 0
	case position >= 0:
		mayHaveSkipped := c.first.Remote || cl.caches || !c.waiting() || c.pairing(q) != unrelated
		return stemIf(mayHaveSkipped && position > max(0, previousPosition), c.stem), c.first.Remote
	default:
		// The list may lack the node's suffixes, or be wrong.
		return stemIf(!cl.complete && w.pastTheList() && !cl.beginsAnotherWalk(suffix), c.stem), false
	}
	return "", false
}

// pastTheList reports whether a walk whose stem is known has no suffix ahead of it that we know of.
func (w *walk) pastTheList() bool {
	c, search := w.call, w.call.client.search
	suffix, _ := dnsname.CutStem(w.name(), c.stem)
	return suffix != "" && !slices.Contains(search, suffix) || c.client.suffixAfter(c.stem, suffix) == ""
}

func stemIf(ok bool, stem string) string {
	if ok {
		return stem
	}
	return ""
}

// relateSecond takes an unpredicted name after a call's first step.
func (w *walk) relateSecond(q *exchange.Exchange) (stem string, predicted bool) {
	c, cl, first := w.call, w.call.client, w.name()
	// Only some steps of a client on another node come this way.
	remote := c.first.Remote

	if suffix, ok := dnsname.CutStem(q.Name, first); ok && slices.Contains(cl.search, suffix) {
		// A process can have an ndots of its own.
		ignoresNdots := suffix == cl.suffixAfter(first, "") && dnsname.Dots(first) > 0
		return stemIf(ignoresNdots || remote || cl.caches, first), false
	}

	listed := false
	for i, previous := range cl.search {
		stem, ok := dnsname.CutSuffix(first, previous)
		if !ok {
			continue
		}
		fromStart := previous == cl.suffixAfter(stem, "")
		listed = listed || fromStart
		switch suffix, ok := dnsname.CutStem(q.Name, stem); {
		case !ok, suffix != "" && !slices.Contains(cl.search[i+1:], suffix):
		case remote, fromStart && suffix == "" && w.troubled():
			return stem, true
		case suffix == cl.suffixAfter(stem, previous), cl.caches:
			// The walk's head came before the capture did, or is in the client's cache, as the steps between may be.
			return stem, false
		}
	}

	stem = dnsname.CommonStem(first, q.Name)
	if dnsname.ClusterSteps(first, q.Name) != "" {
		return stem, true
	}
	return stemIf(stem != "" && (!listed || !cl.confirmed) && cl.mayBeUnknownSuffixes(stem, first, q.Name), stem), false
}

// mayBeUnknownSuffixes reports whether two names could be the first steps under
// a search list that we do not know, or know only the start of.
func (cl *client) mayBeUnknownSuffixes(stem, first, second string) bool {
	before, _ := dnsname.CutStem(first, stem)
	after, _ := dnsname.CutStem(second, stem)
	switch {
	case stem != first && dnsname.SameCluster(first, second):
		return false // two Services
	case cl.misreadings > maxMisreadings && stem != first:
		return false
	case len(cl.search) == 0:
		return stem == first || !cl.beginsAnotherWalk(after)
	case before == cl.search[0]:
		return len(cl.search) == 1 && after != "" && !cl.beginsAnotherWalk(after)
	case cl.confirmed, cl.mayGoBareFirst(second) && stem != first:
		return false
	}
	// Names such as db.prod and db.prod.svc differ by one label, and a suffix seldom is one.
	oneLabel := func(suffix string) bool { return suffix != "" && dnsname.Dots(suffix) == 0 }
	unlisted := func(suffix string) bool { return !slices.Contains(cl.search, suffix) && !cl.beginsAnotherWalk(suffix) }
	return !oneLabel(before) && !oneLabel(after) && unlisted(before) && unlisted(after)
}

// beginsAnotherWalk reports whether what follows a stem is no suffix, but the rest of a longer name under the first one.
func (cl *client) beginsAnotherWalk(tail string) bool {
	return strings.Contains(tail, ".svc.") || len(cl.search) > 0 && strings.HasSuffix(tail, "."+cl.search[0])
}
