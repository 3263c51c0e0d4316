package cluster

import (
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
	agentSelector    = "app.kubernetes.io/name=dnsprobe"
	agentContainer   = "agent"
)

// An Agent is the dnsprobe pod of one node.
type Agent struct {
	Node, Namespace, Pod string
	Ready                bool
	// bystander is set if the target has no pod on the node now.
	bystander bool
	// container and socket are set for a guest.
	container, socket string
}

// bystanders returns the ready agents of all other nodes, where the target's
// earlier pods may have run, if the cluster is small enough to ask them all.
func bystanders(installed map[string]Agent, nodes []string) (others []Agent) {
	if len(installed) > maxStreams {
		return nil
	}
	for _, node := range slices.Sorted(maps.Keys(installed)) {
		if agent := installed[node]; agent.Ready && !slices.Contains(nodes, node) {
			agent.bystander = true
			others = append(others, agent)
		}
	}
	return others
}

func (a Agent) notReady() error {
	if a.Namespace == "" {
		return fmt.Errorf("no ready agent on node %s; ask whoever runs dnsprobe", a.Node)
	}
	return fmt.Errorf("no ready agent on node %s; see kubectl -n %s get pods -o wide, and the DaemonSet's tolerations", a.Node, a.Namespace)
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
		return nil, errors.New("dnsprobe is not installed; install it with kubectl apply -k deploy/daemonset, or name its namespace with --agent-namespace")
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
	case c.guest != nil:
		return *c.guest, nil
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
	if owner := metav1.GetControllerOfNoCopy(pod); owner == nil || owner.Kind != "DaemonSet" || pod.Spec.NodeName == "" {
		return agents
	}
	ready := pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	return append(agents, Agent{Node: pod.Spec.NodeName, Namespace: pod.Namespace, Pod: pod.Name, Ready: ready})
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
