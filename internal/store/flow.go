package store

import (
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// An outcome is what became of one query, on any leg.
type outcome struct {
	sent             record.Instant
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

func (o outcome) flow() record.Flow {
	when := record.Span{First: o.sent, Last: o.sent}
	switch o.result {
	case analyze.Unseen:
		return record.Flow{Unseen: 1}
	case analyze.Timeout, analyze.Refused:
		return record.Flow{
			Lost: 1, Losses: when, Stuck: one(!o.passed), Refused: one(o.result == analyze.Refused && !o.fate.Bounced()),
			Rejected: one(o.fate == analyze.Rejected || o.fate == analyze.Unreachable), Unreachable: one(o.fate == analyze.Unreachable),
			Barred: one(o.fate == analyze.Barred), Undelivered: one(o.fate.Undelivered()),
		}
	}
	flow := record.Flow{Answered: 1, Answers: when, Wait: o.latency, Passed: one(o.passed), Failed: one(o.result == analyze.ServFail)}
	if record.IsSlow(o.latency, o.external) {
		flow.Slow, flow.Delays = 1, when
	}
	return flow
}

// countPrompt adds what [clientFlow] would for an answer or a denial that was not slow, as nearly all are.
func countPrompt(f *record.Flow, q *analyze.Query, at record.Instant) {
	f.Answered, f.Passed, f.Wait = f.Answered+1, f.Passed+one(q.Passed), f.Wait+q.Latency
	f.Answers = f.Answers.Union(record.Span{First: at, Last: at})
}

// clientFlow returns what became of one query of a step.
func clientFlow(step *analyze.Step, q *analyze.Query, at record.Instant, external bool) record.Flow {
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
func serverFlow(q *analyze.ServedQuery, external bool) record.Flow {
	flow := outcome{sent: record.InstantOf(q.Arrived), result: q.Result, latency: q.Latency - q.Upstream, passed: q.Passed, external: external}.flow()
	if flow.Lookups = flow.Lost; flow.Answered > 0 {
		flow.Wait, flow.UpstreamWait = q.Latency, q.Upstream
	}
	return flow
}

func upstreamFlow(q *analyze.ForwardedQuery) record.Flow {
	flow := outcome{record.InstantOf(q.Sent), q.Result, q.Fate, q.Latency, true, true}.flow()
	switch {
	case q.Probe && q.Result > analyze.Timeout && !q.Fate.Bounced():
		// Any response passes a server's health check.
		return record.Flow{Answered: 1, Answers: record.SpanOf(q.Sent, q.Sent), Wait: q.Latency}
	case flow.Failed > 0:
		flow = record.Flow{Lost: 1, Failed: 1, Losses: flow.Answers}
	}
	flow.Lookups, flow.AAAA = one(flow.Lost > 0 && !q.Probe), one(flow.Lost > 0 && q.Type == dns.TypeAAAA)
	return flow
}

func connectionFlow(c *analyze.FailedConnection) record.Flow {
	flow := outcome{sent: record.InstantOf(c.Sent), result: analyze.Timeout, fate: c.Fate, passed: true}.flow()
	flow.Unconnected, flow.Lookups = 1, 1
	return flow
}
