package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/net/netutil"

	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// ServeSocket speaks the protocol of package wire until ctx ends.
func (a *Agent) ServeSocket(ctx context.Context, listener net.Listener) error {
	return wire.Serve(ctx, netutil.LimitListener(listener, 2*maxTraces), a.answer)
}

// errWatchDown is for tenants. Without news of pods, an address may have passed to another namespace's.
var errWatchDown = errors.New("the agent cannot watch its node's pods, so it cannot tell whose lookups are whose")

func (a *Agent) answer(ctx context.Context, request *wire.Request, send wire.Sender) error {
	switch {
	case request.Duration < 0:
		return errors.New("a duration cannot be negative")
	case !request.Tenant.Confined():
	case !a.cfg.Directory.Strict():
		return errors.New("the agent does not serve tenants; an administrator has to give it --tenants")
	case a.watchDown():
		return errWatchDown
	}
	now := time.Now()
	switch request.Op {
	case wire.Trace:
		return a.trace(ctx, request, send)
	case wire.Measure:
		window := snapshot.Window{Since: now, Until: now.Add(request.Duration)}
		a.store.Measure(window, request.Tenant.Namespace)
		return send(wire.Event{Start: a.start, Window: window})
	case wire.Summarize:
		if !request.Start.IsZero() && !request.Start.Equal(a.start) {
			return errors.New("the agent lost the measurement to a restart; measure again")
		}
		window := request.WindowAt(now)
		question := store.Question{Scope: request.Scope, Tenant: request.Tenant, Window: window, Detail: request.Detail, Latest: request.Latest}
		var snap *snapshot.Snapshot
		if err := a.pressure.read(ctx, func() { snap = a.snapshot(question, time.Now()) }); err != nil {
			return err
		}
		if request.Abridge {
			snap.Abridge()
		}
		return send(wire.Event{Start: a.start, Window: window, Snapshot: snap})
	}
	return fmt.Errorf("there is no operation %q", request.Op)
}

func (a *Agent) snapshot(q store.Question, now time.Time) *snapshot.Snapshot {
	if set := a.recorded.Load(); set != nil {
		total := set.Total.Clone(tally.ReportLimits)
		total.Keep(q.Scope.Has)
		return &snapshot.Snapshot{Node: a.cfg.Node, Total: total}
	}
	q.Running = a.cfg.Directory.Running()
	snap := a.store.Snapshot(q, now)
	snap.WatchDown, snap.Labels = a.watchDown(), a.cfg.Labels
	return snap
}
