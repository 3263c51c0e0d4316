package workload

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A Client is a pod, or a stand-in for what is none. It never changes.
type Client struct {
	Workload Ref
	// Controller is the pod's direct owner, such as a ReplicaSet.
	Controller Ref               `json:"-"`
	Pod        string            `json:",omitempty"`
	Labels     map[string]string `json:"-"`
	Started    time.Time         `json:",omitzero"`
	// Mesh reports a service mesh's proxy, which may answer inside the pod.
	Mesh bool `json:",omitempty"`

	settings *analyze.Settings
}

// ClientOf returns the client of a lookup whose analyzer was given a [Directory.Identify].
func ClientOf(l *analyze.Lookup) *Client {
	if c, ok := l.Owner.(*Client); ok {
		return c
	}
	return &Client{Workload: Unknown}
}

// NewClient describes a pod.
func NewClient(pod *corev1.Pod, defaults Defaults) *Client {
	c := &Client{Pod: pod.Name, Labels: pod.Labels, Mesh: meshed(pod), settings: defaults.podSettings(pod)}
	c.Workload, c.Controller = owners(pod)
	if c.Started = pod.CreationTimestamp.Time; pod.Status.StartTime != nil {
		c.Started = pod.Status.StartTime.Time
	}
	return c
}

// Settings returns the resolver settings that the pod's spec gives it, or nil.
func (c *Client) Settings() *analyze.Settings { return c.settings }

// meshed recognises the meshes whose proxies can answer DNS: Istio, Kuma and Consul.
func meshed(pod *corev1.Pod) bool {
	isProxy := func(c corev1.Container) bool {
		return c.Name == "istio-proxy" || c.Name == "kuma-sidecar" || c.Name == "consul-dataplane"
	}
	return pod.Annotations["ambient.istio.io/redirection"] == "enabled" ||
		slices.ContainsFunc(pod.Spec.Containers, isProxy) || slices.ContainsFunc(pod.Spec.InitContainers, isProxy)
}

// Finished reports whether a pod has run to its end.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// finishTime returns when the last container of a finished pod ended, to the second below.
func finishTime(pod *corev1.Pod) time.Time {
	at := pod.CreationTimestamp.Time
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if ended := status.State.Terminated; ended != nil && ended.FinishedAt.After(at) {
			at = ended.FinishedAt.Time
		}
	}
	if at.Equal(pod.CreationTimestamp.Time) { // evicted, say
		for _, condition := range pod.Status.Conditions {
			if condition.LastTransitionTime.After(at) {
				at = condition.LastTransitionTime.Time
			}
		}
	}
	return at
}

func podAddrs(pod *corev1.Pod) []netip.Addr {
	texts := []string{pod.Status.PodIP}
	for _, ip := range pod.Status.PodIPs {
		texts = append(texts, ip.IP)
	}
	return parseAddrs(texts)
}

func parseAddrs(texts []string) (addrs []netip.Addr) {
	for _, text := range texts {
		if addr, err := netip.ParseAddr(text); err == nil && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}
