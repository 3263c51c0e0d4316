package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/coverage"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

var web = workload.Ref{Namespace: "shop", Kind: "DaemonSet", Name: "web"}

// A world is an API server and its agents. Its nodes are named by their number, and web runs on the first.
type world struct {
	nodes        int
	agents, pods []corev1.Pod
	events       []corev1.Event
	// windows is the name of such a node, and noNodeList forbids listing the nodes.
	windows    string
	noNodeList bool
	// broken is a node whose agent fails, and restarted one whose agent is a minute old.
	broken, restarted int
}

func newWorld(nodes int) *world {
	w := &world{nodes: nodes, pods: []corev1.Pod{podOn("web", 0)}, broken: -1, restarted: -1}
	for node := range nodes {
		w.agents = append(w.agents, podOn("dnsprobe", node))
	}
	return w
}

func podOn(name string, node int) corev1.Pod {
	pod := daemonPod(name, node)
	pod.Spec.NodeName = fmt.Sprint(node)
	return pod
}

func (w *world) RoundTrip(request *http.Request) (*http.Response, error) {
	query, response := request.URL.Query(), httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	list := map[string]any{"apiVersion": "v1", "kind": "PodList"}
	switch resource := path.Base(request.URL.Path); {
	case resource == "nodes" && w.noNodeList:
		response.WriteHeader(http.StatusForbidden)
	case resource == "nodes":
		nodes := make([]metav1.PartialObjectMetadata, w.nodes)
		for i := range nodes {
			if nodes[i].Name = fmt.Sprint(i); nodes[i].Name == w.windows {
				nodes[i].Labels = map[string]string{corev1.LabelOSStable: "windows"}
			}
		}
		list = map[string]any{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList", "items": nodes}
	case resource == "events":
		list["kind"], list["items"] = "EventList", w.events
	case resource != "pods":
		response.WriteHeader(http.StatusNotFound)
		return response.Result(), nil
	case query.Get("labelSelector") == agentSelector:
		list["items"] = w.agents
	default:
		list["items"] = slices.DeleteFunc(slices.Clone(w.pods), func(pod corev1.Pod) bool {
			return !kit.Must(fields.ParseSelector(query.Get("fieldSelector"))).Matches(fields.Set{"spec.nodeName": pod.Spec.NodeName})
		})
	}
	_ = json.NewEncoder(response).Encode(list)
	return response.Result(), nil
}

func (w *world) gather(t *testing.T, target workload.Target, since, until string) (*snapshot.Set, error) {
	c := kit.Must(New(Config{REST: &rest.Config{Host: "http://api.invalid", Transport: w}, Namespace: "dnsprobe"}))
	options := GatherOptions{Target: target, Timeout: time.Minute, Progress: func(string, int64, int64, string) {}}
	for bound, text := range map[*snapshot.Bound]string{&options.Bounds.Since: since, &options.Bounds.Until: until} {
		if text != "" {
			kit.Equal(t, "error", nil, bound.Parse(text))
		}
	}
	window := kit.Must(options.Bounds.Window(time.Now())).Clip(time.Now().Add(-48*time.Hour), time.Now())
	c.dial = (&fleet{behave: func(node int) ([]byte, time.Duration, error) {
		s := &snapshot.Snapshot{Live: true, Total: tally.New(tally.AgentLimits)}
		switch s.Total.Cover(window.Since, window.Until); node {
		case w.broken:
			return nil, 0, errors.New("no route")
		case w.restarted:
			s.Total.Start = window.Until.Add(-time.Minute)
		}
		if node == 0 && (target.Name == "" || target.Name == web.Name) {
			s.Total.Add(kit.Lookup("api.example.com", analyze.Answer), &workload.Client{Workload: web, Pod: "web0"})
		}
		return answerWith(s), 0, nil
	}}).dial
	return c.Gather(t.Context(), options)
}

func TestCoverageIsCheckedAgainstWhatShouldHaveBeenWatched(t *testing.T) {
	all, one := workload.Target{}, workload.Target{Namespace: web.Namespace, Kind: web.Kind, Name: web.Name}
	unselected := func(w *world) { w.agents, w.pods = w.agents[:1], append(w.pods, podOn("other", 1)) }
	left := func(w *world) {
		w.events = []corev1.Event{{InvolvedObject: corev1.ObjectReference{Name: "gone"}, LastTimestamp: metav1.NewTime(time.Now().Add(-5 * time.Minute))}}
	}
	for name, c := range map[string]struct {
		nodes        int
		change       func(*world)
		target       workload.Target
		since, until string
		status       diagnose.Status
		hole         string
	}{
		"all is well":                   {2, func(*world) {}, all, "", "", diagnose.Healthy, ""},
		"a node with no agent or pod":   {2, func(w *world) { w.agents = w.agents[:1] }, all, "", "", diagnose.Healthy, ""},
		"one with pods":                 {2, unselected, all, "", "", diagnose.Unknown, "the DaemonSet does not select"},
		"and no right to list nodes":    {2, func(w *world) { unselected(w); w.noNodeList = true }, all, "", "", diagnose.Unknown, "the DaemonSet does not select"},
		"and none of the target's now":  {2, unselected, one, "", "", diagnose.Healthy, "the DaemonSet does not select"},
		"nor ever, since it is Windows": {2, func(w *world) { unselected(w); w.windows = "1" }, one, "", "", diagnose.Healthy, ""},
		"an agent is Pending": {2, func(w *world) {
			pod := &w.agents[1]
			pod.Spec = corev1.PodSpec{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: "In", Values: []string{"1"}}}}},
			}}}}
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "1 Too many pods. preemption: no"}}
		}, all, "", "", diagnose.Unknown, "Pending (1 Too many pods); if the node is full, make room, or give the agents a priorityClassName"},
		"another node's agent fails":  {2, func(w *world) { w.broken = 1 }, one, "", "", diagnose.Unknown, "1: no route"},
		"in a large cluster":          {maxStreams + 5, func(w *world) { w.broken = maxStreams }, one, "", "", diagnose.Unknown, "no route"},
		"a node left in the period":   {1, left, all, "10m", "", diagnose.Healthy, "gone: it left the cluster"},
		"a node left after it":        {1, left, all, "20m", "10m", diagnose.Unknown, "gone: it left the cluster"},
		"a node had left before that": {1, left, all, "2m", "", diagnose.Healthy, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(c.nodes)
			c.change(w)
			set := kit.Must(w.gather(t, c.target, c.since, c.until))
			verdict, holes := diagnose.Diagnose(set, nil, 0).Verdict, strings.Join(coverage.Holes(set), "\n")
			kit.Equal(t, "the status", c.status, verdict.Status)
			if !strings.Contains(holes, c.hole) || (holes == "") != (c.hole == "") || (coverage.Of(set, web).Holes == nil) != (c.hole == "") {
				t.Errorf("want the hole %q, got %q and %q", c.hole, holes, coverage.Of(set, web).Holes)
			}
			kit.Equal(t, "agents alone vouch for the past", false, strings.Contains(fmt.Sprint(verdict.Lines), "nothing missed"))
		})
	}
}

func TestARestartOnAnyNodeShortensTheObservation(t *testing.T) {
	w := newWorld(2)
	w.restarted = 1
	set := kit.Must(w.gather(t, workload.Target{Namespace: web.Namespace, Kind: web.Kind, Name: web.Name}, "", ""))
	kit.Equal(t, "observed", time.Minute, coverage.Of(set, web).Observed)
	kit.Equal(t, "blind spots", 1, len(coverage.BlindSpots(set)))
}

func TestADeletedWorkloadStillHasAReport(t *testing.T) {
	w := newWorld(2)
	w.pods = nil
	target := workload.Target{Namespace: web.Namespace, Kind: web.Kind, Name: web.Name}
	kit.Equal(t, "workloads", 1, len(kit.Must(w.gather(t, target, "1h", "")).Clients()))
	target.Name = "mistyped"
	_, err := w.gather(t, target, "1h", "")
	kit.Equal(t, "error", errNotFound, err)
}
