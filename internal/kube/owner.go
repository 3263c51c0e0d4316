package kube

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// owners returns a pod's workload and its direct controller. It goes by the
// names that controllers give, so that the agent needs no right to read them.
func owners(pod *corev1.Pod) (owning, controller workload.Ref) {
	owning, controller = controllers(pod)
	// A label does not overrule a controller that outlives its pods.
	if series, ok := workload.SeriesOf(pod.Namespace, pod.Labels); ok && workload.TemplatePath(owning.Kind) == nil {
		return series, controller
	}
	return owning, controller
}

func controllers(pod *corev1.Pod) (owning, controller workload.Ref) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if _, static := pod.Annotations[corev1.MirrorPodAnnotationKey]; static {
		owning = workload.Ref{Namespace: pod.Namespace, Kind: workload.KindPod, Name: strings.TrimSuffix(pod.Name, "-"+pod.Spec.NodeName)}
		return owning, owning
	}
	if owner == nil {
		owning = workload.Ref{Namespace: pod.Namespace, Kind: workload.KindPod, Name: cmp.Or(strings.TrimRight(pod.GenerateName, "-."), pod.Name)}
		return owning, owning
	}

	controller = workload.Ref{Namespace: pod.Namespace, Kind: owner.Kind, Name: owner.Name}
	switch owner.Kind {
	case "ReplicaSet":
		if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels["rollouts-pod-template-hash"]); ok {
			return workload.Ref{Namespace: pod.Namespace, Kind: "Rollout", Name: name}, controller
		}
		if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
			return workload.Ref{Namespace: pod.Namespace, Kind: "Deployment", Name: name}, controller
		}
	case "Job":
		if name, ok := cronJobOf(owner.Name, pod.CreationTimestamp.Time); ok {
			return workload.Ref{Namespace: pod.Namespace, Kind: "CronJob", Name: name}, controller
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

// Resources are the kinds of workload that can be looked up. Others are known only by their pods.
var Resources = map[string]schema.GroupVersionResource{
	"Deployment":  {Group: "apps", Version: "v1", Resource: "deployments"},
	"StatefulSet": {Group: "apps", Version: "v1", Resource: "statefulsets"},
	"DaemonSet":   {Group: "apps", Version: "v1", Resource: "daemonsets"},
	"ReplicaSet":  {Group: "apps", Version: "v1", Resource: "replicasets"},
	"Job":         {Group: "batch", Version: "v1", Resource: "jobs"},
	"CronJob":     {Group: "batch", Version: "v1", Resource: "cronjobs"},
}
