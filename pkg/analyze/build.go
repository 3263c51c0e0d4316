package analyze

import (
	"cmp"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// build fills the batch's draft from some steps, of which a reading explains the search.
func (a *Analyzer) build(c *call, steps []mergedStep, r reading, v view) *Lookup {
	first := steps[0].step[0]
	l, start := a.batch.draft(), first.query.at
	l.reset(len(steps))
	l.Start, l.Client, l.Owner, l.Settings = timeOf(start), first.client.Addr(), c.identity.Owner, c.client.settings()
	l.Name, l.Spellings, l.Partial = r.spellings[0], r.spellings, v.partial
	final := &steps[len(steps)-1]
	for i := range steps {
		s := &steps[i]
		// Silence is a timeout only if we watched for as long as the client waited.
		stillOpen := v.cut && (c.atOnce || s.any(func(q *exchange) bool { return q.walk.name() == q.name }))
		deniedUnseen := !c.atOnce && s.onWire < s.toClient
		a.buildStep(&l.Steps[i], c, s, start, v.blind || stillOpen || deniedUnseen)
		l.Duration = max(l.Duration, l.Steps[i].Offset+l.Steps[i].Duration)
		l.Queries += len(s.step)
		if l.ResolvedAs == "" && s.onWire == Answer && !s.chased {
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
		if q.result > best.result || q.result == best.result && q.typ < best.typ { // A, if both answer
			best = q
		}
	}
	if final.onWire != Timeout {
		l.Answer = best.answer
		l.Answer.Records = nil
		collectRecords(&l.Records, final.step)
	}
	if l.Outcome == NotFound || l.Outcome == Failed {
		l.Dangling = danglingAlias(steps)
	}
	return l
}

// reset empties a lookup but for room for some steps, and keeps the memory of its slices.
func (l *Lookup) reset(steps int) {
	room, addrs, aliases := l.Steps[:0], l.Records.Addrs[:0], l.Records.Aliases[:0]
	*l = Lookup{}
	l.Steps, l.Records.Addrs, l.Records.Aliases = slices.Grow(room, steps)[:steps], addrs, aliases
}

// collectRecords takes the latest answer of each type in a step.
func collectRecords(to *capture.Records, s step) {
	var answers [walksPerCall]*capture.Answer
	for _, q := range s {
		if q.result == Answer {
			answers[slotOf(q.typ)] = &q.answer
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
			if q.answer.Canonical != "" && (q.result == NXDomain || q.result == ServFail || q.result == NoData && q.typ == dns.TypeA) {
				return q.answer.Canonical
			}
		}
	}
	return ""
}

// buildStep describes a step. If unproven, its silence may be the capture's fault.
func (a *Analyzer) buildStep(out *Step, c *call, s *mergedStep, start instant, unproven bool) {
	began, ended := s.step[0].query.at, s.sent()
	out.Name, out.Result, out.Queries = s.name(), s.onWire, slices.Grow(out.Queries[:0], len(s.step))[:len(s.step)]
	for i, q := range s.step {
		query := &out.Queries[i]
		query.Type, query.Asked, query.Server, query.Port = q.typ, q.asked, q.server, q.client.Port()
		query.TCP, query.Truncated, query.Result, query.Offset, query.Latency = q.tcp, q.truncated, q.result, q.query.at-start, 0
		query.Fate, query.Passed = q.fate, !q.ended
		ended = max(ended, c.awaitedUntil(s.step, q))
		switch {
		case q.answered():
			query.Latency = max(0, q.response.at-q.query.at)
			if ignored := q.fate.Bounced() && s.timeout() > 0 && !s.heedsICMP(); !ignored {
				continue
			}
		case q.fate.Undelivered():
		case unproven && (q.query.at <= a.blindUntil || s.latest(q.typ) == q):
			query.Result = Unseen
		}
		if s.latest(q.typ) == q && !s.any(q.madeNeedlessBy) {
			ended = max(ended, a.gaveUp(c, s, q, unproven))
		}
	}
	if out.Result == Timeout && unproven {
		out.Result = Unseen
	}
	out.Offset, out.Duration = began-start, max(0, ended-began)
}

// awaitedUntil returns the time of a query's response or, if the client had moved on by then, of that.
// A server that is asked again because it is slow responds twice, and so do two that are asked at once.
func (c *call) awaitedUntil(s step, q *exchange) instant {
	until := q.response.at
	if len(s) <= len(c.walks) && until-q.query.at < minTimeout {
		return until // asked once, and answered before any client gives up
	}
	if _, end := q.walk.bounds(q); end < len(q.walk.queries) && !c.atOnce {
		until = min(until, q.walk.queries[end].query.at)
	} else if q.answeredTooLate() {
		until = s.sent() + c.lastWait(s)
	}
	for _, p := range s {
		if q.madeNeedlessBy(p) {
			until = min(until, p.response.at)
		}
	}
	return until
}

// lastWait returns how long the client is taken to have waited for its last query in a step.
func (c *call) lastWait(s step) time.Duration { return cmp.Or(s.timeout(), c.client.timeout()) }

// gaveUp returns when the client stopped waiting for the last query of one type in a step.
func (a *Analyzer) gaveUp(c *call, s *mergedStep, q *exchange, unproven bool) instant {
	_, end := q.walk.bounds(q)
	switch {
	case end < len(q.walk.queries) && !c.atOnce:
		return q.walk.queries[end].query.at
	case !unproven:
		return q.query.at + c.lastWait(s.step)
	case q.query.at > a.blindUntil:
		return a.now // it is still waiting
	}
	return q.query.at
}
