package analyze

import (
	"bytes"
	"maps"
	"net/netip"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

const (
	maxPeers = 4096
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
	// recent holds the latest queries, some of them since released or reused.
	recent [512]*exchange
	// names holds a byte of each name's hash, to search by without touching every query.
	names [512]byte
	count uint
	// relayed holds, by name, queries that a cache on the node has forwarded, and may again.
	relayed map[string]*exchange
	evicted uint64
}

// A server is an address to which queries were sent.
type server struct {
	addr     netip.Addr
	asked    instant
	answered bool
}

func newRoles() roles {
	return roles{
		servers: map[netip.Addr]*server{}, latest: &server{},
		uplinks: map[uint32]bool{}, relayed: map[string]*exchange{},
	}
}

// classify sets the role of a new query, of which m is the first copy.
func (r *roles) classify(q *exchange, m *capture.Message) {
	origin := m.Origin
	if origin == capture.Unplaced {
		origin = r.guessOrigin(m)
	}
	q.host, q.remote = origin == capture.FromHost, origin == capture.FromOutside
	if q.host {
		q.forwarded = r.hostForwards(q)
	} else {
		q.forwarded = r.serverForwards(q)
	}
	r.asked(q)
	r.recent[r.count%uint(len(r.recent))], r.names[r.count%uint(len(r.names))] = q, byte(q.nameHash)
	r.count++
}

// guessOrigin places a message where the node's interfaces are not known. A
// packet whose first copy has already been routed comes from another node.
func (r *roles) guessOrigin(m *capture.Message) capture.Origin {
	routed, iface := hops(m.HopLimit) > 0, m.Point.Interface
	switch {
	case m.Src.Addr().IsLoopback(), m.Point.Direction == capture.Outgoing && !routed:
		return capture.FromHost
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

// serverForwards reports whether the query's sender is a server at work. All
// that such a server asks is counted as forwarded, because rewrites, CNAME
// chains and autopath change the question on the way.
func (r *roles) serverForwards(q *exchange) bool {
	if isLoopProbe(q) {
		return true
	}
	from := q.client.Addr()
	if from == r.client || from == q.asked {
		return false
	}
	switch s := r.servers[from]; {
	case s == nil:
		r.client = from
		return false
	case s.answered:
		return q.query.at-s.asked < servingWindow || isHealthProbe(q)
	}
	return r.findNamesake(q, func(p *exchange) bool { return p.server == from }) != nil
}

// hostForwards reports whether a cache on the node sent the query. The node's
// own processes use the same address, so here the question has to match one
// that the cache has just been asked.
func (r *roles) hostForwards(q *exchange) bool {
	if isLoopProbe(q) || isHealthProbe(q) && len(r.relayed) > 0 {
		return true
	}
	prompts := func(p *exchange) bool {
		return p.name == q.name && p.ended && !p.forwarded && p.server != q.asked && p.client != q.client &&
			(!p.answered() || q.query.at-p.response.at < copyWindow) // a cache may answer, then refresh
	}
	if p := r.relayed[q.name]; p != nil && p.live() && prompts(p) {
		return true
	}
	// A process that gives up on a silent cache and asks another server does so later than this.
	p := r.findNamesake(q, func(p *exchange) bool { return prompts(p) && p.typ == q.typ && q.query.at-p.query.at < minTimeout })
	if p != nil {
		if len(r.relayed) >= maxPeers {
			clear(r.relayed)
		}
		r.relayed[q.name] = p
	}
	return p != nil
}

// isHealthProbe recognises the check that CoreDNS's forward plugin sends upstream.
func isHealthProbe(q *exchange) bool { return q.typ == dns.TypeNS && q.name == "." }

// isLoopProbe recognises the two random numbers that CoreDNS's loop plugin asks for at start.
func isLoopProbe(q *exchange) bool {
	return q.typ == dns.TypeHINFO && strings.Trim(q.name, "0123456789") == "."
}

// find returns the newest recent query that satisfies match, or nil.
func (r *roles) find(match func(*exchange) bool) *exchange {
	for i := range min(r.count, uint(len(r.recent))) {
		if q := r.recent[(r.count-1-i)%uint(len(r.recent))]; q.live() && match(q) {
			return q
		}
	}
	return nil
}

// findNamesake returns a recent query for q's name that satisfies match, or nil.
func (r *roles) findNamesake(q *exchange, match func(*exchange) bool) *exchange {
	for slot := 0; ; slot++ {
		skip := bytes.IndexByte(r.names[slot:], byte(q.nameHash))
		if skip < 0 {
			return nil
		}
		slot += skip
		if p := r.recent[slot]; p != nil && p != q && p.live() && p.name == q.name && match(p) {
			return p
		}
	}
}

func (r *roles) asked(q *exchange) { r.server(q.server).asked = q.query.at }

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
