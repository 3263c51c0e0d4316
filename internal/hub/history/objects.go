package history

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/hub/archive"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// Items are a cluster's objects by some key, each alone in its list. One that changes is replaced.
type Items map[string]*workload.Objects

// Objects returns them together.
func (items Items) Objects() *workload.Objects {
	all := &workload.Objects{}
	for _, key := range slices.Sorted(maps.Keys(items)) {
		if one := items[key]; one != nil {
			all.Pods, all.Services, all.Endpoints = append(all.Pods, one.Pods...), append(all.Services, one.Services...), append(all.Endpoints, one.Endpoints...)
		}
	}
	return all
}

// wholeEvery is how often all objects are written. In between, only their changes are.
const wholeEvery = time.Hour

// An objectLog is the objects over time. A part of it that is a leaf has all of them, and any other some changes.
type objectLog struct {
	present   Items
	whole     timespan.Instant
	unwritten []change
}

// A change has nil for an item that is gone.
type change struct {
	At    timespan.Instant
	Whole bool `json:",omitempty"`
	Items Items
}

// A replica is a pod that was behind a DNS Service for some time.
type replica struct {
	timespan.Span
	Addr                 netip.Addr
	Namespace, Pod, Node string
}

// NoteObjects takes the present ones, and keeps them.
func (h *History) NoteObjects(items Items, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	g, c := &h.objects, change{At: timespan.InstantOf(now), Items: Items{}}
	for key, item := range items {
		if g.present[key] != item {
			c.Items[key] = item
		}
	}
	for key := range g.present {
		if items[key] == nil {
			c.Items[key] = nil
		}
	}
	if g.present = items; c.At.Sub(g.whole) >= wholeEvery {
		g.whole, c.Whole, c.Items = c.At, true, items
	}
	if len(c.Items) > 0 {
		g.unwritten = append(g.unwritten, c)
		h.noteReplicas(items.Objects(), c.At)
	}
}

func (h *History) noteReplicas(all *workload.Objects, now timespan.Instant) {
	const maxReplicas = 4096
	isDNS, present := map[[2]string]bool{}, map[replica]bool{}
	for _, s := range all.Services {
		isDNS[[2]string{s.Namespace, s.Name}] = s.DNS
	}
	for _, slice := range all.Endpoints {
		for _, e := range slice.Items {
			if isDNS[[2]string{slice.Namespace, slice.Service}] && e.Pod != "" {
				present[replica{Addr: e.Addr, Namespace: slice.Namespace, Pod: e.Pod, Node: e.Node}] = true
			}
		}
	}
	for i, r := range h.kept.Replicas {
		if r.Span = (timespan.Span{}); h.kept.Replicas[i].Last != timespan.Forever {
			continue
		} else if !present[r] {
			h.kept.Replicas[i].Last = now
		}
		delete(present, r)
	}
	for r := range present {
		r.Span = timespan.Span{First: now, Last: timespan.Forever}
		h.kept.Replicas = append(h.kept.Replicas, r)
	}
	// Those that have gone give way, the oldest first. The rest are no more than the cluster has now.
	excess := len(h.kept.Replicas) - maxReplicas
	h.kept.Replicas = slices.DeleteFunc(h.kept.Replicas, func(r replica) bool {
		if r.Last == timespan.Forever {
			return false
		}
		excess--
		return excess >= 0
	})
}

func (g *objectLog) write(a *archive.Archive) {
	if n := len(g.unwritten); n > 0 {
		whole := slices.ContainsFunc(g.unwritten, func(c change) bool { return c.Whole })
		a.Add(archive.Part{Kind: objects, Span: timespan.Span{First: g.unwritten[0].At, Last: g.unwritten[n-1].At}, Leaf: whole}, packJSON(g.unwritten))
		g.unwritten = nil
	}
}

// ObjectsAt returns those of some time, or the earliest that are known. It returns none if they cannot be read.
func (h *History) ObjectsAt(at timespan.Instant) *workload.Objects {
	h.mu.Lock()
	parts, unwritten := h.archive.Parts(objects, timespan.All), slices.Clone(h.objects.unwritten)
	h.mu.Unlock()
	from, to := 0, 0
	for i, p := range parts {
		if p.Leaf && p.Last <= at {
			from = i
		}
		if p.First <= at || i == 0 {
			to = i + 1
		}
	}
	var changes []change
	for i := from; i < to; i++ {
		var some []change
		if unpack(h.archive, &parts[i], func(plain []byte) error { return json.Unmarshal(plain, &some) }) != nil {
			return &workload.Objects{}
		}
		changes = append(changes, some...)
	}
	var items Items
	for _, c := range append(changes, unwritten...) {
		switch {
		case c.At > at && items != nil:
		case c.Whole:
			items = maps.Clone(c.Items)
		case items != nil:
			maps.Copy(items, c.Items)
		}
	}
	return items.Objects()
}

// Replicas returns the DNS pods of a span. One that had left by its end is finished.
func (h *History) Replicas(span timespan.Span) (pods []*workload.Pod) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range h.kept.Replicas {
		// A node goes on sending to one for a moment, and with a stale translation for long.
		if r.First > span.Last || r.Last < span.First.Add(-wholeEvery) {
			continue
		}
		pod := &workload.Pod{Node: r.Node, Addrs: []netip.Addr{r.Addr}}
		if pod.Pod, pod.Workload = r.Pod, (workload.Ref{Namespace: r.Namespace, Kind: workload.KindPod, Name: r.Pod}); r.Last < span.Last {
			pod.Finished = r.Last.Time()
		}
		pods = append(pods, pod)
	}
	return pods
}
