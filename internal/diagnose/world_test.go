package diagnose_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"
	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

const worldObjects = `
- {kind: Pod, metadata: {name: web, namespace: shop}, spec: {nodeName: east}, status: {podIP: 10.244.0.5}}
- {kind: Pod, metadata: {name: api, namespace: shop}, spec: {nodeName: west}, status: {podIP: 10.244.1.5}}
- {kind: Service, metadata: {name: kubernetes, namespace: default}, spec: {clusterIP: 10.96.0.1}}
- {kind: Service, metadata: {name: kube-dns, namespace: kube-system}, spec: {clusterIP: 10.96.0.10}}
- {kind: Service, metadata: {name: cart, namespace: shop, creationTimestamp: "2026-01-05T09:00:00Z"}, spec: {clusterIP: 10.96.1.1}}
- {kind: Service, metadata: {name: peers, namespace: shop}, spec: {clusterIP: None}}
- {kind: EndpointSlice, metadata: {namespace: kube-system, labels: {kubernetes.io/service-name: kube-dns}}, endpoints: [
    {addresses: [10.244.0.2], nodeName: east, targetRef: {name: dns-a}}, {addresses: [10.244.1.2], nodeName: west, targetRef: {name: dns-b}}]}
`

const (
	east, west = 0, 1
	cart       = "cart.shop.svc.cozy.local"
)

var upstreams = []netip.Addr{netip.MustParseAddr("192.168.0.53"), netip.MustParseAddr("192.168.0.54")}

// A world is two nodes, each with a pod and a DNS replica, and two upstreams.
type world struct {
	packets [2][]kit.Packet
	objects *workload.Objects
	rand    *rand.Rand
	serial  uint16
	// typ is what the pods ask for.
	typ uint16
	// bounds is the time that is asked about.
	bounds snapshot.Bounds
	// fault changes what happens to a query.
	fault func(*trip)
}

// A trip is one attempt to ask a name. Its zero fields are those of a healthy one.
type trip struct {
	at   time.Duration
	name string
	// from and replica are nodes.
	from, replica int
	// upstream is not asked if it is the zero address.
	upstream netip.Addr
	reply    kit.Reply

	stop                                  stop
	pathDelay, serverDelay, upstreamDelay time.Duration
	wrongSource, fragmented, stranded     bool
}

// A stop is where a query ends.
type stop int

const (
	answered stop = iota
	barredOnNode
	// rejectedByIPVS has the error come from the Service's address, and noRouteOnNode makes it one about the network.
	rejectedByIPVS
	noRouteOnNode
	droppedOnNode
	// droppedOnBridge is a drop on the node, after the query was seen translated.
	droppedOnBridge
	droppedBetweenNodes
	droppedByReplica
	droppedByUpstream
	upstreamNotConnecting
)

func newWorld(seed uint64) *world {
	return &world{objects: kit.Objects(worldObjects), rand: rand.New(rand.NewPCG(seed, 0)), typ: dns.TypeA, fault: func(*trip) {}}
}

func (w *world) chance(p float64) bool { return w.rand.Float64() < p }

// ask has both pods look a name up at a steady pace. A # in it is a number that never repeats.
func (w *world) ask(name string, perSecond int, length time.Duration) {
	for at := time.Duration(0); at < length; at += time.Second / time.Duration(perSecond) {
		w.lookUp(east, at, name)
		w.lookUp(west, at+time.Millisecond, name)
	}
}

// usual is half a minute of cluster names and outside ones.
func (w *world) usual(fault func(*trip)) {
	w.fault = fault
	w.ask(cart, 3, 30*time.Second)
	w.ask("n#.example.com", 2, 30*time.Second)
	w.ask("n#.example.org", 1, 30*time.Second)
}

// lookUp asks as glibc does: twice at most, from one socket.
func (w *world) lookUp(from int, at time.Duration, name string) {
	w.serial++
	query := kit.Query(w.serial, strings.ReplaceAll(name, "#", fmt.Sprint(w.serial)), w.typ)
	client := netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 244, byte(from), 5}), 10000+w.serial)
	for range 2 {
		t := &trip{at: at, name: strings.TrimSuffix(query.Question[0].Name, "."), from: from, replica: w.rand.IntN(2), reply: kit.Reply{Addr: "10.96.1.1"}}
		if !strings.HasSuffix(t.name, ".cozy.local") {
			t.upstream, t.reply = upstreams[0], kit.Found
		}
		w.fault(t)
		switch end, heard := w.travel(t, client, query); {
		case !heard:
			at += 5 * time.Second
		case t.stop == answered && (t.reply.Rcode == dns.RcodeSuccess || t.reply.Rcode == dns.RcodeNameError):
			return
		default:
			at = end + 100*time.Microsecond
		}
	}
}

const uplink, bridge, podVeth, dnsVeth = 2, 3, 5, 6

// A sighting is where a packet shows: a node, an interface, and the way that it goes.
type sighting struct {
	node     int
	iface    uint32
	way      byte
	src, dst netip.AddrPort
}

// send records one packet's way, and returns the last copy.
func (w *world) send(at time.Duration, p kit.Packet, way ...sighting) kit.Packet {
	w.serial++
	for i, s := range way {
		p.At, p.IPID, p.Interface, p.PacketType, p.Src, p.Dst = at+time.Duration(i)*10*time.Microsecond, w.serial, s.iface, s.way, s.src, s.dst
		if s.way == kit.Out {
			p.Hops++
		}
		w.packets[s.node] = append(w.packets[s.node], p)
	}
	return p
}

func carrying(m *dns.Msg) kit.Packet { return kit.Packet{Payload: kit.Must(m.Pack())} }

// travel records a trip, and returns when the client heard something, if it did.
func (w *world) travel(t *trip, client netip.AddrPort, query *dns.Msg) (end time.Duration, heard bool) {
	service, replica := netip.AddrPortFrom(kit.Service, 53), netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 244, byte(t.replica), 2}), 53)
	there := []sighting{{t.from, podVeth, kit.In, client, service}, {t.replica, dnsVeth, kit.Out, client, replica}}
	back := []sighting{{t.replica, dnsVeth, kit.In, replica, client}, {t.from, podVeth, kit.Out, service, client}}
	if t.from != t.replica {
		there = slices.Insert(there, 1, sighting{t.from, uplink, kit.Out, client, replica}, sighting{t.replica, uplink, kit.In, client, replica})
		back = slices.Insert(back, 1, sighting{t.replica, uplink, kit.Out, replica, client}, sighting{t.from, uplink, kit.In, replica, client})
	}
	if copies := map[stop]int{barredOnNode: 1, rejectedByIPVS: 1, noRouteOnNode: 1, droppedOnNode: 1, droppedBetweenNodes: 2}[t.stop]; copies > 0 {
		there = there[:copies]
	}
	if t.stop == droppedOnBridge {
		there = []sighting{there[0], {t.from, bridge, kit.In, client, replica}}
	}
	sent := w.send(t.at, carrying(query), there...)
	icmp := map[stop]kit.Packet{
		barredOnNode: sent.Rejection(netip.MustParseAddr("10.244.0.1")), rejectedByIPVS: sent.Rejection(kit.Service), noRouteOnNode: sent.NoRoute(kit.Service),
	}
	if packet, bounced := icmp[t.stop]; bounced {
		w.packets[t.from] = append(w.packets[t.from], packet)
		return sent.At + time.Millisecond, true
	}
	if t.stop != answered && t.stop <= droppedByReplica {
		return 0, false
	}

	end = t.at + 200*time.Microsecond + t.serverDelay
	if t.upstream.IsValid() {
		end = w.forward(t, end, replica.Addr(), query)
	}
	if t.wrongSource {
		back[len(back)-1].src = replica
	}
	if t.stranded {
		back = back[:len(back)-1]
	}
	response := carrying(kit.Response(query, t.reply))
	response.Fragment = t.fragmented
	first := w.send(end, response, back...)
	for i := len(w.packets[t.from]) - 1; t.pathDelay > 0 && w.packets[t.from][i].IPID == first.IPID; i-- {
		w.packets[t.from][i].At += t.pathDelay
	}
	return end + t.pathDelay + time.Millisecond, !t.wrongSource && !t.fragmented && !t.stranded
}

// forward records the upstream leg, and returns when the replica answers.
func (w *world) forward(t *trip, at time.Duration, replica netip.Addr, query *dns.Msg) time.Duration {
	from, to := netip.AddrPortFrom(replica, 20000+w.serial%20000), netip.AddrPortFrom(t.upstream, 53)
	packet := carrying(query)
	if t.stop == upstreamNotConnecting {
		packet = kit.Packet{TCP: &layers.TCP{SYN: true, Seq: w.rand.Uint32()}}
	}
	w.send(at, packet, sighting{t.replica, dnsVeth, kit.In, from, to}, sighting{t.replica, uplink, kit.Out, from, to})
	if t.stop != answered {
		t.reply = kit.ServFail
		return at + 2*time.Second
	}
	at += 5*time.Millisecond + t.upstreamDelay
	w.send(at, carrying(kit.Response(query, t.reply)), sighting{t.replica, uplink, kit.In, to, from}, sighting{t.replica, dnsVeth, kit.Out, to, from})
	return at + 100*time.Microsecond
}

func (w *world) diagnose(t *testing.T, nodes ...int) diagnose.Diagnosis {
	t.Helper()
	return diagnose.Diagnose(w.read(t, nodes...), w.objects, 0)
}

// read reads some nodes' captures, or both.
func (w *world) read(t *testing.T, nodes ...int) *snapshot.Set {
	t.Helper()
	if nodes == nil {
		nodes = []int{east, west}
	}
	cfg := source.Files{Directory: kit.Directory(w.objects), Bounds: w.bounds}
	for _, node := range nodes {
		cfg.Paths = append(cfg.Paths, filepath.Join(t.TempDir(), "dns.pcap"))
		kit.Equal(t, "error", nil, os.WriteFile(cfg.Paths[len(cfg.Paths)-1], kit.Pcap(w.packets[node]), 0o600))
	}
	set, _, err := source.ReadFiles(t.Context(), cfg)
	kit.Equal(t, "error", nil, err)
	return set
}
