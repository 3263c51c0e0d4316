package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

const (
	// maxTraces is low because each has a relay process within the agent's memory limit.
	maxTraces = 8
	// One tenant leaves some to others, and all of them some to administrators.
	maxTracesOfTenant, maxTracesOfTenants = 2, 6
	// traceBacklog is how many lookups a client may fall behind before it loses some.
	traceBacklog = 2048
	// shedBacklog takes its place under pressure, and a trace then gets a lookup at most so often. A quiet pod's stays whole.
	shedBacklog, shedPace = 256, 10 * time.Millisecond
)

// A trace is a client's subscription to some lookups.
type trace struct {
	tenant  string
	match   func(*workload.Client) bool
	window  snapshot.Window
	filter  snapshot.Filter
	backlog chan *snapshot.Lookup
	lost    atomic.Uint64
}

// traces are those in progress. Capture reads the list without a lock.
type traces struct {
	mu   sync.Mutex
	list atomic.Pointer[[]*trace]
}

func (ts *traces) all() []*trace {
	if list := ts.list.Load(); list != nil {
		return *list
	}
	return nil
}

func (ts *traces) count() int { return len(ts.all()) }

func (ts *traces) add(t *trace) error {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.count() >= maxTraces {
		return fmt.Errorf("the agent already serves %d traces; end one and try again", maxTraces)
	}
	if t.tenant != "" {
		tenants := slices.DeleteFunc(slices.Clone(ts.all()), func(o *trace) bool { return o.tenant == "" })
		if len(tenants) >= maxTracesOfTenants {
			return errors.New("the agent has no room for another trace; try again later")
		}
		if len(slices.DeleteFunc(tenants, func(o *trace) bool { return o.tenant != t.tenant })) >= maxTracesOfTenant {
			return fmt.Errorf("namespace %s already has %d traces on this node; end one and try again", t.tenant, maxTracesOfTenant)
		}
	}
	ts.list.Store(new(append(slices.Clone(ts.all()), t)))
	return nil
}

func (ts *traces) remove(t *trace) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.list.Store(new(slices.DeleteFunc(slices.Clone(ts.all()), func(o *trace) bool { return o == t })))
}

// publish offers a lookup to the traces, and never waits for one.
func (a *Agent) publish(r snapshot.Lookup) {
	var kept *snapshot.Lookup
	for _, t := range a.traces.all() {
		// A lookup that was under way when the trace began is part of it.
		if !t.match(r.Client) || !t.window.Until.IsZero() && !r.Lookup.Start.Before(t.window.Until) {
			continue
		}
		if !t.filter.Takes(r, r.Number == 0) {
			continue
		}
		if len(t.backlog) == cap(t.backlog) || len(t.backlog) >= shedBacklog && a.pressure.high() {
			if r.Number != 0 {
				t.lost.Add(1)
			}
			continue
		}
		if kept == nil {
			kept = &snapshot.Lookup{Number: r.Number, Client: r.Client, Lookup: r.Lookup.Clone()}
		}
		t.backlog <- kept // nothing else fills it
	}
}

func (a *Agent) trace(ctx context.Context, request *wire.Request, send wire.Sender) error {
	isTarget, err := kube.Matcher(request.Target)
	if err != nil {
		return err
	}
	match := func(c *workload.Client) bool { return isTarget(c) && request.Tenant.Sees(c.Workload, c.Started) }
	if !request.Start.Equal(a.start) {
		request.After = 0 // those were another agent's numbers
	}
	// Subscribing before the replay leaves no gap between them.
	t := &trace{
		tenant: request.Tenant.Namespace, match: match, filter: request.Filter, window: request.WindowAt(time.Now()),
		backlog: make(chan *snapshot.Lookup, traceBacklog),
	}
	if err := a.traces.add(t); err != nil {
		return err
	}
	defer a.traces.remove(t)
	replay, gaps, replayed := a.store.Replay(store.Replay{Match: match, Window: t.window, After: request.After})

	began, onlyRemote := a.store.Counts(), a.store.OnlyRemote(a.cfg.Directory.Running())
	sendStatus := func() error {
		if request.Tenant.Confined() && a.watchDown() {
			return errWatchDown
		}
		return send(wire.Event{Status: &wire.Status{Capture: a.store.Counts().Since(began), Lost: t.lost.Swap(0), WatchDown: a.watchDown(), OnlyRemote: onlyRemote}})
	}
	if err := send(wire.Event{Start: a.start, Window: t.window, Gaps: gaps}); err != nil {
		return err
	}
	for l := range replay {
		if !t.filter.Takes(*l, false) {
			continue
		}
		if err := send(wire.Event{Lookup: l}); err != nil {
			return err
		}
	}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for err = sendStatus(); err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case l := <-t.backlog:
			if l.Number == 0 || l.Number > replayed {
				err = send(wire.Event{Lookup: l})
			}
			if a.pressure.high() {
				time.Sleep(shedPace)
			}
		case <-ticker.C:
			err = sendStatus()
		}
	}
	return err
}
