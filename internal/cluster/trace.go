package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/wire"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

const (
	// maxStreams bounds the nodes of one trace, each of which holds a connection through the API server.
	maxStreams = 100
	// linger is how long a node is followed after its last pod, whose lookups may still be open.
	linger = 3 * time.Second
	// quietAfter is when a trace with no lookups says why that may be.
	quietAfter = 5 * time.Second
)

// TraceOptions say what to trace.
type TraceOptions struct {
	Target workload.Target
	// Since is how much history to replay first, and Duration, if not zero, when to end.
	Since, Duration time.Duration
	// Lookup receives each lookup, one at a time. An error from it ends the trace.
	Lookup func(*wire.Lookup) error
}

// A tracing is a trace in progress. Only its run method's goroutine uses it.
type tracing struct {
	*Client
	TraceOptions
	began time.Time
	// filter is the target as the agents know it.
	filter workload.Target
	pods   []podInfo
	// fixed, if set, are the nodes to follow wherever the pods are.
	fixed []string
	// bystanders are followed only until they have replayed their history.
	bystanders []Agent
	// earliest is when the oldest agent started.
	earliest time.Time
	// replayOnly is set if the target is gone, so that only its history is left.
	replayOnly bool

	streams map[string]*stream
	news    chan news
	running sync.WaitGroup
	tallies *summary.Summary
	// searchLists holds those that were announced.
	searchLists map[string]bool
	lookups     int
}

// Trace streams the target's lookups until ctx or the duration ends, or a
// single pod does. It returns their tallies.
func (c *Client) Trace(ctx context.Context, options TraceOptions) (*Tallies, error) {
	t := &tracing{
		Client: c, TraceOptions: options, began: time.Now(), filter: options.Target,
		streams: map[string]*stream{}, news: make(chan news), tallies: summary.New(summary.ReportLimits), searchLists: map[string]bool{},
	}
	if err := t.locate(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	err := t.run(ctx)
	cancel()
	t.running.Wait()

	start := t.began.Add(-min(t.Since, wire.History))
	if t.earliest.After(start) {
		start = t.earliest
	}
	t.tallies.Cover(start, time.Now())
	result := &Tallies{Total: t.tallies, Recent: t.tallies}
	for _, node := range slices.Sorted(maps.Keys(t.streams)) {
		result.Nodes = append(result.Nodes, t.streams[node].finish(t.tallies))
	}
	t.tallies.Keep(func(ref workload.Ref) bool { return t.tallies.Workload(ref) != nil })
	return result, err
}

// locate finds where to begin, or why there is nothing to trace.
func (t *tracing) locate(ctx context.Context) (err error) {
	var missing error
	if t.Target.Kind == workload.KindNode {
		t.fixed, t.filter = []string{t.Target.Name}, workload.Target{Kind: workload.Host.Kind, Name: workload.Host.Name}
	} else if t.pods, err = t.Client.pods(ctx, t.Target, selection(t.Target)); err != nil {
		return err
	} else if len(t.pods) == 0 && t.Target.Name != "" {
		if missing = t.checkExists(ctx, t.Target); missing != nil && (t.Since == 0 || !errors.Is(missing, errNotFound)) {
			return missing
		}
	}
	nodes := t.wanted()
	if t.Target.Kind == workload.KindPod && len(t.pods) > 0 && len(nodes) == 0 {
		return notScheduled(t.Target)
	}

	agents, err := t.agents(ctx)
	switch {
	case err != nil:
		return err
	case len(nodes) > maxStreams:
		return fmt.Errorf("%s: on %d nodes, and a trace follows %d at most; name one pod, or use dnsprobe report", t.Target, len(nodes), maxStreams)
	case len(nodes) > 0 && !slices.ContainsFunc(nodes, func(node string) bool { return agents[node].Ready }):
		return t.pick(agents, nodes[0]).notReady()
	case len(nodes) == 0 && t.Since > 0 && len(agents) <= maxStreams:
		// Pods that are gone may have run anywhere.
		t.fixed, t.replayOnly = slices.Sorted(maps.Keys(agents)), missing != nil
	case missing != nil:
		return missing
	case len(nodes) == 0:
		t.notice("Waiting for %s: none is running now.", t.Target)
	case t.Since > 0 && t.Target.Kind != workload.KindPod && t.Target.Kind != workload.KindNode:
		t.bystanders = bystanders(agents, nodes)
	}
	return nil
}

// wanted returns the nodes that should be followed now.
func (t *tracing) wanted() []string {
	pods := slices.DeleteFunc(slices.Clone(t.pods), func(pod podInfo) bool {
		_, followed := t.streams[pod.node]
		return pod.finished && followed && t.streams[pod.node].replayed
	})
	nodes := append(nodesOf(pods), t.fixed...)
	for _, agent := range t.bystanders {
		if s := t.streams[agent.Node]; s == nil || !s.replayed && s.err == nil {
			nodes = append(nodes, agent.Node)
		}
	}
	return nodes
}

func (t *tracing) run(ctx context.Context) error {
	changes := make(chan []podInfo)
	if t.Target.Kind != workload.KindNode && !t.replayOnly {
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
	now, active := time.Now(), 0
	for _, s := range t.streams {
		if s.stop != nil {
			active++
		}
	}
	for _, node := range t.wanted() {
		s := t.streams[node]
		if s == nil {
			s = &stream{node: node}
			t.streams[node] = s
		}
		if s.wanted = now; s.stop == nil && active < maxStreams {
			active++
			t.follow(ctx, s)
		}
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
	for _, s := range t.streams {
		if s.stop != nil && (!t.replayOnly || !s.replayed && s.err == nil) {
			return false
		}
	}
	return t.replayOnly || t.Target.Kind == workload.KindPod
}

func (t *tracing) farewell() error {
	switch {
	case t.replayOnly && t.lookups == 0:
		return notFound(t.Target)
	case len(t.pods) == 0:
		t.notice("%s has been deleted.", t.Target)
	case t.Since == 0 && t.lookups == 0:
		t.notice("%s has finished. Add --since 1h to see the lookups that it made.", t.Target)
	default:
		t.notice("%s has finished.", t.Target)
	}
	return nil
}

func (t *tracing) show(l *wire.Lookup) error {
	if t.lookups++; l.Number != 0 {
		t.tallies.Add(l.Lookup, l.Client)
	}
	if s := &l.Settings; len(s.Search) > 0 && len(t.searchLists) < 16 {
		if text := fmt.Sprintf("%s (ndots:%d, from %s)", strings.Join(s.Search, " "), s.Ndots, s.Source); !t.searchLists[text] {
			t.searchLists[text] = true
			t.notice("Search list: %s", text)
		}
	}
	return t.Lookup(l)
}

func (t *tracing) explainQuiet() {
	if t.lookups > 0 {
		return
	}
	if i := slices.IndexFunc(t.pods, func(pod podInfo) bool { return pod.hostNetwork }); i >= 0 {
		t.notice("No lookups: %s uses the host network, where its queries cannot be told from the node's. See dnsprobe trace node/%s.", t.pods[i].Pod, t.pods[i].node)
	} else if i := slices.IndexFunc(t.pods, func(pod podInfo) bool { return pod.Mesh }); i >= 0 {
		t.notice("No lookups so far. %s may be idle, or its mesh proxy may be answering inside the pod, where no packet reaches the node.", t.pods[i].Pod)
	} else {
		t.notice("No lookups so far. The target may be idle, or reusing connections and cached answers; --since 10m shows earlier lookups.")
	}
}

// finish adds what the node's agents counted to the tallies, and describes the node.
func (s *stream) finish(tallies *summary.Summary) report.Node {
	tallies.Capture.Add(s.earlier)
	if s.status != nil {
		tallies.Merge(&summary.Summary{Capture: s.status.Capture, Silences: s.status.Silences})
	}
	node := report.Node{Name: s.node, Start: report.Time(s.connected)}
	if node.Error = report.Text(s.gap); s.gap == "" && s.err != nil {
		node.Error = report.Text(s.err.Error())
	}
	return node
}
