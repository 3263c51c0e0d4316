package workload

import (
	"context"
	"log/slog"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Pods is the part of a Kubernetes client that a [Watch] uses.
type Pods interface {
	List(context.Context, metav1.ListOptions) (*corev1.PodList, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// A Watch keeps a directory up to date with one node's pods.
type Watch struct {
	directory *Directory
	pods      Pods
	selector  string
	log       *slog.Logger
	// up is whether the latest request succeeded, and failing whether that it did not was logged.
	up, failing atomic.Bool
}

// NewWatch returns a watch. From now on, the directory expects news of pods.
func NewWatch(directory *Directory, pods Pods, node string, log *slog.Logger) *Watch {
	directory.expect(true)
	selector := fields.OneTermEqualSelector("spec.nodeName", node).String()
	return &Watch{directory: directory, pods: pods, selector: selector, log: log}
}

// Up reports whether the API server is being reached.
func (w *Watch) Up() bool { return w.up.Load() }

// Run watches until ctx ends. It outlasts any failure, during which the
// directory answers from what it knew.
func (w *Watch) Run(ctx context.Context) {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = w.selector
			list, err := w.pods.List(ctx, options)
			w.note(ctx, err)
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = w.selector
			events, err := w.pods.Watch(ctx, options)
			// A server that cannot stream the first list says so, and is then asked for a plain one.
			if err == nil || options.SendInitialEvents == nil || w.Up() {
				w.note(ctx, err)
			}
			return events, err
		},
	}
	// A bare reflector keeps no copy of the pods, as an informer would.
	cache.NewReflector(source, &corev1.Pod{}, store{w.directory}, 0).RunWithContext(ctx)
}

func (w *Watch) note(ctx context.Context, err error) {
	switch up := err == nil; {
	case ctx.Err() != nil:
		return
	case up && !w.up.Swap(true):
		w.failing.Store(false)
		w.log.Info("watching pods")
	case !up && !w.failing.Swap(true):
		w.up.Store(false)
		w.log.Warn("cannot watch pods; new ones count as (unknown) until this clears", "error", err)
	}
	w.directory.expect(err == nil)
}

// store adapts a directory to a reflector.
type store struct{ *Directory }

func (s store) Add(object any) error { return s.Update(object) }

func (s store) Update(object any) error {
	if pod, ok := object.(*corev1.Pod); ok {
		s.put(pod)
	}
	return nil
}

func (s store) Delete(object any) error {
	if pod, ok := object.(*corev1.Pod); ok {
		s.put(pod)
		s.retire(func(uid types.UID) bool { return uid == uidOf(pod) })
	}
	return nil
}

func (s store) Replace(objects []any, _ string) error {
	present := map[types.UID]bool{}
	for _, object := range objects {
		if pod, ok := object.(*corev1.Pod); ok {
			s.put(pod)
			present[uidOf(pod)] = true
		}
	}
	s.retire(func(uid types.UID) bool { return !present[uid] })
	return nil
}

func (store) Resync() error { return nil }
