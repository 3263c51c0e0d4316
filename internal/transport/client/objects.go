package client

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// Objects returns what findings can use: Services, EndpointSlices and
// host-network pods. A user who may not list them everywhere gets those of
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

// AddHostNetworkPods adds one pod of each host-network workload, if the user may list them.
func (c *Client) AddHostNetworkPods(ctx context.Context, objects *workload.Objects) {
	seen := map[workload.Ref]bool{}
	// They only add candidates to one finding, which stands without them.
	_ = c.eachPod(ctx, metav1.NamespaceAll, metav1.ListOptions{FieldSelector: "spec.hostNetwork=true"}, func(pod *corev1.Pod) {
		if info := kube.NewPod(pod); !seen[info.Workload] {
			objects.Pods, seen[info.Workload] = append(objects.Pods, info), true
		}
	})
}
