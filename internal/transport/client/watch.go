package client

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// watchPods sends the target's pods whenever they change, until ctx ends.
func (c *Client) watchPods(ctx context.Context, target workload.Target, changes chan<- []*workload.Pod) {
	match, err := c.matcher(ctx, target)
	if err != nil {
		return // the first list would have failed too
	}
	pods := c.api.Pods(target.Namespace)
	narrow := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector = target.Selector
		return options
	}
	changed := make(chan struct{}, 1)
	signal := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &corev1.Pod{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (apiruntime.Object, error) {
				return pods.List(ctx, narrow(options))
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return pods.Watch(ctx, narrow(options))
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: signal, DeleteFunc: signal, UpdateFunc: func(_, pod any) { signal(pod) }},
	})
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { informer.RunWithContext(ctx) })
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return
	}

	for {
		var current []*workload.Pod
		for _, object := range store.List() {
			if pod, ok := object.(*corev1.Pod); ok {
				if info := kube.NewPod(pod); match(&info.Client) {
					current = append(current, info)
				}
			}
		}
		select {
		case changes <- current:
		case <-ctx.Done():
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
