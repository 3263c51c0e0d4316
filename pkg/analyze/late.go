package analyze

import "slices"

// This file tells a slow response from one that came when its client had given up.
// Such a query keeps its result, since the server did respond, but its step is a timeout.

// resultInTime is [step.result] without the responses that came too late.
func (s step) resultInTime() Result {
	if !s.any((*exchange).answeredTooLate) {
		return s.result()
	}
	inTime := slices.Clone(s)
	for i, q := range s {
		if q.answeredTooLate() {
			inTime[i] = &exchange{typ: q.typ, result: Timeout}
		}
	}
	return inTime.result()
}

func (q *exchange) answeredTooLate() bool {
	return q.response.at-q.query.at >= minTimeout && !q.fate.Bounced() && q.response.at > q.walk.leftAt(q)
}

// leftAt returns a time by which the client has surely stopped waiting for q, unless that has its response by then.
func (w *walk) leftAt(q *exchange) instant {
	start, end := w.bounds(q)
	s := step(w.queries[start:end])
	if end < len(w.queries) && !w.call.atOnce {
		// Without a sign of a timeout, that next step may be another call's.
		if next := w.queries[end].query.at; s.timeout() > 0 || w.call.client.isTimeout(next-s.sent()) {
			return next
		}
	}
	switch {
	case s.timeout() == 0:
		return q.response.at // a client that has not asked again may have a longer timeout than we know
	case q.edns && s.newest().client == s[0].client:
		return s.sent() + w.backedOffTimeout(s) // as c-ares may
	}
	return s.sent() + w.patienceForTimeout(s)
}
