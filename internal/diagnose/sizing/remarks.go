package sizing

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/cluster"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/hops"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

const (
	// amazonLimit is for the packets of each network interface to all link-local services: "DNS quotas" in Amazon's VPC guide.
	amazonLimit = 1024
	// azureLimit is for each machine's queries: "Azure DNS limits" in its list of quotas.
	azureLimit = 1000
	// near is the share of a limit at which twice the peak would pass it.
	near = 0.5
)

func limitOf(addr netip.Addr, onAmazon bool) uint64 {
	switch {
	case addr == tally.AzureResolver:
		return azureLimit
	case slices.Contains(tally.AmazonResolvers, addr), onAmazon && tally.MayBeCloudResolver(addr):
		return amazonLimit
	}
	return 0
}

// isOnAmazon goes by the suffixes that a VPC gives its machines, for their names and their search lists.
func isOnAmazon(set *snapshot.Set) bool {
	amazons := func(name string) bool {
		return strings.HasSuffix(name, "ec2.internal") || strings.HasSuffix(name, ".compute.internal")
	}
	return slices.ContainsFunc(set.Nodes, func(n *snapshot.Node) bool { return amazons(n.Name) }) ||
		slices.ContainsFunc(set.Total.Workloads, func(w *tally.Workload) bool { return slices.ContainsFunc(w.Settings.Search, amazons) })
}

func (s *Sizing) remark(set *snapshot.Set, services []*service, account *hops.Account, c *cluster.Cluster) {
	say := func(pressing bool, format string, args ...any) {
		s.Remarks, s.Pressing = append(s.Remarks, fmt.Sprintf(format, args...)), s.Pressing || pressing
	}
	if i := slices.IndexFunc(s.Upstreams, func(r Demand) bool { return r.Limit > 0 }); i >= 0 {
		r, then := &s.Upstreams[i], ""
		worst := float64(r.Peak)
		if r.OneLost != nil {
			worst, then = r.OneLost.Peak, fmt.Sprintf(", and would reach %.0f%% with one replica lost", 100*r.OneLost.Peak/float64(r.Limit))
		}
		say(worst >= near*float64(r.Limit), "%s reached %.0f%% of its cloud's limit of %s a second at %s%s.",
			r.Node, 100*float64(r.Peak)/float64(r.Limit), phrase.Number(r.Limit), r.Address, then)
	}
	if i := slices.IndexFunc(s.Replicas, func(r Demand) bool { return r.Capacity > 0 }); i >= 0 {
		say(true, "%s was prompt at lower rates, and took %v or more from about %s queries a second.",
			c.Brief(s.Replicas[i].Address), tally.SlowSecond, phrase.Number(uint64(math.Round(s.Replicas[i].Capacity))))
	}
	for _, service := range services {
		if ratio := service.uneven(); ratio > 0 {
			say(true, "The load is uneven: %s gets %.1f times as much as each other replica, as when clients keep their sockets or prefer their own zone.",
				c.Brief(service.replicas[0].Addr), ratio)
		}
	}
	if len(s.Replicas) > 0 && isSpike(&s.Replicas[0]) {
		at := time.Time(s.Replicas[0].PeakAt)
		if ref, share := account.Surge(timespan.Of(at, at.Add(time.Second-1))); share >= 0.25 {
			say(false, "%s made %s of the rise to the peak at %s.", ref, phrase.Percent(share, 1), phrase.Clock(at, set.Total.Start, set.Total.End))
		}
	}
	if set.Total.EvictedLoads > 0 {
		say(false, "Only the servers and nodes with the highest peaks are kept, and their means may be too low.")
	}
}

// isSpike reports whether a peak is twice the mean, and beyond what lookups of ten queries give by chance.
func isSpike(r *Demand) bool {
	const queriesPerLookup, deviations = 10, 5
	return float64(r.Peak) >= max(2*r.Mean, r.Mean+deviations*math.Sqrt(queriesPerLookup*max(queriesPerLookup, r.Mean)))
}
