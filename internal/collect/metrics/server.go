package metrics

import (
	"maps"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const serverAfterlife = 15 * time.Minute

// A serverTable holds the series of servers, or of upstreams. The zero address is for those that have no room.
type serverTable map[netip.Addr]*serverSeries

type serverSeries struct {
	results tally.Results
	latency time.Duration
	used    time.Time
}

func (t serverTable) add(addr netip.Addr, result analyze.Result, latency time.Duration, now time.Time, b *budget) {
	s := t[addr]
	if s == nil {
		// A scan of addresses must leave room for the servers that answer, and a recursive resolver's many upstreams for those that clients ask.
		reserve := 0
		if result <= analyze.Timeout || len(t)*seriesPerServer > b.limits[serverPool]*3/4 {
			reserve = b.limits[serverPool] / 2
		}
		if s = t[netip.Addr{}]; b.has(serverPool, seriesPerServer+reserve) && b.take(serverPool, seriesPerServer) {
			s = &serverSeries{}
			t[addr] = s
		} else {
			b.refused++
		}
	}
	s.results[result]++
	s.latency, s.used = s.latency+latency, now
}

func (t serverTable) expire(now time.Time, b *budget) {
	maps.DeleteFunc(t, func(addr netip.Addr, s *serverSeries) bool {
		expired := addr.IsValid() && now.Sub(s.used) > serverAfterlife
		if expired {
			b.release(serverPool, seriesPerServer)
		}
		return expired
	})
}

func (t serverTable) clone() serverTable {
	clone := make(serverTable, len(t))
	for addr, s := range t {
		clone[addr] = new(*s)
	}
	return clone
}

func (t serverTable) collect(s scrape, queries, response *prometheus.Desc) {
	for addr, server := range t {
		label := tally.OtherName
		if addr.IsValid() {
			label = addr.String()
		}
		s.results(queries, server.results, label)
		s <- prometheus.MustNewConstSummary(response, server.results.Responses(), server.latency.Seconds(), nil, label)
	}
}
