package correlate

import (
	"slices"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

// This file tells a slow response from one that came when its client had given up.
// Such a query keeps its result, since the server did respond, but its step is a timeout.

// resultInTime is [step.result] without the responses that came too late.
func (s step) resultInTime() resolver.Result {
	if !s.any(answeredTooLate) {
		return s.result()
	}
	inTime := slices.Clone(s)
	for i, q := range s {
		if answeredTooLate(q) {
			inTime[i] = &exchange.Exchange{Type: q.Type, Result: resolver.Timeout}
		}
	}
	return inTime.result()
}

func answeredTooLate(q *exchange.Exchange) bool {
	return q.Response.At-q.Query.At >= resolver.MinTimeout && !q.Fate.ICMPError() && q.Response.At > walkOf(q).leftAt(q)
}

// leftAt returns a time by which the client has surely stopped waiting for q, unless that has its response by then.
func (w *walk) leftAt(q *exchange.Exchange) instant {
	start, end := w.bounds(q)
	s := step(w.queries[start:end])
	if end < len(w.queries) && !w.call.atOnce {
		// Without a sign of a timeout, that next step may be another call's.
		if next := w.queries[end].Query.At; s.timeout() > 0 || w.call.client.isTimeout(next-s.sent()) {
			return next
		}
	}
	switch {
	case s.timeout() == 0:
		return q.Response.At // a client that has not asked again may have a longer timeout than we know
	case q.EDNS && s.newest().Client == s[0].Client:
		return s.sent() + w.backedOffTimeout(s) // as c-ares may
	}
	return s.sent() + w.idleWhileWaiting(s)
}
