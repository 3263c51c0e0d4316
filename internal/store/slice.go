package store

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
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
	// lost counts the lost queries, and evicted those that had to be pooled.
	lost, evicted uint64
}

// path returns the row for a client, which is nil for a pool, and the rest of a path's key.
func (s *slice) path(client *workload.Client, asked, server netip.Addr, external bool) *record.Path {
	var key workload.ClientKey
	if client != nil {
		key = client.Key
	}
	if s.index == nil {
		s.reindex()
	}
	own := s.index[key]
	for _, i := range own {
		if p := &s.Paths[i]; p.Server == server && p.Asked == asked && p.External == external {
			return p
		}
	}
	switch {
	case client != nil && (len(s.Paths)-s.pools >= s.room || len(own) >= maxPools):
		return s.path(nil, asked, server, external)
	case client == nil && s.pools >= maxPools && server.IsValid():
		return s.path(nil, netip.Addr{}, netip.Addr{}, external)
	case client == nil:
		s.pools++
	}
	s.index[key] = append(own, int32(len(s.Paths)))
	s.Paths = append(s.Paths, record.Path{Client: client, Asked: asked, Server: server, External: external})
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
	s.lost += flow.Lost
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
		to := s.path(client, from.Asked, from.Server, from.External)
		if s.count(to, client, &from.Flow); to.Client == nil {
			pooled[to] += max(from.Pooled, 1)
		}
	}
	for p, clients := range pooled {
		p.Pooled = max(p.Pooled, clients) // the same ones, most likely
	}
}

// troubled reports whether enough was lost for a finding to begin or end here.
func (s *slice) troubled() bool { return s.lost > 0 }

// isExternal reports whether cluster DNS has to forward a name. Where the cluster's domain is not known, none is taken to be.
func isExternal(name, domain string) bool {
	return domain != "" && !strings.HasSuffix(name, domain)
}

// flowOf returns what became of one query of a step, which was sent at some time.
func flowOf(step *analyze.Step, q *analyze.Query, at record.Instant) record.Flow {
	const minTimeout = 200 * time.Millisecond // c-ares waits for 250 ms at least
	when := record.Span{First: at, Last: at}
	switch q.Result {
	case analyze.Unseen:
		return record.Flow{Unseen: 1}
	case analyze.Refused:
		return record.Flow{Lost: 1, Refused: 1, Losses: when, Port: q.Port}
	case analyze.ServFail:
		return record.Flow{Answered: 1, Failed: 1, Wait: q.Latency, Answers: when}
	case analyze.Timeout:
	default:
		return record.Flow{Answered: 1, Wait: q.Latency, Answers: when}
	}
	flow := record.Flow{Lost: 1, Losses: when, Port: q.Port}
	for i := range step.Queries {
		if other := &step.Queries[i]; other.Type == q.Type {
			if other.Offset-q.Offset >= minTimeout {
				flow.Retried = 1
			}
			if other.Result.Conclusive() {
				flow.Recovered = 1
			}
		}
	}
	return flow
}
