package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"path"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

var errNeedsClusterRights = errors.New("permission denied: -A, node/NAME and the host network show every namespace, and need cluster-wide rights; " +
	"give your own namespace with -n")

// agentsFor returns the agents by node, and chooses the way to them: the gateway if that will serve the target, and else pods/exec.
func (c *Client) agentsFor(ctx context.Context, target workload.Target) (map[string]Agent, error) {
	if c.ephemeral != nil {
		return map[string]Agent{c.ephemeral.Node: *c.ephemeral}, nil
	}
	if c.namespace != "" {
		return c.agents(ctx)
	}
	agents, refusal := c.tryGateway(ctx, target)
	if agents != nil {
		return agents, nil
	}
	agents, err := c.agents(ctx)
	switch {
	case !fatal(err):
	case apierrors.IsServiceUnavailable(refusal):
		err = errors.New("dnsprobe's gateway is unavailable; ask an administrator to look at the APIService " + wire.APIVersion + "." + wire.APIGroup)
	case !confinable(target) && c.hasGateway(ctx):
		err = &refusedError{errNeedsClusterRights}
	}
	return agents, err
}

func confinable(target workload.Target) bool {
	return target.Namespace != "" && target.Kind != workload.KindNode && !target.Reserved()
}

// tryGateway takes that way if it will serve the target, and returns its agents. Otherwise it returns why not.
func (c *Client) tryGateway(ctx context.Context, target workload.Target) (agents map[string]Agent, refusal error) {
	// Whoever may see everything is not confined, and gets the names that a tenant does not.
	namespaces := []string{metav1.NamespaceAll}
	if confinable(target) {
		namespaces = append(namespaces, target.Namespace)
	}
	for _, namespace := range namespaces {
		if agents, refusal = c.gatewayAgents(ctx, namespace); refusal == nil {
			c.dial, c.confined = c.dialGateway, namespace != metav1.NamespaceAll
			return agents, nil
		}
		if !apierrors.IsForbidden(refusal) {
			break
		}
	}
	c.gateway, c.dial = "", c.exec
	return nil, refusal
}

// A refusedError is a lack of rights that has its own remedy.
type refusedError struct{ error }

// NeedsClusterRights reports whether an error is for asking the gateway about more than one's own namespace.
func NeedsClusterRights(err error) bool {
	refused, ok := errors.AsType[*refusedError](err)
	return ok && errors.Is(refused.error, errNeedsClusterRights)
}

// hasGateway asks for discovery, which anyone may. The API server refuses a resource before it looks whether there is one.
func (c *Client) hasGateway(ctx context.Context) bool {
	return c.api.Core.Get().AbsPath(wire.APIPath).Timeout(requestTimeout).Do(ctx).Error() == nil
}

// gatewayAgents tries the gateway's route for a namespace, or for all. Someone who may read everything can list the agents there, and still not ask them.
func (c *Client) gatewayAgents(ctx context.Context, namespace string) (map[string]Agent, error) {
	if c.gateway = path.Join(wire.APIPath, wire.APIResource); namespace != metav1.NamespaceAll {
		c.gateway = path.Join(wire.APIPath, "namespaces", namespace, wire.APIResource)
	}
	body, err := c.api.Core.Get().AbsPath(c.gateway).Timeout(requestTimeout).MaxRetries(0).Do(ctx).Raw()
	if err != nil {
		return nil, err
	}
	if !c.may(ctx, authorizationv1.ResourceAttributes{Verb: "create", Group: wire.APIGroup, Resource: wire.APIResource, Subresource: wire.APISubresource, Namespace: namespace}) {
		return nil, apierrors.NewForbidden(schema.GroupResource{Group: wire.APIGroup, Resource: wire.APIResource}, "", errors.New("they may be listed, and not asked"))
	}
	var list wire.AgentList
	err = json.Unmarshal(body, &list)
	agents := map[string]Agent{}
	for _, item := range list.Items {
		agents[item.Metadata.Name] = Agent{Node: item.Metadata.Name, Ready: item.Ready, Unscheduled: item.Unscheduled}
	}
	if c.gatewayHub = nil; list.Hub != nil {
		c.gatewayHub = &Agent{Node: wire.HubName, Ready: list.Hub.Ready, Unscheduled: list.Hub.Unscheduled}
	}
	return agents, err
}

// dialGateway returns a stream whose first line becomes the body of a request. The gateway keeps the agent alive itself.
func (c *Client) dialGateway(ctx context.Context, agent Agent) (io.ReadWriteCloser, error) {
	return &gatewayStream{sent: make(chan []byte, 1), done: ctx.Done(), open: func(request []byte) (io.ReadCloser, error) {
		events, err := c.api.Core.Post().AbsPath(c.gateway, agent.Node, wire.APISubresource).
			SetHeader("Content-Type", "application/json").Body(request).MaxRetries(0).Stream(ctx)
		if apierrors.IsForbidden(err) {
			return nil, &refusedError{err}
		}
		return events, err
	}}, nil
}

// A gatewayStream ends with the context of its dialling.
type gatewayStream struct {
	sent   chan []byte
	done   <-chan struct{}
	open   func(request []byte) (io.ReadCloser, error)
	events io.ReadCloser
}

func (s *gatewayStream) Write(p []byte) (int, error) {
	select {
	case s.sent <- bytes.Clone(p):
	default:
	}
	return len(p), nil
}

func (s *gatewayStream) Read(p []byte) (n int, err error) {
	if s.events == nil {
		select {
		case request := <-s.sent:
			if s.events, err = s.open(request); err != nil {
				return 0, err
			}
		case <-s.done:
			return 0, io.ErrClosedPipe
		}
	}
	return s.events.Read(p)
}

func (s *gatewayStream) Close() error { return nil }
