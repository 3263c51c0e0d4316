package analyze

import (
	"cmp"
	"slices"
)

// build fills the analyzer's one Lookup from the steps of a reading.
func (a *Analyzer) build(c *chain, steps []step, r reading, v view) *Lookup {
	l, start := &a.lookup, steps[0].queries[0].query.at
	*l = Lookup{
		Start: timeOf(start), Client: steps[0].queries[0].client.Addr(), Owner: c.identity.Owner, Settings: c.client.settings(),
		Name: r.spellings[0], Spellings: r.spellings, Partial: v.partial,
		Steps: slices.Grow(l.Steps[:0], len(steps))[:len(steps)],
	}
	final := &steps[len(steps)-1]
	for i := range steps {
		// Silence is a timeout only if we watched for as long as the client waited.
		unproven := v.blind || v.cut && (i == len(steps)-1 || c.atOnce) ||
			!c.atOnce && i < len(steps)-1 && steps[i].onWire < steps[i].toClient
		a.buildStep(&l.Steps[i], c, steps[i:], start, unproven)
		l.Duration = max(l.Duration, l.Steps[i].Offset+l.Steps[i].Duration)
		l.Queries += len(steps[i].queries)
		if l.ResolvedAs == "" && l.Steps[i].Result == Answer {
			l.ResolvedAs, final = steps[i].name, &steps[i]
		}
	}
	l.Outcome, l.StoppedEarly = judge(l, r, v, c.atOnce)
	for i := range steps {
		if steps[i].name != l.FinalName() {
			l.Wasted += len(steps[i].queries)
		}
	}
	best := final.queries[0]
	for _, q := range final.queries[1:] {
		if q.result > best.result || q.result == best.result && q.typ < best.typ { // A, if both answer
			best = q
		}
	}
	l.Answer = best.answer
	return l
}

// buildStep describes the first of the steps.
func (a *Analyzer) buildStep(out *Step, c *chain, steps []step, start instant, unproven bool) {
	s := &steps[0]
	began, ended := s.queries[0].query.at, s.touched()
	out.Name, out.Result, out.Queries = s.name, s.onWire, slices.Grow(out.Queries[:0], len(s.queries))[:len(s.queries)]
	for i, q := range s.queries {
		query := &out.Queries[i]
		query.Type, query.Asked, query.Server, query.Port = q.typ, q.asked, q.server, q.client.Port()
		query.TCP, query.Truncated, query.Result, query.Offset, query.Latency = q.tcp, q.truncated, q.result, q.query.at-start, 0
		if q.answered() {
			query.Latency = max(0, q.response.at-q.query.at)
		} else if unproven && (q.query.at <= a.blindUntil || s.latest(q.typ) == q) {
			query.Result = Unseen
		}
	}
	switch {
	case !s.waiting():
	case len(steps) > 1 && !c.atOnce:
		ended = steps[1].queries[0].query.at
	case !unproven:
		ended = s.sent() + cmp.Or(s.timeout(), c.client.given.Timeout, defaultTimeout)
	case s.sent() > a.blindUntil:
		ended = max(ended, a.now) // still waiting
	}
	if out.Result == Timeout && unproven {
		out.Result = Unseen
	}
	out.Offset, out.Duration = began-start, max(0, ended-began)
}

// judge returns the outcome of a lookup, and whether it stopped early.
func judge(l *Lookup, r reading, v view, atOnce bool) (outcome Outcome, stoppedEarly bool) {
	if l.ResolvedAs != "" {
		return Resolved, false
	}
	broken, bare := false, false
	for i := range l.Steps {
		broken = broken || !l.Steps[i].Result.Conclusive() && l.Steps[i].Result != Unseen
		bare = bare || l.Steps[i].Name == l.Name
	}
	last, search := &l.Steps[len(l.Steps)-1], l.Settings.Search
	switch {
	case last.Result == Unseen, (v.blind || v.partial) && (len(l.Steps) == 1 || !r.finished):
		return Unknown, false
	case r.finished || last.Name == l.Name:
	case v.cut || len(search) == 0 || !expands(last.Name, l.Name, search[len(search)-1]):
		return Unknown, false // the application may have lost interest
	}
	stoppedEarly = !bare && !atOnce && last.Result != Timeout
	if broken {
		return Failed, stoppedEarly
	}
	return NotFound, stoppedEarly
}
