package testkit

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

// A Resolver is a kind of simulated stub resolver.
type Resolver int

// The resolvers.
const (
	Glibc Resolver = iota
	Musl
	Go
	CAres
	// Netty is version 4.1, which asks for a CNAME when a step has failed.
	Netty
	Ruby
	Erlang
)

// Families says how a pod asks for its types.
type Families int

// The ways to ask.
const (
	// Paired has one walk, with all types at each step.
	Paired Families = iota
	// Parallel has a walk for each type at the same time, as gRPC and curl do.
	Parallel
	// InTurn has one walk after the other, as Envoy and Ruby do.
	InTurn
)

// A Cache keeps responses for their TTL, inside a pod.
type Cache struct {
	// Denials is set if it keeps those too, as c-ares and dnsmasq do and Netty does not.
	Denials bool
	entries map[Question]cached
}

type cached struct {
	Reply
	from, until time.Duration
}

// A Pod makes lookups one after another. A copy of it is another thread.
type Pod struct {
	Addr     netip.Addr
	Resolver Resolver
	Families Families
	Search   []string
	Ndots    int
	Types    []uint16
	Cache    *Cache
	// Pause, if set, returns how long the pod is stopped before each step but a call's first.
	Pause func() time.Duration
	// Nameserver, if set, is asked in place of the cluster's DNS.
	Nameserver netip.Addr
	// Now is the pod's clock, which its lookups advance.
	Now time.Duration

	node *Node
	veth uint32
}

// Pod returns a pod with kubelet's settings, in the cluster cozy.local on a node with the suffix corp.test.
func (n *Node) Pod(addr, namespace string, resolver Resolver) *Pod {
	n.pods++
	return &Pod{
		Addr: netip.MustParseAddr(addr), Resolver: resolver, Ndots: 5, Types: []uint16{dns.TypeA, dns.TypeAAAA}, node: n, veth: 10 + n.pods,
		Search: []string{namespace + ".svc.cozy.local", "svc.cozy.local", "cozy.local", "corp.test"},
	}
}

// A Call is the truth about a lookup.
type Call struct {
	Client           netip.Addr
	Name, ResolvedAs string
	Queries          int
}

// Repeat makes a lookup so many times, with a pause after each.
func (p *Pod) Repeat(times int, name string) *Pod {
	for range times {
		p.Lookup(name)
		p.Now += 100 * time.Millisecond
	}
	return p
}

// Lookup makes one call.
func (p *Pod) Lookup(written string) Call {
	call := Call{Client: p.Addr, Name: strings.TrimSuffix(written, ".")}
	socket := p.node.newPort()
	if p.Families == Paired {
		p.walk(&call, written, p.Types, socket)
		return call
	}
	start, end := p.Now, p.Now
	for _, typ := range p.Types {
		if p.Families == Parallel {
			start += 20 * time.Microsecond
			p.Now = start
		}
		p.walk(&call, written, []uint16{typ}, socket)
		end = max(end, p.Now)
	}
	p.Now = end
	return call
}

// walk searches for some types of a name.
func (p *Pod) walk(call *Call, written string, types []uint16, socket uint16) {
	name, absolute := strings.CutSuffix(written, ".")
	var reply Reply
	steps := 0
	// ask takes a step, and reports whether it found the name.
	ask := func(candidate string) bool {
		if steps++; steps > 1 && p.Pause != nil {
			p.Now += p.Pause()
		}
		reply = p.step(call, candidate, types, socket)
		if !slices.ContainsFunc(types, reply.answers) {
			if p.Resolver == Netty && !reply.Silent {
				p.step(call, candidate, []uint16{dns.TypeCNAME}, socket)
			}
			return false
		}
		if call.ResolvedAs == "" {
			call.ResolvedAs = candidate
		}
		return true
	}
	givesUp := func() bool {
		denied := !reply.Silent && (reply.Rcode == dns.RcodeSuccess || reply.Rcode == dns.RcodeNameError)
		return !denied && (p.Resolver == CAres || p.Resolver == Ruby) || reply.Silent && p.Resolver == Netty
	}

	bareFirst := absolute || strings.Count(name, ".") >= p.Ndots || p.Resolver == Erlang && strings.Contains(name, ".")
	if bareFirst && (ask(name) || absolute || p.Resolver == Musl || givesUp()) {
		return
	}
	for _, suffix := range p.Search {
		if ask(name+"."+suffix) || givesUp() || (p.Resolver == Musl || p.Resolver == Ruby) && reply.Rcode != dns.RcodeNameError {
			return
		}
		if p.Resolver == Glibc && (reply.Silent || reply.Rcode == dns.RcodeRefused) {
			break
		}
	}
	if !bareFirst {
		ask(name)
	}
}

// answers reports whether the reply has a record of a type.
func (r Reply) answers(typ uint16) bool {
	is6 := strings.Contains(r.Addr, ":")
	return r.Addr != "" && (typ == dns.TypeA && !is6 || typ == dns.TypeAAAA && is6 || typ == dns.TypePTR)
}

// step asks for one name, and returns the reply for the first type.
func (p *Pod) step(call *Call, name string, types []uint16, socket uint16) (first Reply) {
	n := p.node
	if p.Resolver != CAres && p.Resolver != Netty && p.Resolver != Ruby {
		socket = n.newPort()
	}
	begin, server := p.Now, Replicas[n.rand.IntN(len(Replicas))]
	for i, typ := range types {
		reply, end := p.ask(call, begin+time.Duration(i)*20*time.Microsecond, Question{Name: name, Type: typ, Client: p.Addr, Server: server}, socket)
		p.Now = max(p.Now, end)
		if i == 0 {
			first = reply
		}
	}
	return first
}

// ask gets one reply, from the cache or in up to two attempts, and returns when it came.
func (p *Pod) ask(call *Call, now time.Duration, q Question, socket uint16) (Reply, time.Duration) {
	n, key := p.node, Question{Name: q.Name, Type: q.Type}
	if p.Cache != nil {
		if entry, ok := p.Cache.entries[key]; ok && entry.from <= now && now < entry.until {
			return entry.Reply, now
		}
	}
	attempts := 2
	if p.Resolver == Netty {
		attempts = 1
	}
	id, reply := uint16(n.rand.Uint32()), Silent
	for ; q.Attempt < attempts && (reply.Silent || reply.Rcode == dns.RcodeServerFailure || reply.Rcode == dns.RcodeRefused); q.Attempt++ {
		if p.Resolver == Go {
			socket, id = n.newPort(), uint16(n.rand.Uint32())
		}
		if p.Resolver == Go || q.Attempt > 0 {
			q.Server = Replicas[n.rand.IntN(len(Replicas))]
		}
		reply = n.Answer(q)
		now = p.exchange(call, now, socket, q.Server, id, q.Name, q.Type, reply, false)
	}
	if reply.Truncated && p.Resolver != Musl {
		reply.Truncated = false
		now = p.exchange(call, now, n.newPort(), q.Server, id, q.Name, q.Type, reply, true)
	}
	if c := p.Cache; c != nil && (reply.Addr != "" || c.Denials && reply.Rcode == dns.RcodeNameError) {
		if c.entries == nil {
			c.entries = map[Question]cached{}
		}
		c.entries[key] = cached{reply, now, now + time.Duration(reply.ttl())*time.Second}
	}
	return reply, now
}
