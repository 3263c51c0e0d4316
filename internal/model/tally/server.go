package tally

import (
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A Server is the tallies of the queries that went to one address, after Service translation.
type Server struct {
	Addr      netip.Addr
	Results   Results
	Last      time.Time
	Latencies Latencies
}

func (s *Server) add(result analyze.Result, latency time.Duration) {
	s.Results[result]++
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
		s.Last = later(s.Last, o.Last)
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

// A ServerUse is one workload's queries to one server.
type ServerUse struct {
	Server netip.Addr
	// Lost counts those that timed out or were refused, and Wait is the time that the others took.
	Answered, Lost uint64
	Wait           time.Duration
}

func (w *Workload) server(server netip.Addr) *ServerUse {
	const maxLegs = 8
	if i := slices.IndexFunc(w.Servers, func(l ServerUse) bool { return l.Server == server }); i >= 0 {
		return &w.Servers[i]
	}
	if len(w.Servers) >= maxLegs && server.IsValid() {
		return w.server(netip.Addr{})
	}
	w.Servers = append(w.Servers, ServerUse{Server: server})
	return &w.Servers[len(w.Servers)-1]
}

func (l *ServerUse) add(q *analyze.Query) {
	switch q.Result {
	case analyze.Unseen:
	case analyze.Timeout, analyze.Refused:
		l.Lost++
	default:
		l.Answered, l.Wait = l.Answered+1, l.Wait+q.Latency
	}
}

// Merge adds the counts of o.
func (l *ServerUse) Merge(o ServerUse) {
	l.Answered, l.Lost, l.Wait = l.Answered+o.Answered, l.Lost+o.Lost, l.Wait+o.Wait
}
