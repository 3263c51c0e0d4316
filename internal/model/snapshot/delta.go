package snapshot

import (
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A Delta is what an agent has counted since its last one. A hub adds them up.
type Delta struct {
	// Watched is the time for which it vouches. It is zero in all but the last of the pieces that [Delta.Split] makes.
	Watched timespan.Span
	// Buckets may be older than that, since a lookup is counted when it ends, and under the time at which it began.
	Buckets []Bucket
	// Examples are a few of the lookups.
	Examples []Lookup

	// The rest is the state at its end, and replaces that of earlier deltas.

	// Hanging has the lookups that wait for a response. A later delta counts them.
	Hanging    *Bucket
	Mismatches []AnswerMismatch
	// Unattributed lists the running workloads that have a time in that field.
	Unattributed []workload.Presence
	// Recalls is from when the agent can replay each lookup that failed or was slow.
	Recalls timespan.Instant
	// Strict is set if the agent is fit for tenants. The others are as in [Snapshot].
	Strict, WatchDown, OnlyRemote bool
	Labels                        Labels
}

// A Bucket is the counts of what began in some time.
type Bucket struct {
	timespan.Span
	Tallies *tally.Summary
	Ledger  ledger.Ledger
}

func (d *Delta) buckets() (all []*Bucket) {
	for i := range d.Buckets {
		all = append(all, &d.Buckets[i])
	}
	if d.Hanging != nil {
		all = append(all, d.Hanging)
	}
	return all
}

// Valid reports whether a delta that was decoded is fit to be added.
func (d *Delta) Valid() bool {
	valid := func(s timespan.Span) bool { return s.First > 0 && s.First <= s.Last && s.Last < timespan.Forever }
	return (d.Watched.IsZero() || valid(d.Watched)) &&
		!slices.ContainsFunc(d.buckets(), func(b *Bucket) bool { return !valid(b.Span) || !b.Tallies.Valid() || !b.Ledger.Valid() }) &&
		!slices.ContainsFunc(d.Examples, func(l Lookup) bool { return !l.Valid() }) &&
		!slices.ContainsFunc(d.Mismatches, func(m AnswerMismatch) bool { return len(m.Opinions) == 0 })
}

// Join makes one bucket of those that begin in the same multiple of some width.
func (d *Delta) Join(width time.Duration) {
	var joined []Bucket
	for _, b := range d.Buckets {
		last := len(joined) - 1
		if last < 0 || !joined[last].First.Time().Truncate(width).Equal(b.First.Time().Truncate(width)) {
			joined = append(joined, b)
			continue
		}
		var entries ledger.Sum
		entries.Add(joined[last].Ledger)
		entries.Add(b.Ledger)
		joined[last] = Bucket{joined[last].Union(b.Span), tally.Merged(tally.AgentLimits, joined[last].Tallies, b.Tallies), entries.Ledger()}
	}
	d.Buckets = joined
}

// Split returns pieces that add up to the delta. Each has one bucket, or else about so many rows at most.
func (d *Delta) Split(maxRows int) (pieces []*Delta) {
	last, start, rows := *d, 0, 0
	for i, b := range d.Buckets {
		size := len(b.Ledger)
		for _, w := range b.Tallies.Workloads {
			size += 1 + len(w.Names)
		}
		if rows += size; rows > maxRows && i > start {
			pieces, start, rows = append(pieces, &Delta{Buckets: d.Buckets[start:i], Strict: d.Strict}), i, size
		}
	}
	last.Buckets = d.Buckets[start:]
	return append(pieces, &last)
}

// Shift puts a delta on a clock that is some time ahead.
func (d *Delta) Shift(by time.Duration) {
	if by == 0 {
		return
	}
	d.Watched, d.Recalls = d.Watched.Shift(by), d.Recalls.Add(by)
	for _, b := range d.buckets() {
		b.Span, b.Ledger = b.Shift(by), b.Ledger.Shift(by)
		b.Tallies.Shift(by)
	}
	for _, example := range d.Examples {
		example.Lookup.Start = example.Lookup.Start.Add(by)
	}
	for i := range d.Mismatches {
		m := &d.Mismatches[i]
		m.Opinions = slices.Clone(m.Opinions) // the store shares them
		for i, o := range m.Opinions {
			m.Opinions[i].Said, m.Opinions[i].Expires = o.Said.Shift(by), o.Expires.Add(by)
		}
	}
	for i, p := range d.Unattributed {
		d.Unattributed[i].Unattributed = p.Unattributed.Add(by)
	}
}
