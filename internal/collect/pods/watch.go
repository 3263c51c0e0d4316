package pods

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A Watch keeps a directory up to date with one node's pods.
type Watch struct {
	directory *Directory
	source    cache.ListerWatcher
	log       *slog.Logger
	// up is whether the latest request succeeded, and failing whether that it did not was logged.
	up, failing atomic.Bool
}

// A watch can be silent for hours, so only the connection can tell that the API server has
// gone. client-go's own checks take 45 seconds and then 30 more to dial; these take 11 and 5.
var impatientDialer = net.Dialer{
	Timeout:         5 * time.Second,
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3},
}

// NewWatch returns a watch. From now on, the directory expects news of pods.
func NewWatch(directory *Directory, config *rest.Config, node string, log *slog.Logger) (*Watch, error) {
	w := &Watch{directory: directory, log: log}
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	if config.Transport == nil {
		config.Dial = impatientDialer.DialContext
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return observer{next, w} })
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	w.source = cache.NewListWatchFromClient(client.Core, "pods", metav1.NamespaceAll, fields.OneTermEqualSelector("spec.nodeName", node))
	directory.links.list = net.Interfaces
	directory.expect(true)
	return w, nil
}

// Up reports whether the API server is being reached.
func (w *Watch) Up() bool { return w.up.Load() }

// Run watches until ctx ends. It outlasts any failure, during which the
// directory names only the pods that it can still vouch for.
func (w *Watch) Run(ctx context.Context) {
	// A bare reflector keeps no copy of the pods, as an informer would. It is
	// not waited for, because some of its pauses ignore ctx for up to a minute.
	go cache.NewReflector(w.source, &corev1.Pod{}, store{w.directory}, 0).RunWithContext(ctx)
	<-ctx.Done()
}

// An observer sees each request's fate. Further up, client-go turns a timeout into a watch with no events.
type observer struct {
	next  http.RoundTripper
	watch *Watch
}

func (w observer) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	switch {
	case request.Context().Err() != nil:
	case err != nil:
		w.watch.note(err)
	case response.StatusCode == http.StatusOK:
		w.watch.note(nil)
		response.Body = observedBody{response.Body, request.Context(), w.watch}
	// Other refusals are part of the protocol: the version is too old, or the server cannot stream a list.
	case response.StatusCode == http.StatusUnauthorized, response.StatusCode == http.StatusForbidden, response.StatusCode >= http.StatusTooManyRequests:
		w.watch.note(errors.New(response.Status))
	}
	return response, err
}

// An observedBody notes a watch that breaks off.
type observedBody struct {
	io.ReadCloser
	ctx   context.Context
	watch *Watch
}

func (b observedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if _, broken := errors.AsType[*net.OpError](err); broken && b.ctx.Err() == nil {
		b.watch.note(err)
	}
	return n, err
}

func (w *Watch) note(err error) {
	switch up := err == nil; {
	case up && !w.up.Swap(true):
		w.failing.Store(false)
		w.log.Info("watching pods")
	case !up && !w.failing.Swap(true):
		w.up.Store(false)
		w.log.Warn("cannot list and watch pods; new ones count as (unknown) until this clears", "error", err)
	}
	w.directory.expect(err == nil)
}

// store adapts a directory to a reflector.
type store struct{ *Directory }

func (s store) take(from *corev1.Pod) workload.ClientKey {
	pod := kube.NewPod(from)
	s.put(pod)
	s.putContainers(pod.Key, kube.NewContainers(from))
	return pod.Key
}

func (s store) Add(object any) error { return s.Update(object) }

func (s store) Update(object any) error {
	if pod, ok := object.(*corev1.Pod); ok {
		s.take(pod)
	}
	return nil
}

func (s store) Delete(object any) error {
	if pod, ok := object.(*corev1.Pod); ok {
		gone := s.take(pod)
		s.retire(func(key workload.ClientKey) bool { return key == gone })
	}
	return nil
}

func (s store) Replace(objects []any, _ string) error {
	present := map[workload.ClientKey]bool{}
	for _, object := range objects {
		if pod, ok := object.(*corev1.Pod); ok {
			present[s.take(pod)] = true
		}
	}
	s.retire(func(key workload.ClientKey) bool { return !present[key] })
	return nil
}

func (store) Resync() error { return nil }
