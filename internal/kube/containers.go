package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Containers is what leads from a cgroup's path to a pod's containers.
type Containers struct {
	// Pod is the ID in the path.
	Pod string
	// Names holds those of its containers by their IDs, and Sole that of the only one if it has no other.
	Names map[string]string
	Sole  string
}

// NewContainers returns a pod's.
func NewContainers(pod *corev1.Pod) Containers {
	c := Containers{Pod: string(pod.UID), Names: map[string]string{}}
	// A static pod has its kubelet's hash. Anyone can write the annotation, so it must not pass for a UID.
	if hash := pod.Annotations[corev1.MirrorPodAnnotationKey]; hash != "" && !strings.Contains(hash, "-") {
		c.Pod = hash
	}
	if spec := &pod.Spec; len(spec.Containers) == 1 && len(spec.InitContainers)+len(spec.EphemeralContainers) == 0 {
		c.Sole = spec.Containers[0].Name
	}
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses) {
		ids := []string{s.ContainerID}
		if last := s.LastTerminationState.Terminated; last != nil {
			ids = append(ids, last.ContainerID)
		}
		for _, id := range ids {
			if _, id, ok := strings.Cut(id, "://"); ok {
				c.Names[id] = s.Name
			}
		}
	}
	return c
}
