package store

import (
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// An outcome is what became of one query, on any leg.
type outcome struct {
	sent             snapshot.Instant
	result           analyze.Result
	fate             analyze.Fate
	latency          time.Duration
	passed, external bool
}

func one(is bool) uint64 {
	if is {
		return 1
	}
	return 0
}

func (o outcome) flow() snapshot.Flow {
	when := snapshot.Span{First: o.sent, Last: o.sent}
	switch o.result {
	case analyze.Unseen:
		return snapshot.Flow{Unseen: 1}
	case analyze.Timeout, analyze.Refused:
		return snapshot.Flow{
			Lost: 1, Losses: when, Stuck: one(!o.passed), Refused: one(o.result == analyze.Refused && !o.fate.ICMPError()),
			Rejected: one(o.fate == analyze.Rejected || o.fate == analyze.Unreachable), Unreachable: one(o.fate == analyze.Unreachable),
			Barred: one(o.fate == analyze.Filtered), Undelivered: one(o.fate.Undelivered()),
		}
	}
	flow := snapshot.Flow{Answered: 1, Answers: when, Wait: o.latency, Passed: one(o.passed), Failed: one(o.result == analyze.ServFail)}
	if snapshot.IsSlow(o.latency, o.external) {
		flow.Slow, flow.Delays = 1, when
	}
	return flow
}

// countPrompt adds what [clientFlow] would for an answer or a denial that was not slow, as nearly all are.
func countPrompt(f *snapshot.Flow, q *analyze.Query, at snapshot.Instant) {
	f.Answered, f.Passed, f.Wait = f.Answered+1, f.Passed+one(q.Passed), f.Wait+q.Latency
	f.Answers = f.Answers.Union(snapshot.Span{First: at, Last: at})
}

// clientFlow returns what became of one query of a step.
func clientFlow(step *analyze.Step, q *analyze.Query, at snapshot.Instant, external bool) snapshot.Flow {
	const minTimeout = 200 * time.Millisecond // c-ares waits for 250 ms at least
	flow := outcome{at, q.Result, q.Fate, q.Latency, q.Passed, external}.flow()
	if flow.Lost == 0 {
		return flow
	}
	flow.Port = q.Port
	for i := range step.Queries {
		if other := &step.Queries[i]; other.Type == q.Type {
			flow.Retried |= one(other.Offset-q.Offset >= minTimeout)
			flow.Recovered |= one(other.Result.Conclusive())
		}
	}
	return flow
}

// serverFlow counts a query as slow only for the time that was the server's own.
func serverFlow(q *analyze.ServedQuery, external bool) snapshot.Flow {
	flow := outcome{sent: snapshot.InstantOf(q.Arrived), result: q.Result, latency: q.Latency - q.Upstream, passed: q.Passed, external: external}.flow()
	if flow.Lookups = flow.Lost; flow.Answered > 0 {
		flow.Wait, flow.UpstreamWait = q.Latency, q.Upstream
	}
	return flow
}

func upstreamFlow(q *analyze.ForwardedQuery) snapshot.Flow {
	flow := outcome{snapshot.InstantOf(q.Sent), q.Result, q.Fate, q.Latency, true, true}.flow()
	switch {
	case q.Probe && q.Result > analyze.Timeout && !q.Fate.ICMPError():
		// Any response passes a server's health check.
		return snapshot.Flow{Answered: 1, Answers: snapshot.SpanOf(q.Sent, q.Sent), Wait: q.Latency}
	case flow.Failed > 0:
		flow = snapshot.Flow{Lost: 1, Failed: 1, Losses: flow.Answers}
	}
	flow.Lookups, flow.AAAA = one(flow.Lost > 0 && !q.Probe), one(flow.Lost > 0 && q.Type == dns.TypeAAAA)
	return flow
}

func connectionFlow(c *analyze.FailedConnection) snapshot.Flow {
	flow := outcome{sent: snapshot.InstantOf(c.Sent), result: analyze.Timeout, fate: c.Fate, passed: true}.flow()
	flow.Unconnected, flow.Lookups = 1, 1
	return flow
}
