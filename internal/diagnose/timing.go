package diagnose

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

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

// A timing is what the servers' nodes saw, and what their clients' did, for the cluster's own names and for outside ones.
type timing struct {
	served, asked struct{ inside, outside snapshot.Flow }
}

func newTiming(set *snapshot.Set) *timing {
	t, inView := &timing{}, map[netip.Addr]bool{}
	for _, leg := range []snapshot.Leg{snapshot.ServerLeg, snapshot.ClientLeg} {
		for _, node := range set.Nodes {
			for _, p := range trafficOf(node).where(func(p *snapshot.Path) bool { return p.Leg == leg }) {
				sums := &t.asked
				if leg == snapshot.ServerLeg {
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
func (t *timing) divide(w *tally.Waits) WaitBreakdown {
	d := WaitBreakdown{Lost: w.Lost}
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
