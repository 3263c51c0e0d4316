package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

const pageSize = 500

// eachPage calls list until it returns no token to continue with.
func eachPage(ctx context.Context, options metav1.ListOptions, list func(context.Context, metav1.ListOptions) (string, error)) (err error) {
	for options.Limit = pageSize; ; {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		options.Continue, err = list(ctx, options)
		if cancel(); err != nil || options.Continue == "" {
			return err
		}
	}
}

func (c *Client) eachPod(ctx context.Context, namespace string, options metav1.ListOptions, visit func(*corev1.Pod)) error {
	return eachPage(ctx, options, func(ctx context.Context, options metav1.ListOptions) (string, error) {
		page, err := c.api.Pods(namespace).List(ctx, options)
		if err != nil {
			return "", explain(err, "list", "pods", namespace)
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		return page.Continue, nil
	})
}

func (c *Client) pods(ctx context.Context, target workload.Target) (pods []*workload.Pod, err error) {
	match, err := c.matcher(ctx, target)
	if err != nil {
		return nil, err
	}
	err = c.eachPod(ctx, target.Namespace, metav1.ListOptions{LabelSelector: target.Selector}, func(pod *corev1.Pod) {
		if info := kube.NewPod(pod); match(&info.Client) {
			pods = append(pods, info)
		}
	})
	return pods, err
}

// CheckNamespace returns an error if a namespace is known not to exist.
func (c *Client) CheckNamespace(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if _, err := c.api.Namespaces().Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		return fmt.Errorf("namespace %s: %w; check the name with kubectl get namespaces", name, errNotFound)
	}
	return nil // the next request meets any other error, and has a remedy for it
}

// Service returns one, or nil if there is none.
func (c *Client) Service(ctx context.Context, namespace, name string) (*workload.Service, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The reader's role may list them, and not get them.
	list, err := c.api.Services(namespace).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
	if err != nil || len(list.Items) == 0 {
		return nil, explain(err, "list", "services", namespace)
	}
	return kube.NewService(&list.Items[0]), nil
}

// PodNames returns the names of a namespace's pods, for completion.
func (c *Client) PodNames(ctx context.Context, namespace string) (names []string, err error) {
	err = c.eachPod(ctx, namespace, metav1.ListOptions{}, func(pod *corev1.Pod) { names = append(names, pod.Name) })
	return names, err
}

// errNotFound is wrapped by the error for a target that does not exist.
var errNotFound = errors.New("not found")

func notFound(target workload.Target) error {
	return fmt.Errorf("%s: %w; check the name with kubectl get, and give the namespace with -n", target, errNotFound)
}

// checkExists is for a named target that has no pods now.
func (c *Client) checkExists(ctx context.Context, target workload.Target) error {
	if _, known := kube.Resources[target.Kind]; !known || target.Namespace == "" {
		return notFound(target)
	}
	_, err := c.object(ctx, workload.Ref{Namespace: target.Namespace, Kind: target.Kind, Name: target.Name})
	if apierrors.IsNotFound(err) {
		return notFound(target)
	}
	return err
}

func (c *Client) object(ctx context.Context, ref workload.Ref) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resource := kube.Resources[ref.Kind]
	object, err := c.dynamic.Resource(resource).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	return object, explain(err, "get", resource.Resource, ref.Namespace)
}

func nodesOf(pods []*workload.Pod) (nodes []string) {
	for _, pod := range pods {
		if pod.Node != "" {
			nodes = append(nodes, pod.Node)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func notScheduled(target workload.Target) error {
	return fmt.Errorf("%s is not scheduled on a node yet; see why with kubectl describe, and try again when it is", target)
}
