package store

import (
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

// maxPools bounds the servers in a slice, which a scan of addresses would otherwise fill.
const maxPools = 256

// A slice is a [record.Slice] that is being counted. Its paths have a client, or are a pool.
type slice struct {
	record.Slice
	// room bounds the paths that have a client.
	room int
	// index finds a client's paths, or those of the pools for the zero key. It is made when it is needed.
	index map[workload.ClientKey][]int32
	pools int
	// troubled is set if a finding could begin or end here.
	troubled bool
	// evicted counts the lost queries that had to be pooled.
	evicted uint64
}

// path returns the row for a client, which is nil for a pool, and a route.
func (s *slice) path(client *workload.Client, route record.Route) *record.Path {
	var key workload.ClientKey
	if client != nil {
		key = client.Key
	}
	if s.index == nil {
		s.reindex()
	}
	own := s.index[key]
	for _, i := range own {
		if p := &s.Paths[i]; p.Route == route {
			return p
		}
	}
	switch {
	case client != nil && (len(s.Paths)-s.pools >= s.room || len(own) >= maxPools):
		return s.path(nil, route)
	case client == nil && s.pools >= maxPools && route.Server.IsValid():
		return s.path(nil, record.Route{Leg: route.Leg, External: route.External})
	case client == nil:
		s.pools++
	}
	s.index[key] = append(own, int32(len(s.Paths)))
	s.Paths = append(s.Paths, record.Path{Client: client, Route: route})
	return &s.Paths[len(s.Paths)-1]
}

func (s *slice) reindex() {
	s.index = map[workload.ClientKey][]int32{}
	for i, p := range s.Paths {
		var key workload.ClientKey
		if p.Client != nil {
			key = p.Client.Key
		}
		s.index[key] = append(s.index[key], int32(i))
	}
}

// count adds a flow to a path, which may be a pool although the flow has a client.
func (s *slice) count(p *record.Path, client *workload.Client, flow *record.Flow) {
	p.Add(flow)
	s.troubled = s.troubled || flow.Troubled() && p.Troubled()
	if client != nil && p.Client == nil {
		s.evicted += flow.Lost
	}
}

// add takes the counts of another slice. It pools the clients that keep does not accept.
func (s *slice) add(o *slice, keep func(*workload.Client) bool) {
	s.Dropping = s.Dropping || o.Dropping
	pooled := map[*record.Path]int{}
	// Room for all keeps the pointers into s.Paths valid.
	s.Paths = slices.Grow(s.Paths, len(o.Paths))
	for i := range o.Paths {
		from := &o.Paths[i]
		client := from.Client
		if client != nil && !keep(client) {
			client = nil
		}
		to := s.path(client, from.Route)
		if s.count(to, client, &from.Flow); to.Client == nil {
			pooled[to] += max(from.Pooled, 1)
		}
	}
	for p, clients := range pooled {
		p.Pooled = max(p.Pooled, clients) // the same ones, most likely
	}
}
