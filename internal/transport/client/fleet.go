package client

import (
	"context"
	"io"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// A Fleet is the agents in a client's namespace, kept up to date for the gateway.
type Fleet struct {
	dial  Dialer
	store cache.Store
}

// WatchFleet returns when the agents have been listed, or ctx has ended.
func (c *Client) WatchFleet(ctx context.Context) *Fleet {
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &corev1.Pod{}, Handler: cache.ResourceEventHandlerFuncs{},
		ListerWatcher: cache.NewFilteredListWatchFromClient(c.api.Core, "pods", c.namespace, func(options *metav1.ListOptions) {
			options.LabelSelector = nameLabel + " in (dnsprobe, " + hubName + ")"
		}),
		Transform: func(object any) (any, error) {
			if pod, ok := object.(*corev1.Pod); ok {
				pod.ManagedFields, pod.Spec, pod.Status = nil, corev1.PodSpec{NodeName: intendedNode(pod)}, corev1.PodStatus{Conditions: pod.Status.Conditions}
			}
			return object, nil
		},
	})
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return &Fleet{c.dial, store}
}

// Agents returns them by node, and the hub as that of [wire.HubName].
func (f *Fleet) Agents() map[string]Agent {
	var agents []Agent
	for _, object := range f.store.List() {
		if pod, ok := object.(*corev1.Pod); ok {
			if hub := hubOf(pod); hub != nil {
				agents = append(agents, *hub)
			}
			agents = appendAgent(agents, pod)
		}
	}
	return byNode(agents)
}

// Ask sends a request, and copies the agent's events to out until either ends, or ctx does.
func (f *Fleet) Ask(ctx context.Context, agent Agent, request wire.Request, out io.Writer) error {
	var writing sync.WaitGroup
	defer writing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := f.dial(ctx, agent)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = stream.Close() })
	writing.Go(func() { speak(ctx, stream, request) })
	_, err = io.Copy(out, stream)
	return err
}
