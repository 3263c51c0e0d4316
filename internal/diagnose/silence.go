package diagnose

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A silence is an episode as one node saw it. On the client leg, either a pod got no answers
// or a server gave none. Telling those apart takes the pod's neighbours, so each node is judged alone.
type silence struct {
	*episode
	view *view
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
func (s *silence) touches(span snapshot.Span) bool { return s.Losses.Widen(steady).Overlaps(span) }

// spares reports whether so many answers without a loss are more than luck, had they met the same fault.
func (s *silence) spares(answered float64) bool {
	return beyondLuck(answered, float64(s.answered)/float64(s.answered+s.Lost))
}

// stopsOnNode reports whether its queries did not leave their node, although those that a Service answers are seen to.
func (s *silence) stopsOnNode() bool {
	translated := s.view.clients.where(func(p *snapshot.Path) bool { return p.Asked == s.asked && p.Server != p.Asked }).total()
	return s.Stuck*2 > s.Lost && translated.Passed*2 > translated.Answered
}

// unwitnessed reports whether it is one pod's, and the agent has seen no other client on the node, and no answer at any time.
// A file is often taken for one pod, so there that says nothing.
func (s *silence) unwitnessed() bool {
	client := s.paths[0].Client // one that is no pod can stand for many
	return s.view.Live && client != nil && client.Pod != "" && s.view.clients.clients() == 1 && s.view.clients.total().Answered == 0
}

func (s *silence) healed() bool { return s.until != forever }

// A survey is one node's traffic, arranged for judging.
type survey struct {
	view *view
	all  traffic
	// byServer lists paths by the address after translation, and byAsked before it.
	byServer, byAsked map[netip.Addr]traffic
}

func newSurvey(v *view, all traffic) *survey {
	return &survey{v, all, groupBy(all, serverOf), groupBy(all, askedOf)}
}

// findSilences is a step among the rules, and has no findings.
func (h *hops) findSilences() []*cause {
	for _, v := range h.views {
		h.silences = append(h.silences, v.silences()...)
	}
	return nil
}

// takeSilences removes and returns those that satisfy match.
func (h *hops) takeSilences(match func(*silence) bool) (taken []*silence) {
	var rest []*silence
	for _, s := range h.silences {
		if match(s) {
			taken = append(taken, s)
		} else {
			rest = append(rest, s)
		}
	}
	h.silences = rest
	return taken
}

func (v *view) silences() []*silence {
	all := v.clients
	if all.total().Lost < minLostQueries {
		return nil
	}
	found := newSurvey(v, all).blockedClients()

	// What a blocked client loses says nothing about any server.
	explained := map[*snapshot.Path]bool{}
	for _, s := range found {
		for _, p := range s.paths {
			explained[p] = true
		}
	}
	rest := newSurvey(v, all.where(func(p *snapshot.Path) bool { return !explained[p] }))
	for _, addr := range slices.SortedFunc(maps.Keys(rest.byServer), netip.Addr.Compare) {
		found = append(found, rest.silentServer(addr)...)
	}
	return found
}

// blockedClients finds the clients that got no answer from a server which answered others.
func (v *survey) blockedClients() (found []*silence) {
	var outages []*episode
	starved := map[*snapshot.Path]bool{}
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
		neighbours = neighbours.where(func(o *snapshot.Path) bool { return o.Number != p.Number && !starved[o] })
		served := e.witnesses(neighbours, outages)
		// If they lose queries too, this client was merely the unluckiest.
		answered, lost := neighbours.within(e.reach())
		if served > 0 && lost*flakyShare < lost+answered || v.starvesAlone(e, neighbours, outages) {
			found = append(found, &silence{episode: e, view: v.view, blocked: true, server: p.Server, asked: p.Asked, served: served})
		}
	}
	return found
}

// witnesses counts the neighbours that were answered during a client's outage.
//
// When a server is back, some client is the first that it answers. So an answer after the last loss counts
// only if the outage was never seen to end, and that neighbour has not had the same.
func (e *episode) witnesses(neighbours traffic, outages []*episode) int {
	fellows := map[int]bool{}
	for _, o := range outages {
		if o.Losses.Overlaps(e.Losses) {
			fellows[o.paths[0].Number] = true
		}
	}
	return neighbours.where(func(p *snapshot.Path) bool {
		if fellows[p.Number] {
			return p.Answers.Overlaps(e.core())
		}
		return p.Answers.Overlaps(e.Losses) || e.until == forever && p.Answers.Overlaps(e.reach())
	}).clients()
}

// starvesAlone reports whether a client's neighbours had been answered and are idle, and no other workload is starved.
func (v *survey) starvesAlone(e *episode, neighbours traffic, outages []*episode) bool {
	_, lost := neighbours.within(e.reach())
	client := e.paths[0]
	// Retries keep their port, and so their replica. One that is dead can have a client's last queries to itself.
	replicas := v.byAsked[client.Asked].where(func(p *snapshot.Path) bool { return p.Server != p.Asked }).addresses(serverOf)
	if lostAt := e.paths.addresses(serverOf); len(lostAt) == 1 && slices.Contains(replicas, lostAt[0]) && len(replicas) > 1 {
		return false
	}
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
	// A query that is dropped on this node is never seen translated. One replica of many loses little.
	const maxReplicas = 64
	if translated := v.byAsked[addr].where(func(p *snapshot.Path) bool { return p.Server != addr }); len(translated) > 0 {
		for _, e := range own.spells(v.byAsked[addr], maxReplicas) {
			if s := v.behindService(addr, e, groupBy(translated, serverOf)); s != nil {
				found = append(found, s)
			}
		}
		return found
	}

	outages := own.outages()
	for _, e := range own.spells(own, flakyShare) {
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
	return &silence{episode: e, view: v.view, server: addr, asked: e.paths[0].Asked, served: v.all.answeredIn(e.reach()).clients()}
}

// endIfLeft ends the outage of a server that will never answer again, because nobody is sent there any more.
func (v *survey) endIfLeft(e *episode) {
	const left = 2 * time.Minute
	victims := groupBy(e.paths, clientOf)
	theirs := v.all.where(func(p *snapshot.Path) bool { return victims[p.Number] != nil || p.Asked == e.paths[0].Asked })
	if e.until == forever && theirs.total().Answers.Last.Sub(e.Losses.Last) > left {
		e.until = e.Losses.Last
	}
}

// behindService judges losses at a Service's address by what its replicas answered meanwhile.
func (v *survey) behindService(service netip.Addr, e *episode, replicas map[netip.Addr]traffic) *silence {
	during := e.core()
	var quiet []netip.Addr
	for addr, t := range replicas {
		if len(t.answeredIn(during)) == 0 && len(t.answeredIn(during.Widen(snapshot.RecentPeriod))) > 0 {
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
		s.hidden, s.answered = true, uint64(answered)
		return s
	default:
		return nil
	}
	if after := witnesses.total().Answers.Last; after > e.Losses.Last && e.until == forever {
		e.until = after
	}
	return s
}
