package analyze

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

const (
	maxPeers = 4096
	// maxUpstreams is what CoreDNS allows for one zone, twice over.
	maxUpstreams = 30
	// servingWindow is how long after a query a server may still be working on it.
	servingWindow = 10 * time.Second
	// peerLifetime is how long an idle client or server is remembered.
	peerLifetime = 10 * time.Minute
)

// roles decides, from packets alone, whose query a query is: another node's, a
// server's on behalf of a client, or a local application's.
type roles struct {
	servers map[netip.Addr]*server
	// latest is the server last used, which spares most uses of the map.
	latest *server
	// client is an address last found not to be a server, which spares most of the others.
	client netip.Addr
	// uplinks are a recording's interfaces through which routed queries came in.
	uplinks map[uint32]bool
	recent  recent
	// relayed holds, by name, queries that a cache on the node has forwarded, and may again.
	relayed map[string]*exchange
	evicted uint64
}

// A server is an address to which queries were sent.
type server struct {
	addr     netip.Addr
	asked    instant
	answered bool
	// local is set once it has forwarded a query, or had one from another node.
	local bool
	// delivers is set once one of its responses was seen going out to a guest. Where BPF redirects them, none is.
	delivers bool
	// upstreams are the addresses to which it has been seen to pass a question on.
	upstreams []netip.Addr
}

func newRoles() roles {
	return roles{
		servers: map[netip.Addr]*server{}, latest: &server{},
		uplinks: map[uint32]bool{}, relayed: map[string]*exchange{},
	}
}

// originOf places a query by its first copy.
func (a *Analyzer) originOf(m *capture.Message) capture.Origin {
	origin := m.Origin
	if origin == capture.Unplaced {
		origin = a.roles.guessOrigin(m)
	}
	// On networks that we have misread, a pod's packets seem to come from outside.
	if origin == capture.FromOutside && !a.cfg.Recorded && a.isGuest(m.Src.Addr()) {
		return capture.FromGuest
	}
	return origin
}

// isGuest is asked of the node's own address for each of its queries, so a "no" stands until the next sweep.
func (a *Analyzer) isGuest(addr netip.Addr) bool {
	if a.cfg.Identify == nil || addr == a.noGuest {
		return false
	}
	guest := a.cfg.Identify(addr, false, timeOf(a.now)).Guest
	if !guest {
		a.noGuest = addr
	}
	return guest
}

// classify sets the role of a new query.
func (r *roles) classify(q *exchange, origin capture.Origin, isGuest func(netip.Addr) bool) {
	q.host, q.remote = origin == capture.FromHost, origin == capture.FromOutside
	if q.host {
		// A query that leaves from a pod's address is a transparent proxy's, or else that pod's, redirected past its interface.
		q.forwarded = r.hostForwards(q)
		q.host = q.forwarded || !isGuest(q.client.Addr())
	}
	if !q.host {
		q.forwarded = r.serverForwards(q)
	}
	if q.forwarded && !q.forwarder.IsValid() {
		q.forwarder = q.client.Addr()
	}
	r.recent.add(q)
	r.asked(q)
}

// guessOrigin places a message where the node's interfaces are not known. A
// packet whose first copy has already been routed comes from another node.
func (r *roles) guessOrigin(m *capture.Message) capture.Origin {
	routed, iface := hops(m.HopLimit) > 0, m.Point.Interface
	switch {
	case m.Src.Addr().IsLoopback(), m.Point.Direction == capture.Outgoing && !routed:
		return capture.FromHost
	case m.Point.Direction == capture.Outgoing && hops(m.HopLimit) == 1:
		return capture.FromGuest // under netkit, BPF routes it before it shows
	case routed:
		if iface != 0 && m.Point.Direction == capture.Incoming && len(r.uplinks) < maxPeers {
			r.uplinks[iface] = true
		}
		return capture.FromOutside
	case len(r.uplinks) > 0 && r.uplinks[iface]:
		return capture.FromOutside // a neighbouring node's own
	}
	return capture.FromGuest
}

// hops returns how often a packet was routed, given that systems start at 64, 128 or 255.
func hops(hopLimit uint8) int {
	if hopLimit > 128 {
		return 255 - int(hopLimit)
	}
	return int(-hopLimit % 64)
}

// serverForwards reports whether the query's sender is a server at work, and not a
// pod that happens to answer DNS. Rewrites, CNAME chains, autopath and retries break the tie
// to a client's question, so a known upstream or an unanswered client is enough.
func (r *roles) serverForwards(q *exchange) bool {
	from := q.client.Addr()
	if isLoopProbe(q) || isHealthProbe(q) && !q.edns { // dig's has EDNS
		return true
	}
	if from == r.client || from == q.asked {
		return false
	}
	s := r.servers[from]
	if s == nil {
		r.client = from
		return false
	}
	if cause := r.recent.findCause(q, func(p *exchange) bool { return p.server == from }); cause != nil {
		if !slices.Contains(s.upstreams, q.asked) && len(s.upstreams) < maxUpstreams {
			s.upstreams = append(s.upstreams, q.asked)
		}
		r.tie(q, cause)
		return true
	}
	atWork := q.query.at-s.asked < servingWindow
	return atWork && slices.Contains(s.upstreams, q.asked) || s.answered && (isHealthProbe(q) || atWork && r.beingServedBy(from, false, q.query.at) != nil)
}

// hostForwards reports whether a cache or a proxy on the node sent the query. The node's own
// processes use the same address, so here the question has to match one that has just come in.
func (r *roles) hostForwards(q *exchange) bool {
	if isLoopProbe(q) || isHealthProbe(q) && len(r.relayed) > 0 {
		return true
	}
	prompts := func(p *exchange) bool {
		if p.server == q.asked { // a proxy asks the very server that the pod meant
			return p.ended && !p.host && !p.answered() && p.upstream.began == 0
		}
		return p.ended && (p.client != q.client || !p.host) && p.mayPrompt(q)
	}
	var p *exchange
	if r.recent.mayHaveArrived(q) {
		// A process that gives up on a silent cache and asks another server does so later than this.
		p = r.recent.findCause(q, func(p *exchange) bool { return prompts(p) && p.typ == q.typ && q.query.at-p.query.at < minTimeout })
	}
	if p != nil {
		if len(r.relayed) >= maxPeers {
			clear(r.relayed)
		}
		r.relayed[q.name] = p
	} else if p = r.relayed[q.name]; p == nil || !p.live() || p.name != q.name || !prompts(p) {
		return false
	}
	r.tie(q, p)
	return true
}

// mayPrompt reports whether its server can still be at work on the query when it sends another. A cache may answer, then refresh.
func (q *exchange) mayPrompt(next *exchange) bool {
	return !q.answered() || next.query.at-q.response.at < copyWindow
}

// tie notes that q was forwarded because of another query.
func (r *roles) tie(q, cause *exchange) {
	q.cause, q.causeSent, q.forwarder = cause, cause.query.at, cause.server
	if cause.upstream.began == 0 {
		cause.upstream.began = q.query.at
	}
	// The address that a proxy stands in for is not this node's.
	if cause.server != q.asked && !q.remote {
		cause.servedHere, r.server(cause.server).local = true, true
	}
}

// beingServedBy returns a query that awaits the response of a pod with some address or, if host, of the node.
func (r *roles) beingServedBy(addr netip.Addr, host bool, now instant) *exchange {
	if !host && r.servers[addr] == nil {
		return nil
	}
	return r.recent.find(now-defaultTimeout, func(p *exchange) bool { return p.open() && (host && p.ended || !host && p.server == addr) })
}

// isHealthProbe recognises the check that CoreDNS's forward plugin sends upstream.
func isHealthProbe(q *exchange) bool { return q.typ == dns.TypeNS && q.name == "." }

// isLoopProbe recognises the two random numbers that CoreDNS's loop plugin asks for at start.
func isLoopProbe(q *exchange) bool {
	return q.typ == dns.TypeHINFO && strings.Trim(q.name, "0123456789") == "."
}

// asked notes a copy of a query.
func (r *roles) asked(q *exchange) {
	r.recent.noteCopy(q)
	s := r.server(q.server)
	s.asked, s.local = q.query.at, s.local || q.remote && q.server == q.asked
	q.servedHere = s.local
}

func (r *roles) answered(q *exchange) {
	s := r.server(q.server)
	s.asked, s.answered = max(s.asked, q.query.at), true
}

func (r *roles) server(addr netip.Addr) *server {
	if r.latest.addr == addr {
		return r.latest
	}
	s := r.servers[addr]
	if s == nil {
		if len(r.servers) >= maxPeers {
			// A scan of addresses must not displace the servers that answer.
			maps.DeleteFunc(r.servers, func(_ netip.Addr, s *server) bool { return !s.answered })
			if len(r.servers) > maxPeers*3/4 {
				clear(r.servers)
			}
			r.evicted += uint64(maxPeers - len(r.servers))
		}
		s = &server{addr: addr}
		r.servers[addr], r.client = s, netip.Addr{}
	}
	r.latest = s
	return s
}

// forget drops what has not been of use since before.
func (r *roles) forget(before instant) {
	maps.DeleteFunc(r.servers, func(_ netip.Addr, s *server) bool { return s.asked < before })
	r.latest = &server{}
}
