package sizing

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/cluster"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/hops"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
)

// A service is the recent loads of the replicas that it has now, the busiest first.
type service struct {
	replicas []*tally.Load
	period   period
}

func (s *service) rate(l *tally.Load) float64 {
	return float64(l.Queries) / s.period.seconds(l.Span)
}

// servicesOf returns those that have several replicas, all of them in view.
func servicesOf(set *snapshot.Set, account *hops.Account, c *cluster.Cluster) (services []*service) {
	period, behind := periodOf(set.Recent), account.Replicas()
	for _, addr := range slices.SortedFunc(maps.Keys(behind), netip.Addr.Compare) {
		s := &service{period: period}
		_, known := c.ReadyEndpoints(c.ServiceAt(addr))
		for _, l := range set.Recent.Loads {
			present := !period.hasLeft(l.Span) && (!known || c.IsEndpoint(addr, l.Addr))
			if l.Role == tally.Serves && slices.Contains(behind[addr], l.Addr) && present {
				s.replicas = append(s.replicas, l)
			}
		}
		unseen := slices.ContainsFunc(set.Recent.Servers, func(server *tally.Server) bool {
			hasLoad := func(l *tally.Load) bool { return l.Role == tally.Serves && l.Addr == server.Addr }
			return slices.Contains(behind[addr], server.Addr) && (!known || c.IsEndpoint(addr, server.Addr)) && !slices.ContainsFunc(set.Recent.Loads, hasLoad)
		})
		slices.SortFunc(s.replicas, func(a, b *tally.Load) int { return cmp.Or(cmp.Compare(s.rate(b), s.rate(a)), a.Addr.Compare(b.Addr)) })
		if len(s.replicas) > 1 && !unseen {
			services = append(services, s)
		}
	}
	return services
}

// growthWithoutOne returns the factor by which each replica's load would grow if the busiest other were lost, and its
// queries were spread evenly. For the replicas of a node together, that is the busiest on another node.
func growthWithoutOne(services []*service) (byReplica map[tally.LoadKey]float64, byNode map[string]float64) {
	byReplica, byNode = map[tally.LoadKey]float64{}, map[string]float64{}
	for _, s := range services {
		// gain is what each of the others gets from the first that matches.
		gain := func(lost func(*tally.Load) bool) float64 {
			if i := slices.IndexFunc(s.replicas, lost); i >= 0 {
				return s.rate(s.replicas[i]) / float64(len(s.replicas)-1)
			}
			return 0
		}
		now, then := map[string]float64{}, map[string]float64{}
		for _, l := range s.replicas {
			byReplica[l.LoadKey] = 1 + gain(func(o *tally.Load) bool { return o != l })/s.rate(l)
			now[l.Node] += s.rate(l)
			then[l.Node] += s.rate(l) + gain(func(o *tally.Load) bool { return o.Node != l.Node })
		}
		for node := range now {
			byNode[node] = max(byNode[node], then[node]/now[node])
		}
	}
	return byReplica, byNode
}

// uneven returns by how much the busiest replica exceeds the mean of the others, or zero if that may be chance or a rollout.
func (s *service) uneven() float64 {
	// A Service balances sockets, and a socket has a few queries. With so many, chance gives a tenth.
	const enough, factor = 1000, 1.5
	var others float64
	for _, l := range s.replicas[1:] {
		others += s.rate(l) / float64(len(s.replicas)-1)
	}
	joined := slices.ContainsFunc(s.replicas, func(l *tally.Load) bool { return l.First.Sub(s.replicas[0].First).Abs() > s.period.busy.Duration()/10 })
	if ratio := s.rate(s.replicas[0]) / others; ratio >= factor && s.replicas[0].Queries >= enough && !joined {
		return ratio
	}
	return 0
}
