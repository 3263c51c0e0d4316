// Package exchange merges the copies of each message, matches queries with responses, and decides whose query each is.
//
// A node sees a pod's query on its veth, on the bridge and on the uplink, the last after Service translation:
//
//	veth in    10.244.1.5:40000 > 10.96.0.10   A db.prod  ID 7, IP ID 312
//	eth0 out   10.244.1.5:40000 > 10.244.2.2   A db.prod  ID 7, IP ID 312
//
// Those are one [Exchange], asked at the first address and served by the second: the ID, question and IP ID agree, and the
// places differ. The same again at one place is a retransmission. Queries of the node's own clients go on to a [Consumer].
// Those from other nodes, and those that a server forwards, end here.
//
// IPv6 has no IP ID. In a capture that does not say which interface a packet crossed, its copies then count as retransmissions.
package exchange

import (
	"net/netip"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/index"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// A Holder is what the [Consumer] has made a query a part of.
type Holder interface {
	// Asked reports whether it has sent a query to an address. musl asks all its servers under one ID, and takes a response from any.
	Asked(netip.Addr) bool
}

// An Exchange is a query and its response, with their copies merged.
type Exchange struct {
	entry index.Entry[Exchange]
	// Holder is nil unless the query is part of a lookup.
	Holder Holder

	Name     string
	NameHash uint64
	ID, Type uint16
	TCP      bool
	EDNS     bool
	Host     bool // sent from the node's own network namespace
	Remote   bool // sent from another node
	// inside is set if it never left its pod, and proxied if it was forwarded for such a one.
	inside, proxied bool
	// forwarded is set if a server sent it on behalf of a client.
	forwarded bool
	// Ended is set while its latest copy is an arrival, so that the server may be on this node.
	Ended bool
	// servedHere is set if its server is known to be on this node.
	servedHere bool
	// delivered is set once a copy of its response has gone out to a local pod.
	delivered bool
	Truncated bool
	// RetriesAnswered is for the holder: it has taken the query for a retry although the one before was answered.
	RetriesAnswered bool
	Result          resolver.Result // Timeout until a response comes
	// Rcode is the code of a response whose result is [resolver.Other].
	Rcode uint8
	// Doubt is the fate that its response may have had, going by the latest copy.
	Fate, Doubt Fate

	Query, Response Observation // the first copy of each

	// Process is nil unless the query came with one.
	Process *capture.Process
	// Client is the query's source, and masked the same after masquerading.
	Client, Masked netip.AddrPort
	// Asked is its destination, and server the same after translation.
	Asked, Server netip.Addr
	Answer        capture.Answer

	// forwarder is the address at which the sender of a forwarded query is asked.
	forwarder netip.Addr
	// trigger is the query for which this one was forwarded, if that was sent at causeSent and is still live.
	trigger     *Exchange
	triggerSent Instant
	// upstream is when a server on the node first forwarded this query, and last had a response to that.
	upstream struct{ began, ended Instant }
}

// Answered reports whether a response has come.
func (q *Exchange) Answered() bool { return q.Result != resolver.Timeout }

// open reports whether a response can still be its own.
func (q *Exchange) open() bool { return q.Result == resolver.Timeout && q.Fate == Ordinary }

func (q *Exchange) asks(m *capture.Message) bool {
	return q.ID == m.ID && q.Type == m.Type && q.TCP == m.TCP && q.Name == m.Name && q.inside == (m.Origin == capture.InsidePod)
}

// A Sender is what all queries of one lookup have in common.
type Sender struct {
	// Addr is zero for the node itself, because that picks a source to suit each server.
	Addr netip.Addr
	// process is a hash, or zero if that is not known.
	process uint64
}

// Hash folds it into one word.
func (s Sender) Hash() uint64 { return index.HashAddr(s.Addr) ^ s.process }

// Sender returns the query's.
func (q *Exchange) Sender() (s Sender) {
	if addr := q.Client.Addr(); !q.Host || addr.IsLoopback() {
		s.Addr = addr
	}
	if p := q.Process; p != nil {
		s.process = index.Mix(p.Cgroup, uint64(p.PID))
	}
	return s
}

func (q *Exchange) isFrom(addr netip.AddrPort) bool { return addr == q.Client || addr == q.Masked }

func (q *Exchange) wentTo(addr netip.Addr) bool { return addr == q.Server || addr == q.Asked }

func (q *Exchange) receive(m *capture.Message, seen Observation) {
	q.Response, q.Truncated, q.Result = seen, m.Truncated, resultOf(m)
	if q.Result == resolver.Other {
		q.Rcode = m.Rcode
	}
	q.Answer = m.Answer // apart, or Go copies it twice
	q.noteServer(m.Src.Addr())
	if p := q.trigger; p != nil && p.Live() && p.Query.At == q.triggerSent {
		p.upstream.ended = seen.At
	}
}

// noteServer takes the address from which a reply came. Where BPF redirects the query, only that shows who took it.
func (q *Exchange) noteServer(from netip.Addr) {
	if from != q.Asked && !q.redirected() {
		q.Server = from
	}
}

// redirected reports whether the query may have been turned to a proxy beside its client, as a mesh does.
// It is then seen after that translation, and its reply after the reverse one, so that they seem not to match.
func (q *Exchange) redirected() bool { return q.Asked.IsLoopback() }

func resultOf(m *capture.Message) resolver.Result {
	switch m.Rcode {
	case dns.RcodeSuccess:
		if m.Answer.Found {
			return resolver.Answer
		}
		if !m.Truncated {
			return resolver.NoData
		}
	case dns.RcodeNameError:
		return resolver.NXDomain
	case dns.RcodeServerFailure:
		return resolver.ServFail
	case dns.RcodeRefused:
		return resolver.Refused
	}
	return resolver.Other
}

// Live reports whether the exchange has not been released.
func (q *Exchange) Live() bool { return q.entry.Filed() }
