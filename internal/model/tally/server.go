package tally

import (
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A Server is the tallies of the queries that went to one address, after Service translation.
type Server struct {
	Addr    netip.Addr
	Results Results
	// Odd counts the responses with an error other than SERVFAIL and REFUSED, such as FORMERR.
	Odd       uint64
	Last      time.Time
	Latencies Latencies
}

func (s *Server) add(result analyze.Result, rcode uint8, latency time.Duration) {
	if s.Results[result]++; rcode != 0 {
		s.Odd++
	}
	if result > analyze.Timeout {
		s.Latencies.Observe(latency)
	}
}

// Servers includes one with the zero address for those beyond a limit.
type Servers []*Server

// get returns the tallies of an address. A cluster has few servers, and the busy ones come first, so it needs no index.
func (all *Servers) get(addr netip.Addr, limit int) *Server {
	if i := slices.IndexFunc(*all, func(s *Server) bool { return s.Addr == addr }); i >= 0 {
		return (*all)[i]
	}
	if len(*all) >= limit && addr.IsValid() {
		return all.get(netip.Addr{}, limit)
	}
	*all = append(*all, &Server{Addr: addr})
	return (*all)[len(*all)-1]
}

func (all *Servers) merge(others Servers, limit int) {
	for _, o := range others {
		s := all.get(o.Addr, limit)
		s.Last, s.Odd = later(s.Last, o.Last), s.Odd+o.Odd
		addAll(s.Results[:], o.Results[:])
		s.Latencies.Merge(&o.Latencies)
	}
}

// makeRoom moves those that have been idle longest into the overflow row, until a quarter of the limit is free.
func (all *Servers) makeRoom(limit int) {
	if keep := limit * 3 / 4; len(*all) > keep {
		slices.SortFunc(*all, func(a, b *Server) int { return b.Last.Compare(a.Last) })
		idle := slices.Clone((*all)[keep:])
		*all = slices.Delete(*all, keep, len(*all))
		all.merge(idle, 0)
	}
}
