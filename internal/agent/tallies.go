package agent

import (
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const (
	// recentPeriod is what findings judge. It moves on one bucket at a time.
	recentPeriod = 10 * time.Minute
	numBuckets   = 5
)

// tallies are the summaries that an agent keeps.
type tallies struct {
	// past holds all that is older than the buckets, which are oldest first.
	past    *summary.Summary
	buckets []*summary.Summary
	windows []*window
}

func newSummary(start time.Time) *summary.Summary {
	s := summary.New(summary.AgentLimits)
	s.Start = start
	return s
}

func newTallies(now time.Time) *tallies {
	return &tallies{past: newSummary(now), buckets: []*summary.Summary{newSummary(now)}}
}

func (t *tallies) current() *summary.Summary { return t.buckets[len(t.buckets)-1] }

func (t *tallies) add(l *analyze.Lookup, client *workload.Client) {
	t.current().Add(l, client)
	for _, w := range t.windows {
		w.add(l, client)
	}
}

// each calls f with every summary that is counting now.
func (t *tallies) each(f func(*summary.Summary)) {
	f(t.current())
	for _, w := range t.windows {
		if time.Now().Before(w.end) {
			f(w.summary)
		}
	}
}

func (t *tallies) advance(now time.Time) {
	t.windows = slices.DeleteFunc(t.windows, func(w *window) bool { return now.Sub(w.end) > windowAfterlife })
	if now.Sub(t.current().Start) >= recentPeriod/numBuckets {
		t.buckets = append(t.buckets, newSummary(now))
	}
	for now.Sub(t.buckets[0].Start) >= recentPeriod {
		t.past.MakeRoom()
		t.past.Merge(t.buckets[0])
		t.buckets = slices.Delete(t.buckets, 0, 1)
	}
}

func (t *tallies) recent(now time.Time) *summary.Summary { return merged(now, t.buckets...) }

func (t *tallies) total(now time.Time) *summary.Summary {
	return merged(now, append(slices.Clone(t.buckets), t.past)...)
}

// merged returns a summary of its own. It has room for the parts' names twice
// over, so that few are folded merely for being asked about.
func merged(now time.Time, parts ...*summary.Summary) *summary.Summary {
	limits := summary.AgentLimits
	limits.Names *= 2
	s := summary.New(limits)
	for _, part := range parts {
		s.Merge(part)
	}
	s.End = now
	return s
}

func (t *tallies) capture() summary.Capture {
	counts := t.past.Capture
	for _, b := range t.buckets {
		counts.Add(b.Capture)
	}
	return counts
}

func (t *tallies) recentDrops() bool {
	return slices.ContainsFunc(t.buckets, func(b *summary.Summary) bool { return b.Capture.Dropped > 0 })
}
