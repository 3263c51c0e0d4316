package store

import (
	"github.com/cespare/xxhash/v2"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// maxPools bounds the servers in a slice, which a scan of addresses would otherwise fill.
const maxPools = 256

// A slice is a [snapshot.Slice] that is being counted. Its paths have a client, or are a pool.
type slice struct {
	snapshot.Slice
	// room bounds the paths that have a client.
	room int
	// index finds a client's latest path, or a pool for the zero key, and next leads from each to the one before.
	// They count from one, and are made when they are needed.
	index map[workload.ClientKey]int32
	next  []int32
	pools int
	// troubled is set if a finding could begin or end here.
	troubled bool
	// evicted counts the lost queries that had to be pooled.
	evicted uint64
}

// path returns the row for a client, which is nil for a pool, and a route.
func (s *slice) path(client *workload.Client, route snapshot.Route) *snapshot.Path {
	if s.index == nil {
		s.index = map[workload.ClientKey]int32{}
		for i := range s.Paths {
			s.link(s.Paths[i].Client)
		}
	}
	own := 0
	for i := s.index[keyOf(client)]; i > 0; i, own = s.next[i-1], own+1 {
		if p := &s.Paths[i-1]; p.External == route.External && p.Route == route {
			return p
		}
	}
	switch {
	case client != nil && (len(s.Paths)-s.pools >= s.room || own >= maxPools):
		return s.path(nil, route)
	case client == nil && s.pools >= maxPools && route.Server.IsValid():
		return s.path(nil, snapshot.Route{Leg: route.Leg, External: route.External})
	case client == nil:
		s.pools++
	}
	s.link(client)
	s.Paths = append(s.Paths, snapshot.Path{Number: numberOf(client), Client: client, Route: route})
	return &s.Paths[len(s.Paths)-1]
}

// link enters the next path in the index.
func (s *slice) link(client *workload.Client) {
	s.next = append(s.next, s.index[keyOf(client)])
	s.index[keyOf(client)] = int32(len(s.next))
}

func keyOf(client *workload.Client) workload.ClientKey {
	if client == nil {
		return workload.ClientKey{}
	}
	return client.Key
}

// numberOf returns what tells a client's paths from others' while they are in the store. It is zero only for a pool.
func numberOf(client *workload.Client) int {
	if client == nil {
		return 0
	}
	return int(xxhash.Sum64String(client.Key.ID) | 1)
}

// count adds a flow to a path, which may be a pool although the flow has a client.
func (s *slice) count(p *snapshot.Path, client *workload.Client, flow *snapshot.Flow) {
	p.Add(flow)
	s.troubled = s.troubled || flow.Troubled() && p.Troubled()
	if client != nil && p.Client == nil {
		s.evicted += flow.Lost
	}
}

// add takes the counts of another slice. It pools the clients that keep does not accept.
func (s *slice) add(o *slice, keep func(*workload.Client) bool) {
	s.Dropping = s.Dropping || o.Dropping
	pooled := map[snapshot.Route]int{}
	for i := range o.Paths {
		from := &o.Paths[i]
		client := from.Client
		if client != nil && !keep(client) {
			client = nil
		}
		to := s.path(client, from.Route)
		if s.count(to, client, &from.Flow); to.Client == nil {
			pooled[to.Route] += max(from.Pooled, 1)
		}
	}
	for route, clients := range pooled {
		p := s.path(nil, route)
		p.Pooled = max(p.Pooled, clients) // the same ones, most likely
	}
}
