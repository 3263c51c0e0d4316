package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// The hub speaks the agents' protocol, by the same ways and under the same rights. So it is an [Agent] of no node.
const hubName, hubContainer = "dnsprobe-hub", "hub"

// hubOf returns the hub that a pod is, or nil.
func hubOf(pod *corev1.Pod) *Agent {
	if owner := metav1.GetControllerOfNoCopy(pod); owner == nil || owner.Kind != "StatefulSet" || pod.Labels[nameLabel] != hubName {
		return nil
	}
	hub := &Agent{Node: wire.HubName, Namespace: pod.Namespace, Pod: pod.Name, container: hubContainer}
	hub.readState(pod)
	return hub
}

// findHub returns nil if there is none, or if the user cannot tell. The agents then give the reason.
func (c *Client) findHub(ctx context.Context, target workload.Target) (hub *Agent) {
	if c.ephemeral != nil {
		return nil
	}
	if c.namespace == "" {
		if agents, _ := c.tryGateway(ctx, target); agents != nil {
			return c.gatewayHub
		}
	}
	look := func(namespace string) {
		_ = c.eachPod(ctx, namespace, metav1.ListOptions{LabelSelector: nameLabel + "=" + hubName}, func(pod *corev1.Pod) { hub = cmp.Or(hubOf(pod), hub) })
	}
	if look(cmp.Or(c.namespace, defaultNamespace)); hub != nil || c.namespace != "" {
		return hub
	}
	// One that is elsewhere counts only if the agents are there too.
	if look(metav1.NamespaceAll); hub != nil {
		if _, err := c.agents(ctx); err != nil || c.namespace != hub.Namespace {
			return nil
		}
	}
	return hub
}

// askHub has receive take the hub's events. It tells the user if there is one that has not answered.
func (c *Client) askHub(ctx context.Context, target workload.Target, request wire.Request, patience time.Duration, receive func(*wire.Event) bool) {
	hub := c.findHub(ctx, target)
	var why error
	switch {
	case hub == nil:
		return
	case hub.Unscheduled != "":
		why = fmt.Errorf("it is Pending: %s", hub.Unscheduled)
	case !hub.Ready:
		why = errors.New("it is not ready")
	default:
		if target.Kind == workload.KindNode {
			request.Node = target.Name
		}
		why = converse(ctx, c.dial, *hub, request, patience, receive)
	}
	if why != nil && !fatal(why) && ctx.Err() == nil {
		c.notice("The hub cannot be asked (%v), so this is from the agents, which remember a day at most.", why)
	}
}

// fromHub returns its answer, or nil.
func (c *Client) fromHub(ctx context.Context, scope snapshot.Scope, options GatherOptions) *snapshot.Set {
	request, err := windowed(&options.Bounds, time.Now())
	if err != nil {
		return nil // asking the agents meets the error too
	}
	return c.summaryFromHub(ctx, request, scope, options)
}

// summaryFromHub is that for a request that has its window.
func (c *Client) summaryFromHub(ctx context.Context, request wire.Request, scope snapshot.Scope, options GatherOptions) *snapshot.Set {
	request.Op, request.Scope, request.Lately = wire.Summarize, scope, options.Lately
	request.Detail, request.Latest = options.Detail, options.Latest
	var answer *snapshot.History
	// It does the work of all agents.
	c.askHub(ctx, options.Target, request, 2*options.Timeout, func(event *wire.Event) bool { answer = event.History; return false })
	if answer == nil {
		return nil
	}
	if answer.Trouble != "" {
		c.notice("warning: the hub's history is at risk: %s.", answer.Trouble)
	}
	return answer.Set()
}

// gatherKept chooses between the hub, which knows more of the past, and the agents, which can know more of the present.
func (c *Client) gatherKept(ctx context.Context, scope snapshot.Scope, options GatherOptions, fromAgents func() (*snapshot.Set, error)) (*snapshot.Set, error) {
	// The hub has no names by node.
	if options.Target.Kind == workload.KindNode {
		set, err := fromAgents()
		if err == nil && set.Nodes[0].Remembers.IsZero() {
			return set, nil
		}
		if kept := c.fromHub(ctx, scope, options); kept != nil && len(kept.Clients()) > 0 {
			return kept, nil
		}
		return set, err
	}

	kept := c.fromHub(ctx, scope, options)
	switch {
	case kept == nil:
		return fromAgents()
	case !kept.Incomplete() || kept.Hub.Past:
		return kept, nil
	}
	// A node that is cut off from the hub may be so from DNS too, and its agent may still answer.
	installed, err := c.agentsFor(ctx, options.Target)
	var cutOff []string
	for _, node := range kept.Nodes {
		switch agent := c.pick(installed, node.Name); {
		case node.Err == "" || err != nil:
		case agent.Ready:
			cutOff = append(cutOff, node.Name)
		default:
			node.Err = agent.notReady().Error()
		}
	}
	if cutOff == nil || kept.Hub.Chosen && kept.Total.End.Sub(kept.Total.Start) > time.Hour+time.Minute {
		return kept, nil
	}
	set, err := fromAgents()
	if err != nil || !slices.ContainsFunc(set.Nodes, func(n *snapshot.Node) bool { return n.Err == "" && slices.Contains(cutOff, n.Name) }) {
		return kept, nil //nolint:nilerr // the hub's answer says what is missing
	}
	c.notice("The hub has not heard from %s lately, so this is from the agents, which remember a day at most.", phrase.List(cutOff))
	return set, nil
}

// A lookupID tells a lookup that the hub has shown when an agent replays it. It has no time, which the hub may have corrected.
type lookupID struct {
	pod, name string
	port      uint16
	duration  time.Duration
}

func idOf(l *snapshot.Lookup) lookupID {
	return lookupID{l.Client.Pod, l.Lookup.Name, l.Lookup.Steps[0].Queries[0].Port, l.Lookup.Duration.Truncate(time.Microsecond)}
}

// showExamples shows the lookups that the hub has kept, of the time that the agents have forgotten.
func (t *tracing) showExamples(ctx context.Context) (err error) {
	request := t.request
	if t.Target.Kind == workload.KindNode {
		request.Target = hostTarget
	}
	t.askHub(ctx, t.Target, request, wire.Silence, func(event *wire.Event) bool {
		l := event.Lookup
		if t.hubAnswered = true; l == nil || t.match != nil && !t.match(l.Client) {
			return l != nil
		}
		if len(t.examples) == 0 {
			t.notice("From the hub, which keeps only examples, for the time that the agents have forgotten:")
		}
		t.lookups++
		l.Number, t.examples[idOf(l)] = uint64(t.lookups), true
		err = t.Lookup(l)
		return err == nil
	})
	return err
}

// orFromHub returns the agents' tallies of a trace, which may be nil, or the hub's if the agents have forgotten a part of its period.
func (t *tracing) orFromHub(ctx context.Context, own *snapshot.Set) *snapshot.Set {
	forgot := func(n *snapshot.Node) bool { return !n.Remembers.IsZero() }
	if !t.hubAnswered || len(t.examples) == 0 && !slices.ContainsFunc(own.Nodes, forgot) {
		return own
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*closingTime)
	defer cancel()
	_, scope, _, err := t.scope(ctx, t.Target)
	if err != nil && !errors.Is(err, errNotFound) {
		return own
	}
	request := wire.Request{Window: t.request.Window}
	if !t.request.Now.IsZero() {
		request.Now = time.Now()
	}
	kept := t.summaryFromHub(ctx, request, scope, GatherOptions{Target: t.Target, Timeout: closingTime})
	if kept == nil || len(kept.Clients()) == 0 {
		return own
	}
	t.notice("The agents have forgotten some of that time, so the report is the hub's, on whole workloads.")
	return kept
}
