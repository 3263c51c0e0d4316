package hub

import (
	"context"
	"maps"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// The hub asks each node for a delta at least this often, and in a large cluster no more often than it can take them.
	leastPace       = 10 * time.Second
	deltasPerSecond = 200
	mostPace        = 25 * time.Second

	// Before a question about the present, up to maxCalled nodes are asked at once, and have callTime to answer.
	maxCalled, callTime = 256, time.Second
)

// turns tells agents when to push. Each waits with an open request, so a small cluster's answers can be up to the moment.
type turns struct {
	mu sync.Mutex
	// pushed holds when each node last did.
	pushed map[string]time.Time
	// waiting holds the nodes that wait for their turn, and called those that have been told to push and have not.
	waiting map[string]chan struct{}
	called  map[string]bool
	// answered is closed when none is left of those.
	answered chan struct{}
	calledAt time.Time
}

func newTurns() *turns {
	return &turns{pushed: map[string]time.Time{}, waiting: map[string]chan struct{}{}}
}

// nodes counts those that have pushed lately.
func (t *turns) nodes() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.pushed)
}

// pace returns the time between two deltas of a node.
func (t *turns) pace() time.Duration {
	return min(max(leastPace, time.Duration(t.nodes())*time.Second/deltasPerSecond), mostPace)
}

func (t *turns) await(ctx context.Context, node string) {
	// The jitter spreads out the nodes that a restart has brought together.
	pace, turn := t.pace(), make(chan struct{})
	pace += rand.N(pace/5) - pace/10
	t.mu.Lock()
	due := time.NewTimer(time.Until(t.pushed[node].Add(pace)))
	if t.waiting[node] = turn; t.pushed[node].Before(t.calledAt) {
		due.Reset(0) // it was on its way back when the others were called
	}
	t.mu.Unlock()
	select {
	case <-ctx.Done():
	case <-due.C:
	case <-turn:
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.waiting[node] == turn {
		delete(t.waiting, node)
	}
}

func (t *turns) notePush(node string, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pushed[node] = now; t.called[node] {
		if delete(t.called, node); len(t.called) == 0 {
			close(t.answered)
		}
	}
}

// call returns when the nodes of a small cluster have pushed what they have now.
func (t *turns) call(ctx context.Context) {
	// However many ask, an agent is not called more often than this.
	const rest = callTime / 2
	t.mu.Lock()
	if len(t.waiting) == 0 || len(t.pushed) > maxCalled {
		t.mu.Unlock()
		return
	}
	asked := time.Now()
	if pause := time.Until(t.calledAt.Add(rest)); pause > 0 {
		t.mu.Unlock()
		time.Sleep(pause)
		t.mu.Lock()
	}
	if !t.calledAt.After(asked) && len(t.waiting) > 0 {
		t.calledAt, t.called, t.answered = time.Now(), map[string]bool{}, make(chan struct{})
		for node, turn := range t.waiting {
			t.called[node] = true
			close(turn)
		}
		clear(t.waiting)
	}
	answered := t.answered
	t.mu.Unlock()
	select {
	case <-ctx.Done():
	case <-answered:
	case <-time.After(callTime):
	}
}

func (t *turns) tidy(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.pushed, func(_ string, at time.Time) bool { return now.Sub(at) > 4*mostPace })
}
