package diagnose

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/summary"
)

// A Division is the time that a workload waited on DNS, by where it went.
type Division struct {
	// Path is the way to the server's node and back. Lost is timeouts.
	Path, Server, Upstream, Lost time.Duration
	// Undivided is what cannot be placed, because no server's node was seen.
	Undivided time.Duration
}

// Total returns the whole time.
func (d Division) Total() time.Duration { return d.Path + d.Server + d.Upstream + d.Lost + d.Undivided }

func (d Division) String() string {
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

// A timing is what the servers' nodes saw, and what their clients' did, for the cluster's own names and for outside ones.
type timing struct {
	served, asked struct{ inside, outside record.Flow }
}

func newTiming(set *record.Set) *timing {
	t, inView := &timing{}, map[netip.Addr]bool{}
	for _, leg := range []record.Leg{record.ServerLeg, record.ClientLeg} {
		for _, node := range set.Nodes {
			for _, p := range trafficOf(node).where(func(p *record.Path) bool { return p.Leg == leg }) {
				sums := &t.asked
				if leg == record.ServerLeg {
					sums, inView[p.Server] = &t.served, true
				}
				if p.External && inView[p.Server] {
					sums.outside.Add(&p.Flow)
				} else if inView[p.Server] {
					sums.inside.Add(&p.Flow)
				}
			}
		}
	}
	return t
}

// divide places a workload's waits. A server's node does not know whose queries it sees, so it goes by the servers' means.
func (t *timing) divide(w *summary.Waits) Division {
	d := Division{Lost: w.Lost}
	mean := func(total time.Duration, n uint64) time.Duration { return total / time.Duration(max(1, n)) }
	inside, outside := &t.served.inside, &t.served.outside

	if inside.Answered == 0 {
		d.Undivided += w.Inside.Time
	} else {
		d.Server = min(w.Inside.Time, mean(inside.Wait, inside.Answered)*time.Duration(w.Inside.Steps))
		d.Path = w.Inside.Time - d.Server
	}
	if outside.Answered == 0 {
		d.Undivided += w.Outside.Time
		return d
	}
	// The path is the same for every name, and those that need no upstream show it best.
	path := max(0, mean(t.asked.outside.Wait, t.asked.outside.Answered)-mean(outside.Wait, outside.Answered))
	if inside.Answered > 0 && w.Inside.Steps > 0 {
		path = mean(d.Path, w.Inside.Steps)
	}
	steps := time.Duration(w.Outside.Steps)
	path = min(w.Outside.Time, path*steps)
	server := min(w.Outside.Time-path, mean(outside.Wait-outside.UpstreamWait, outside.Answered)*steps)
	if outside.UpstreamWait == 0 {
		server = w.Outside.Time - path
	}
	d.Path, d.Server, d.Upstream = d.Path+path, d.Server+server, w.Outside.Time-path-server
	return d
}
