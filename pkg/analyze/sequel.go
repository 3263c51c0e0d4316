package analyze

import (
	"slices"
	"strings"
	"time"
)

// extend says how q could be the chain's next step.
func (c *chain) extend(q *exchange) candidate {
	last := c.last()
	previous := last.latest(q.typ)
	gap := q.query.at - last.touched()
	if previous == nil || len(c.steps) >= maxSteps || last.name == c.stem {
		return candidate{}
	}
	worse, better, paired := last.results()
	// A client that had to ask again may have missed the last response too.
	prompt := gap <= stepGap || !worse.Conclusive() || last.waiting() || last.timeout() > 0
	atOnce := !paired && q.client == previous.client && q.query.at-last.sent() < pairWindow &&
		(c.atOnce || better == Answer || better == Timeout)
	if (better == Answer || c.atOnce) && !atOnce || !prompt && len(c.steps) == 1 || gap > stepGap && gap > c.patience(true) {
		return candidate{}
	}
	stem, expected := c.relate(q.name, !worse.Conclusive())
	if stem == "" {
		return candidate{}
	}

	next := candidate{chain: c, stem: stem, rank: -gap} // the next step comes promptly
	over := worse != Timeout || gap >= minTimeout       // the client has had every response, or given up
	switch {
	case atOnce && dots(stem) == 0 && stem != q.name && stem != last.name:
		next.bond = followsAtOnce
	case better == Answer || c.atOnce:
	case !expected:
		if prompt && over {
			next.bond = followsLoosely
		}
	case over && (paired || !q.edns):
		next.bond = follows
	case over:
		// Go sends A and AAAA apart, so this may be half of a step whose other half went to another chain.
		next.bond, next.rank = followsPartly, next.rank-time.Hour
	case better != Timeout:
		next.bond = followsPartly
	case stem != last.name && stem != q.name || len(c.steps) > 1:
		next.bond = followsUnseen
	}
	if q.edns != previous.edns && previous.result != Other {
		next.bond = min(next.bond, followsLoosely)
	}
	return next
}

// relate returns the stem under which name could follow the chain's last step,
// or "", and whether the client's settings predict exactly that.
func (c *chain) relate(name string, broken bool) (stem string, expected bool) {
	cl, previous := c.client, c.last().name
	if len(c.steps) == 1 {
		if suffix, ok := cutStem(name, previous); ok && slices.Contains(cl.search, suffix) {
			if suffix == cl.nextSuffix(previous, 0) {
				return previous, dots(previous) >= cl.ndots || !cl.ndotsBounded
			}
			if !c.first().remote {
				return "", false
			}
		}
	}

	listed := false // the list explains the previous step
	for i, suffix := range cl.search {
		stem, ok := cutSuffix(previous, suffix)
		// A walk begins at the first suffix that fits, unless that step went to another node.
		if !ok || len(c.steps) > 1 && stem != c.stem || len(c.steps) == 1 && suffix != cl.nextSuffix(stem, 0) && !c.first().remote {
			continue
		}
		listed = true
		if tail, ok := cutStem(name, stem); ok && (tail == "" || slices.Contains(cl.search[i+1:], tail)) {
			return stem, tail == cl.nextSuffix(stem, i+1) || tail == "" && broken || c.first().remote
		}
	}

	// The settings may be unknown, incomplete or wrong.
	stem = commonStem(previous, name)
	switch {
	case clusterSteps(previous, name) != "" && (len(c.steps) == 1 || !cl.confirmed):
		return stem, true
	case len(c.steps) > 1 && len(stem) < len(c.stem):
		return "", false
	case len(c.steps) > 1:
		stem = c.stem
	case listed && (cl.confirmed || !expands(previous, stem, cl.search[0])), stem != previous && sameCluster(previous, name):
		return "", false
	}
	before, _ := cutStem(previous, stem)
	if tail, _ := cutStem(name, stem); len(cl.search) > 0 && !cl.mayFollow(before, tail, len(c.steps) == 1) {
		return "", false
	}
	return stem, false
}

// mayFollow reports whether two suffixes in an order that the search list does
// not predict could be steps of one walk, and not the sign of another call.
func (cl *client) mayFollow(before, tail string, firstSteps bool) bool {
	oneLabel := func(suffix string) bool { return suffix != "" && dots(suffix) == 0 } // as in db.prod and db.prod.svc
	unexplained := firstSteps && !slices.Contains(cl.search, before)
	switch {
	case unexplained && (cl.confirmed || oneLabel(before) || oneLabel(tail)):
		return false
	case tail == "":
		return true
	case slices.Contains(cl.search, tail):
		return !unexplained && tail != cl.search[0]
	}
	// Something under a known suffix is a longer name on a walk of its own.
	return !slices.ContainsFunc(cl.search, func(suffix string) bool { return strings.HasSuffix(tail, "."+suffix) }) ||
		!unexplained && !cl.confirmed && !strings.HasSuffix(tail, cl.search[0])
}

// nextSuffix returns the first suffix from some position on that does not make stem too long, or "".
func (cl *client) nextSuffix(stem string, from int) string {
	for _, suffix := range cl.search[from:] {
		if len(stem)+1+len(suffix) <= maxNameLen {
			return suffix
		}
	}
	return ""
}

// sameCluster reports whether both names end in the same NS.svc.DOMAIN.
func sameCluster(a, b string) bool {
	i := strings.LastIndex(a, ".svc.")
	return i >= 0 && strings.HasSuffix(b, a[strings.LastIndexByte(a[:i], '.')+1:])
}
