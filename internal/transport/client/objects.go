package client

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// Objects returns what findings can use: Services and EndpointSlices.
// A user who may not list them everywhere gets those of
// namespace, or none, and the findings are then less specific.
func (c *Client) Objects(ctx context.Context, namespace string) *workload.Objects {
	objects := &workload.Objects{}
	fetch := func(resource string, list func(ctx context.Context, namespace string, options metav1.ListOptions) (string, error)) {
		in := func(namespace string) error {
			return eachPage(ctx, metav1.ListOptions{}, func(ctx context.Context, options metav1.ListOptions) (string, error) {
				return list(ctx, namespace, options)
			})
		}
		if c.confined || c.ephemeral != nil {
			_ = in(namespace) // findings stand without them
			return
		}
		err := in(metav1.NamespaceAll)
		if err != nil {
			c.notice("Findings may be less specific: %v.", explain(err, "list", resource, ""))
		}
		if apierrors.IsForbidden(err) && namespace != "" {
			_ = in(namespace) // the notice covers this too
		}
	}
	fetch("services", func(ctx context.Context, namespace string, options metav1.ListOptions) (string, error) {
		page, err := c.api.Services(namespace).List(ctx, options)
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			objects.Services = append(objects.Services, kube.NewService(&page.Items[i]))
		}
		return page.Continue, nil
	})
	fetch("endpointslices", func(ctx context.Context, namespace string, options metav1.ListOptions) (string, error) {
		page, err := c.api.EndpointSlices(namespace).List(ctx, options)
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			objects.Endpoints = append(objects.Endpoints, kube.NewEndpoints(&page.Items[i]))
		}
		return page.Continue, nil
	})
	return objects
}

// AddPods adds those whose state can explain a set's trouble, as far as the user may list them: the pods
// of workloads with names that fail, of cluster DNS, and one of each workload on the host network.
func (c *Client) AddPods(ctx context.Context, objects *workload.Objects, set *snapshot.Set) {
	// From so many namespaces on, one list of all pods costs the API server less than a list for each.
	const maxNamespaces = 16
	list := func(namespace string, options metav1.ListOptions, keep func(*workload.Pod) bool) {
		_ = c.eachPod(ctx, namespace, options, func(pod *corev1.Pod) {
			if info := kube.NewPodInFull(pod); keep(info) {
				objects.Pods = append(objects.Pods, info)
			}
		})
	}
	failing := map[string]bool{}
	for _, w := range set.Total.Workloads {
		if _, last := w.Seen.Of(tally.OnlyIPv6); !w.Ref.Reserved() && (w.Outcomes[analyze.NotFound] > 0 || !last.IsZero()) {
			failing[w.Ref.Namespace] = true
		}
	}
	namespaces := slices.Sorted(maps.Keys(failing))
	if len(namespaces) > maxNamespaces && !c.confined {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		seen := map[workload.Ref]bool{}
		list(namespace, metav1.ListOptions{}, func(pod *workload.Pod) bool {
			w, first := set.Total.Workload(pod.Workload), !seen[pod.Workload]
			seen[pod.Workload] = true
			return w != nil && (first || !pod.UnreadySince.IsZero())
		})
	}
	for _, service := range objects.Services {
		if target, err := service.Pods(); service.DNS && err == nil {
			list(target.Namespace, metav1.ListOptions{LabelSelector: target.Selector}, func(*workload.Pod) bool { return true })
		}
	}
	if set.Total.Workload(workload.Host) != nil {
		seen := map[workload.Ref]bool{}
		list(metav1.NamespaceAll, metav1.ListOptions{FieldSelector: "spec.hostNetwork=true"}, func(pod *workload.Pod) (first bool) {
			first, seen[pod.Workload] = !seen[pod.Workload], true
			return first
		})
	}
}
