package correlate

import (
	"cmp"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/lookup"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// build fills the batch's draft from some steps, of which an explanation covers the search.
func (e *explainer) build(c *call, steps []mergedStep, r explanation, v visibility) *lookup.Lookup {
	first := steps[0].step[0]
	l, start := e.batch.draft(), first.Query.At
	resetLookup(l, len(steps))
	l.Start, l.Client, l.Owner, l.Settings = exchange.TimeOf(start), first.Client.Addr(), c.identity.Owner, c.client.settings()
	l.Name, l.Spellings, l.Partial = r.spellings[0], r.spellings, v.partial
	if first.Process != nil {
		l.Process = first.Process.Name
	}
	final := &steps[len(steps)-1]
	for i := range steps {
		s := &steps[i]
		// Silence is a timeout only if we watched for as long as the client waited.
		stillOpen := v.cut && (c.atOnce || s.any(func(q *exchange.Exchange) bool { return walkOf(q).name() == q.Name }))
		deniedUnseen := !c.atOnce && s.onWire < s.toClient
		e.buildStep(&l.Steps[i], c, s, start, v.blind || stillOpen || deniedUnseen)
		l.Duration = max(l.Duration, l.Steps[i].Offset+l.Steps[i].Duration)
		l.Queries += len(s.step)
		if l.ResolvedAs == "" && s.onWire == resolver.Answer && !s.chased {
			l.ResolvedAs, final = s.name(), s
		}
	}
	if l.ResolvedAs == "" {
		c.judge(l, withoutChase(steps), r, v)
	}
	for i := range steps {
		if steps[i].name() != l.FinalName() {
			l.Wasted += len(steps[i].step)
		}
	}
	best := final.step[0]
	for _, q := range final.step[1:] {
		if q.Result > best.Result || q.Result == best.Result && q.Type < best.Type { // A, if both answer
			best = q
		}
	}
	if final.onWire != resolver.Timeout {
		l.Answer = best.Answer
		l.Answer.Records = nil
		collectRecords(&l.Records, final.step)
	}
	if l.Outcome == lookup.NotFound || l.Outcome == lookup.Failed {
		l.Dangling = danglingAlias(steps)
	}
	return l
}

// resetLookup empties a lookup but for room for some steps, and keeps the memory of its slices.
func resetLookup(l *lookup.Lookup, steps int) {
	room, addrs, aliases := l.Steps[:0], l.Records.Addrs[:0], l.Records.Aliases[:0]
	*l = lookup.Lookup{}
	l.Steps, l.Records.Addrs, l.Records.Aliases = slices.Grow(room, steps)[:steps], addrs, aliases
}

// collectRecords takes the latest answer of each type in a step.
func collectRecords(to *capture.Records, s step) {
	var answers [walksPerCall]*capture.Answer
	for _, q := range s {
		if q.Result == resolver.Answer {
			answers[slotOf(q.Type)] = &q.Answer
		}
	}
	for _, answer := range answers {
		switch {
		case answer == nil:
		case answer.Records != nil:
			to.Addrs, to.Omitted = append(to.Addrs, answer.Records.Addrs...), to.Omitted+answer.Records.Omitted
			to.Aliases = append(to.Aliases[:0], answer.Records.Aliases...)
		default:
			if answer.Addr.IsValid() {
				to.Addrs = append(to.Addrs, answer.Addr)
			}
			if answer.Alias != "" {
				to.Aliases = slices.Compact(append(to.Aliases[:0], answer.Alias, answer.Canonical))
			}
		}
	}
}

// danglingAlias returns the target of the first alias that led to no address, or "".
func danglingAlias(steps []mergedStep) string {
	for _, s := range steps {
		for _, q := range s.step {
			// NODATA for AAAA says only that the target has no IPv6 address.
			if q.Answer.Canonical != "" && (q.Result == resolver.NXDomain || q.Result == resolver.ServFail || q.Result == resolver.NoData && q.Type == dns.TypeA) {
				return q.Answer.Canonical
			}
		}
	}
	return ""
}

// buildStep describes a step. If unproven, its silence may be the capture's fault.
func (e *explainer) buildStep(out *lookup.Step, c *call, s *mergedStep, start instant, unproven bool) {
	began, ended := s.step[0].Query.At, s.sent()
	out.Name, out.Result, out.Queries = s.name(), s.onWire, slices.Grow(out.Queries[:0], len(s.step))[:len(s.step)]
	for i, q := range s.step {
		query := &out.Queries[i]
		query.Type, query.Asked, query.Server, query.Port = q.Type, q.Asked, q.Server, q.Client.Port()
		query.TCP, query.Truncated, query.Result, query.Offset, query.Latency = q.TCP, q.Truncated, q.Result, q.Query.At-start, 0
		query.Fate, query.Rcode, query.Passed = q.Fate, q.Rcode, !q.Ended
		ended = max(ended, c.awaitedUntil(s.step, q))
		switch {
		case q.Answered():
			query.Latency = max(0, q.Response.At-q.Query.At)
			if s.ignoresError(q) {
				ended = max(ended, q.Query.At+s.timeout())
			}
			if ignored := q.Fate.ICMPError() && s.timeout() > 0 && !s.heedsICMP(); !ignored {
				continue
			}
		case q.Fate.Undelivered():
		case unproven && (q.Query.At <= e.BlindUntil || s.latest(q.Type) == q):
			query.Result = resolver.Unseen
		}
		if s.latest(q.Type) == q && !s.servedInstead(q) {
			ended = max(ended, e.gaveUp(c, s, q, unproven))
		}
	}
	if out.Result == resolver.Timeout && (unproven || c.abandoned(s.step) && c.askedAgain-s.sent() < waitingAfter) {
		out.Result = resolver.Unseen
	}
	out.Offset, out.Duration = began-start, max(0, ended-began)
}

// awaitedUntil returns the time of a query's response or, if the client had moved on by then, of that.
// A server that is asked again because it is slow responds twice, and so do two that are asked at once.
func (c *call) awaitedUntil(s step, q *exchange.Exchange) instant {
	until := q.Response.At
	if len(s) <= len(c.walks) && until-q.Query.At < resolver.MinTimeout {
		return until // asked once, and answered before any client gives up
	}
	if _, end := walkOf(q).bounds(q); end < len(walkOf(q).queries) && !c.atOnce {
		until = min(until, walkOf(q).queries[end].Query.At)
	} else if answeredTooLate(q) {
		until = s.sent() + c.lastWait(s)
	}
	for _, p := range s {
		if makesNeedless(p, q) {
			until = min(until, p.Response.At)
		}
	}
	return until
}

// lastWait returns how long the client is taken to have waited for its last query in a step.
func (c *call) lastWait(s step) time.Duration { return cmp.Or(s.timeout(), c.client.timeout()) }

// gaveUp returns when the client stopped waiting for the last query of one type in a step.
func (e *explainer) gaveUp(c *call, s *mergedStep, q *exchange.Exchange, unproven bool) instant {
	_, end := walkOf(q).bounds(q)
	switch {
	case end < len(walkOf(q).queries) && !c.atOnce:
		return walkOf(q).queries[end].Query.At
	case !unproven && c.abandoned(s.step):
		return c.askedAgain
	case !unproven:
		return q.Query.At + c.lastWait(s.step)
	case q.Query.At > e.BlindUntil:
		return e.Now // it is still waiting
	}
	return q.Query.At
}
