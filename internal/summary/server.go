package summary

import (
	"math"
	"math/bits"
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A Server is the tallies of the queries that went to one address, after Service translation.
type Server struct {
	Addr    netip.Addr
	Results Results
	Last    time.Time
	// Latencies counts responses in buckets of microseconds, eight for each power of two.
	Latencies [23 * subBuckets]uint64
}

const subBuckets = 8

func (s *Server) add(q *analyze.Query) {
	s.Results[q.Result]++
	if q.Result > analyze.Timeout {
		micros := uint64(q.Latency.Microseconds())
		shift := max(0, bits.Len64(micros)-bits.Len64(2*subBuckets-1))
		s.Latencies[min(shift*subBuckets+int(micros>>shift), len(s.Latencies)-1)]++
	}
}

func (s *Server) merge(o *Server) {
	s.Last = later(s.Last, o.Last)
	addAll(s.Results[:], o.Results[:])
	addAll(s.Latencies[:], o.Latencies[:])
}

// Latency returns a quantile of the response times to within 7%, and false if there was no response.
func (s *Server) Latency(quantile float64) (time.Duration, bool) {
	rank, seen := uint64(math.Ceil(quantile*float64(s.Results.Responses()))), uint64(0)
	for i, count := range s.Latencies {
		if seen += count; seen >= rank && count > 0 {
			shift := max(0, i/subBuckets-1)
			low := time.Duration(i-shift*subBuckets) * time.Microsecond << shift
			return low + time.Microsecond<<shift/2, true
		}
	}
	return 0, false
}
