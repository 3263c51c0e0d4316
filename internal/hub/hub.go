// Package hub is one store for all nodes, and for weeks. It adds up the agents' deltas, answers the request that an
// agent answers, and runs the diagnosis of report -A every few seconds.
//
//	push ─▶ roster ─▶ pools ─▶ history ─▶ archive
//	           ▲                  └─▶ answer ─┬▶ commands
//	        cluster ──────────────────▲       └▶ diagnose ─▶ alarms ─▶ metrics, log, Events
package hub

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/hub/alarm"
	"github.com/dnsprobe/dnsprobe/internal/hub/archive"
	"github.com/dnsprobe/dnsprobe/internal/hub/history"
	"github.com/dnsprobe/dnsprobe/internal/hub/roster"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/transport/push"
)

// Config sets up a [Hub].
type Config struct {
	// Dir is where its files are.
	Dir    string
	Limits history.Limits
	Alarms alarm.Config
	Log    *slog.Logger
	// Now tells the time.
	Now func() time.Time
}

const (
	// checkpointEvery is how often all that has come is stored. Until then the agents keep it too.
	checkpointEvery = 30 * time.Second
	// rollUpTime bounds what a checkpoint spends on a backlog of cells.
	rollUpTime = 5 * time.Second
)

// A Hub is safe for concurrent use.
type Hub struct {
	cfg     Config
	started time.Time
	archive *archive.Archive
	history *history.History
	alarms  *alarm.Alarms
	turns   *turns
	// answering has a place for each command's question that is being worked on.
	answering chan struct{}
	// hurry asks for a checkpoint now.
	hurry   chan struct{}
	deltas  atomic.Uint64
	verdict atomic.Pointer[verdict]
	// diagnosed is the second of the latest diagnosis, or else of the start.
	diagnosed atomic.Int64

	// mu is held while a delta is added, so that a checkpoint has its counts if and only if it has its number.
	mu     sync.Mutex
	roster *roster.Roster
	pools  *pools
	// hanging holds the lookups that wait on each node that is kept apart.
	hanging map[string]*snapshot.Bucket
	// items is nil until the cluster's objects have been listed.
	items history.Items
	// watching is since when news of pods has been coming, or zero while it is not.
	watching time.Time
	// stored is closed when the next checkpoint has been tried.
	stored chan struct{}
}

// Open goes on from the files in a directory. If it cannot use them, it says so, and works from memory.
func Open(cfg Config) *Hub {
	h := &Hub{
		cfg: cfg, started: cfg.Now(), archive: archive.Open(cfg.Dir), turns: newTurns(), pools: newPools(), hanging: map[string]*snapshot.Bucket{},
		answering: make(chan struct{}, 2), hurry: make(chan struct{}, 1), stored: make(chan struct{}),
	}
	h.diagnosed.Store(h.started.Unix())
	var whole bool
	h.roster, whole = roster.Open(h.archive, h.started)
	h.history, h.alarms = history.Open(h.archive, h.started, whole), alarm.Open(cfg.Alarms, h.archive)
	if err := h.archive.Trouble(); err != nil {
		cfg.Log.Error("history is at risk", "error", err)
	}
	return h
}

// Run stores and diagnoses until ctx ends.
func (h *Hub) Run(ctx context.Context) {
	var judging sync.WaitGroup
	defer judging.Wait()
	judging.Go(func() { h.judge(ctx) })
	for ticker := time.Tick(checkpointEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker:
			h.Tidy()
		case <-h.hurry:
		}
		began := time.Now()
		_ = h.Checkpoint() // it has been logged
		// While thousands of agents are replaced, each asks for one.
		select {
		case <-ctx.Done():
		case <-time.After(4 * time.Since(began)):
		}
	}
}

// Close stores what has come. Nothing else may be running.
func (h *Hub) Close() error { return errors.Join(h.Checkpoint(), h.archive.Close()) }

// Checkpoint stores all that has come, in one transaction.
func (h *Hub) Checkpoint() error {
	h.mu.Lock()
	write, stored, waiting := h.history.Cut(), h.roster.Save(h.archive), h.stored
	h.stored = make(chan struct{})
	h.mu.Unlock()
	defer close(waiting)

	write()
	before := h.archive.Trouble()
	err := h.archive.Commit()
	switch after := h.archive.Trouble(); {
	case before == nil && after != nil:
		h.cfg.Log.Error("history is at risk", "error", after)
	case before != nil && after == nil:
		h.cfg.Log.Info("history is being stored again")
	}
	if err != nil {
		h.history.Shed()
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	stored()
	return nil
}

// Tidy lets the history age. The next checkpoint stores that.
func (h *Hub) Tidy() {
	now := h.cfg.Now()
	h.history.Tidy(now, h.cfg.Limits, time.Now().Add(rollUpTime))
	keptSince := now.Add(-h.cfg.Limits.Retention)
	if h.history.Vacate(now, h.cfg.Limits) {
		h.cfg.Log.Warn("removing a damaged file and the history in it, since the volume has no more room for both")
		keptSince = time.Now()
	}
	if err := h.archive.RemoveFiles(keptSince); err != nil {
		h.cfg.Log.Warn("cannot remove a damaged file", "error", err)
	}
	h.turns.tidy(time.Now())
	expired, due := h.history.Expired(), h.due(now)

	h.mu.Lock()
	defer h.mu.Unlock()
	h.roster.Tidy(now, expired, h.watching)
	h.pools.tidy(now)
	maps.DeleteFunc(h.hanging, func(_ string, b *snapshot.Bucket) bool { return b.Last < due })
}

// due returns the time until which an agent that is well has been heard.
func (h *Hub) due(now time.Time) timespan.Instant {
	const patience = 5 * time.Second
	return timespan.InstantOf(now.Add(-h.turns.pace()*5/4 - patience))
}

// AwaitTurn is part of [push.Hub].
func (h *Hub) AwaitTurn(ctx context.Context, node string) { h.turns.await(ctx, node) }

// AwaitStored is part of [push.Hub].
func (h *Hub) AwaitStored(ctx context.Context) {
	h.mu.Lock()
	stored := h.stored
	h.mu.Unlock()
	h.hasten()
	select {
	case <-ctx.Done():
	case <-stored:
	case <-time.After(push.LeaveTime / 3):
	}
}

func (h *Hub) hasten() {
	select {
	case h.hurry <- struct{}{}:
	default:
	}
}

// Receive is part of [push.Hub].
func (h *Hub) Receive(node string, at push.Cursor, d *snapshot.Delta) {
	now, nodes := h.cfg.Now(), h.turns.nodes()
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.roster.Receive(node, at.Run, at.Number, d, now) {
		return
	}
	h.deltas.Add(1)
	where := h.pools.place(node, d, nodes, now)
	if h.history.Add(node, where, d, now); h.history.Crowded() {
		h.hasten()
	}
	if d.Watched.IsZero() {
		return
	}
	if delete(h.hanging, node); d.Hanging != nil && !where.Pool {
		h.hanging[node] = d.Hanging
	}
	h.turns.notePush(node, time.Now())
}

// Progress is part of [push.Hub].
func (h *Hub) Progress(node, run string) (received, stored uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.roster.Progress(node, run)
}

// Width is part of [push.Hub].
func (h *Hub) Width() time.Duration {
	const mostInDetail = 1000 // nodes
	if h.turns.nodes() > mostInDetail {
		return time.Minute
	}
	return 0
}

// SetPod takes news of one.
func (h *Hub) SetPod(pod *roster.Pod) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.roster.SetPod(pod)
}

// SetPods takes all that there are.
func (h *Hub) SetPods(pods []*roster.Pod) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.roster.SetPods(pods, h.cfg.Now())
}

// SetWatching says whether news of pods is coming.
func (h *Hub) SetWatching(is bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watching = (time.Time{}); is {
		h.watching = h.cfg.Now()
	}
}

// SetObjects takes those that findings use, and keeps them. Its first call says that the pods have been listed too.
func (h *Hub) SetObjects(items history.Items) {
	h.history.NoteObjects(items, h.cfg.Now())
	h.mu.Lock()
	defer h.mu.Unlock()
	h.items = items
}
