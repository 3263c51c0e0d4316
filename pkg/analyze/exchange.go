package analyze

import (
	"net/netip"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// copyWindow is how far apart the copies of a message can be. They are
// microseconds apart unless a queue or a busy CPU comes between them.
const copyWindow = 100 * time.Millisecond

// An exchange is a query and its response, with their copies merged.
type exchange struct {
	entry entry[exchange]
	// walk is nil unless the query is part of a call.
	walk *walk
	// isEcho is set if it was taken for a retry although the query before was answered.
	isEcho bool

	name     string
	nameHash uint64
	id, typ  uint16
	tcp      bool
	edns     bool
	host     bool // sent from the node's own network namespace
	remote   bool // sent from another node
	// forwarded is set if a server sent it on behalf of a client.
	forwarded bool
	// ended is set while its latest copy is an arrival, so that the server may be on this node.
	ended bool
	// servedHere is set if its server is known to be on this node.
	servedHere bool
	// delivered is set once a copy of its response has gone out to a guest.
	delivered bool
	truncated bool
	result    Result // Timeout until a response comes
	// doubt is the fate that its response may have had, going by the latest copy.
	fate, doubt Fate

	query, response sighting // the first copy of each

	// client is the query's source, and masked the same after masquerading.
	client, masked netip.AddrPort
	// asked is its destination, and server the same after translation.
	asked, server netip.Addr
	answer        capture.Answer

	// forwarder is the address at which the sender of a forwarded query is asked.
	forwarder netip.Addr
	// cause is the query for which this one was forwarded, if that was sent at causeSent and is still live.
	cause     *exchange
	causeSent instant
	// upstream is when a server on the node first forwarded this query, and last had a response to that.
	upstream struct{ began, ended instant }
}

// A sighting is where and when one copy of a message was seen.
type sighting struct {
	at       instant
	point    capture.Point
	tag      uint32
	hopLimit uint8
}

func sightingOf(m *capture.Message, at instant) sighting {
	return sighting{at, m.Point, m.Tag, m.HopLimit}
}

// copiedBy reports whether next, a sighting of a message with the same ID and
// question, is the same packet further on its way, and not a retransmission.
func (s *sighting) copiedBy(next sighting) bool {
	samePlace := s.point == next.point && s.hopLimit == next.hopLimit
	switch age := next.at - s.at; {
	case s.tag != next.tag:
		return false
	case !samePlace:
		// A copy can wait seconds for ARP, but only a tag can vouch for it then.
		return next.hopLimit <= s.hopLimit && (s.tag != 0 || age < copyWindow)
	case s.point.Interface != 0 && s.point.Direction != capture.Undirected:
		return false
	default:
		// The capture cannot tell interfaces apart, so time has to. Without a
		// tag, a prompt retry would look the same, unless it is very prompt.
		return s.tag != 0 && age < copyWindow || s.point.Direction == capture.Outgoing && age < 50*time.Microsecond
	}
}

func (q *exchange) answered() bool { return q.result != Timeout }

// open reports whether a response can still be its own.
func (q *exchange) open() bool { return q.result == Timeout && q.fate == Ordinary }

func (q *exchange) asks(m *capture.Message) bool {
	return q.id == m.ID && q.typ == m.Type && q.tcp == m.TCP && q.name == m.Name
}

// sender returns what all queries of one client have in common. For the node
// itself that is no address, because it picks a source to suit each server.
func (q *exchange) sender() netip.Addr {
	if addr := q.client.Addr(); !q.host || addr.IsLoopback() {
		return addr
	}
	return netip.Addr{}
}

func (q *exchange) isFrom(addr netip.AddrPort) bool { return addr == q.client || addr == q.masked }

func (a *Analyzer) addQuery(m *capture.Message, at instant) {
	nameHash, seen := a.hasher.name(m.Name), sightingOf(m, at)
	key, known := exchangeKey(nameHash, m.ID), false
	for q := range a.exchanges.scan(key, newestFirst) {
		if known = true; q.asks(m) && q.merge(m, seen) {
			a.stats.Duplicates++
			a.roles.asked(q)
			return
		}
	}

	if a.held >= a.cfg.MaxQueries {
		a.shed()
	}
	q := a.spareExchanges.get()
	*q = exchange{}
	q.name, q.nameHash, q.id, q.typ, q.tcp, q.edns = m.Name, nameHash, m.ID, m.Type, m.TCP, m.EDNS
	q.ended, q.result, q.query = isArrival(m.Point), Timeout, seen
	q.client, q.asked, q.server = m.Src, m.Dst.Addr(), m.Dst.Addr()
	a.exchanges.insert(&q.entry, q, key)
	a.roles.classify(q, a.originOf(m), a.isGuest)

	switch {
	case a.observe != nil:
		a.pass(q)
	case q.remote && !a.cfg.Recorded, a.cfg.Elsewhere != nil && a.cfg.Elsewhere(q.client.Addr()):
		a.stats.Remote++
		q.forwarded = false
		a.pass(q)
	case q.forwarded:
		a.pass(q)
	case known:
		a.link(q, a.namesake(q))
	default:
		a.link(q, nil)
	}
}

// exchangeKey leaves addresses out, because the node rewrites them between copies.
func exchangeKey(nameHash uint64, id uint16) uint64 { return mix(nameHash, uint64(id)) }

// namesake returns the latest query in an open call that has q's client, ID and question, or nil.
func (a *Analyzer) namesake(q *exchange) *exchange {
	for p := range a.exchanges.scan(q.entry.hash, newestFirst) {
		if p.walk != nil && p.id == q.id && p.typ == q.typ && p.name == q.name && p.sender() == q.sender() {
			return p
		}
	}
	return nil
}

// merge takes m if it is a copy of the query, and reports whether it was.
func (q *exchange) merge(m *capture.Message, seen sighting) bool {
	if !q.query.copiedBy(seen) {
		return false
	}
	if !q.isFrom(m.Src) {
		// This is masquerading, or else a server that forwards the query under
		// the same ID. A server's packet is a new one, with a full hop limit.
		if seen.tag == 0 && seen.hopLimit == q.query.hopLimit {
			return false
		}
		q.masked = m.Src
	}
	q.server, q.ended = m.Dst.Addr(), isArrival(m.Point)
	return true
}

func isArrival(p capture.Point) bool {
	return p.Direction == capture.Incoming || p.Direction == capture.Bridged
}

func (a *Analyzer) addResponse(m *capture.Message, at instant) {
	key, seen := exchangeKey(a.hasher.name(m.Name), m.ID), sightingOf(m, at)
	var match *exchange
	repeated := false
	for q := range a.exchanges.scan(key, newestFirst) {
		switch {
		case !q.asks(m) || !q.isFrom(m.Dst):
		case !q.open() && q.response.copiedBy(seen):
			a.stats.Duplicates++
			a.weighDelivery(q, m)
			return
		case !q.open():
			repeated = true
		case match == nil || !match.wentTo(m.Src.Addr()) && q.wentTo(m.Src.Addr()):
			match = q
		}
	}
	if m.Name == "" {
		// Some servers leave the question out of a refusal.
		match = a.roles.recent.find(never, func(q *exchange) bool { return q.id == m.ID && q.open() && q.isFrom(m.Dst) })
	}
	switch {
	case match != nil:
		match.receive(m, seen)
		a.roles.answered(match)
		a.weighDelivery(match, m)
		if a.noteResponse(match); a.cfg.Response != nil {
			a.reportResponse(match)
		}
	case repeated:
		a.stats.Duplicates++
	default:
		a.stats.Unsolicited++
	}
}

func (q *exchange) wentTo(addr netip.Addr) bool { return addr == q.server || addr == q.asked }

func (q *exchange) receive(m *capture.Message, seen sighting) {
	q.response, q.truncated, q.result = seen, m.Truncated, resultOf(m)
	q.answer = m.Answer // apart, or Go copies it twice
	q.noteServer(m.Src.Addr())
	if p := q.cause; p != nil && p.live() && p.query.at == q.causeSent {
		p.upstream.ended = seen.at
	}
}

// noteServer takes the address from which a reply came. Where BPF redirects the query, only that shows who took it.
func (q *exchange) noteServer(from netip.Addr) {
	if from != q.asked && !q.redirected() {
		q.server = from
	}
}

// redirected reports whether the query may have been turned to a proxy beside its client, as a mesh does.
// It is then seen after that translation, and its reply after the reverse one, so that they seem not to match.
func (q *exchange) redirected() bool { return q.asked.IsLoopback() }

func resultOf(m *capture.Message) Result {
	switch m.Rcode {
	case dns.RcodeSuccess:
		if m.Answer.Found {
			return Answer
		}
		if !m.Truncated {
			return NoData
		}
	case dns.RcodeNameError:
		return NXDomain
	case dns.RcodeServerFailure:
		return ServFail
	case dns.RcodeRefused:
		return Refused
	}
	return Other
}

func (a *Analyzer) release(q *exchange) {
	if q.servedHere && a.cfg.Served != nil {
		a.reportServed(q)
	}
	a.exchanges.remove(&q.entry)
	a.spareExchanges.put(q)
}

// live reports whether the exchange has not been released.
func (q *exchange) live() bool { return q.entry.filed() }
