package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/hub/archive"
	"github.com/dnsprobe/dnsprobe/internal/hub/history"
	"github.com/dnsprobe/dnsprobe/internal/hub/roster"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

var (
	errNoPods   = errors.New("it has not been able to list the cluster's pods")
	errNoAgents = errors.New("it has heard no agent yet")
	errLax      = errors.New("the agents do not serve tenants; an administrator has to give them --tenants")
)

// Answer is a [wire.Handler].
func (h *Hub) Answer(ctx context.Context, request *wire.Request, send wire.Sender) error {
	if judged := h.judged(request); judged != nil {
		return send(wire.Event{History: judged})
	}
	select {
	case h.answering <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	events, err := h.answer(ctx, request)
	<-h.answering // a slow reader holds nobody up
	for i := 0; err == nil && i < len(events); i++ {
		err = send(events[i])
	}
	return err
}

func (h *Hub) answer(ctx context.Context, request *wire.Request) ([]wire.Event, error) {
	switch request.Op {
	case wire.Summarize:
		answer, err := h.History(ctx, request)
		return []wire.Event{{History: answer}}, err
	case wire.Trace:
		return h.replay(request)
	}
	return nil, fmt.Errorf("the hub has no operation %q", request.Op)
}

// A question is a request, as of one moment.
type question struct {
	*wire.Request
	now, due timespan.Instant
	// span is the time that is asked for, as far as the history has it. It ends at [timespan.Forever] unless it is past.
	span timespan.Span
	// begins is when the history does, for whoever asks.
	begins       timespan.Instant
	chosen, past bool
	remembers    time.Time
}

func (q *question) sees(ref workload.Ref, started time.Time) bool {
	return q.Scope.Has(ref) && q.Tenant.Sees(ref, started)
}

func (h *Hub) pose(request *wire.Request) (*question, error) {
	now := h.cfg.Now()
	window, expired := request.WindowAt(now), h.history.Expired()
	q := &question{Request: request, now: timespan.InstantOf(now), due: h.due(now), chosen: !window.IsZero()}
	h.mu.Lock()
	listed, first, lax := h.items != nil, h.roster.Begins, h.roster.Lax
	h.mu.Unlock()
	switch q.begins = max(first, expired); {
	case !listed:
		return nil, errNoPods
	case first == 0:
		return nil, errNoAgents
	case !request.Tenant.Confined():
	case lax >= q.due:
		return nil, errLax
	case lax > 0:
		// An agent without --tenants may have given her a neighbour's lookup. A cell of that time has to be left out whole.
		q.begins = max(q.begins, h.history.Select(timespan.Span{First: lax, Last: lax}).Span.Last+1)
	}
	if since := timespan.InstantOf(window.Since); since != 0 && q.begins.Sub(since) > snapshot.WindowSlack {
		q.remembers = q.begins.Time()
	}
	q.begins = max(q.begins, timespan.InstantOf(request.Tenant.Since))

	if !q.chosen {
		window.Since = now.Add(-max(request.Lately, snapshot.Retention)).Truncate(time.Hour)
	}
	q.span = timespan.Span{First: min(max(timespan.InstantOf(window.Since), q.begins), q.now), Last: timespan.Forever}
	if q.past = !window.Until.IsZero() && window.Until.Before(now); q.past {
		q.span.Last = timespan.InstantOf(window.Until) - 1
	}
	return q, nil
}

// History answers a request for a summary.
func (h *Hub) History(ctx context.Context, request *wire.Request) (answer *snapshot.History, err error) {
	if until := request.WindowAt(h.cfg.Now()).Until; until.IsZero() || h.cfg.Now().Sub(until) < 2*leastPace {
		h.turns.call(ctx)
	}
	for err = archive.ErrRemoved; errors.Is(err, archive.ErrRemoved); {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		var q *question
		if q, err = h.pose(request); err == nil {
			answer, err = h.summarize(q)
		}
	}
	return answer, err
}

func (h *Hub) summarize(q *question) (*snapshot.History, error) {
	answer := &snapshot.History{Chosen: q.chosen, Past: q.past, Remembers: q.remembers, Scoped: !q.Scope.IsAll()}
	if err := h.archive.Trouble(); err != nil && !q.Tenant.Confined() {
		answer.Trouble = err.Error()
	}
	if q.span.Last < q.span.First {
		answer.Total = &tally.Summary{Start: q.span.Last.Time(), End: q.span.Last.Time()}
		return answer, nil
	}

	// These are chosen together, so that each lookup is in a cell or hangs.
	recently := q.now.Add(-snapshot.RecentPeriod)
	h.mu.Lock()
	selected, hanging := h.history.Select(q.span), maps.Clone(h.hanging)
	shorter := map[**tally.Summary]*history.Selection{}
	if !q.chosen && q.span.First < recently {
		shorter[&answer.Recent] = h.history.Select(timespan.Span{First: timespan.InstantOf(recently.Time().Truncate(time.Minute)), Last: timespan.Forever})
	}
	if q.Latest && !q.past {
		shorter[&answer.Latest] = h.history.Select(timespan.Span{First: max(q.span.First, q.now.Add(-snapshot.LatestPeriod)), Last: timespan.Forever})
	}
	h.mu.Unlock()

	cell, period, err := q.addUp(selected, hanging, true)
	if err != nil {
		return nil, err
	}
	answer.Total = q.tallies(cell, period)
	for part, selected := range shorter {
		cell, period, err := q.addUp(selected, hanging, false)
		if err != nil {
			return nil, err
		}
		*part = q.tallies(cell, period)
	}
	if q.Node == "" && (q.past || q.span.First > q.begins) {
		if answer.Outside, err = h.outside(q, period); err != nil {
			return nil, err
		}
	}
	h.cover(answer, q, cell, period)
	if answer.Objects = h.objects(q, period); q.Detail {
		answer.Detail = h.detail(q, period, q.waiting(hanging, period))
	}
	if q.Tenant.Confined() {
		answer.Confine()
	}
	return answer, nil
}

// addUp returns the question's part of some cells, and the period that they cover.
func (q *question) addUp(selected *history.Selection, hanging map[string]*snapshot.Bucket, withLedgers bool) (*history.Cell, timespan.Span, error) {
	period := timespan.Span{First: min(max(selected.Span.First, q.begins), q.now), Last: min(selected.Span.Last+1, q.now)}
	view := history.Ledgers
	if q.Node != "" {
		view = history.Whole
	}
	cells, err := selected.Cells(view)
	if err != nil {
		return nil, period, err
	}
	var keep func(*tally.Workload) bool
	if !q.Scope.IsAll() {
		keep = func(w *tally.Workload) bool { return q.sees(w.Ref, w.Since) }
	}
	sum := history.NewSum()
	for _, c := range append(cells, q.waiting(hanging, period)) {
		if !withLedgers && q.Node == "" {
			c = &history.Cell{Tallies: c.Tallies}
		}
		sum.Add(c, keep)
	}
	return sum.Cell(), period, nil
}

// waiting returns the lookups that hang, if they began in a period.
func (q *question) waiting(hanging map[string]*snapshot.Bucket, period timespan.Span) *history.Cell {
	sum := history.NewSum()
	for node, b := range hanging {
		if b.Last >= q.due && period.Last >= q.due && began(b.Ledger) <= period.Last {
			sum.AddBucket(history.Where{Name: node}, b)
		}
	}
	return sum.Cell()
}

// began returns when the latest of some hanging lookups did.
func began(l ledger.Ledger) (latest timespan.Instant) {
	for i := range l {
		latest = max(latest, l[i].Total().First)
	}
	return latest
}

// own returns a cell's tallies, or those of the question's node.
func (q *question) own(cell *history.Cell) *tally.Summary {
	if q.Node == "" {
		return cell.Tallies
	}
	if i := slices.IndexFunc(cell.Places, func(p history.Place) bool { return p.Where == history.Where{Name: q.Node} }); i >= 0 {
		return cell.Places[i].Tallies
	}
	return tally.New(tally.AgentLimits)
}

// tallies returns those for a period, from a cell that is the question's alone.
func (q *question) tallies(cell *history.Cell, period timespan.Span) *tally.Summary {
	tallies := q.own(cell)
	tallies.Start, tallies.End = period.First.Time(), period.Last.Time()
	tallies.Rate()
	return tallies
}

// outside returns the names that have needed the search list before or after a period.
func (h *Hub) outside(q *question, period timespan.Span) (*tally.Summary, error) {
	since := h.history.Expired()
	if q.Tenant.Confined() {
		since = q.begins
	}
	spans := []timespan.Span{{First: max(since, timespan.All.First), Last: period.First - 1}}
	if q.past {
		spans = append(spans, timespan.Span{First: period.Last, Last: timespan.Forever})
	}
	outside := tally.New(tally.HistoryLimits)
	for _, span := range slices.DeleteFunc(spans, func(s timespan.Span) bool { return s.Last < s.First }) {
		cells, err := h.history.Select(span).Cells(history.NeedingSearch)
		if err != nil {
			return nil, err
		}
		for _, c := range cells {
			outside.Absorb(c.Tallies.Only(func(w *tally.Workload) bool { return q.sees(w.Ref, w.Since) }))
		}
	}
	return outside, nil
}

// cover adds the nodes with their ledgers, and what is missing.
func (h *Hub) cover(answer *snapshot.History, q *question, cell *history.Cell, period timespan.Span) {
	// The agents of a new installation start within a minute. For a time that was asked for, only the usual slack is allowed.
	together := time.Minute
	if q.chosen {
		together = snapshot.WindowSlack
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	answer.Nodes, answer.Gaps = h.roster.Cover(roster.Question{
		Period: period, Node: q.Node, Has: q.Scope.Has, Due: q.due, Now: q.now, Started: h.roster.Begins.Add(together),
	})
	for _, lost := range cell.Lost {
		if lost = lost.Clip(period); lost.Duration() > 0 {
			answer.Gaps = append(answer.Gaps, snapshot.Gap{Span: lost, Cause: snapshot.Damaged})
		}
	}
	if q.Node != "" && slices.ContainsFunc(cell.Places, func(p history.Place) bool { return p.Pool }) {
		answer.Gaps = append(answer.Gaps, snapshot.Gap{Node: q.Node, Span: period, Cause: snapshot.Pooled})
	}
	var running []workload.Ref
	if !q.past {
		answer.Running = h.roster.Running(q.Node, q.sees)
		for _, p := range answer.Running {
			running = append(running, p.Workload)
		}
	}
	for _, part := range []*tally.Summary{answer.Total, answer.Recent, answer.Latest, answer.Outside} {
		if part != nil && !q.Scope.IsAll() {
			part.Keep(q.Scope.Has, running...)
		}
	}

	for _, p := range cell.Places {
		if q.Node != "" && p.Where != (history.Where{Name: q.Node}) {
			continue
		}
		node := &snapshot.Node{Name: p.Name, Live: true, Start: period.First.Time(), End: period.Last.Time()}
		switch i, listed := slices.BinarySearchFunc(answer.Nodes, p.Name, func(n *snapshot.Node, name string) int { return cmp.Compare(n.Name, name) }); {
		case p.Pool:
			answer.Pools = append(answer.Pools, node)
		case listed:
			node = answer.Nodes[i]
		default:
			answer.Nodes = slices.Insert(answer.Nodes, i, node)
		}
		node.Ledger = p.Ledger.Within(period).MarkGone(func(s *ledger.Sender) bool { return !q.past && !h.roster.Runs(p.Name, s.Workload.Namespace, s.Pod) })
		node.Mismatches = slices.DeleteFunc(p.Mismatches, func(m snapshot.AnswerMismatch) bool { return !m.Said().Overlaps(period) })
		if !q.Scope.IsAll() {
			// The period begins after her namespace did, so all senders in that are hers.
			node.Ledger = snapshot.Conceal(node.Ledger, func(s *ledger.Sender) bool { return q.Scope.Has(s.Workload) })
			for i := range node.Mismatches {
				node.Mismatches[i].Name = snapshot.Hash(node.Mismatches[i].Name)
			}
		}
		node.Ledger = node.Ledger.WithoutQuietPods(timespan.Forever)
	}
}

// objects returns those for [snapshot.History].
func (h *Hub) objects(q *question, period timespan.Span) *workload.Objects {
	all := &workload.Objects{}
	replicas := h.history.Replicas(period)
	if q.past {
		all = h.history.ObjectsAt(period.Last)
	} else {
		replicas = slices.DeleteFunc(replicas, func(p *workload.Pod) bool { return p.Finished.IsZero() })
	}
	all.Pods = append(replicas, all.Pods...)
	if t := q.Tenant; t.Confined() {
		all.Pods = slices.DeleteFunc(all.Pods, func(p *workload.Pod) bool { return !t.Sees(p.Workload, p.Created) })
		all.Services = slices.DeleteFunc(all.Services, func(s *workload.Service) bool { return s.Namespace != t.Namespace || s.Created.Before(t.Since) })
		all.Endpoints = slices.DeleteFunc(all.Endpoints, func(e *workload.Endpoints) bool {
			return !slices.ContainsFunc(all.Services, func(s *workload.Service) bool { return s.Namespace == e.Namespace && s.Name == e.Service })
		})
	}
	return all
}
