package workload

import "time"

// A ClientKey says which client is which. A pod keeps its key whatever else changes.
type ClientKey struct {
	// ID is a pod's UID, an address, or the name of a reserved workload.
	ID string
	// Container is as in [Client].
	Container string `json:",omitempty"`
}

// A Client is a pod or one of its containers, or a stand-in for what is none. It never changes: a pod that does gets a new one.
type Client struct {
	Key      ClientKey `json:",omitzero"`
	Workload Ref
	// Controller is the pod's direct owner, such as a ReplicaSet.
	Controller Ref               `json:"-"`
	Pod        string            `json:",omitempty"`
	Labels     map[string]string `json:"-"`
	Started    time.Time         `json:",omitzero"`
	// Container is the name of one, where the agent can tell them apart.
	Container   string `json:",omitempty"`
	HostNetwork bool   `json:",omitempty"`
	// Mesh reports a service mesh's proxy, which may answer inside the pod unseen.
	Mesh bool `json:",omitempty"`
}

// String returns the client as a target.
func (c *Client) String() string {
	if c.Pod == "" {
		return c.Workload.String()
	}
	return Ref{c.Workload.Namespace, KindPod, c.Pod}.String()
}

// A Presence is a workload's running pods on a node.
type Presence struct {
	Workload Ref
	Pods     int
	// Since is when the oldest of them started.
	Since time.Time `json:",omitzero"`
	// Unattributed is when one of them last made a lookup that went to [Unknown], before its address was published.
	Unattributed time.Time `json:",omitzero"`
	// Mesh is as in [Client].
	Mesh bool `json:",omitempty"`
}
