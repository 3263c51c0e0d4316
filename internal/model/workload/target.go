package workload

import (
	"fmt"
	"strings"
)

// A Target is the clients that a command is about. The zero value is all of them.
type Target struct {
	// Namespace is empty for all.
	Namespace string `json:",omitempty"`
	// Kind and Name are those of a pod, its controller or its workload.
	Kind, Name string `json:",omitempty"`
	// Selector is a label selector.
	Selector string `json:",omitempty"`
	// AnyJob adds all Jobs in the namespace. Their pods do not show whether one was started by hand from a CronJob.
	AnyJob bool `json:",omitempty"`
}

// kinds maps kubectl's names for the usual kinds. Any other kind is matched as typed.
var kinds = map[string]string{
	"po": KindPod, "pod": KindPod,
	"deploy": "Deployment", "deployment": "Deployment",
	"rs": "ReplicaSet", "replicaset": "ReplicaSet",
	"sts": "StatefulSet", "statefulset": "StatefulSet",
	"ds": "DaemonSet", "daemonset": "DaemonSet",
	"job": "Job", "cj": "CronJob", "cronjob": "CronJob",
	"rc": "ReplicationController", "replicationcontroller": "ReplicationController",
	"ro": "Rollout", "rollout": "Rollout",
	"no": KindNode, "node": KindNode, "address": KindAddress,
	"svc": KindService, "service": KindService,
}

// ParseTarget reads POD, TYPE/NAME or NAMESPACE/TYPE/NAME, or nothing, and a label selector.
func ParseTarget(arg, selector string) (Target, error) {
	t := Target{Selector: selector}
	typeAndName := arg
	if strings.Count(arg, "/") == 2 {
		t.Namespace, typeAndName, _ = strings.Cut(arg, "/")
	}
	kind, name, typed := strings.Cut(typeAndName, "/")
	switch {
	case arg == "":
	case selector != "":
		return t, fmt.Errorf("give %q or a selector, not both", arg)
	case reserved(arg).Reserved():
		t.Namespace, t.Kind, t.Name = arg, KindPod, arg
	case !typed:
		t.Kind, t.Name = KindPod, arg
	case kind == "" || name == "" || strings.Contains(name, "/"):
		return t, fmt.Errorf("cannot read %q; write POD, TYPE/NAME or NAMESPACE/TYPE/NAME", arg)
	default:
		kind, _, _ = strings.Cut(strings.ToLower(kind), ".") // deployments.apps
		if t.Kind, t.Name = kinds[kind], name; t.Kind == "" {
			t.Kind = kinds[strings.TrimSuffix(kind, "s")]
		}
		if t.Kind == "" {
			t.Kind = kind
		}
	}
	return t, nil
}

// Reserved reports whether the target is one of the reserved workloads.
func (t Target) Reserved() bool { return reserved(t.Name).Reserved() }

// IsWide reports whether the target is a whole namespace, or all of them.
func (t Target) IsWide() bool { return t.Name == "" && t.Selector == "" }

func (t Target) String() string {
	var what string
	switch {
	case t.Reserved():
		return t.Name
	case t.Name != "":
		what = Ref{Kind: t.Kind, Name: t.Name}.Target()
	case t.Selector != "":
		what = "pods with " + t.Selector
	default:
		what = "pods"
	}
	if t.Namespace != "" && t.Kind != KindNode {
		what += " in namespace " + t.Namespace
	}
	return what
}

// Includes reports whether a client is among the target's, as far as its namespace and name go.
func (t Target) Includes(c *Client) bool {
	return (t.Namespace == "" || t.Namespace == c.Workload.Namespace) &&
		(t.Name == "" || t.Names(c.Workload) || t.Names(c.Controller) || t.namesRun(c) || t.Kind == KindPod && t.Name == c.Pod)
}

// Covers reports whether a workload is sure to be among the target's, by its name alone.
func (t Target) Covers(r Ref) bool {
	return (t.Namespace == "" || t.Namespace == r.Namespace) && t.Selector == "" && (t.Name == "" || t.Names(r))
}

// Names reports whether the target is that of a workload, or of a controller, by name.
func (t Target) Names(r Ref) bool {
	if t.AnyJob && r.Kind == "Job" {
		return true
	}
	if r.Name != t.Name {
		return false
	}
	// An address or "(host)" is typed without a kind, like a pod.
	bare := t.Kind == KindPod && (r.Reserved() || r.Kind == KindAddress)
	return bare || strings.EqualFold(r.Kind, t.Kind) || strings.EqualFold(r.Kind+"s", t.Kind)
}
