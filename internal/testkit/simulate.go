package testkit

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/gopacket/gopacket/layers"
	"github.com/miekg/dns"
)

// A Reply is what a simulated server does with a question. The zero value is NODATA.
type Reply struct {
	Rcode int
	// Addr answers the type of its family, and Alias puts a CNAME before it.
	Addr, Alias       string
	Silent, Truncated bool
	// TTL is in seconds. The default is 30.
	TTL uint32
}

func (r Reply) ttl() uint32 { return cmp.Or(r.TTL, 30) }

// Common replies.
var (
	Found    = Reply{Addr: "192.0.2.1"}
	NXDomain = Reply{Rcode: dns.RcodeNameError}
	ServFail = Reply{Rcode: dns.RcodeServerFailure}
	Refused  = Reply{Rcode: dns.RcodeRefused}
	Silent   = Reply{Silent: true}
)

// A Question is one query, as a simulated server gets it.
type Question struct {
	Name           string
	Type           uint16
	Client, Server netip.Addr
	// Attempt counts from zero.
	Attempt int
}

// Zone answers from a map, in which "*.suffix" is a wildcard, and otherwise with NXDOMAIN.
func Zone(names map[string]Reply) func(Question) Reply {
	return func(q Question) Reply {
		for name, key := q.Name, q.Name; name != ""; key = "*." + name {
			if reply, ok := names[key]; ok {
				return reply
			}
			_, name, _ = strings.Cut(name, ".")
		}
		return NXDomain
	}
}

// The addresses of the simulated cluster's DNS.
var (
	Service  = netip.MustParseAddr("10.96.0.10")
	Replicas = []netip.Addr{netip.MustParseAddr("10.244.8.2"), netip.MustParseAddr("10.244.9.2")}
)

// A Node records what tcpdump -i any sees of simulated pods: each message on
// the pod's veth, the bridge and the uplink, before and after translation.
//
// The resolvers here share no code with the model in package analyze.
type Node struct {
	Packets []Packet
	Answer  func(Question) Reply
	rand    *rand.Rand
	ipID    uint16
	port    uint16
	pods    uint32
}

// NewNode returns a node whose randomness comes from a seed.
func NewNode(seed uint64, answer func(Question) Reply) *Node {
	return &Node{Answer: answer, rand: rand.New(rand.NewPCG(seed, 0))}
}

// exchange records a query and its reply, and returns when the client goes on.
func (p *Pod) exchange(call *Call, now time.Duration, port uint16, server netip.Addr, id uint16, name string, typ uint16, reply Reply, tcp bool) time.Duration {
	call.Queries++
	query := Query(id, name, typ)
	if p.Resolver == Go || p.Resolver == Netty {
		query.SetEdns0(1232, false)
	}
	client, service, replica := netip.AddrPortFrom(p.Addr, port), netip.AddrPortFrom(Service, 53), netip.AddrPortFrom(server, 53)
	if p.Nameserver.IsValid() {
		service = netip.AddrPortFrom(p.Nameserver, 53)
		replica = service
	}
	if p.Addr.Is6() {
		to6 := func(a netip.AddrPort) netip.AddrPort {
			return netip.AddrPortFrom(netip.MustParseAddr("fd00::"+a.Addr().String()), 53)
		}
		service, replica = to6(service), to6(replica)
	}
	const uplink, bridge = 2, 3
	p.node.record(now, query, tcp,
		Packet{Src: client, Dst: service, Interface: p.veth, PacketType: Bridged},
		Packet{Src: client, Dst: replica, Interface: bridge, PacketType: In},
		Packet{Src: client, Dst: replica, Interface: uplink, PacketType: Out, Hops: 1})
	if reply.Silent {
		return now + 5*time.Second
	}
	now += time.Duration(200+p.node.rand.IntN(3000)) * time.Microsecond
	p.node.record(now, Response(query, reply), tcp,
		Packet{Src: replica, Dst: client, Interface: uplink, PacketType: In, Hops: 1},
		Packet{Src: service, Dst: client, Interface: bridge, PacketType: Out, Hops: 2},
		Packet{Src: service, Dst: client, Interface: p.veth, PacketType: Out, Hops: 2})
	return now + 100*time.Microsecond
}

func (n *Node) record(at time.Duration, m *dns.Msg, tcp bool, sightings ...Packet) {
	n.ipID = n.ipID%65535 + 1
	for i, p := range sightings {
		p.At, p.IPID, p.Payload = at+time.Duration(i)*5*time.Microsecond, n.ipID, Must(m.Pack())
		if tcp {
			p.TCP, p.Payload = &layers.TCP{Seq: uint32(n.ipID) << 16}, Framed(p.Payload)
		}
		n.Packets = append(n.Packets, p)
	}
}

func (n *Node) newPort() uint16 {
	n.port = (n.port + 1) % 28000
	return 32768 + n.port
}

// Framed returns a message as it goes over TCP.
func Framed(message []byte) []byte {
	return append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...)
}

// Query returns a query.
func Query(id uint16, name string, typ uint16) *dns.Msg {
	m := new(dns.Msg).SetQuestion(dns.Fqdn(name), typ)
	m.Id = id
	return m
}

// Response returns the response to a query.
func Response(query *dns.Msg, reply Reply) *dns.Msg {
	m, q := new(dns.Msg).SetRcode(query, reply.Rcode), query.Question[0]
	m.Truncated = reply.Truncated
	header := func(name string, typ uint16) dns.RR_Header {
		return dns.RR_Header{Name: dns.Fqdn(name), Rrtype: typ, Class: dns.ClassINET, Ttl: reply.ttl()}
	}
	if reply.Alias != "" {
		m.Answer = append(m.Answer, &dns.CNAME{Hdr: header(q.Name, dns.TypeCNAME), Target: dns.Fqdn(reply.Alias)})
	}
	switch ip, owner := net.ParseIP(reply.Addr), cmp.Or(reply.Alias, q.Name); {
	case q.Qtype == dns.TypeA && ip.To4() != nil:
		m.Answer = append(m.Answer, &dns.A{Hdr: header(owner, dns.TypeA), A: ip})
	case q.Qtype == dns.TypeAAAA && ip != nil && ip.To4() == nil:
		m.Answer = append(m.Answer, &dns.AAAA{Hdr: header(owner, dns.TypeAAAA), AAAA: ip})
	case q.Qtype == dns.TypePTR && ip != nil:
		m.Answer = append(m.Answer, &dns.PTR{Hdr: header(owner, dns.TypePTR), Ptr: "host.test."})
	case q.Qtype == dns.TypeCNAME && reply.Alias != "":
	default:
		m.Ns = append(m.Ns, &dns.SOA{Hdr: header(".", dns.TypeSOA), Ns: "ns.test.", Mbox: "admin.test.", Minttl: reply.ttl()})
	}
	return m
}
