package store

import (
	"maps"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// journalTiers have the widths of a hub's cells.
var journalTiers = []tier{
	{2 * time.Minute, 10 * time.Second, 1024},
	{15 * time.Minute, time.Minute, 1024},
	{3 * time.Hour, 10 * time.Minute, 1024},
	{snapshot.Retention, time.Hour, 1024},
}

var pageLimits = ledger.Limits{Entries: 1024, Zones: 64, Runs: 1024}

const (
	// journalBytes bounds the packed pages. Beyond that, the oldest are joined, and at last dropped.
	journalBytes = 2 << 20
	// A client's lookups of one kind make an example at most so often.
	hurtExampleEvery, otherExampleEvery = 10 * time.Second, 10 * time.Minute
	maxExamples, maxExampleKinds        = 32, 1024
)

// A journal is all that a store has counted since its last delta: a few seconds' worth, or up to a day while the hub is away.
//
// The store's own buckets cannot serve for that. A lookup is counted up to two minutes late, in a bucket that has been sent.
type journal struct {
	since time.Time
	pages series[page]
	// fresh holds the tallies that are in neither the pages nor the store's buckets yet.
	// Adding their sums to both costs far less than adding each lookup to both.
	fresh    series[tallies]
	examples []snapshot.Lookup
	// exampled holds when each kind last made one.
	exampled map[exampleKind]time.Time
}

type exampleKind struct {
	client         *workload.Client
	outcome        analyze.Outcome
	hurt, wasteful bool
}

// A page is one bucket of a journal. It has either tallies and a book, or both of them packed.
type page struct {
	tallies *tally.Summary
	book    *ledger.Book
	packed  []byte
}

func mergePages(names int, parts ...page) page {
	var entries ledger.Sum
	summaries := make([]tallies, len(parts))
	for i, part := range parts {
		b := part.read()
		summaries[i].open = b.Tallies
		entries.Add(b.Ledger)
	}
	merged := mergeTallies(names, summaries...).open
	fitted, folded := entries.Ledger().Fit(pageLimits)
	merged.Capture.EvictedPaths += folded
	return page{tallies: merged, book: ledger.NewBook(pageLimits, fitted)}
}

// read uses up a page that is not packed.
func (p page) read() (b snapshot.Bucket) {
	if p.packed != nil {
		unpackInto(&b, p.packed)
		return b
	}
	entries, folded := p.book.Copy().Fit(pageLimits)
	p.tallies.Capture.EvictedPaths += p.book.Folded + folded
	return snapshot.Bucket{Tallies: p.tallies, Ledger: entries}
}

func (j *journal) at(t time.Time) page { return j.pages.at(t).tallies }

func (j *journal) addLookup(l *analyze.Lookup, client *workload.Client) {
	j.at(l.Start).book.AddLookup(l, client)
	kind, every, room := exampleKind{client, l.Outcome, tally.Hurt(l), l.Wasted > 0}, otherExampleEvery, maxExamples/2
	if kind.hurt {
		every, room = hurtExampleEvery, maxExamples
	}
	if l.Partial || len(j.examples) >= room || l.Start.Sub(j.exampled[kind]).Abs() < every {
		return
	}
	if len(j.exampled) >= maxExampleKinds {
		clear(j.exampled)
	}
	example := l.Clone()
	example.Owner = nil
	j.exampled[kind], j.examples = l.Start, append(j.examples, snapshot.Lookup{Client: client, Lookup: example})
}

func (j *journal) tidy(now time.Time) {
	j.pages.coarsen(now)
	for {
		size := 0
		for _, b := range j.pages.buckets {
			if b.tallies.packed == nil && now.Sub(b.end) >= settleAge {
				b.tallies, b.shared = page{packed: pack(b.tallies.read())}, true // so that a late write unpacks it
			}
			size += len(b.tallies.packed)
		}
		if size <= journalBytes || len(j.pages.buckets) < 2 {
			return
		}
		j.shrink()
	}
}

// shrink makes two pages one, or else leaves a hole. A hub could only take a page of over an hour for the whole day's.
func (j *journal) shrink() {
	pages := j.pages.buckets
	for i := 1; i < len(pages); i++ {
		if pages[i-1].start.Truncate(time.Hour).Equal(pages[i].start.Truncate(time.Hour)) {
			j.pages.join(i, journalTiers[0].room)
			return
		}
	}
	j.since = maxTime(j.since, pages[0].end)
	j.pages.buckets = slices.Delete(pages, 0, 1)
}

// KeepJournal makes an agent's store fit for [Store.Delta]. It has to come before any write.
func (s *Store) KeepJournal() {
	s.journal = &journal{
		since: s.start, pages: series[page]{tiers: journalTiers, merge: mergePages}, fresh: series[tallies]{tiers: tallyTiers, merge: mergeTallies},
		exampled: map[exampleKind]time.Time{},
	}
}

// post adds the fresh tallies to the pages and the store's buckets. Whoever uses either calls it first, and holds s.mu.
func (s *Store) post() {
	if s.journal == nil {
		return
	}
	for _, b := range s.journal.fresh.buckets {
		add := func(t *tally.Summary) { t.Merge(b.tallies.open) }
		s.writeOwn(b.start, add)
		add(s.journal.at(b.start).tallies)
	}
	s.journal.fresh.buckets = nil
}

// Delta returns what has been counted since the last call. running is as in [Question].
func (s *Store) Delta(now time.Time, running []workload.Presence) *snapshot.Delta {
	s.mu.Lock()
	s.post()
	j, hanging, recalls := *s.journal, slices.Collect(maps.Values(s.hanging)), s.history.recalls()
	s.journal.since, s.journal.pages.buckets, s.journal.examples = now, nil, nil
	s.mu.Unlock()

	forgotten := now.Add(-snapshot.Retention)
	d := &snapshot.Delta{
		// The clock may have been set back.
		Watched: timespan.Of(minTime(maxTime(j.since, forgotten), now), now), Examples: j.examples,
		Recalls: timespan.InstantOf(maxTime(maxTime(s.start, forgotten), recalls)), OnlyRemote: s.OnlyRemote(running),
		Mismatches:   s.mismatchesFor(Question{Window: snapshot.Window{Since: j.since.Add(-snapshot.RecentPeriod)}}),
		Unattributed: slices.DeleteFunc(slices.Clone(running), func(p workload.Presence) bool { return p.Unattributed.IsZero() }),
	}
	for _, b := range j.pages.buckets {
		bucket := b.tallies.read()
		bucket.Span = timespan.Of(b.start, b.end)
		d.Buckets = append(d.Buckets, bucket)
	}
	if hanging != nil {
		waiting := mergePages(journalTiers[0].room)
		for _, l := range hanging {
			addHanging(waiting.tallies, l)
			waiting.book.AddLookup(l, pods.ClientOf(l))
		}
		d.Hanging = new(waiting.read())
		d.Hanging.Span = timespan.Of(now, now)
	}
	return d
}
