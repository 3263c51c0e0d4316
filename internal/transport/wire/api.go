package wire

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The gateway serves this protocol as an aggregated API. Under a namespace, it is confined to that:
//
//	GET  /apis/GROUP/VERSION[/namespaces/NAME]/agents             an AgentList
//	POST /apis/GROUP/VERSION[/namespaces/NAME]/agents/NODE/proxy  a Request, answered by Events
//
// The API server lets a subresource called proxy run for longer than a minute.
const (
	APIGroup       = "dnsprobe.github.io"
	APIVersion     = "v1alpha1"
	APIPath        = "/apis/" + APIGroup + "/" + APIVersion
	APIResource    = "agents"
	APISubresource = "proxy"
	// HubName stands for the hub where a node's name would. No node can have it.
	HubName = "_hub"
)

// An AgentList says which nodes have an agent.
type AgentList struct {
	metav1.TypeMeta `json:",inline"`
	Items           []AgentItem `json:"items"`
	// Hub is there if one is installed.
	Hub *AgentItem `json:"hub,omitempty"`
}

// An AgentItem is named after its node.
type AgentItem struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Ready    bool              `json:"ready"`
	// Unscheduled says why its pod is Pending, if it is.
	Unscheduled string `json:"unscheduled,omitempty"`
}
