package source

import (
	"cmp"
	"context"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A Watch is a capture that can be asked while it runs, and remembers as an agent does. It is safe for concurrent use.
type Watch struct {
	store    *store.Store
	selected *oneInterface
	// ended has the cause for which the capture did.
	ended context.Context
}

// StartWatch captures on an interface until ctx ends.
func StartWatch(ctx context.Context, name string, ports []uint16, directory *pods.Directory) (*Watch, error) {
	if err := checkInterface(name); err != nil {
		return nil, err
	}
	source, err := Listen(ports)
	if err != nil {
		return nil, err
	}
	ended, end := context.WithCancelCause(ctx)
	w := &Watch{store.New("interface "+name, time.Now()), &oneInterface{Source: source, name: name}, ended}
	go func() {
		defer source.Close()
		end(pipeline.New(pipeline.Config{Directory: directory, Store: w.store}).Run(ctx, w.selected, func(time.Time) {}))
	}()
	return w, nil
}

// Set returns what has been seen of a scope, with all that a live view uses.
func (w *Watch) Set(scope snapshot.Scope, bounds snapshot.Bounds) (*snapshot.Set, error) {
	now := time.Now()
	window, err := bounds.Window(now)
	if err = cmp.Or(err, context.Cause(w.ended)); err != nil {
		return nil, err
	}
	snap := w.store.Snapshot(store.Question{Scope: scope, Window: window, Detail: true, Latest: true}, now)
	snap.Live, snap.Unplaced = w.selected.name == AnyInterface, w.selected.unplaced.Load()
	set := snapshot.NewSet(snap)
	set.Reveal()
	return set, nil
}

// Trace shows a scope's lookups, until ctx or the bounds end.
func (w *Watch) Trace(ctx context.Context, scope snapshot.Scope, bounds snapshot.Bounds, show func(snapshot.Lookup)) (err error) {
	replay := store.Replay{Match: func(c *workload.Client) bool { return scope.Has(c.Workload) }}
	if replay.Window, err = bounds.Window(time.Now()); err != nil {
		return err
	}
	for tick := time.Tick(250 * time.Millisecond); ; {
		lookups, _, latest := w.store.Replay(replay)
		for l := range lookups {
			show(*l)
		}
		if replay.After = latest; bounds.EndsEarly() && time.Now().After(replay.Window.Until) {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-w.ended.Done():
			return context.Cause(w.ended)
		case <-tick:
		}
	}
}
