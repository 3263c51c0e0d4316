package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

const (
	// concurrency is how many agents are asked at once.
	concurrency = 32
	// settleTime lets the last lookups of a window end. One that was denied is held for five seconds, in case it goes on.
	settleTime = 6 * time.Second
)

// GatherOptions say what to gather.
type GatherOptions struct {
	Target workload.Target
	// Bounds select a time in the past. Duration, if it is not zero, measures a fresh window of that length instead.
	Bounds   snapshot.Bounds
	Duration time.Duration
	// Lately is how far back a hub is to go without those, if that is more than a day.
	Lately time.Duration
	// Detail and Latest ask for those parts of a snapshot as well.
	Detail, Latest bool
	// Timeout is the time that each node has to answer.
	Timeout time.Duration
	// Progress is told what is being done, and how far that is.
	Progress func(what string, done, total int64, unit string)
}

// Gather returns what is known of a target: by the hub, if there is one. Only the agents can measure a fresh window exactly.
func (c *Client) Gather(ctx context.Context, options GatherOptions) (set *snapshot.Set, err error) {
	nodes, scope, hint, absent := c.scope(ctx, options.Target)
	if absent != nil && !errors.Is(absent, errNotFound) {
		return nil, absent
	}
	fromAgents := func() (*snapshot.Set, error) { return c.fromAgents(ctx, nodes, scope, options) }
	if options.Duration > 0 {
		set, err = fromAgents()
	} else {
		set, err = c.gatherKept(ctx, scope, options, fromAgents)
	}
	if hint != "" && err == nil && len(set.Clients()) == 0 {
		c.notice("%s", hint)
	}
	if absent != nil && (err != nil || len(set.Clients()) == 0) {
		return nil, absent // one that was deleted would have had a history
	}
	return set, err
}

// fromAgents merges the snapshots of all, since the target's earlier pods and cluster DNS may be
// on any node. nodes are those of its pods now. It lists those that should have answered, and did not.
func (c *Client) fromAgents(ctx context.Context, nodes []string, scope snapshot.Scope, options GatherOptions) (*snapshot.Set, error) {
	installed, err := c.agentsFor(ctx, options.Target)
	if err != nil {
		return nil, err
	}
	oneNode := options.Target.Kind == workload.KindNode
	asked := slices.Clone(nodes)
	if !oneNode {
		asked = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(asked, maps.Keys(installed)))))
	}
	agents := make([]Agent, len(asked))
	for i, node := range asked {
		agents[i] = c.pick(installed, node)
	}
	window, err := options.Bounds.Window(time.Now())
	if err != nil {
		return nil, err
	}
	set, err := gather(ctx, c.dial, agents, nodes, scope, options)
	if err != nil || oneNode {
		return set, err
	}

	ctx = context.WithoutCancel(ctx)
	if set.PresentOnly = options.Duration == 0; !set.PresentOnly {
		c.addJoined(ctx, set, options.Target, installed)
	}
	c.addUnwatched(ctx, set, installed, window, len(nodes) == 0)
	slices.SortFunc(set.Nodes, func(a, b *snapshot.Node) int { return cmp.Compare(a.Name, b.Name) })
	return set, nil
}

// addJoined lists the nodes that have got an agent since a measurement began.
func (c *Client) addJoined(ctx context.Context, set *snapshot.Set, target workload.Target, before map[string]Agent) {
	now, err := c.agentsFor(ctx, target)
	if err != nil {
		set.AddMissing("any node that joined", err).PastOnly = true
	}
	for node := range now {
		if _, asked := before[node]; !asked && !slices.ContainsFunc(set.Nodes, func(n *snapshot.Node) bool { return n.Name == node }) {
			set.AddMissing(node, errors.New("its agent began after the measurement did; measure again"))
		}
	}
}

// scope returns the nodes that have the target's pods, or none if it may be anywhere, and the workloads to report.
// For a target that does not exist now, it returns those with an error that matches errNotFound. hint says why it may have no lookups.
func (c *Client) scope(ctx context.Context, target workload.Target) (nodes []string, scope snapshot.Scope, hint string, err error) {
	switch {
	case target == workload.Target{}:
		return nil, scope, "", nil
	case target.Kind == workload.KindNode:
		return []string{target.Name}, scope, "", nil
	case target.Reserved():
		return nil, snapshot.Scope{Target: target}, "", nil
	}
	// A pod is reported as its workload, whose other pods may be elsewhere.
	neighbours, err := c.pods(ctx, workload.Target{Namespace: target.Namespace, Selector: target.Selector})
	if err != nil {
		return nil, scope, "", err
	}
	if scope.Target = target; target.Name == "" && target.Selector == "" {
		return nodesOf(neighbours), scope, "", nil
	}
	match, err := c.matcher(ctx, target)
	if err != nil {
		return nil, scope, "", err
	}
	wanted := map[workload.Ref]bool{}
	for _, pod := range neighbours {
		if match(&pod.Client) {
			wanted[pod.Workload] = true
		}
	}
	pods := slices.DeleteFunc(neighbours, func(pod *workload.Pod) bool { return !wanted[pod.Workload] })
	switch nodes = nodesOf(pods); {
	case len(pods) == 0 && target.Name == "":
		return nil, scope, "", fmt.Errorf("no %s; check the selector, and give the namespace with -n", target)
	case len(pods) == 0:
		err = c.checkExists(ctx, target)
	case len(nodes) == 0:
		err = notScheduled(target)
	case pods[0].HostNetwork:
		hint = fmt.Sprintf("%s uses the host network, so without identity.enabled its lookups count as (host); see dnsprobe report node/%s.", pods[0].Workload, nodes[0])
	}
	if target.Kind == "CronJob" || slices.ContainsFunc(pods, func(pod *workload.Pod) bool { return pod.Workload.Kind == "CronJob" }) {
		nodes = nil // earlier runs may have been anywhere
	}
	scope.Workloads = slices.SortedFunc(maps.Keys(wanted), workload.Ref.Compare)
	return nodes, scope, hint, err
}

// A gathering is one round of requests, or two for a fresh window.
type gathering struct {
	GatherOptions
	dial   Dialer
	agents []Agent
	set    *snapshot.Set
	// These are by agent.
	requests []wire.Request
	errs     []error
}

// gather asks some agents. If own names some nodes, the others count only where they have something to add.
func gather(ctx context.Context, dial Dialer, agents []Agent, own []string, scope snapshot.Scope, options GatherOptions) (*snapshot.Set, error) {
	request, err := windowed(&options.Bounds, time.Now())
	if err != nil {
		return nil, err
	}
	request.Scope, request.Duration, request.Detail, request.Latest = scope, options.Duration, options.Detail, options.Latest
	set := snapshot.NewSet()
	g := &gathering{options, dial, agents, set, slices.Repeat([]wire.Request{request}, len(agents)), make([]error, len(agents))}
	if options.Duration > 0 {
		g.ask(ctx, "Starting", wire.Measure, func(i int, event *wire.Event) error {
			g.requests[i] = wire.Request{Scope: scope, Window: event.Window, Start: event.Start, Detail: options.Detail}
			return nil
		})
		if slices.Contains(g.errs, nil) {
			g.wait(ctx)
			ctx = context.WithoutCancel(ctx) // an interrupt ends the measurement, not the report
		}
	}

	g.ask(ctx, "Gathering", wire.Summarize, func(i int, event *wire.Event) error {
		snap := event.Snapshot
		if snap == nil {
			return errors.New("the agent sent no snapshot")
		}
		if snap.Node = agents[i].Node; len(own) > 0 && !slices.Contains(own, snap.Node) {
			snap = snap.IfInvolved()
		}
		set.Add(snap)
		return nil
	})

	if err := g.failure(own); err != nil {
		return nil, err
	}
	for i, err := range g.errs {
		if err != nil {
			set.AddMissing(agents[i].Node, err)
		}
	}
	set.Reveal()
	slices.SortFunc(set.Nodes, func(a, b *snapshot.Node) int { return cmp.Compare(a.Name, b.Name) })
	return set, nil
}

// failure returns an error if no agent answered or, where the target has nodes of its own, none that has seen it.
func (g *gathering) failure(own []string) error {
	var failed []int
	for i, agent := range g.agents {
		if len(own) > 0 && !slices.Contains(own, agent.Node) {
			continue
		}
		if g.errs[i] == nil {
			return nil
		}
		failed = append(failed, i)
	}
	switch denied := slices.IndexFunc(g.errs, fatal); {
	case len(g.set.Clients()) > 0:
		return nil
	case denied >= 0:
		return g.errs[denied]
	case len(failed) == 0:
		return errors.New("no node has an agent; check the DaemonSet's events, and its nodeSelector")
	case len(failed) == 1:
		return g.errs[failed[0]]
	}
	return fmt.Errorf("no agent of the target's nodes answered; on %s: %w", g.agents[failed[0]].Node, g.errs[failed[0]])
}

// ask sends its request to each agent that has not failed, and passes the answers to take, one at a time.
func (g *gathering) ask(ctx context.Context, what string, op wire.Op, take func(int, *wire.Event) error) {
	var mu sync.Mutex
	var done int64
	// hopeless is why the rest are not asked.
	var hopeless error
	var answered, silent int
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var group errgroup.Group
	group.SetLimit(concurrency)
	// In no order, so that the first to be asked are not all in the one pool that is down.
	for _, i := range rand.Perm(len(g.agents)) {
		agent := g.agents[i]
		group.Go(func() error {
			mu.Lock()
			err := cmp.Or(g.errs[i], hopeless, ctx.Err())
			g.requests[i].Abridge = len(g.agents) > unabridged
			mu.Unlock()
			var answer *wire.Event
			if g.requests[i].Op = op; err == nil {
				err = converse(ctx, g.dial, agent, g.requests[i], g.Timeout, func(event *wire.Event) bool { answer = event; return false })
			}

			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				answered++
				err = take(i, answer)
			case fatal(err):
				hopeless = err // no need to fill the audit log with a thousand more
			case errors.Is(err, errSilent):
				if silent++; silent == concurrency && answered == 0 {
					hopeless = errSilent
					giveUp(errSilent)
				}
			}
			g.errs[i] = err
			done++
			g.Progress(what, done, int64(len(g.agents)), "nodes")
			return nil
		})
	}
	_ = group.Wait() // failures are in g.errs
}

func (g *gathering) wait(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for start, over := time.Now(), time.After(g.Duration+settleTime); ; {
		select {
		case <-ctx.Done():
			return
		case <-over:
			return
		case <-ticker.C:
			g.Progress("Measuring", int64(min(time.Since(start), g.Duration).Seconds()), int64(g.Duration.Seconds()), "s")
		}
	}
}

// unabridged is the most nodes that are asked for their whole snapshots.
const unabridged = 100
