package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// ListenSocket listens on a Unix socket that only this user can use. It
// replaces one that an earlier agent left when it was killed.
func ListenSocket(ctx context.Context, path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := new(net.Dialer).DialContext(ctx, "unix", path); err == nil {
			return nil, errors.Join(fmt.Errorf("another agent is listening on %s", path), conn.Close())
		}
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// ServeSocket speaks the protocol of package wire until ctx ends.
func (a *Agent) ServeSocket(ctx context.Context, listener net.Listener) error {
	listener = netutil.LimitListener(listener, 2*maxTraces)
	var sessions sync.WaitGroup
	defer sessions.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil {
			return err
		}
		sessions.Go(func() { a.serveConn(ctx, conn) })
	}
}

// errWatchDown is for tenants. Without news of pods, an address may have passed to another namespace's.
var errWatchDown = errors.New("the agent cannot watch its node's pods, so it cannot tell whose lookups are whose")

// A sender writes one event.
type sender func(wire.Event) error

// serveConn answers one request, and closes the connection.
func (a *Agent) serveConn(ctx context.Context, conn net.Conn) {
	var listening sync.WaitGroup
	defer listening.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	_ = conn.SetReadDeadline(time.Now().Add(wire.Silence))
	request, err := wire.ReadRequest(conn)
	listening.Go(func() {
		defer cancel()
		awaitSilence(conn)
	})
	if err == nil {
		err = a.answer(ctx, request, func(event wire.Event) error { return wire.Write(conn, event) })
	}
	if err != nil {
		_ = wire.Write(conn, wire.Event{Error: err.Error()}) // if the client is still there
	}
}

// awaitSilence returns when the client closes the connection or stops keeping it alive.
func awaitSilence(conn net.Conn) {
	for buffer := make([]byte, 512); conn.SetReadDeadline(time.Now().Add(wire.Silence)) == nil; {
		if _, err := conn.Read(buffer); err != nil {
			return
		}
	}
}

func (a *Agent) answer(ctx context.Context, request *wire.Request, send sender) error {
	if err := request.Confine(); err != nil {
		return err
	}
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
		question := store.Question{Scope: request.Scope, Tenant: request.Tenant, Window: window, Detail: request.Detail}
		snap := a.snapshot(question, now)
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
	snap.WatchDown = a.watchDown()
	return snap
}
