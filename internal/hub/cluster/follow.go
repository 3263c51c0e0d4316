package cluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

type object interface {
	runtime.Object
	metav1.Object
}

func everywhere(client rest.Interface, resource string) *cache.ListWatch {
	return cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, fields.Everything())
}

// telling makes a source say whether its watch is up. One that breaks is begun again at once, and that is when it shows.
func telling(source *cache.ListWatch, up func(bool)) *cache.ListWatch {
	begin := source.WatchFuncWithContext
	source.WatchFuncWithContext = func(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
		up(false)
		w, err := begin(ctx, options)
		up(err == nil)
		return w, err
	}
	return source
}

// follow lists and watches a resource until ctx ends. Unlike an informer it keeps no copy, and where the API
// server can stream a list, each object is trimmed as it comes.
func follow[T object, Used any](ctx context.Context, source *cache.ListWatch, example T,
	trim func(T) Used, set func(key string, _ Used, deleted bool), replace func(map[string]Used),
) {
	go cache.NewReflector(source, example, &store[T, Used]{trim, set, replace}, 0).RunWithContext(ctx)
}

// A store adapts those functions to a reflector.
type store[T object, Used any] struct {
	trim    func(T) Used
	set     func(string, Used, bool)
	replace func(map[string]Used)
}

// A trimmed is an object of which only the name and what is used are left.
type trimmed[Used any] struct {
	namespace, name string
	used            Used
}

// GetObjectMeta lets the reflector find its key.
func (t *trimmed[Used]) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: t.namespace, Name: t.name}
}

func (s *store[T, Used]) trimmed(o any) *trimmed[Used] {
	if whole, ok := o.(T); ok {
		return &trimmed[Used]{whole.GetNamespace(), whole.GetName(), s.trim(whole)}
	}
	return o.(*trimmed[Used])
}

func (t *trimmed[Used]) key() string { return t.namespace + "/" + t.name }

// Transformer is part of [cache.TransformingStore].
func (s *store[T, Used]) Transformer() cache.TransformFunc {
	return func(o any) (any, error) { return s.trimmed(o), nil }
}

func (s *store[T, Used]) Add(o any) error { return s.Update(o) }

func (s *store[T, Used]) Update(o any) error {
	t := s.trimmed(o)
	s.set(t.key(), t.used, false)
	return nil
}

func (s *store[T, Used]) Delete(o any) error {
	t := s.trimmed(o)
	s.set(t.key(), t.used, true)
	return nil
}

func (s *store[T, Used]) Replace(list []any, _ string) error {
	listed := make(map[string]Used, len(list))
	for _, o := range list {
		t := s.trimmed(o)
		listed[t.key()] = t.used
	}
	s.replace(listed)
	return nil
}

func (*store[T, Used]) Resync() error { return nil }

var _ cache.TransformingStore = &store[*metav1.PartialObjectMetadata, any]{}
