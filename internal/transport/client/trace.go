package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

const (
	// maxStreams bounds the nodes of one trace, each of which holds a connection through the API server.
	maxStreams = 100
	// linger is how long a node is followed after its last pod, whose lookups may still be open.
	linger = 3 * time.Second
	// quietAfter is when a trace with no lookups says why that may be.
	quietAfter = 5 * time.Second
)

var errTooManyNodes = fmt.Errorf("a trace follows %d nodes at most", maxStreams)

// TraceOptions say what to trace.
type TraceOptions struct {
	Target workload.Target
	// Bounds say how much history to replay first, and when to end. So does Duration, if it is not zero.
	Bounds   snapshot.Bounds
	Duration time.Duration
	// Filter lets the agents leave lookups out, if the target is a whole namespace or more.
	Filter snapshot.Filter
	// Lookup receives each lookup, one at a time. An error from it ends the trace.
	Lookup func(*snapshot.Lookup) error
}

// A tracing is a trace in progress. Only its run method's goroutine uses it.
type tracing struct {
	*Client
	TraceOptions
	began time.Time
	// request is what each agent is asked, and match narrows its target where that has to be wider.
	request wire.Request
	match   func(*workload.Client) bool
	// replays is set if it begins in the past.
	replays bool
	pods    []*workload.Pod
	// fixed, if set, are the nodes to follow wherever the pods are.
	fixed []string
	// bystanders have none of its pods now. They are followed only until they have replayed their history.
	bystanders []string
	// installed holds the agents at the start, and unasked counts the bystanders that there were too many to follow.
	installed map[string]Agent
	unasked   int
	// replayOnly is set if the target is gone, so that only its history is left.
	replayOnly bool

	streams map[string]*stream
	news    chan news
	running sync.WaitGroup
	// searchLists holds those that were announced.
	searchLists map[string]bool
	lookups     int
	// examples holds the lookups that came from the hub.
	examples    map[lookupID]bool
	hubAnswered bool
}

// hostTarget is a node's own network namespace.
var hostTarget = workload.Target{Kind: workload.Host.Kind, Name: workload.Host.Name}

// Trace streams the target's lookups until ctx or the duration ends, or a
// single pod does. It returns the tallies of that time, or nil if it had only the hub's examples to show.
func (c *Client) Trace(ctx context.Context, options TraceOptions) (_ *snapshot.Set, err error) {
	t := &tracing{Client: c, TraceOptions: options, began: time.Now(), streams: map[string]*stream{}, news: make(chan news), searchLists: map[string]bool{}}
	if t.request, err = windowed(&options.Bounds, t.began); err != nil {
		return nil, err
	}
	if options.Bounds.IsZero() {
		t.request.Window.Since = t.began // which covers the time that it takes to connect
	}
	t.replays = t.request.Window.Since.Before(t.began)
	t.request.Op, t.request.Target = wire.Trace, options.Target
	if t.Target.IsWide() {
		t.request.Filter = options.Filter
	}
	if t.request.Target.AnyJob = t.Target.Kind == "CronJob"; t.request.Target.AnyJob {
		if t.match, err = c.matcher(ctx, t.Target); err != nil {
			return nil, err
		}
	}
	if t.examples = map[lookupID]bool{}; t.replays {
		if err := t.showExamples(ctx); err != nil {
			return nil, err
		}
	}
	if err := t.locate(ctx); err != nil && len(t.examples) > 0 {
		t.notice("That is all: %v.", err)
		return t.orFromHub(ctx, nil), nil
	} else if err != nil {
		return nil, err
	}
	following, cancel := context.WithCancel(ctx)
	err = t.run(following)
	cancel()
	t.running.Wait()
	return t.orFromHub(ctx, t.conclude(ctx)), err
}

// locate finds where to begin, or why there is nothing to trace.
func (t *tracing) locate(ctx context.Context) (err error) {
	var missing error
	if t.Target.Kind == workload.KindNode {
		t.fixed, t.request.Target = []string{t.Target.Name}, hostTarget
	} else if t.everywhere() {
		return t.locateEverywhere(ctx)
	} else if t.pods, err = t.Client.pods(ctx, t.Target); err != nil {
		return err
	} else if len(t.pods) == 0 && t.Target.Name != "" {
		if missing = t.checkExists(ctx, t.Target); missing != nil && (!t.replays || !errors.Is(missing, errNotFound)) {
			return missing
		}
	}
	nodes := t.wanted()
	if t.Target.Kind == workload.KindPod && len(t.pods) > 0 && len(nodes) == 0 {
		return notScheduled(t.Target)
	}

	agents, err := t.agentsFor(ctx, t.Target)
	t.installed = agents
	switch {
	case err != nil:
		return err
	case len(nodes) > maxStreams:
		return fmt.Errorf("%s: on %d nodes, and a trace follows %d at most; name one pod, or use dnsprobe report", t.Target, len(nodes), maxStreams)
	case len(nodes) > 0 && !slices.ContainsFunc(nodes, func(node string) bool { return agents[node].Ready }):
		return t.pick(agents, nodes[0]).notReady()
	case len(nodes) == 0 && t.replays && len(agents) <= maxStreams:
		// Pods that are gone may have run anywhere.
		t.fixed, t.replayOnly = slices.Sorted(maps.Keys(agents)), missing != nil
	case missing != nil && t.replays:
		return fmt.Errorf("%s does not exist now, and %w; for its history, use dnsprobe report", t.Target, errTooManyNodes)
	case missing != nil:
		return missing
	case len(nodes) == 0:
		t.notice("Waiting for %s: none is running now.", t.Target)
	}
	if t.replays && t.fixed == nil && t.Target.Kind != workload.KindPod {
		t.bystanders = slices.DeleteFunc(slices.Sorted(maps.Keys(agents)), func(node string) bool { return slices.Contains(nodes, node) })
		if len(agents) > maxStreams {
			t.bystanders, t.unasked = nil, len(t.bystanders)
			t.notice("Earlier pods on %s are left out: %v. dnsprobe report asks them all.", phrase.Count(t.unasked, "other node"), errTooManyNodes)
		}
	}
	return nil
}

// everywhere reports whether the target has no pods by which to find it.
func (t *tracing) everywhere() bool { return t.Target.Reserved() || t.Target == workload.Target{} }

func (t *tracing) locateEverywhere(ctx context.Context) error {
	agents, err := t.agentsFor(ctx, t.Target)
	if len(agents) > maxStreams {
		return fmt.Errorf("the cluster has %d nodes, and a trace follows %d at most; name a namespace or a node, or use dnsprobe report", len(agents), maxStreams)
	}
	if t.installed, t.fixed = agents, slices.Sorted(maps.Keys(agents)); err == nil {
		t.notice("Tracing on %s.", phrase.Count(len(agents), "node"))
	}
	return err
}

// wanted returns the nodes that should be followed now.
func (t *tracing) wanted() []string {
	pods := slices.DeleteFunc(slices.Clone(t.pods), func(pod *workload.Pod) bool {
		s := t.streams[pod.Node]
		return !pod.Finished.IsZero() && s != nil && s.replayed
	})
	nodes := append(nodesOf(pods), t.fixed...)
	for _, node := range t.bystanders {
		if s := t.streams[node]; s == nil || !s.replayed && s.err == nil {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (t *tracing) run(ctx context.Context) error {
	changes := make(chan []*workload.Pod)
	if t.Target.Kind != workload.KindNode && !t.replayOnly && !t.everywhere() {
		t.running.Go(func() { t.watchPods(ctx, t.Target, changes) })
	}
	var over <-chan time.Time
	if t.Duration > 0 {
		over = time.After(t.Duration)
	}
	quiet, ticker := time.After(quietAfter), time.NewTicker(250*time.Millisecond)
	defer ticker.Stop()

	for t.reconcile(ctx); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-over:
			if quiet != nil {
				t.explainQuiet()
			}
			return nil
		case <-quiet:
			quiet = nil
			t.explainQuiet()
		case n := <-t.news:
			if err := t.take(n); err != nil {
				return err
			}
		case t.pods = <-changes:
			t.reconcile(ctx)
		case <-ticker.C:
			if t.reconcile(ctx); t.ended() {
				return t.farewell()
			}
		}
	}
}

// reconcile follows the nodes that the pods are on, and lets go of the others.
func (t *tracing) reconcile(ctx context.Context) {
	now, active, refused := time.Now(), 0, 0
	for _, s := range t.streams {
		if s.stop != nil {
			active++
		}
	}
	for _, node := range t.wanted() {
		s := t.streams[node]
		if s == nil {
			s = &stream{node: node, tallies: tally.New(tally.ReportLimits)}
			t.streams[node] = s
		}
		switch s.wanted = now; {
		case s.stop != nil:
		case active < maxStreams:
			active++
			t.follow(ctx, s)
		case !errors.Is(s.err, errTooManyNodes):
			s.err = errTooManyNodes
			refused++
		}
	}
	if refused > 0 {
		t.notice("Not following %s more: %v.", phrase.Count(refused, "node"), errTooManyNodes)
	}
	for _, s := range t.streams {
		if s.stop != nil && now.Sub(s.wanted) > linger {
			s.stop()
			s.stop = nil
		}
	}
}

// ended reports whether nothing more can come.
func (t *tracing) ended() bool {
	past := t.replayOnly || t.windowOver()
	for _, s := range t.streams {
		if s.stop != nil && (!past || !s.replayed && s.err == nil) {
			return false
		}
	}
	return past || t.Target.Kind == workload.KindPod && !t.everywhere()
}

func (t *tracing) windowOver() bool {
	until := t.request.Window.Until
	return !until.IsZero() && time.Since(until) > settleTime
}

func (t *tracing) farewell() error {
	switch {
	case t.replayOnly && t.lookups == 0:
		return notFound(t.Target)
	case t.windowOver():
	case len(t.pods) == 0:
		t.notice("%s has been deleted.", t.Target)
	case !t.replays && t.lookups == 0:
		t.notice("%s has finished. Add --since 1h to see the lookups that it made.", t.Target)
	default:
		t.notice("%s has finished.", t.Target)
	}
	return nil
}

func (t *tracing) show(from *stream, l *snapshot.Lookup) error {
	if t.match != nil && !t.match(l.Client) {
		return nil
	}
	if t.lookups++; l.Number != 0 {
		_, domain := l.Lookup.Settings.ClusterDomain()
		from.tallies.Add(l.Lookup, l.Client).Remedies.Cache.Add(from.cache.Replay(l.Lookup, domain))
	}
	if s := &l.Lookup.Settings; len(s.Search) > 0 && len(t.searchLists) < 16 {
		if text := fmt.Sprintf("%s (ndots:%d, from %s)", strings.Join(s.Search, " "), s.Ndots, s.Source); !t.searchLists[text] {
			t.searchLists[text] = true
			t.notice("Search list: %s", text)
		}
	}
	if len(t.examples) > 0 && t.examples[idOf(l)] {
		return nil
	}
	return t.Lookup(l)
}

// explainQuiet says why there have been no lookups. It suggests that the target is idle only if it was being watched.
func (t *tracing) explainQuiet() {
	var unreached, unwatched, onlyRemote []string
	for _, node := range slices.Compact(slices.Sorted(slices.Values(t.wanted()))) {
		switch s := t.streams[node]; {
		case s == nil || s.status == nil || s.err != nil:
			unreached = append(unreached, node)
		case s.status.WatchDown:
			unwatched = append(unwatched, node)
		case s.status.OnlyRemote:
			onlyRemote = append(onlyRemote, node)
		}
	}
	onHost := slices.IndexFunc(t.pods, func(pod *workload.Pod) bool { return pod.HostNetwork })
	meshed := slices.IndexFunc(t.pods, func(pod *workload.Pod) bool { return pod.Mesh })
	switch {
	case t.lookups > 0:
	case onHost >= 0:
		pod := t.pods[onHost]
		t.notice("No lookups: %s uses the host network, where only identity.enabled tells its queries from the node's. See dnsprobe trace node/%s.", pod.Pod, pod.Node)
	case len(unreached) > 0:
		t.notice("No lookups so far, but that says nothing: there is no connection to the agent on %s yet.", phrase.List(unreached))
	case len(unwatched) > 0:
		t.notice("No lookups so far, but that says nothing: the agent on %s may not know the target's pods, since it cannot watch them.", phrase.List(unwatched))
	case len(onlyRemote) > 0:
		t.notice("No lookups so far. The agent on %s has only ever seen other nodes' queries, so its pods' network may hide theirs.", phrase.List(onlyRemote))
	case meshed >= 0:
		t.notice("No lookups so far. %s may be idle, or its mesh proxy may be answering inside the pod, where no packet reaches the node.", t.pods[meshed].Pod)
	case !t.request.Filter.IsZero():
		t.notice("No lookup has matched so far.")
	default:
		t.notice("No lookups so far. The target may be idle, or reusing connections and cached answers; --since 10m shows earlier lookups.")
	}
}
