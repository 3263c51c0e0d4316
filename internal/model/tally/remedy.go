package tally

import (
	"slices"

	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// Remedies is what a change to the whole cluster would make of a workload's queries.
type Remedies struct {
	// ToCluster counts those that go to cluster DNS today.
	ToCluster uint64
	Cache     CacheReplay `json:",omitzero"`
	// Shortcut counts those that autopath would spare any client, and ShortcutUnlessPast those
	// that it would spare one whose walk for each address family ends with the other's answer.
	Shortcut, ShortcutUnlessPast uint64 `json:",omitempty"`
}

// A CacheReplay counts the queries that a cache on the node could not have answered.
type CacheReplay struct {
	// Misses would go on to cluster DNS, and Bypassing straight to the node's own resolvers.
	Misses, Bypassing uint64
	// Crowded counts those of both that may have missed only because the replay had no room.
	Crowded uint64 `json:",omitempty"`
}

// Add adds the counts of o.
func (c *CacheReplay) Add(o CacheReplay) {
	c.Misses, c.Bypassing, c.Crowded = c.Misses+o.Misses, c.Bypassing+o.Bypassing, c.Crowded+o.Crowded
}

// AsksCluster reports whether a lookup went to cluster DNS: its client has a pod's search list, or asked a Service.
func AsksCluster(l *analyze.Lookup) bool {
	first := &l.Steps[0].Queries[0]
	if first.Asked != first.Server || l.Settings.Namespace != "" {
		return true
	}
	_, domain := l.Settings.ClusterDomain()
	return domain != ""
}

func (r *Remedies) add(l *analyze.Lookup) {
	if !AsksCluster(l) {
		return
	}
	r.ToCluster += uint64(l.Queries)

	// Autopath walks the list for a query under the pod's first suffix, and stops at anything but NXDOMAIN.
	last := slices.IndexFunc(l.Steps, func(s analyze.Step) bool { return s.Result != analyze.NXDomain })
	if last < 1 || l.Steps[last].Result != analyze.Answer || l.Steps[0].Name == l.Name {
		return
	}
	past, telling := l.PastAnswer()
	for _, step := range l.Steps[1 : last+1] {
		for i := range step.Queries {
			switch {
			case has(&l.Steps[last], step.Queries[i].Type, analyze.Answer), telling && past == 0:
				r.Shortcut++
			case !telling:
				r.ShortcutUnlessPast++
			}
		}
	}
}

func (r *Remedies) merge(o *Remedies) {
	r.ToCluster += o.ToCluster
	r.Cache.Add(o.Cache)
	r.Shortcut += o.Shortcut
	r.ShortcutUnlessPast += o.ShortcutUnlessPast
}
