package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

const (
	defaultNamespace = "dnsprobe"
	nameLabel        = "app.kubernetes.io/name"
	agentSelector    = nameLabel + "=dnsprobe"
	agentContainer   = "agent"
)

// An Agent is the dnsprobe pod of one node. A node that has none has an Agent that is not ready.
type Agent struct {
	Node, Namespace, Pod string
	Ready                bool
	// Unscheduled is the scheduler's reason, if the pod is meant for the node and has no place there.
	Unscheduled string
	// container is set for the hub, and with socket for an agent in an ephemeral container.
	container, socket string
}

func (a Agent) notReady() error {
	switch {
	case a.Unscheduled != "":
		return fmt.Errorf("the agent for node %s is Pending (%s); if the node is full, make room, or give the agents a priorityClassName that may pre-empt", a.Node, a.Unscheduled)
	case a.Namespace == "":
		return fmt.Errorf("no ready agent on node %s; whoever runs dnsprobe should check its pods, and the DaemonSet's nodeSelector and tolerations", a.Node)
	case a.Pod == "":
		return fmt.Errorf("no ready agent on node %s, which the DaemonSet does not select; check its nodeSelector, affinity and tolerations", a.Node)
	}
	return fmt.Errorf("no ready agent on node %s; see kubectl -n %s describe pod %s", a.Node, a.Namespace, a.Pod)
}

// agents returns the agents by node, and learns their namespace on the way.
func (c *Client) agents(ctx context.Context) (map[string]Agent, error) {
	if c.namespace != "" {
		agents, err := c.listAgents(ctx, c.namespace, "")
		if err == nil && len(agents) == 0 {
			err = fmt.Errorf("dnsprobe is not installed in namespace %s; leave --agent-namespace out to look in all of them", c.namespace)
		}
		return byNode(agents), err
	}

	agents, err := c.listAgents(ctx, defaultNamespace, "")
	var denied *PermissionError
	if len(agents) == 0 && (err == nil || errors.As(err, &denied)) {
		var everywhere error
		if agents, everywhere = c.listAgents(ctx, metav1.NamespaceAll, ""); everywhere == nil {
			err = nil
		}
	}
	if err != nil {
		return nil, err
	}
	namespaces := map[string]bool{}
	for _, agent := range agents {
		namespaces[agent.Namespace] = true
	}
	switch found := slices.Sorted(maps.Keys(namespaces)); len(found) {
	case 0:
		return nil, errors.New("dnsprobe is not installed; follow its README to install it, or name its namespace with --agent-namespace")
	case 1:
		if c.namespace = found[0]; c.namespace != defaultNamespace {
			c.notice("Using the agents in namespace %s.", c.namespace)
		}
		return byNode(agents), nil
	default:
		return nil, fmt.Errorf("dnsprobe is installed in the namespaces %s; choose one with --agent-namespace", strings.Join(found, ", "))
	}
}

// agentOn returns a node's agent, which is not ready if there is none.
func (c *Client) agentOn(ctx context.Context, node string) (Agent, error) {
	switch {
	case c.ephemeral != nil:
		return *c.ephemeral, nil
	case c.gateway != "":
		return Agent{Node: node, Ready: true}, nil // the gateway says if it is not
	}
	agents, err := c.listAgents(ctx, c.namespace, fields.OneTermEqualSelector("spec.nodeName", node).String())
	return c.pick(byNode(agents), node), err
}

func (c *Client) pick(agents map[string]Agent, node string) Agent {
	if agent, ok := agents[node]; ok {
		return agent
	}
	return Agent{Node: node, Namespace: c.namespace}
}

func (c *Client) listAgents(ctx context.Context, namespace, fieldSelector string) (agents []Agent, err error) {
	err = c.eachPod(ctx, namespace, metav1.ListOptions{LabelSelector: agentSelector, FieldSelector: fieldSelector}, func(pod *corev1.Pod) {
		agents = appendAgent(agents, pod)
	})
	return agents, err
}

func appendAgent(agents []Agent, pod *corev1.Pod) []Agent {
	agent := Agent{Node: intendedNode(pod), Namespace: pod.Namespace, Pod: pod.Name}
	if owner := metav1.GetControllerOfNoCopy(pod); owner == nil || owner.Kind != "DaemonSet" || agent.Node == "" {
		return agents
	}
	agent.readState(pod)
	return append(agents, agent)
}

func (a *Agent) readState(pod *corev1.Pod) {
	for _, c := range pod.Status.Conditions {
		switch {
		case c.Type == corev1.PodReady:
			a.Ready = c.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
		case c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse:
			reasons, _, _ := strings.Cut(c.Message, ". ") // the rest is about pre-emption
			a.Unscheduled = cmp.Or(reasons, c.Reason)
		}
	}
}

// intendedNode also knows that of a pod that is Pending: the DaemonSet's controller ties each to its node by affinity.
func intendedNode(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

func byNode(agents []Agent) map[string]Agent {
	nodes := map[string]Agent{}
	for _, agent := range agents {
		if !nodes[agent.Node].Ready {
			nodes[agent.Node] = agent
		}
	}
	return nodes
}
