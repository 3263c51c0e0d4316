package client

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// listedKinds have their templates read, which lack what admission adds and are there while no pod is. Any other kind's is that of its newest pod.
var listedKinds = []string{"Deployment", "StatefulSet", "DaemonSet", "CronJob"}

// Template returns a workload's.
func (c *Client) Template(ctx context.Context, ref workload.Ref) (*workload.Template, error) {
	if !slices.Contains(listedKinds, ref.Kind) {
		objects, err := c.newestPods(ctx, ref.Namespace)
		if err != nil {
			return nil, err
		}
		return objects.Template(ref)
	}
	object, err := c.object(ctx, ref)
	if err != nil {
		return nil, err
	}
	return kube.NewTemplate(ref.Kind, object)
}

// Templates returns those of all workloads in a namespace, or in all for "".
func (c *Client) Templates(ctx context.Context, namespace string) (map[workload.Ref]*workload.Template, error) {
	objects, err := c.newestPods(ctx, namespace)
	if err != nil {
		return nil, err
	}
	templates := objects.Templates()
	maps.DeleteFunc(templates, func(ref workload.Ref, _ *workload.Template) bool { return slices.Contains(listedKinds, ref.Kind) })
	for _, kind := range listedKinds {
		resource := kube.Resources[kind]
		err := eachPage(ctx, metav1.ListOptions{}, func(ctx context.Context, options metav1.ListOptions) (string, error) {
			page, err := c.dynamic.Resource(resource).Namespace(namespace).List(ctx, options)
			if err != nil {
				return "", explain(err, "list", resource.Resource, namespace)
			}
			for i := range page.Items {
				t, err := kube.NewTemplate(kind, &page.Items[i])
				if err != nil {
					return "", err
				}
				templates[t.Ref] = t
			}
			return page.GetContinue(), nil
		})
		if err != nil {
			return nil, err
		}
	}
	return templates, nil
}

// newestPods returns that of each workload.
func (c *Client) newestPods(ctx context.Context, namespace string) (*workload.Objects, error) {
	newest := map[workload.Ref]*workload.Pod{}
	err := c.eachPod(ctx, namespace, metav1.ListOptions{}, func(from *corev1.Pod) {
		if pod := kube.NewPod(from); newest[pod.Workload] == nil || newest[pod.Workload].Created.Before(pod.Created) {
			newest[pod.Workload] = pod
		}
	})
	return &workload.Objects{Pods: slices.Collect(maps.Values(newest))}, err
}

// NamespaceLabels returns those of one, or nil if the user may not read them.
func (c *Client) NamespaceLabels(ctx context.Context, name string) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	namespace, err := c.api.Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return namespace.Labels
}
