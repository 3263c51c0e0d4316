package hub

import (
	"maps"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/hub/history"
	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// replay returns the latest examples that their agents no longer have, oldest first, and then an event with a status.
func (h *Hub) replay(request *wire.Request) (events []wire.Event, err error) {
	const maxExamples = 1000
	isTarget, err := kube.Matcher(request.Target)
	if err != nil {
		return nil, err
	}
	q, err := h.pose(request)
	if err != nil {
		return nil, err
	}
	for e := range h.history.Examples(q.span, request.Target.Namespace) {
		if q.Node != "" && e.Node != q.Node || !isTarget(e.Client) || !q.Tenant.Sees(e.Client.Workload, e.Client.Started) || !q.Filter.Takes(e.Lookup, false) {
			continue
		}
		h.mu.Lock()
		recalls := h.roster.Recalls(e.Node, q.due)
		h.mu.Unlock()
		if timespan.InstantOf(e.Lookup.Lookup.Start) >= recalls {
			continue
		}
		if events = append(events, wire.Event{Lookup: &e.Lookup}); len(events) == maxExamples {
			break
		}
	}
	slices.SortStableFunc(events, func(a, b wire.Event) int { return a.Lookup.Lookup.Start.Compare(b.Lookup.Lookup.Start) })
	return append(events, wire.Event{Status: &wire.Status{}}), nil
}

// detail returns what a report needs for its pictures.
func (h *Hub) detail(q *question, period timespan.Span, hanging *history.Cell) *snapshot.Detail {
	// Reading a week's examples would take longer than the rest of the answer.
	const maxRead = 1 << 14
	points := map[timespan.Span]*snapshot.Point{}
	add := func(span timespan.Span, cell *history.Cell) {
		span.Last++
		if span = span.Clip(period); span.IsZero() {
			return
		} else if points[span] == nil {
			points[span] = &snapshot.Point{Span: span}
		}
		for _, w := range q.own(cell).Workloads {
			if q.sees(w.Ref, w.Since) {
				points[span].Add(w)
			}
		}
	}
	h.history.Series(timespan.Span{First: period.First, Last: max(period.First, period.Last-1)}, add)
	if len(hanging.Tallies.Workloads) > 0 {
		var began timespan.Span
		for _, w := range hanging.Tallies.Workloads {
			for _, n := range w.Names {
				began = began.Union(n.Span())
			}
		}
		add(began, hanging)
	}
	var d snapshot.Detail
	for _, span := range slices.SortedFunc(maps.Keys(points), timespan.Compare) {
		d.Points = append(d.Points, *points[span])
	}

	var kept snapshot.Sampler
	read := 0
	for e := range h.history.Examples(period, q.Scope.Target.Namespace) {
		if (q.Node == "" || e.Node == q.Node) && q.sees(e.Client.Workload, e.Client.Started) {
			kept.Add(e.Lookup.Lookup, e.Client, false)
		}
		if read++; read == maxRead {
			break
		}
	}
	d.Samples = kept.Samples
	return &d
}
