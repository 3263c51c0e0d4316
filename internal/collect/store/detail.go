package store

import (
	"maps"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const maxPoints = 240

// A recorder makes a file's detail as it is read. Its points widen as the file goes on.
type recorder struct {
	snapshot.Sampler
	width  time.Duration
	points map[int64]*snapshot.Point // by their start
}

func (r *recorder) add(l *analyze.Lookup, client *workload.Client) {
	r.Add(l, client, false)
	r.point(l.Start).AddLookup(l)
	if len(r.points) > maxPoints {
		narrow := r.points
		r.width, r.points = 2*r.width, map[int64]*snapshot.Point{}
		for _, p := range narrow {
			r.point(p.First.Time()).Merge(p)
		}
	}
}

func (r *recorder) point(at time.Time) *snapshot.Point {
	start := at.Truncate(r.width)
	if r.points[start.UnixNano()] == nil {
		r.points[start.UnixNano()] = &snapshot.Point{Span: timespan.Of(start, start.Add(r.width))}
	}
	return r.points[start.UnixNano()]
}

// KeepDetail makes a recording's store keep a [snapshot.Detail]. An agent's finds one in what it has.
func (s *Store) KeepDetail() {
	const narrowest = 125 * time.Millisecond // doubles to whole seconds
	s.recorder = &recorder{width: narrowest, points: map[int64]*snapshot.Point{}}
}

func (s *Store) detail(r *frozen, q Question, now time.Time) *snapshot.Detail {
	var d snapshot.Detail
	if s.recorder != nil {
		for _, start := range slices.Sorted(maps.Keys(s.recorder.points)) {
			d.Points = append(d.Points, *s.recorder.points[start])
		}
		d.Samples = s.recorder.Samples
		return &d
	}

	for _, b := range r.buckets {
		if !q.Window.Overlaps(b.start, b.end) {
			continue
		}
		p := snapshot.Point{Span: timespan.Of(maxTime(b.start, s.start), minTime(b.end, now))}
		for _, w := range b.tallies.read().Workloads {
			if q.Scope.Has(w.Ref) {
				p.Add(w)
			}
		}
		d.Points = append(d.Points, p)
	}
	var kept snapshot.Sampler
	lookups, _, _ := s.Replay(Replay{Match: q.has, Window: q.Window})
	for l := range lookups {
		kept.Add(l.Lookup, l.Client, true)
	}
	for _, l := range r.hanging {
		if client := pods.ClientOf(l); q.Window.Contains(l.Start) && q.has(client) {
			p := snapshot.Point{Span: timespan.Of(l.Start, l.Start)}
			p.AddLookup(l)
			d.Points = append(d.Points, p)
			kept.Add(l, client, true)
		}
	}
	d.Samples = kept.Samples
	return &d
}
