package hops

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/locate"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// This file has the figures that a report's tables take from the ledgers.

// Loss returns the share of their queries that the servers and the upstreams have lost or refused in the last minute.
// One that was not asked in that time, or has left its Service, is not listed.
func (a *Account) Loss() (servers, upstreams map[netip.Addr]float64) {
	return a.loss(a.clients), a.loss(a.forwarded)
}

func (a *Account) loss(on *leg) map[netip.Addr]float64 {
	samples, answered := map[netip.Addr]locate.Sample{}, map[netip.Addr]timespan.Instant{}
	count := func(addr netip.Addr, trials float64, bad bool) {
		s := samples[addr]
		if s.Trials += trials; bad {
			s.Bad += trials
		}
		samples[addr] = s
	}
	lastMinute := func(r row) timespan.Span { return since(timespan.InstantOf(r.node.end.Add(-time.Minute))) }
	for _, r := range slices.Concat(on.good, on.bad) {
		lost := r.lost() || refused(r)
		if n := r.In(lastMinute(r)); n > 0 && !r.node.standsIn {
			// A Service's own address has only the queries that stayed untranslated, and is judged by all that were sent to it.
			if count(r.Server, n, lost); r.Server != r.Asked {
				count(r.Asked, n, false)
			}
		}
		if !lost {
			answered[r.Server] = max(answered[r.Server], r.Last)
		}
	}
	// A server that has stopped answering loses all, however well it did before.
	unanswered := map[netip.Addr]uint64{}
	for _, r := range on.bad {
		if r.lost() && r.First > answered[r.Server] && !a.untranslated(r) {
			unanswered[r.Server] += r.Count
		}
	}
	loss := map[netip.Addr]float64{}
	for addr, s := range samples {
		if loss[addr] = s.Rate(); unanswered[addr] >= minHurt {
			loss[addr] = 1
		}
	}
	return loss
}

// A WaitBreakdown is the time that a workload waited on DNS, by where it went.
type WaitBreakdown struct {
	// Path is the way to the server's node and back. Lost is timeouts.
	Path, Server, Upstream, Lost time.Duration
	// Undivided is what cannot be placed, because no server's node was seen.
	Undivided time.Duration
}

// Total returns the whole time.
func (d WaitBreakdown) Total() time.Duration {
	return d.Path + d.Server + d.Upstream + d.Lost + d.Undivided
}

func (d WaitBreakdown) String() string {
	var parts []string
	for _, part := range []struct {
		time  time.Duration
		where string
	}{{d.Path, "on the path"}, {d.Server, "in the servers"}, {d.Upstream, "upstream"}, {d.Lost, "in timeouts"}, {d.Undivided, "at servers that are not in view"}} {
		if part.time*100 >= d.Total() && part.time > 0 {
			parts = append(parts, fmt.Sprint(phrase.Percent(part.time, d.Total()), " ", part.where))
		}
	}
	return strings.Join(parts, ", ")
}

// Divider returns what places a workload's waits. A server's node does not know whose queries it sees, so it goes by the servers' means.
func (a *Account) Divider() func(*tally.Waits) WaitBreakdown {
	outside, inside := slices.Concat(a.served.good, a.served.bad.where(not(row.lost))).split(row.outside)
	insideMean, outsideMean := inside.meanWait(), outside.meanWait()
	forwarded := slices.Concat(a.forwarded.good, a.forwarded.bad.where(row.late))
	upstreamMean := forwarded.meanWait() * time.Duration(forwarded.count()) / time.Duration(max(1, outside.count()))

	return func(w *tally.Waits) WaitBreakdown {
		d := WaitBreakdown{Lost: w.Lost}
		if inside == nil {
			d.Undivided += w.Inside.Time
		} else {
			d.Server = min(w.Inside.Time, insideMean*time.Duration(w.Inside.Steps))
			d.Path = w.Inside.Time - d.Server
		}
		if outside == nil {
			d.Undivided += w.Outside.Time
			return d
		}
		steps := time.Duration(w.Outside.Steps)
		server := min(w.Outside.Time, outsideMean*steps)
		// The path is the same for every name, and those that need no upstream show it best.
		path := max(0, w.Outside.Time-server-upstreamMean*steps)
		if inside != nil && w.Inside.Steps > 0 && (a.forwarded.good != nil || a.forwarded.bad != nil) {
			path = min(w.Outside.Time-server, d.Path/time.Duration(w.Inside.Steps)*steps)
		}
		d.Path, d.Server, d.Upstream = d.Path+path, d.Server+server, w.Outside.Time-path-server
		return d
	}
}

// Replicas returns the addresses behind each Service that a client was seen to ask.
func (a *Account) Replicas() map[netip.Addr][]netip.Addr { return a.replicas }

// Surge returns the workload that did most to lift some time above the mean, and its share of that rise. It returns none unless the clients' steps rose by half.
func (a *Account) Surge(span timespan.Span) (ref workload.Ref, share float64) {
	usual := span.Duration().Seconds() / max(1, a.set.Total.End.Sub(a.set.Total.Start).Seconds())
	rise := map[workload.Ref]float64{}
	var all, due float64
	for _, r := range slices.Concat(a.senders, a.clients.bad) {
		then, mean := r.In(span), usual*float64(r.Count)
		if all, due = all+then, due+mean; r.named() {
			rise[r.Sender.Workload] += then - mean
		}
	}
	if all < 1.5*due || len(rise) == 0 {
		return ref, 0
	}
	ref = slices.MaxFunc(slices.SortedFunc(maps.Keys(rise), workload.Ref.Compare), func(x, y workload.Ref) int { return cmp.Compare(rise[x], rise[y]) })
	return ref, min(1, rise[ref]/(all-due))
}
