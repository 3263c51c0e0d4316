package exchange

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

const (
	maxPeers = 4096
	// maxUpstreams is what CoreDNS allows for one zone, twice over.
	maxUpstreams = 30
	// ServingWindow is how long after a query a server may still be working on it.
	ServingWindow = 10 * time.Second
	// PeerLifetime is how long an idle client or server is remembered.
	PeerLifetime = 10 * time.Minute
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
	relayed map[string]*Exchange
	evicted uint64
	// delivers is set once that of any server is.
	delivers bool
	// hasIPv4 and hasIPv6 are set once a server of that family has been asked.
	hasIPv4, hasIPv6 bool
}

// A server is an address to which queries were sent.
type server struct {
	addr     netip.Addr
	asked    Instant
	answered bool
	// local is set once it has forwarded a query, or had one from another node.
	local bool
	// delivers is set once one of its responses was seen going out to a local pod. Where BPF redirects them, none is.
	delivers bool
	// upstreams are the addresses to which it has been seen to pass a question on.
	upstreams []netip.Addr
}

func newRoles() roles {
	return roles{
		servers: map[netip.Addr]*server{}, latest: &server{},
		uplinks: map[uint32]bool{}, relayed: map[string]*Exchange{},
	}
}

// originOf places a query by its first copy.
func (x *Matcher) originOf(m *capture.Message) capture.Origin {
	origin := m.Origin
	if origin == capture.Unplaced {
		origin = x.roles.guessOrigin(m)
	}
	// On networks that we have misread, a pod's packets seem to come from outside.
	if origin == capture.FromOutside && !x.cfg.Recorded && x.isLocalPod(m.Src.Addr()) {
		return capture.FromLocalPod
	}
	return origin
}

// isLocalPod is asked of the node's own address for each of its queries, so a "no" stands until the next sweep.
func (x *Matcher) isLocalPod(addr netip.Addr) bool {
	if x.cfg.Identify == nil || addr == x.noLocalPod {
		return false
	}
	local := x.cfg.Identify(addr, false, TimeOf(x.Now)).LocalPod
	if !local {
		x.noLocalPod = addr
	}
	return local
}

// askedAt returns the address at which a pod is a server, if that is of the other family. Otherwise it returns addr.
func (x *Matcher) askedAt(addr netip.Addr) netip.Addr {
	r := &x.roles
	otherFamily := addr.Is4() && r.hasIPv6 || addr.Is6() && r.hasIPv4
	if !otherFamily || x.cfg.Identify == nil {
		return addr
	}
	// If it is asked in both, it is most likely at work for the later query.
	twin := r.servers[x.cfg.Identify(addr, false, TimeOf(x.Now)).Twin]
	if own := r.servers[addr]; twin != nil && twin.addr.IsValid() && (own == nil || twin.asked > own.asked) {
		return twin.addr
	}
	return addr
}

// classify sets the role of a new query.
func (r *roles) classify(q *Exchange, origin capture.Origin, x *Matcher) {
	q.Host, q.Remote = origin == capture.FromHost, origin == capture.FromOutside
	if q.Host {
		// A query that leaves from a pod's address is a transparent proxy's, or else that pod's, redirected past its interface.
		q.forwarded = r.hostForwards(q)
		q.Host = q.forwarded || !x.isLocalPod(q.Client.Addr())
	}
	from := q.Client.Addr()
	if !q.Host && !q.inside {
		from = x.askedAt(from)
		q.forwarded = r.proxyForwards(q) || r.serverForwards(q, from)
	}
	if q.forwarded && !q.forwarder.IsValid() {
		q.forwarder = from
	}
	r.recent.add(q)
	r.asked(q)
}

// guessOrigin places a message where the node's interfaces are not known. A
// packet whose first copy has already been routed comes from another node.
func (r *roles) guessOrigin(m *capture.Message) capture.Origin {
	routed, iface := Hops(m.HopLimit) > 0, m.Point.Interface
	switch {
	case m.Src.Addr().IsLoopback(), m.Point.Direction == capture.Outgoing && !routed:
		return capture.FromHost
	case m.Point.Direction == capture.Outgoing && Hops(m.HopLimit) == 1:
		return capture.FromLocalPod // under netkit, BPF routes it before it shows
	case routed:
		if iface != 0 && m.Point.Direction == capture.Incoming && len(r.uplinks) < maxPeers {
			r.uplinks[iface] = true
		}
		return capture.FromOutside
	case len(r.uplinks) > 0 && r.uplinks[iface]:
		return capture.FromOutside // a neighbouring node's own
	}
	return capture.FromLocalPod
}

// Hops returns how often a packet was routed, given that systems start at 64, 128 or 255.
func Hops(hopLimit uint8) int {
	if hopLimit > 128 {
		return 255 - int(hopLimit)
	}
	return int(-hopLimit % 64)
}

// proxyForwards reports whether the query's sender passes on what another process of its pod has asked it.
func (r *roles) proxyForwards(q *Exchange) bool {
	if q.Process == nil || q.Process.Pod == "" {
		return false
	}
	asksIt := func(p *Exchange) bool {
		return p.inside && p.Process.Pod == q.Process.Pod && p.Process.PID != q.Process.PID
	}
	cause := r.recent.findTrigger(q, asksIt)
	if cause != nil {
		r.tie(q, cause)
		q.proxied = true
	}
	return cause != nil
}

// serverForwards reports whether the query's sender is a server at work, and not a
// pod that happens to answer DNS. Rewrites, CNAME chains, autopath and retries break the tie
// to a client's question, so a known upstream or an unanswered client is enough.
func (r *roles) serverForwards(q *Exchange, from netip.Addr) bool {
	if isLoopProbe(q) || isHealthProbe(q) && !q.EDNS { // dig's has EDNS
		return true
	}
	r.revealServer(q, from)
	if from == r.client || from == q.Asked {
		return false
	}
	s := r.servers[from]
	if s == nil {
		r.client = from
		return false
	}
	if cause := r.recent.findTrigger(q, func(p *Exchange) bool { return p.Server == from }); cause != nil {
		if !slices.Contains(s.upstreams, q.Asked) && len(s.upstreams) < maxUpstreams {
			s.upstreams = append(s.upstreams, q.Asked)
		}
		r.tie(q, cause)
		return true
	}
	atWork := q.Query.At-s.asked < ServingWindow
	return atWork && slices.Contains(s.upstreams, q.Asked) || s.answered && (isHealthProbe(q) || atWork && r.beingServedBy(from, false, q.Query.At) != nil)
}

// revealServer finds the query that q passes on, where BPF redirects queries to a local replica and so hides their translation.
// Two pods that ask one question at once look the same, unless they use one nameserver.
func (r *roles) revealServer(q *Exchange, from netip.Addr) {
	// A server forwards at once. This allows for one that its CPU limit holds up for a whole period.
	const window = 100 * time.Millisecond
	if r.delivers || q.Remote || !r.recent.mayHaveArrived(q) {
		return
	}
	if p := r.recent.findTrigger(q, func(p *Exchange) bool {
		hidden := p.Ended && p.Server == p.Asked && !p.Remote && !p.Answered() && p.upstream.began == 0
		standsFor := p.Asked.Is4() == from.Is4() && p.Asked != from && p.Asked != q.Asked && p.Client.Addr() != q.Client.Addr()
		return hidden && standsFor && p.Type == q.Type && q.Query.At-p.Query.At < window
	}); p != nil {
		p.Server = r.server(from).addr
	}
}

// hostForwards reports whether a cache or a proxy on the node sent the query. The node's own
// processes use the same address, so here the question has to match one that has just come in.
func (r *roles) hostForwards(q *Exchange) bool {
	if isLoopProbe(q) || isHealthProbe(q) && len(r.relayed) > 0 {
		return true
	}
	prompts := func(p *Exchange) bool {
		if p.Server == q.Asked { // a proxy asks the very server that the pod meant
			return p.Ended && !p.Host && !p.Answered() && p.upstream.began == 0
		}
		return p.Ended && (p.Client != q.Client || !p.Host) && p.mayPrompt(q)
	}
	var p *Exchange
	if r.recent.mayHaveArrived(q) {
		// A process that gives up on a silent cache and asks another server does so later than this.
		p = r.recent.findTrigger(q, func(p *Exchange) bool {
			return prompts(p) && p.Type == q.Type && q.Query.At-p.Query.At < resolver.MinTimeout
		})
	}
	if p != nil {
		if len(r.relayed) >= maxPeers {
			clear(r.relayed)
		}
		r.relayed[q.Name] = p
	} else if p = r.relayed[q.Name]; p == nil || !p.Live() || p.Name != q.Name || !prompts(p) {
		return false
	}
	r.tie(q, p)
	return true
}

// mayPrompt reports whether its server can still be at work on the query when it sends another. A cache may answer, then refresh.
func (q *Exchange) mayPrompt(next *Exchange) bool {
	return !q.Answered() || next.Query.At-q.Response.At < CopyWindow
}

// tie notes that q was forwarded because of another query.
func (r *roles) tie(q, cause *Exchange) {
	q.trigger, q.triggerSent, q.forwarder = cause, cause.Query.At, cause.Server
	if cause.upstream.began == 0 {
		cause.upstream.began = q.Query.At
	}
	// The address that a proxy stands in for is not this node's.
	if cause.Server != q.Asked && !q.Remote {
		cause.servedHere, r.server(cause.Server).local = true, true
	}
}

// untie undoes that, for a query of the node's own.
func (r *roles) untie(q, cause *Exchange) {
	if q.forwarder != q.Asked {
		r.server(q.forwarder).local = false
	}
	q.forwarded, q.trigger, q.forwarder = false, nil, netip.Addr{}
	cause.upstream.began, cause.servedHere = 0, r.server(cause.Server).local
	delete(r.relayed, q.Name)
}

// beingServedBy returns a query that awaits the response of a pod with some address or, if host, of the node.
func (r *roles) beingServedBy(addr netip.Addr, host bool, now Instant) *Exchange {
	if !host && r.servers[addr] == nil {
		return nil
	}
	return r.recent.find(now-resolver.DefaultTimeout, func(p *Exchange) bool { return p.open() && (host && p.Ended || !host && p.Server == addr) })
}

// isHealthProbe recognises the check that CoreDNS's forward plugin sends upstream.
func isHealthProbe(q *Exchange) bool { return q.Type == dns.TypeNS && q.Name == "." }

// isLoopProbe recognises the two random numbers that CoreDNS's loop plugin asks for at start.
func isLoopProbe(q *Exchange) bool {
	return q.Type == dns.TypeHINFO && strings.Trim(q.Name, "0123456789") == "."
}

// asked notes a copy of a query.
func (r *roles) asked(q *Exchange) {
	r.recent.noteCopy(q)
	s := r.server(q.Server)
	s.asked, s.local = q.Query.At, s.local || q.Remote && q.Server == q.Asked
	q.servedHere = s.local
}

func (r *roles) answered(q *Exchange) {
	s := r.server(q.Server)
	s.asked, s.answered = max(s.asked, q.Query.At), true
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
		r.hasIPv4, r.hasIPv6 = r.hasIPv4 || addr.Is4(), r.hasIPv6 || addr.Is6()
	}
	r.latest = s
	return s
}

// forget drops what has not been of use since before.
func (r *roles) forget(before Instant) {
	maps.DeleteFunc(r.servers, func(_ netip.Addr, s *server) bool { return s.asked < before })
	r.latest = &server{}
}
