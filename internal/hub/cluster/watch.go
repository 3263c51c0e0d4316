// Package cluster is all that the hub has to do with the API server: it watches pods and Services, checks the agents'
// tokens, keeps its certificate, and writes Events. The hub goes on with what it has while that is out of reach.
package cluster

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/rest"

	"github.com/dnsprobe/dnsprobe/internal/hub/history"
	"github.com/dnsprobe/dnsprobe/internal/hub/roster"
	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A Sink is told what a watch learns.
type Sink interface {
	SetPod(*roster.Pod)
	SetPods([]*roster.Pod)
	SetWatching(bool)
	SetObjects(history.Items)
}

// Watch follows the cluster until ctx ends. It keeps nothing of a pod's command or environment, which may hold secrets.
func Watch(ctx context.Context, client *kube.Client, sink Sink) {
	w := &watch{sink: sink, items: map[string]history.Items{}, samples: map[workload.Ref][]*sample{}}
	follow(ctx, telling(everywhere(client.Core, "pods"), sink.SetWatching), &corev1.Pod{}, trimPod, w.setPod, w.setPods)
	followItems(ctx, w, client.Core, "services", &corev1.Service{}, func(s *corev1.Service) *workload.Objects {
		return &workload.Objects{Services: []*workload.Service{kube.NewService(s)}}
	})
	followItems(ctx, w, client.Discovery, "endpointslices", &discoveryv1.EndpointSlice{}, func(s *discoveryv1.EndpointSlice) *workload.Objects {
		return &workload.Objects{Endpoints: []*workload.Endpoints{kube.NewEndpoints(s)}}
	})
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			if items := w.changed(); items != nil {
				sink.SetObjects(items)
			}
		}
	}
}

type watch struct {
	sink Sink

	mu sync.Mutex
	// items has, by resource, those that have been listed. Of pods it has the ones in trouble.
	items map[string]history.Items
	// samples has a workload's newest pod for each of the DNS settings that its pods have. A rollout makes those two.
	samples map[workload.Ref][]*sample
	dirty   bool
}

type sample struct {
	item *workload.Objects
	// pods holds the hashes of those that it stands for.
	pods map[uint64]struct{}
}

func (s *sample) pod() *workload.Pod { return s.item.Pods[0] }

func (s *sample) standsFor(p pod) bool {
	own := s.pod()
	return own.DNSPolicy == p.DNSPolicy && own.HostNetwork == p.HostNetwork && own.Mesh == p.Mesh && reflect.DeepEqual(own.DNSConfig, p.DNSConfig)
}

// changed returns what findings can use, or nil if that is as it was or not all has been listed.
func (w *watch) changed() history.Items {
	const resources = 3
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.dirty || len(w.items) < resources {
		return nil
	}
	all, wanted := history.Items{}, map[[2]string]bool{}
	for key, item := range w.items["services"] {
		s := item.Services[0]
		all["service/"+key], wanted[[2]string{s.Namespace, s.Name}] = item, s.DNS || s.Headless
	}
	for key, item := range w.items["endpointslices"] {
		if e := item.Endpoints[0]; wanted[[2]string{e.Namespace, e.Service}] {
			all["endpoints/"+key] = item
		}
	}
	for ref, samples := range w.samples {
		newest := slices.MaxFunc(samples, func(a, b *sample) int { return a.pod().Created.Compare(b.pod().Created) })
		all["pod-of/"+ref.String()] = newest.item // before the pods in trouble, which have the last word
	}
	for key, item := range w.items["pods"] {
		all["pod/"+key] = item
	}
	w.dirty = false
	return all
}

// set keeps an item, or with nil removes it. The caller holds w.mu.
func (w *watch) set(resource, key string, item *workload.Objects) {
	switch items := w.items[resource]; {
	case reflect.DeepEqual(items[key], item):
	case item == nil:
		delete(items, key)
		w.dirty = true
	default:
		items[key], w.dirty = item, true
	}
}

// replace does that for a whole list. The caller holds w.mu.
func (w *watch) replace(resource string, listed history.Items) {
	if w.dirty = true; w.items[resource] == nil {
		w.items[resource] = history.Items{}
	}
	maps.DeleteFunc(w.items[resource], func(key string, _ *workload.Objects) bool { return listed[key] == nil })
	for key, item := range listed {
		w.set(resource, key, item)
	}
}

func followItems[T object](ctx context.Context, w *watch, client rest.Interface, resource string, example T, trim func(T) *workload.Objects) {
	follow(ctx, everywhere(client, resource), example, trim, func(key string, item *workload.Objects, deleted bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if deleted {
			item = nil
		}
		w.set(resource, key, item)
	}, func(listed map[string]*workload.Objects) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.replace(resource, listed)
	})
}

// A pod is what the hub uses of one.
type pod struct {
	*workload.Pod
	firstRun time.Time
}

func trimPod(from *corev1.Pod) pod {
	p := pod{kube.NewPodInFull(from), kube.FirstRun(from)}
	p.Labels, p.Settings = nil, nil
	return p
}

// stay returns nil for a pod that has not run.
func (p pod) stay(deleted bool) *roster.Pod {
	if p.firstRun.IsZero() {
		return nil
	}
	// Its times are on its node's clock, but for that of its creation.
	now := timespan.InstantOf(time.Now())
	clamp := func(t time.Time) timespan.Instant {
		return min(max(timespan.InstantOf(t), timespan.InstantOf(p.Created)), now)
	}
	s := &roster.Pod{Node: p.Node, Namespace: p.Workload.Namespace, Name: p.Pod.Pod, Workload: p.Workload, HostNetwork: p.HostNetwork, Mesh: p.Mesh}
	switch s.Ran.First = clamp(p.firstRun); {
	case !p.Finished.IsZero():
		s.Ran.Last = clamp(p.Finished.Add(time.Second)) // the API rounds down
	case deleted:
		s.Ran.Last = now
	default:
		s.Ran.Last = timespan.Forever
	}
	return s
}

// troubled returns the item of a pod that is evidence for a finding, or nil.
func (p pod) troubled() *workload.Objects {
	if p.firstRun.IsZero() || p.UnreadySince.IsZero() || !p.Finished.IsZero() && p.Exit.At.IsZero() {
		return nil
	}
	return &workload.Objects{Pods: []*workload.Pod{p.Pod}}
}

func (w *watch) setPod(key string, p pod, deleted bool) {
	if s := p.stay(deleted); s != nil {
		w.sink.SetPod(s)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !deleted {
		w.set("pods", key, p.troubled())
		w.sample(key, p)
		return
	}
	w.set("pods", key, nil)
	w.samples[p.Workload] = slices.DeleteFunc(w.samples[p.Workload], func(s *sample) bool {
		delete(s.pods, xxhash.Sum64String(key))
		w.dirty = w.dirty || len(s.pods) == 0
		return len(s.pods) == 0
	})
	if len(w.samples[p.Workload]) == 0 {
		delete(w.samples, p.Workload)
	}
}

func (w *watch) setPods(listed map[string]pod) {
	var stays []*roster.Pod
	troubled := history.Items{}
	for key, p := range listed {
		if s := p.stay(false); s != nil {
			stays = append(stays, s)
		}
		if item := p.troubled(); item != nil {
			troubled[key] = item
		}
	}
	w.sink.SetPods(stays)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.replace("pods", troubled)
	clear(w.samples)
	for key, p := range listed {
		w.sample(key, p)
	}
}

// sample keeps of a pod only what does not change while it runs.
func (w *watch) sample(key string, p pod) {
	samples := w.samples[p.Workload]
	i := slices.IndexFunc(samples, func(s *sample) bool { return s.standsFor(p) })
	if i < 0 {
		i, samples = len(samples), append(samples, &sample{pods: map[uint64]struct{}{}})
		w.samples[p.Workload] = samples
	}
	s := samples[i]
	if s.pods[xxhash.Sum64String(key)] = struct{}{}; s.item == nil || s.pod().Created.Before(p.Created) {
		lasting := &workload.Pod{Client: p.Client, Node: p.Node, DNSPolicy: p.DNSPolicy, DNSConfig: p.DNSConfig, Created: p.Created}
		s.item, w.dirty = &workload.Objects{Pods: []*workload.Pod{lasting}}, true
	}
}
