package summary

import (
	"net/netip"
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

func (s *Server) merge(o *Server) {
	s.Last = later(s.Last, o.Last)
	addAll(s.Results[:], o.Results[:])
	s.Latencies.Merge(&o.Latencies)
}
