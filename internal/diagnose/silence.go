package diagnose

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

// A silence is a time in which a pod got no answers, or a server gave none, as one node saw it.
// Telling those apart takes the pod's neighbours, so each node is judged alone.
type silence struct {
	*episode
	node *record.Node
	// blocked is set if it is one client's, and not the server's.
	blocked bool
	// server is the silent address, and asked the one that clients use for it.
	server, asked netip.Addr
	// hidden is set if server is a Service's address, and the replica at fault is not known.
	hidden bool
	// answered counts the answers that the server gave meanwhile.
	answered uint64
	// served counts the clients that were answered meanwhile: by this server if blocked, and otherwise by any.
	served int
}

// blocks reports whether the silence is that of a pod of some workload.
func (s *silence) blocks(ref workload.Ref) bool {
	client := s.paths[0].Client
	return s.blocked && client != nil && client.Workload == ref
}

// touches reports whether it could have hit a lookup that began within a span.
func (s *silence) touches(span record.Span) bool { return s.Losses.Widen(steady).Overlaps(span) }

func (s *silence) healed() bool { return s.until != forever }

// A survey is one node's traffic, arranged for judging.
type survey struct {
	node *record.Node
	all  traffic
	// byServer lists paths by the address after translation, and byAsked before it.
	byServer, byAsked map[netip.Addr]traffic
}

func newSurvey(node *record.Node, all traffic) *survey {
	return &survey{node, all, groupBy(all, serverOf), groupBy(all, askedOf)}
}

func findSilences(node *record.Node) []*silence {
	all := trafficOf(node)
	if all.total().Lost < minLostQueries {
		return nil
	}
	found := newSurvey(node, all).blockedClients()

	// What a blocked client loses says nothing about any server.
	explained := map[*record.Path]bool{}
	for _, s := range found {
		for _, p := range s.paths {
			explained[p] = true
		}
	}
	rest := newSurvey(node, all.where(func(p *record.Path) bool { return !explained[p] }))
	for _, addr := range slices.SortedFunc(maps.Keys(rest.byServer), netip.Addr.Compare) {
		found = append(found, rest.silentServer(addr)...)
	}
	return found
}

// blockedClients finds the clients that got no answer from a server which answered others.
func (v *survey) blockedClients() (found []*silence) {
	var outages []*episode
	starved := map[*record.Path]bool{}
	byClient := groupBy(v.all, clientOf)
	delete(byClient, 0)
	for _, client := range slices.Sorted(maps.Keys(byClient)) {
		for _, e := range byClient[client].outages() {
			outages = append(outages, e)
			for _, p := range e.paths {
				starved[p] = true
			}
		}
	}

	for _, e := range outages {
		p := e.paths[len(e.paths)-1]
		neighbours := v.byServer[p.Server]
		if p.Server == p.Asked {
			neighbours = v.byAsked[p.Asked]
		}
		neighbours = neighbours.where(func(o *record.Path) bool { return o.Number != p.Number && !starved[o] })
		served := neighbours.answeredIn(e.reach()).clients()
		// If they lose queries too, this client was merely the unluckiest.
		answered, lost := neighbours.within(e.reach())
		if served > 0 && lost*flakyShare < lost+answered || v.starvesAlone(e, neighbours, outages) {
			found = append(found, &silence{episode: e, node: v.node, blocked: true, server: p.Server, asked: p.Asked, served: served})
		}
	}
	return found
}

// starvesAlone reports whether a client's neighbours had been answered and are idle, and no other workload is starved.
func (v *survey) starvesAlone(e *episode, neighbours traffic, outages []*episode) bool {
	_, lost := neighbours.within(e.reach())
	client := e.paths[0]
	return lost == 0 && neighbours.total().Answered > 0 && len(v.all.answeredIn(e.reach())) == 0 &&
		!slices.ContainsFunc(outages, func(o *episode) bool {
			other := o.paths[0]
			sameWorkload := other.Number == client.Number || other.Client != nil && client.Client != nil && other.Client.Workload == client.Client.Workload
			return !sameWorkload && o.reach().Overlaps(e.reach())
		})
}

// silentServer judges one address.
func (v *survey) silentServer(addr netip.Addr) (found []*silence) {
	own := v.byServer[addr]
	// A query that is dropped on this node is never seen translated.
	if translated := v.byAsked[addr].where(func(p *record.Path) bool { return p.Server != addr }); len(translated) > 0 {
		for _, e := range own.bursts(v.byAsked[addr]) {
			if s := v.behindService(addr, e, groupBy(translated, serverOf)); s != nil {
				found = append(found, s)
			}
		}
		return found
	}

	outages := own.outages()
	for _, e := range own.bursts(own) {
		// A server that loses at random has runs of bad luck, which are no outages of their own.
		answered, _ := own.within(e.Losses)
		inBurst := func(o *episode) bool { return o.Losses.Overlaps(e.Losses) }
		recovered := e.Recovered
		for _, o := range outages {
			if inBurst(o) && (o.until == forever || o.Lost*2 > e.Lost) {
				recovered -= min(recovered, o.Recovered)
			}
		}
		if recovered >= 2*minLostQueries && float64(recovered*flakyShare) >= float64(recovered)+answered && answered >= 1 {
			outages = slices.DeleteFunc(outages, func(o *episode) bool { return inBurst(o) && o.until != forever })
			s := v.silence(addr, e)
			s.answered, found = uint64(answered), append(found, s)
		}
	}
	for _, e := range outages {
		v.endIfLeft(e)
		found = append(found, v.silence(addr, e))
	}
	return found
}

func (v *survey) silence(addr netip.Addr, e *episode) *silence {
	return &silence{episode: e, node: v.node, server: addr, asked: e.paths[0].Asked, served: v.all.answeredIn(e.reach()).clients()}
}

// endIfLeft ends the outage of a server that will never answer again, because nobody is sent there any more.
func (v *survey) endIfLeft(e *episode) {
	const left = 2 * time.Minute
	victims := groupBy(e.paths, clientOf)
	theirs := v.all.where(func(p *record.Path) bool { return victims[p.Number] != nil || p.Asked == e.paths[0].Asked })
	if e.until == forever && theirs.total().Answers.Last.Sub(e.Losses.Last) > left {
		e.until = e.Losses.Last
	}
}

// behindService judges losses at a Service's address by what its replicas answered meanwhile.
func (v *survey) behindService(service netip.Addr, e *episode, replicas map[netip.Addr]traffic) *silence {
	// The first and the last second of a burst have answers from just outside it.
	during := e.Losses
	if during.Duration() > 4*time.Second {
		during = during.Widen(-time.Second)
	}
	var quiet []netip.Addr
	for addr, t := range replicas {
		if len(t.answeredIn(during)) == 0 && len(t.answeredIn(during.Widen(record.RecentPeriod))) > 0 {
			quiet = append(quiet, addr)
		}
	}
	answered, lost := v.byAsked[service].within(during)
	s, witnesses := v.silence(service, e), v.byAsked[service]
	switch {
	case answered == 0:
		s.served = v.all.answeredIn(during).clients()
	case len(quiet) == 1:
		s.server, witnesses = quiet[0], replicas[quiet[0]]
	case lost*flakyShare >= lost+answered:
		s.hidden = true
		return s
	default:
		return nil
	}
	if after := witnesses.total().Answers.Last; after > e.Losses.Last && e.until == forever {
		e.until = after
	}
	return s
}

// together sorts silences into those of one fault, as several nodes or pods saw it. It keeps the latest few.
func together(silences []*silence) (faults [][]*silence) {
	const maxFaults = 4
	slices.SortStableFunc(silences, func(a, b *silence) int { return cmp.Compare(a.Losses.First, b.Losses.First) })
	var reach record.Instant
	for _, s := range silences {
		if len(faults) == 0 || s.Losses.First > reach {
			faults = append(faults, nil)
		}
		faults[len(faults)-1] = append(faults[len(faults)-1], s)
		reach = max(reach, min(s.until, s.Losses.Last.Add(record.RecentPeriod)))
	}
	return faults[max(0, len(faults)-maxFaults):]
}

// conclude completes the finding for one fault.
func (f Finding) conclude(views []*silence) Finding {
	healed := true
	latest := views[0]
	f.Affected = []workload.Ref{}
	for _, v := range views {
		f.seen, f.weight, healed = f.seen.Union(v.Losses), f.weight+v.Lost, healed && v.healed()
		if v.Losses.Last > latest.Losses.Last {
			latest = v
		}
		for _, p := range v.paths {
			if p.Client != nil {
				f.Affected = append(f.Affected, p.Client.Workload)
			}
		}
	}
	slices.SortFunc(f.Affected, workload.Ref.Compare)
	if f.Affected = slices.Compact(f.Affected); healed {
		f.heal(" The losses have stopped since.")
	}
	return f.asOf(latest.node.End)
}
