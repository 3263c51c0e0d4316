package kube

import (
	"net/netip"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// NewPod describes a pod.
func NewPod(pod *corev1.Pod) *workload.Pod {
	p := &workload.Pod{
		Client: workload.Client{
			Key: keyOf(pod), Pod: pod.Name, Labels: pod.Labels, Started: pod.CreationTimestamp.Time, HostNetwork: pod.Spec.HostNetwork, Mesh: meshed(pod),
		},
		Node: pod.Spec.NodeName, Addrs: podAddrs(pod),
		DNSPolicy: workload.DNSPolicy(pod.Spec.DNSPolicy), DNSConfig: newDNSConfig(pod.Spec.DNSConfig),
		Created: pod.CreationTimestamp.Time, Terminating: pod.DeletionTimestamp != nil,
	}
	p.Workload, p.Controller = owners(pod)
	if len(p.Addrs) == 0 {
		p.Addrs = annotatedAddrs(pod.Annotations)
		p.Claimed = len(p.Addrs) > 0
	}
	p.HostIP, _ = netip.ParseAddr(pod.Status.HostIP)
	if pod.Status.StartTime != nil {
		p.Started = pod.Status.StartTime.Time
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if running := status.State.Running; running != nil && running.StartedAt.After(p.ContainerStarted) {
			p.ContainerStarted = running.StartedAt.Time
		}
	}
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		p.Finished = finishTime(pod)
	}
	return p
}

// newDNSConfig describes one, which may be nil.
func newDNSConfig(from *corev1.PodDNSConfig) *workload.DNSConfig {
	if from == nil {
		return nil
	}
	config := &workload.DNSConfig{Nameservers: from.Nameservers, Searches: from.Searches}
	for _, option := range from.Options {
		config.Options = append(config.Options, workload.DNSOption(option))
	}
	return config
}

// keyOf also serves for files that were written by hand, which have no UIDs.
func keyOf(pod *corev1.Pod) workload.ClientKey {
	if pod.UID == "" {
		return workload.ClientKey{ID: pod.Namespace + "/" + pod.Name}
	}
	return workload.ClientKey{ID: string(pod.UID)}
}

// meshed recognises the meshes whose proxies can answer DNS: Istio, Kuma and Consul.
func meshed(pod *corev1.Pod) bool {
	isProxy := func(c corev1.Container) bool {
		return c.Name == "istio-proxy" && slices.ContainsFunc(c.Env, capturesDNS) || c.Name == "kuma-sidecar" || c.Name == "consul-dataplane"
	}
	return pod.Annotations["ambient.istio.io/redirection"] == "enabled" ||
		slices.ContainsFunc(pod.Spec.Containers, isProxy) || slices.ContainsFunc(pod.Spec.InitContainers, isProxy)
}

// capturesDNS recognises the setting without which Istio's sidecar leaves DNS alone. One whose value comes from elsewhere may be on.
func capturesDNS(v corev1.EnvVar) bool {
	on, _ := strconv.ParseBool(v.Value)
	return v.Name == "ISTIO_META_DNS_CAPTURE" && (on || v.ValueFrom != nil)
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
	if at.IsZero() {
		return time.Unix(0, 0)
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

// FirstRun returns the earliest time at which a pod can have made a lookup, or zero if none of its containers has run.
func FirstRun(pod *corev1.Pod) (first time.Time) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		var at time.Time
		switch state := status.State; {
		case status.RestartCount > 0 && pod.Status.StartTime != nil:
			at = pod.Status.StartTime.Time
		case state.Running != nil:
			at = state.Running.StartedAt.Time
		case state.Terminated != nil:
			at = state.Terminated.StartedAt.Time
		}
		if first.IsZero() || !at.IsZero() && at.Before(first) {
			first = at
		}
	}
	return first
}
