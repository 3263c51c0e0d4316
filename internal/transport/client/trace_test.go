package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// An api is an API server with an agent on every node. Its DaemonSet web is on one node at first, and then on some more.
type api struct{ grownTo int }

func daemonPod(name string, node int) corev1.Pod {
	return corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: fmt.Sprint(name, node), ResourceVersion: "1",
			OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Name: name, Controller: new(true)}},
		},
		Spec:   corev1.PodSpec{NodeName: fmt.Sprint("node", node)},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
}

func (a api) RoundTrip(request *http.Request) (*http.Response, error) {
	query, w := request.URL.Query(), httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	list := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, Items: []corev1.Pod{daemonPod("web", 0)}}
	switch {
	case query.Has("sendInitialEvents"):
		w.WriteHeader(http.StatusUnprocessableEntity)
		return w.Result(), nil
	case query.Has("watch"):
		response := w.Result()
		var events *io.PipeWriter
		response.Body, events = io.Pipe()
		go func() {
			for node := 1; node < a.grownTo; node++ {
				_ = json.NewEncoder(events).Encode(map[string]any{"type": "ADDED", "object": daemonPod("web", node)})
			}
		}()
		return response, nil
	case query.Get("labelSelector") == agentSelector:
		list.Items = nil
		for node := range max(1, a.grownTo) {
			list.Items = append(list.Items, daemonPod("dnsprobe", node))
		}
	}
	_ = json.NewEncoder(w).Encode(list)
	return w.Result(), nil
}

// idleTrace traces with agents that take some time to reach and have no lookups.
func idleTrace(t *testing.T, server api, delay time.Duration, status wire.Status, length time.Duration) (notices string, set *snapshot.Set) {
	kit.Bubble(t, func(t *testing.T) {
		var said kit.Buffer
		c := kit.Must(New(Config{
			REST: &rest.Config{Host: "http://api.invalid", Transport: server}, Namespace: "dnsprobe",
			Notice: func(format string, args ...any) { fmt.Fprintf(&said, format+"\n", args...) },
		}))
		c.dial = func(ctx context.Context, _ Agent) (io.ReadWriteCloser, error) {
			select {
			case <-time.After(delay):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
			client, agent := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, agent) }()
			go func() {
				for _, event := range []wire.Event{{Start: time.Now().Add(-time.Hour), Window: snapshot.Window{Since: time.Now()}}, {Status: &status}} {
					event.Version = wire.Version
					_ = json.NewEncoder(agent).Encode(event)
				}
			}()
			return client, nil
		}
		set = kit.Must(c.Trace(t.Context(), TraceOptions{Target: workload.Target{Namespace: "shop", Kind: "DaemonSet", Name: "web"}, Duration: length}))
		notices = said.String()
	})
	return notices, set
}

func TestIdleIsSaidOnlyOfWhatWasWatched(t *testing.T) {
	for want, c := range map[string]struct {
		delay  time.Duration
		status wire.Status
	}{
		"may be idle":                         {},
		"no connection to the agent on node0": {delay: time.Minute},
		"may not know the target's pods":      {status: wire.Status{WatchDown: true}},
	} {
		notices, _ := idleTrace(t, api{}, c.delay, c.status, 2*time.Second)
		if !strings.Contains(notices, want) || strings.Contains(notices, "idle") != (want == "may be idle") {
			t.Errorf("want %q, got %s", want, notices)
		}
	}
}

func TestATraceThatOutgrowsItsCapSaysSo(t *testing.T) {
	notices, set := idleTrace(t, api{grownTo: maxStreams + 5}, 0, wire.Status{}, 10*time.Second)
	left := 0
	for _, node := range set.Nodes {
		if node.Err == errTooManyNodes.Error() {
			left++
		}
	}
	if left != 5 || !strings.Contains(notices, "Not following") {
		t.Errorf("%d nodes are listed as left out, and the notices are %s", left, notices)
	}
}
