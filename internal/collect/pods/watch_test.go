package pods

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
)

// A server is an API server with one pod, too old to stream lists, that can be unreachable.
type server struct {
	mu       sync.Mutex
	err      error
	pod      *corev1.Pod
	watch    *io.PipeWriter
	selector string
}

func (s *server) set(err error, pod string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err, s.pod = err, newPod(pod, time.Now(), address); s.watch != nil {
		_ = s.watch.Close()
	}
}

func (s *server) RoundTrip(request *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return nil, &net.OpError{Op: "dial", Err: s.err}
	}
	query, w := request.URL.Query(), httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	switch s.selector = query.Get("fieldSelector"); {
	case query.Has("sendInitialEvents"):
		w.WriteHeader(http.StatusUnprocessableEntity)
	case !query.Has("watch"):
		list := corev1.PodList{Items: []corev1.Pod{*s.pod}}
		list.APIVersion, list.Kind, list.ResourceVersion = "v1", "PodList", s.pod.Name
		_ = json.NewEncoder(w).Encode(list)
	case query.Get("resourceVersion") != s.pod.Name:
		w.WriteHeader(http.StatusGone)
	default:
		response := w.Result()
		response.Body, s.watch = io.Pipe()
		return response, nil
	}
	return w.Result(), nil
}

func TestWatchOutlastsTheAPIServer(t *testing.T) {
	// client-go throttles its log from the real time at start, which in a bubble is decades ahead.
	utilruntime.ErrorHandlers = nil
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // as in testkit.Bubble, whose package imports this one
	for _, failure := range []error{os.NewSyscallError("connect", syscall.ECONNREFUSED), os.ErrDeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			var log strings.Builder
			api, d := &server{}, NewDirectory(Defaults{})
			api.set(failure, "first")
			w, err := NewWatch(d, &rest.Config{Host: "http://api.invalid", Transport: api}, "node1", slog.New(slog.NewTextHandler(&log, nil)))
			equal(t, "error", nil, err)
			ctx, stop := context.WithCancel(t.Context())
			var running sync.WaitGroup
			running.Go(func() { w.Run(ctx) })
			state := func() string {
				time.Sleep(5 * time.Minute)
				synctest.Wait()
				return fmt.Sprint(w.Up(), " ", who(d, address, time.Now()), " ", strings.Count(log.String(), "cannot list and watch"))
			}

			equal(t, "started while it is down", "false (unknown) 1", state())
			api.set(nil, "first")
			equal(t, "once it is up", "true first 1", state())
			equal(t, "the selector", "spec.nodeName=node1", api.selector)
			api.set(failure, "first")
			equal(t, "down again", "false (unknown) 2", state())
			api.set(nil, "second")
			equal(t, "replaced meanwhile", "true second 2", state())
			equal(t, "running workloads", 1, len(d.Running()))

			api.set(failure, "second")
			state()
			stopped := time.Now()
			stop()
			running.Wait()
			equal(t, "time to stop", 0, time.Since(stopped))
			state() // for the reflector to end
		})
	}
}
