// Package workload says who used an address at some time: which pod, of which
// workload, with which resolver settings. It learns that from a watch on one
// node's pods, or from a file that kubectl wrote.
package workload

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// owners returns a pod's workload and its direct controller. It goes by the
// names that controllers give, so that the agent needs no right to read them.
func owners(pod *corev1.Pod) (workload, controller Ref) {
	workload, controller = controllers(pod)
	// A label does not overrule a controller that outlives its pods.
	if series, ok := seriesOf(pod.Namespace, pod.Labels); ok && TemplatePath(workload.Kind) == nil {
		return series, controller
	}
	return workload, controller
}

func controllers(pod *corev1.Pod) (workload, controller Ref) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if _, static := pod.Annotations[corev1.MirrorPodAnnotationKey]; static {
		workload = Ref{pod.Namespace, KindPod, strings.TrimSuffix(pod.Name, "-"+pod.Spec.NodeName)}
		return workload, workload
	}
	if owner == nil {
		workload = Ref{pod.Namespace, KindPod, cmp.Or(strings.TrimRight(pod.GenerateName, "-."), pod.Name)}
		return workload, workload
	}

	controller = Ref{pod.Namespace, owner.Kind, owner.Name}
	switch owner.Kind {
	case "ReplicaSet":
		if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels["rollouts-pod-template-hash"]); ok {
			return Ref{pod.Namespace, "Rollout", name}, controller
		}
		if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
			return Ref{pod.Namespace, "Deployment", name}, controller
		}
	case "Job":
		if name, ok := cronJobOf(owner.Name, pod.CreationTimestamp.Time); ok {
			return Ref{pod.Namespace, "CronJob", name}, controller
		}
	}
	return controller, controller
}

// cronJobOf recognises the name of a CronJob's Job, which ends in its scheduled
// time in Unix minutes. A date or a build number is not near the pod's creation.
func cronJobOf(job string, created time.Time) (string, bool) {
	i := strings.LastIndexByte(job, '-')
	minutes, err := strconv.ParseUint(job[i+1:], 10, 32)
	if i <= 0 || err != nil {
		return "", false
	}
	late := created.Sub(time.Unix(int64(minutes)*60, 0))
	return job[:i], late > -time.Hour && late < 31*24*time.Hour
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
