package correlate

import (
	"slices"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/dnsname"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

// A mergedStep is the queries of all of a call's walks for one name.
type mergedStep struct {
	step
	// onWire is the step's result while the client waited, and toClient the same as the client saw it.
	onWire, toClient resolver.Result
	// chased is set if the name is an alias's target.
	chased bool
}

// merge returns the steps of a call in the order of the search. They are valid until the next merge.
func (e *explainer) merge(c *call) []mergedStep {
	steps := e.merged[:0]
	for _, w := range c.walks {
		next := 0 // the walk's next step is not before this
		for start := 0; start < len(w.queries); {
			own := step(w.queries[start:w.stepEnd(start)])
			start += len(own)
			i := next
			for i < len(steps) && steps[i].name() != own.name() {
				i++
			}
			if i == len(steps) {
				i = next
				for i < len(steps) && !c.precedes(own, steps[i]) {
					i++
				}
				steps = insertStep(steps, i)
				steps[i].chased = w.chased && start == len(w.queries)
			}
			steps[i].take(own)
			next = i + 1
		}
	}
	for i := range steps {
		steps[i].onWire = steps[i].resultInTime()
		steps[i].toClient = resultToClient(steps, i)
	}
	e.merged = steps
	return steps
}

// precedes reports whether a step that only one walk took comes before one that it passed over.
func (c *call) precedes(own step, other mergedStep) bool {
	position := func(name string) int {
		suffix, ok := dnsname.CutStem(name, c.stem)
		if i := slices.Index(c.client.search, suffix); ok && i >= 0 {
			return i
		} else if ok && suffix != "" {
			return len(c.client.search)
		}
		if name == c.first.Name {
			return -1
		}
		return len(c.client.search) + 1
	}
	return other.chased || position(own.name()) < position(other.name())
}

// insertStep makes an empty step at i, and reuses the room of one that was there before.
func insertStep(steps []mergedStep, i int) []mergedStep {
	steps = slices.Grow(steps, 1)[:len(steps)+1]
	room := steps[len(steps)-1].step[:0]
	copy(steps[i+1:], steps[i:])
	steps[i] = mergedStep{step: room}
	return steps
}

// take adds queries, and keeps all in the order sent.
func (s *mergedStep) take(queries step) {
	for _, q := range queries {
		s.step = append(s.step, q)
		for i := len(s.step) - 1; i > 0 && s.step[i-1].Query.At > q.Query.At; i-- {
			s.step[i-1], s.step[i] = q, s.step[i-1]
		}
	}
}

// resultToClient returns the result of a step as the client saw it, which the
// pause before the next step can tell better than the capture does.
func resultToClient(steps []mergedStep, i int) resolver.Result {
	result := steps[i].onWire
	if i+1 == len(steps) || result != resolver.Timeout && len(steps[i].step) == 1 {
		return result
	}
	next := steps[i+1].step[0].Query.At
	switch s := steps[i].before(next); {
	case result == resolver.Timeout && s.result() == resolver.Timeout && next-s[0].Query.At < resolver.MinTimeout:
		return resolver.NXDomain // we missed the denial
	case result == resolver.NXDomain && next-s.touched() >= resolver.MinTimeout && s.timeout() > 0:
		return resolver.Timeout // the client did
	}
	return result
}
