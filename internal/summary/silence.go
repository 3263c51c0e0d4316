package summary

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/workload"
)

// A Silence is a pod that gets no answers, or a server that gives none, as one node sees it.
type Silence struct {
	Node string
	// Blocked is set if the silence is of one pod of Workload, and not of the server.
	Blocked  bool
	Workload workload.Ref `json:",omitzero"`
	Pod      string       `json:",omitempty"`

	// Server is the silent address, and Asked the one that clients use for it.
	Server, Asked netip.Addr
	// Hidden is set if Server is a Service's address, and the replica at fault is not known.
	Hidden bool
	// Queries counts those that were lost, Refused of them by an answer to that effect.
	Queries, Refused uint64
	// Answered, if it is not zero, counts the answers that the server gave meanwhile.
	Answered uint64
	// Clients counts those that lost queries. Served counts those that have been
	// answered since: by this server if Blocked, and otherwise by any.
	Clients, Served int
	// Over is set if the clients have had answers, and no losses, for some time since.
	Over bool
}

// Thresholds for a silence. A lookup or two can run into names that a server ignores.
const (
	minLostQueries = 8
	minLostLookups = 3
	// A server that answers at times must lose one query in flakyShare.
	flakyShare = 8
	// A silence is over when the server has answered without loss for steady, or others have for recovery.
	steady   = 15 * time.Second
	recovery = 2 * time.Minute
)

func (l *loss) serious() bool { return l.queries >= minLostQueries && l.lookups >= minLostLookups }

// paths is a selection of a tracker's paths.
type paths []*path

func (ps paths) run() (total loss) {
	for _, p := range ps {
		total.add(p.run)
	}
	return total
}

func (ps paths) lastAnswer() (at time.Time) {
	for _, p := range ps {
		at = later(at, p.lastAnswer)
	}
	return at
}

// clients counts the clients of the paths that satisfy match.
func (ps paths) clients(match func(*path) bool) int {
	found := map[*workload.Client]bool{}
	for _, p := range ps {
		if match(p) {
			found[p.client] = true
		}
	}
	return len(found)
}

func (ps paths) servedSince(at time.Time) int {
	return ps.clients(func(p *path) bool { return p.lastAnswer.After(at) })
}

// A survey is a tracker's paths, arranged for judging.
type survey struct {
	all      paths
	byClient map[*workload.Client]paths
	// byServer lists paths by the address after translation, and byAsked before it.
	byServer, byAsked map[netip.Addr]paths
}

// Silences judges the node. It finds nothing if the capture may see only queries.
func (t *LossTracker) Silences(node string) []Silence {
	s := survey{byClient: map[*workload.Client]paths{}, byServer: map[netip.Addr]paths{}, byAsked: map[netip.Addr]paths{}}
	s.all = slices.SortedFunc(maps.Values(t.paths), func(a, b *path) int { return a.server.Compare(b.server) })
	// With no response at all, only the clients can vouch for a silence: in a real one, they keep asking again.
	if t.retried*3 < t.sent && !slices.ContainsFunc(s.all, func(p *path) bool { return p.answered > 0 || p.run.refused > 0 }) {
		return nil
	}
	for _, p := range s.all {
		s.byClient[p.client] = append(s.byClient[p.client], p)
		s.byServer[p.server] = append(s.byServer[p.server], p)
		s.byAsked[p.asked] = append(s.byAsked[p.asked], p)
	}

	silences, blocked := s.blocked()
	for addr, ps := range s.byServer {
		ps = slices.DeleteFunc(slices.Clone(ps), func(p *path) bool { return blocked[p.client] })
		if silence, ok := s.silent(addr, ps); ok {
			silences = append(silences, silence)
		}
	}
	for i := range silences {
		silences[i].Node = node
	}
	slices.SortFunc(silences, func(a, b Silence) int {
		return cmp.Or(a.Workload.Compare(b.Workload), cmp.Compare(a.Pod, b.Pod), a.Server.Compare(b.Server), cmp.Compare(a.Queries, b.Queries))
	})
	return silences
}

// blocked finds the clients that get no answer from a server which answers others.
func (s *survey) blocked() ([]Silence, map[*workload.Client]bool) {
	var starved []*workload.Client
	workloads := map[workload.Ref]bool{}
	for client, ps := range s.byClient {
		if run := ps.run(); run.serious() && ps.lastAnswer().Before(run.first) {
			starved, workloads[client.Workload] = append(starved, client), true
		}
	}

	var silences []Silence
	blocked := map[*workload.Client]bool{}
	for _, client := range starved {
		run := s.byClient[client].run()
		for _, p := range s.byClient[client] {
			neighbours := s.byServer[p.server]
			if p.server == p.asked {
				neighbours = s.byAsked[p.asked]
			}
			served := neighbours.servedSince(run.first)
			// With idle neighbours, it is enough that they were answered and none is starved.
			alone := len(workloads) == 1 && s.all.servedSince(run.first) == 0 &&
				neighbours.clients(func(o *path) bool { return o.answered > 0 && o.client != client }) > 0
			if p.run.queries > 0 && (served > 0 || alone) {
				blocked[client] = true
				silences = append(silences, Silence{
					Blocked: true, Workload: client.Workload, Pod: client.Pod, Server: p.server, Asked: p.asked,
					Queries: run.queries, Refused: run.refused, Clients: 1, Served: served,
				})
				break
			}
		}
	}
	return silences, blocked
}

// silent judges one address by its paths.
func (s *survey) silent(addr netip.Addr, ps paths) (Silence, bool) {
	lost, lastAnswer := loss{}, ps.lastAnswer()
	for _, p := range ps {
		if p.run.first.After(lastAnswer) {
			lost.add(p.run)
		}
	}
	silence := Silence{Server: addr}
	if !lost.serious() {
		lost = loss{}
		for _, p := range ps {
			lost.add(p.recovered)
			silence.Answered += p.answered
		}
		if lost.queries < 2*minLostQueries || lost.queries*flakyShare < lost.queries+silence.Answered {
			return Silence{}, false
		}
	}
	silence.Asked, silence.Queries, silence.Refused = ps[0].asked, lost.queries, lost.refused
	silence.Clients = ps.clients(func(p *path) bool { return p.run.queries+p.recovered.queries > 0 })
	silence.Served = s.all.servedSince(lost.first)
	var theirs paths
	for _, p := range ps {
		theirs = append(theirs, s.byClient[p.client]...)
	}
	silence.Over = theirs.lastAnswer().Sub(lost.last) > recovery || lastAnswer.Sub(lost.last) > steady

	// A query that is dropped on this node is never seen translated. If the
	// Service has just one replica that has fallen quiet, it is that one.
	quiet := map[netip.Addr]bool{}
	for _, p := range s.byAsked[addr] {
		if p.server != addr {
			silence.Hidden = silence.Served > 0
			if s.byServer[p.server].lastAnswer().Before(lost.first) {
				quiet[p.server] = true
			}
		}
	}
	if silence.Hidden && len(quiet) == 1 {
		silence.Server, silence.Hidden = slices.Collect(maps.Keys(quiet))[0], false
	}
	return silence, true
}
