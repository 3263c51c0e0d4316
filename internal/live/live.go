// Package live keeps the answers to a few questions fresh, for ui and top. Each is what report or callers would say.
//
// A question is asked again only while someone looks, and the more it costs, the less often.
package live

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/callers"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A Question narrows what a command was asked about. Each field is as a user would type it, or empty.
type Question struct {
	Namespace, Workload string
	Since, Until        string
	// Name asks who looks that up.
	Name string
}

// A Source is a cluster, some files or an interface. Its functions are safe for concurrent use.
type Source struct {
	// Name says in a few words which, and Start what the command was asked about.
	Name, Start string
	// Moving is set if time passes there, and OnCluster for a cluster.
	Moving, OnCluster bool
	MinObservation    time.Duration
	// Gather may return data with an error, if a file was good only in part.
	Gather func(context.Context, Question, *Status) (*Data, error)
	// Trace shows lookups, one at a time, until ctx or they end.
	Trace func(ctx context.Context, _ Question, _ *Status, show func(l snapshot.Lookup, waiting bool)) error
}

// Data is what a source has for a question.
type Data struct {
	Set     *snapshot.Set
	Objects *workload.Objects
	// Query is set for a question with a name.
	Query    *callers.Query
	Template func(workload.Ref) (*workload.Template, error)
	// Final is set if asking again would bring nothing new.
	Final bool
}

const (
	// leastPause is that between two answers. One that takes long is followed by idleFactor times that.
	leastPause, idleFactor = 3 * time.Second, 4
	// perAgent spaces the questions that go to agents, as each is a connection through the API server: 5,000 are asked every four minutes.
	perAgent = 50 * time.Millisecond
	// maxViews are remembered, and maxGathering worked on at once.
	maxViews, maxGathering = 8, 2
)

// Views is safe for concurrent use.
type Views struct {
	Source
	ctx                context.Context
	gathering, tracing chan struct{}

	mu    sync.Mutex
	views *lru.Cache
}

type view struct {
	State
	asOf, next time.Time
	// status, done and cancel are those of the latest gathering.
	status *Status
	done   chan struct{}
	cancel context.CancelFunc
}

// A State is how a question stands.
type State struct {
	// Answer is nil until there has been one. Err is why there is none, or none newer.
	Answer *Answer
	Err    error
	// Age is that of the answer, and Refresh is when to look again, or zero for never.
	Age, Refresh time.Duration
	// Progress is that of the first answer.
	Progress Progress
	Notices  []string
}

// New returns views whose work ends with ctx.
func New(ctx context.Context, source Source) *Views {
	return &Views{
		Source: source, ctx: ctx, gathering: make(chan struct{}, maxGathering), tracing: make(chan struct{}, maxTraces),
		views: lru.NewWithEvictionFunc(maxViews, func(_ lru.Key, evicted any) { evicted.(*view).cancel() }),
	}
}

// Get returns a question's state. If a new answer is due, it waits for that with some patience.
func (v *Views) Get(ctx context.Context, q Question, patience time.Duration) State {
	w, done := v.view(q)
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(patience):
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	state := w.State
	switch {
	case state.Answer != nil:
		state.Age = time.Since(w.asOf)
	case state.Err == nil:
		state.Progress, state.Refresh = w.status.progress(), 500*time.Millisecond
	}
	return state
}

func (v *Views) view(q Question) (*view, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	cached, known := v.views.Get(q)
	if !known {
		cached = &view{}
		v.views.Add(q, cached)
	}
	w := cached.(*view)
	if !known || !w.next.IsZero() && !time.Now().Before(w.next) {
		var ctx context.Context
		ctx, w.cancel = context.WithCancel(v.ctx)
		w.next, w.status, w.done = time.Time{}, &Status{}, make(chan struct{})
		go v.gather(ctx, q, w, w.status)
	}
	return w, w.done
}

func (v *Views) gather(ctx context.Context, q Question, w *view, status *Status) {
	v.gathering <- struct{}{}
	began := time.Now()
	var answer *Answer
	data, err := v.Gather(ctx, q, status)
	if data != nil {
		answer = v.judge(*data)
	}
	<-v.gathering
	pause := max(leastPause, idleFactor*time.Since(began))

	v.mu.Lock()
	defer v.mu.Unlock()
	defer close(w.done)
	w.cancel()
	if answer != nil {
		if err != nil {
			status.Noticef("%v", err)
		}
		w.Answer, w.asOf, err = answer, began, nil
	}
	if w.Answer != nil && w.Answer.Set.Hub == nil {
		pause = max(pause, time.Duration(len(w.Answer.Set.Nodes))*perAgent)
	}
	w.Err, w.Notices, w.Refresh = err, status.Notices(), 0
	if answer != nil && answer.Final {
		return
	}
	if w.next = time.Now().Add(pause); v.Moving {
		w.Refresh = pause
	}
}

// Await returns the first answer to a question, and tells of its progress meanwhile.
func (v *Views) Await(ctx context.Context, q Question, progress func(what string, done, total int64, unit string)) (State, error) {
	for {
		switch state := v.Get(ctx, q, 100*time.Millisecond); {
		case state.Answer != nil || state.Err != nil:
			return state, state.Err
		case ctx.Err() != nil:
			return state, ctx.Err()
		case state.Progress.What != "":
			progress(state.Progress.What, state.Progress.Done, state.Progress.Total, state.Progress.Unit)
		}
	}
}
