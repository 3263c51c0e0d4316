package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/wire"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

const (
	// concurrency is how many agents are asked at once.
	concurrency = 32
	// settleTime lets the last lookups of a window end, and their pods be identified.
	settleTime = 2 * time.Second
)

var errUninvolved = errors.New("the agent has not seen the target")

// GatherOptions say what to gather.
type GatherOptions struct {
	Target workload.Target
	// Duration, if it is not zero, measures a fresh window of that length.
	Duration time.Duration
	// Timeout is the time that each node has to answer.
	Timeout time.Duration
	// Progress is told what is being done, and how far that is.
	Progress func(what string, done, total int64, unit string)
}

// Tallies are the merged summaries of some nodes.
type Tallies struct {
	Total, Recent *summary.Summary
	Nodes         []report.Node
}

// Incomplete reports whether a node is missing.
func (t *Tallies) Incomplete() bool {
	return slices.ContainsFunc(t.Nodes, func(n report.Node) bool { return n.Error != "" })
}

// Gather merges the summaries of the agents that have seen the target's pods.
// It fails only if none answers.
func (c *Client) Gather(ctx context.Context, options GatherOptions) (*Tallies, error) {
	nodes, keep, err := c.scope(ctx, options.Target)
	if err != nil {
		return nil, err
	}
	installed, err := c.agents(ctx)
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
	if options.Target.Kind == workload.KindNode {
		options.Target = workload.Target{}
	} else {
		agents = append(agents, bystanders(installed, nodes)...)
	}
	return gather(ctx, c.dial, agents, keep, options)
}

// scope returns the nodes to ask, or none for all, and the workloads to report.
func (c *Client) scope(ctx context.Context, target workload.Target) (nodes []string, keep func(workload.Ref) bool, err error) {
	all := func(workload.Ref) bool { return true }
	switch {
	case target == workload.Target{}:
		return nil, all, nil
	case target.Kind == workload.KindNode:
		return []string{target.Name}, all, nil
	}
	// A pod is reported as its workload, whose other pods may be elsewhere.
	neighbours, err := c.pods(ctx, workload.Target{Namespace: target.Namespace}, selection(workload.Target{Selector: target.Selector}))
	if err != nil {
		return nil, nil, err
	}
	if target.Name == "" && target.Selector == "" {
		return nodesOf(neighbours), all, nil
	}
	match, err := target.Matcher()
	if err != nil {
		return nil, nil, err
	}
	wanted := map[workload.Ref]bool{}
	for _, pod := range neighbours {
		if match(pod.Client) {
			wanted[pod.Workload] = true
		}
	}
	pods := slices.DeleteFunc(neighbours, func(pod podInfo) bool { return !wanted[pod.Workload] })
	switch nodes = nodesOf(pods); {
	case len(pods) == 0 && target.Name == "":
		return nil, nil, fmt.Errorf("no %s; check the selector, and give the namespace with -n", target)
	case len(pods) == 0:
		err = c.checkExists(ctx, target)
	case len(nodes) == 0:
		err = notScheduled(target)
	case pods[0].hostNetwork:
		c.notice("%s uses the host network, so its lookups count as (host); see dnsprobe report node/%s.", pods[0].Workload, nodes[0])
	}
	if slices.ContainsFunc(pods, func(pod podInfo) bool { return pod.Workload.Kind == "CronJob" }) {
		nodes = nil // earlier runs may have been anywhere
	}
	return nodes, func(ref workload.Ref) bool {
		return wanted[ref] || target.Name != "" && match(&workload.Client{Workload: ref})
	}, err
}

// A gathering is one round of requests, or two for a fresh window.
type gathering struct {
	GatherOptions
	dial   Dialer
	agents []Agent
	errs   []error // by agent
}

func gather(ctx context.Context, dial Dialer, agents []Agent, keep func(workload.Ref) bool, options GatherOptions) (*Tallies, error) {
	g := &gathering{options, dial, agents, make([]error, len(agents))}
	request := wire.Request{Target: workload.Target{Namespace: options.Target.Namespace}}
	if options.Duration > 0 {
		request.Op, request.Window, request.Duration = wire.Measure, rand.Text(), options.Duration
		g.ask(ctx, "Starting", request, func(int, *wire.Event) error { return nil })
		if slices.Contains(g.errs, nil) {
			g.wait(ctx)
			ctx = context.WithoutCancel(ctx) // an interrupt ends the measurement, not the report
		}
	}

	t := &Tallies{Total: summary.New(summary.ReportLimits), Recent: summary.New(summary.ReportLimits)}
	starts := make([]report.Time, len(agents))
	request.Op = wire.Summarize
	g.ask(ctx, "Gathering", request, func(i int, event *wire.Event) error {
		if event.Total == nil {
			return errors.New("the agent sent no summary")
		}
		if event.Recent == nil {
			event.Recent = event.Total
		}
		event.Total.Keep(keep)
		event.Recent.Keep(keep)
		if agents[i].bystander && len(event.Total.Workloads) == 0 {
			return errUninvolved
		}
		t.Total.Merge(event.Total)
		t.Recent.Merge(event.Recent)
		starts[i] = report.Time(event.Total.Start)
		return nil
	})

	if !slices.Contains(g.errs, nil) {
		if i := slices.IndexFunc(g.errs, fatal); i >= 0 || len(agents) == 1 || agents[1].bystander {
			return nil, g.errs[max(i, 0)]
		}
		return nil, fmt.Errorf("no agent of the target's nodes answered; on %s: %w", agents[0].Node, g.errs[0])
	}
	for i, err := range g.errs {
		switch node := (report.Node{Name: agents[i].Node, Start: starts[i]}); {
		case err == nil:
			t.Nodes = append(t.Nodes, node)
		case !agents[i].bystander:
			node.Error = report.Text(err.Error())
			t.Nodes = append(t.Nodes, node)
		}
	}
	return t, nil
}

// ask sends a request to each agent that has not failed, and passes the answers to take, one at a time.
func (g *gathering) ask(ctx context.Context, what string, request wire.Request, take func(int, *wire.Event) error) {
	var mu sync.Mutex
	var done int64
	var denied error
	var group errgroup.Group
	group.SetLimit(concurrency)
	for i, agent := range g.agents {
		group.Go(func() error {
			mu.Lock()
			err := cmp.Or(g.errs[i], denied, ctx.Err())
			mu.Unlock()
			var answer *wire.Event
			if err == nil {
				err = converse(ctx, g.dial, agent, request, g.Timeout, func(event *wire.Event) bool { answer = event; return false })
			}

			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				err = take(i, answer)
			}
			if permission := new(PermissionError); errors.As(err, &permission) {
				denied = err // no need to fill the audit log with a thousand more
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
