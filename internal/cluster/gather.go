package cluster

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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/wire"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

const (
	// concurrency is how many agents are asked at once.
	concurrency = 32
	// settleTime lets the last lookups of a window end. One that was denied is held for five seconds, in case it goes on.
	settleTime = 6 * time.Second
)

var errUninvolved = errors.New("the agent has not seen the target")

// GatherOptions say what to gather.
type GatherOptions struct {
	Target workload.Target
	// Bounds select a time in the past. Duration, if it is not zero, measures a fresh window of that length instead.
	Bounds   record.Bounds
	Duration time.Duration
	// Detail asks for a [record.Detail] as well.
	Detail bool
	// Timeout is the time that each node has to answer.
	Timeout time.Duration
	// Progress is told what is being done, and how far that is.
	Progress func(what string, done, total int64, unit string)
}

// Gather merges the snapshots of the agents that have seen the target's pods.
// It fails only if none answers.
func (c *Client) Gather(ctx context.Context, options GatherOptions) (*record.Set, error) {
	nodes, scope, err := c.scope(ctx, options.Target)
	if err != nil {
		return nil, err
	}
	installed, err := c.agentsFor(ctx, options.Target)
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 { // pods that are gone may have run anywhere
		nodes = slices.Sorted(maps.Keys(installed))
	}
	agents := make([]Agent, len(nodes))
	for i, node := range nodes {
		agents[i] = c.pick(installed, node)
	}
	if options.Target.Kind != workload.KindNode {
		agents = append(agents, bystanders(c.witnesses(ctx, installed), nodes)...)
	}
	return gather(ctx, c.dial, agents, scope, options)
}

// witnesses returns the agents that may have something to add about a target that is not on their node.
// Where there are too many to ask, those are the ones beside cluster DNS, which see its upstreams.
func (c *Client) witnesses(ctx context.Context, installed map[string]Agent) map[string]Agent {
	if len(installed) <= maxStreams {
		return installed
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// A slice has its Service's labels. Every distribution but OpenShift gives CoreDNS's this one.
	list, err := c.discovery.EndpointSlices(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=kube-dns"})
	if err != nil {
		c.notice("Upstreams may go unnamed: %v.", explain(err, "list", "endpointslices", ""))
		return nil
	}
	beside := map[string]Agent{}
	for i := range list.Items {
		for _, endpoint := range workload.NewEndpoints(&list.Items[i]).Items {
			if agent, ok := installed[endpoint.Node]; ok && len(beside) < concurrency {
				beside[endpoint.Node] = agent
			}
		}
	}
	return beside
}

// scope returns the nodes to ask, or none for all, and the workloads to report.
func (c *Client) scope(ctx context.Context, target workload.Target) (nodes []string, scope record.Scope, err error) {
	switch {
	case target == workload.Target{}:
		return nil, scope, nil
	case target.Kind == workload.KindNode:
		return []string{target.Name}, scope, nil
	case target.Reserved():
		return nil, record.Scope{Target: target}, nil
	}
	// A pod is reported as its workload, whose other pods may be elsewhere.
	neighbours, err := c.pods(ctx, workload.Target{Namespace: target.Namespace, Selector: target.Selector})
	if err != nil {
		return nil, scope, err
	}
	if scope.Target = target; target.Name == "" && target.Selector == "" {
		return nodesOf(neighbours), scope, nil
	}
	match, err := c.matcher(ctx, target)
	if err != nil {
		return nil, scope, err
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
		return nil, scope, fmt.Errorf("no %s; check the selector, and give the namespace with -n", target)
	case len(pods) == 0:
		err = c.checkExists(ctx, target)
	case len(nodes) == 0:
		err = notScheduled(target)
	case pods[0].HostNetwork:
		c.notice("%s uses the host network, so its lookups count as (host); see dnsprobe report node/%s.", pods[0].Workload, nodes[0])
	}
	if target.Kind == "CronJob" || slices.ContainsFunc(pods, func(pod *workload.Pod) bool { return pod.Workload.Kind == "CronJob" }) {
		nodes = nil // earlier runs may have been anywhere
	}
	scope.Workloads = slices.SortedFunc(maps.Keys(wanted), workload.Ref.Compare)
	return nodes, scope, err
}

// A gathering is one round of requests, or two for a fresh window.
type gathering struct {
	GatherOptions
	dial   Dialer
	agents []Agent
	set    *record.Set
	// These are by agent.
	requests []wire.Request
	errs     []error
}

func gather(ctx context.Context, dial Dialer, agents []Agent, scope record.Scope, options GatherOptions) (*record.Set, error) {
	request, err := windowed(&options.Bounds, time.Now())
	if err != nil {
		return nil, err
	}
	request.Scope, request.Duration, request.Detail = scope, options.Duration, options.Detail
	set := record.NewSet()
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
		switch snapshot := event.Snapshot; {
		case snapshot == nil:
			return errors.New("the agent sent no snapshot")
		case agents[i].bystander && !snapshot.Serves() && len(snapshot.Total.Workloads) == 0 && (snapshot.Outside == nil || len(snapshot.Outside.Workloads) == 0):
			return errUninvolved
		}
		event.Snapshot.Node = agents[i].Node
		set.Add(event.Snapshot)
		return nil
	})

	if !slices.Contains(g.errs, nil) {
		if i := slices.IndexFunc(g.errs, fatal); i >= 0 || len(agents) == 1 || agents[1].bystander {
			return nil, g.errs[max(i, 0)]
		}
		return nil, fmt.Errorf("no agent of the target's nodes answered; on %s: %w", agents[0].Node, g.errs[0])
	}
	for i, err := range g.errs {
		if err != nil && !agents[i].bystander {
			set.AddMissing(agents[i].Node, err)
		}
	}
	set.Reveal()
	slices.SortFunc(set.Nodes, func(a, b *record.Node) int { return cmp.Compare(a.Name, b.Name) })
	return set, nil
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
			g.requests[i].Abridge = g.set.Bar()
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
