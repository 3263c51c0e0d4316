package store

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// The room of these tiers is in paths. A recording is often only seconds long, and is never forgotten.
var (
	liveTimeline = []tier{
		{90 * time.Second, 5 * time.Second, 1024},
		{15 * time.Minute, 30 * time.Second, 512},
		{time.Hour, 2 * time.Minute, 256},
		{snapshot.Retention, 15 * time.Minute, 128},
	}
	recordedTimeline = []tier{
		{90 * time.Second, time.Second, 2048},
		{15 * time.Minute, 10 * time.Second, 1024},
		{time.Hour, 2 * time.Minute, 512},
		{math.MaxInt64, 15 * time.Minute, 256},
	}
)

const (
	// maxSlices is twice what the live tiers need. The rest is for the edges of faults.
	maxSlices = 320
	// troubleMemory is how long after a loss a client keeps paths of its own, to show whether it has recovered.
	troubleMemory = 15 * time.Minute
	maxTroubled   = 4096
)

// A timeline is what became of a node's queries, by client and server.
//
// In its first tier every client has paths of its own. Later, those that have
// had no trouble are pooled, so pods that come and go take no room.
type timeline struct {
	series[*slice]
	// troubled holds the time of each client's latest trouble.
	troubled map[workload.ClientKey]time.Time
	// latest and tidied serve as the clock of a recording.
	latest, tidied snapshot.Instant
	// evicted counts the lost queries that could not be kept apart by client.
	evicted uint64
}

func newTimeline(tiers []tier) *timeline {
	t := &timeline{troubled: map[workload.ClientKey]time.Time{}}
	t.tiers = tiers
	t.merge = func(room int, parts ...*slice) *slice {
		if n := len(t.buckets); len(parts) == 0 && n > 0 { // it is likely to be as the one before
			last := t.buckets[n-1].tallies
			return &slice{room: room, Slice: snapshot.Slice{Paths: make([]snapshot.Path, 0, len(last.Paths)*9/8)}, index: make(map[workload.ClientKey]int32, len(last.index))}
		}
		return t.mergeKeeping(room, func(*workload.Client) bool { return true }, parts...)
	}
	return t
}

func (t *timeline) mergeKeeping(room int, keep func(*workload.Client) bool, parts ...*slice) *slice {
	merged := &slice{room: room}
	for _, part := range parts {
		merged.add(part, keep)
	}
	t.evicted += merged.evicted
	merged.evicted, merged.index, merged.next, merged.Paths = 0, nil, nil, slices.Clone(merged.Paths)
	return merged
}

func (t *timeline) addLookup(l *analyze.Lookup, client *workload.Client) {
	if l.Partial {
		return
	}
	_, domain := l.Settings.ClusterDomain()
	start := snapshot.InstantOf(l.Start)
	var (
		b        *bucket[*slice]
		end      snapshot.Instant
		p        *snapshot.Path
		lostWith []*analyze.Query // the first lost query on each of the lookup's paths
	)
	for i := range l.Steps {
		step := &l.Steps[i]
		external := tally.IsExternal(step.Name, domain)
		for j := range step.Queries {
			q := &step.Queries[j]
			at := start.Add(q.Offset)
			if b == nil || at >= end || at < snapshot.InstantOf(b.start) {
				b, p = t.at(at.Time()), nil
				end = snapshot.InstantOf(b.end)
			}
			if p == nil || p.Server != q.Server || p.Asked != q.Asked || p.External != external {
				p = b.tallies.path(client, snapshot.Route{Asked: q.Asked, Server: q.Server, External: external})
			}
			if q.Result.Conclusive() && !snapshot.IsSlow(q.Latency, external) {
				countPrompt(&p.Flow, q, at)
				continue
			}
			flow := clientFlow(step, q, at, external)
			if flow.Lost > 0 && !slices.ContainsFunc(lostWith, func(o *analyze.Query) bool { return o.Server == q.Server }) {
				flow.Lookups, lostWith = 1, append(lostWith, q)
			}
			t.count(b.tallies, p, client, &flow, at)
		}
	}
	t.advance(start)
}

// add counts one query, of a client if that is not nil.
func (t *timeline) add(at time.Time, client *workload.Client, route snapshot.Route, flow snapshot.Flow) {
	s := t.at(at).tallies
	t.count(s, s.path(client, route), client, &flow, snapshot.InstantOf(at))
	t.advance(snapshot.InstantOf(at))
}

func (t *timeline) count(s *slice, p *snapshot.Path, client *workload.Client, flow *snapshot.Flow, at snapshot.Instant) {
	if s.count(p, client, flow); client != nil && flow.Troubled() && p.Troubled() {
		t.noteTrouble(client, at.Time())
	}
	t.evicted, s.evicted = t.evicted+s.evicted, 0
}

func (t *timeline) noteTrouble(client *workload.Client, at time.Time) {
	if latest, known := t.troubled[client.Key]; at.After(latest) && (known || len(t.troubled) < maxTroubled) {
		t.troubled[client.Key] = at
	}
}

// advance tidies as the input's time goes by, whether or not the store has a clock.
func (t *timeline) advance(at snapshot.Instant) {
	t.latest = max(t.latest, at)
	if t.latest.Sub(t.tidied) > t.tiers[0].age/4 || len(t.buckets) > maxSlices {
		t.tidied = t.latest
		t.age(t.latest.Time())
	}
}

// tidy is for a store that has a clock, which may have been set back.
func (t *timeline) tidy(now time.Time) {
	t.latest, t.tidied = snapshot.InstantOf(now), snapshot.InstantOf(now)
	t.age(now)
}

func (t *timeline) age(now time.Time) {
	for i, b := range t.buckets {
		if b.sealed || now.Sub(b.end) < t.tiers[0].age {
			continue
		}
		inTrouble := func(c *workload.Client) bool { return b.start.Sub(t.troubled[c.Key]) < troubleMemory }
		t.buckets[i] = &bucket[*slice]{start: b.start, end: b.end, sealed: true, tallies: t.mergeKeeping(t.tiers[1].room, inTrouble, b.tallies)}
	}
	maps.DeleteFunc(t.troubled, func(_ workload.ClientKey, at time.Time) bool { return now.Sub(at) > 2*troubleMemory })

	// Where a fault begins and ends, answers and losses have to stay apart, or an outage would later read as a lossy path.
	troubled := func(i int) bool { return i >= 0 && i < len(t.buckets) && t.buckets[i].tallies.troubled }
	t.coarsen(now, func(i int) bool {
		inside := troubled(i-2) && troubled(i-1) && troubled(i) && troubled(i+1)
		return (troubled(i-1) || troubled(i)) && !inside
	})
	for i := 1; len(t.buckets) > maxSlices*7/8; i++ {
		t.join(min(i, len(t.buckets)-1), t.tiers[len(t.tiers)-1].room)
	}
}
