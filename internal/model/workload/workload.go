// Package workload names who makes lookups: pods and their workloads, the targets that select them, and
// what dnsprobe uses of a cluster's other objects.
package workload

import (
	"cmp"
	"strings"
)

// A Ref names a workload.
type Ref struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
}

// The reserved workloads. No object can have such a name.
var (
	// Host is the node's own network namespace, host-network pods included.
	Host = reserved("(host)")
	// Unknown is every other client that is no known pod.
	Unknown = reserved("(unknown)")
	// Other is whatever passes a cap.
	Other = reserved("(other)")
)

func reserved(word string) Ref { return Ref{word, word, word} }

// Kinds that are not those of a controller.
const (
	KindPod     = "Pod"
	KindAddress = "Address"
	KindNode    = "Node"
	KindService = "Service"
)

// Reserved reports whether r is one of the reserved workloads.
func (r Ref) Reserved() bool { return r == Host || r == Unknown || r == Other }

// String returns namespace/kind/name, or the name alone if r is no object.
func (r Ref) String() string {
	if r.Reserved() || r.Kind == KindAddress {
		return r.Name
	}
	return r.Namespace + "/" + r.Target()
}

// Target returns r as kubectl and dnsprobe take it on the command line.
func (r Ref) Target() string { return strings.ToLower(r.Kind) + "/" + r.Name }

// Compare orders workloads by namespace, name and kind.
func (r Ref) Compare(o Ref) int {
	return cmp.Or(cmp.Compare(r.Namespace, o.Namespace), cmp.Compare(r.Name, o.Name), cmp.Compare(r.Kind, o.Kind))
}

// TemplatePath returns where a kind of workload keeps its pods' spec, or nil if that cannot be changed.
func TemplatePath(kind string) []string {
	switch kind {
	case "CronJob":
		return []string{"spec", "jobTemplate", "spec", "template", "spec"}
	case "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Rollout":
		return []string{"spec", "template", "spec"}
	}
	return nil
}
