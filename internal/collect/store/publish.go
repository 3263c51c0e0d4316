package store

import (
	"math"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// condense returns the slices in a window, with the clients that had no trouble in it pooled.
//
// A slice that has nothing to pool keeps the store's own paths, which must not be changed.
// When all of a hundred pods have had trouble, a copy would cost each scrape 5 MiB.
func condense(buckets []bucket[*slice], window snapshot.Window, now time.Time) (timeline []snapshot.Slice) {
	troubled := map[workload.ClientKey]bool{}
	buckets = slices.DeleteFunc(buckets, func(b bucket[*slice]) bool { return !window.Overlaps(b.start, b.end) })
	for _, b := range buckets {
		for i := range b.tallies.Paths {
			if p := &b.tallies.Paths[i]; p.Client != nil && p.Troubled() {
				troubled[p.Client.Key] = true
			}
		}
	}
	keep := func(c *workload.Client) bool { return troubled[c.Key] }

	// Quiet times that are long past say only that all was well, which one slice can.
	quiet := func(b bucket[*slice]) bool {
		return !b.tallies.troubled && window.IsZero() && now.Sub(b.end) > troubleMemory
	}
	for len(buckets) > 0 {
		n := 1
		for n < len(buckets) && quiet(buckets[0]) && quiet(buckets[n]) {
			n++
		}
		out := buckets[0].tallies
		if n > 1 || slices.ContainsFunc(out.Paths, func(p snapshot.Path) bool { return p.Client != nil && !keep(p.Client) }) {
			out = &slice{room: math.MaxInt}
			for _, b := range buckets[:n] {
				out.add(b.tallies, keep)
			}
		}
		timeline = append(timeline, snapshot.Slice{
			Start: snapshot.InstantOf(buckets[0].start), End: snapshot.InstantOf(buckets[n-1].end), Dropping: out.Dropping, Paths: out.Paths,
		})
		buckets = buckets[n:]
	}
	return timeline
}

// publish returns a copy of the slices in a question's window. It gives the clients
// small numbers that say nothing about them, and names only those in the scope.
func publish(buckets []bucket[*slice], q Question, now time.Time) []snapshot.Slice {
	timeline, numbers := condense(buckets, q.Window, now), map[workload.ClientKey]int{}
	for i := range timeline {
		timeline[i].Paths = slices.Clone(timeline[i].Paths)
		for j := range timeline[i].Paths {
			p := &timeline[i].Paths[j]
			if p.Zone != "" && !q.Scope.IsAll() {
				p.Zone = snapshot.Hash(p.Zone)
			}
			if p.Client != nil {
				if numbers[p.Client.Key] == 0 {
					numbers[p.Client.Key] = len(numbers) + 1
				}
				if p.Number = numbers[p.Client.Key]; !q.has(p.Client) {
					p.Client = nil
				}
			}
		}
	}
	return timeline
}
