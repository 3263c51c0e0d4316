package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// NewPodInFull is [NewPod] with the evidence that findings use, which an agent has no room for.
func NewPodInFull(pod *corev1.Pod) *workload.Pod {
	p := NewPod(pod)
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status != corev1.ConditionTrue {
			p.UnreadySince = condition.LastTransitionTime.Time
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		p.Restarts += int(status.RestartCount)
		for _, ended := range []*corev1.ContainerStateTerminated{status.LastTerminationState.Terminated, status.State.Terminated} {
			if ended != nil && ended.ExitCode != 0 && ended.FinishedAt.After(p.Exit.At) {
				p.Exit = workload.Exit{At: ended.FinishedAt.Time, Code: int(ended.ExitCode), Reason: ended.Reason}
			}
		}
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		add := func(field workload.Field, variable, value string) {
			if value != "" {
				p.Settings = append(p.Settings, workload.Setting{Container: c.Name, Field: field, Variable: variable, Value: value})
			}
		}
		add("command", "", strings.Join(c.Command, " "))
		add("args", "", strings.Join(c.Args, " "))
		for _, v := range c.Env {
			add("env", v.Name, v.Value)
		}
	}
	return p
}
