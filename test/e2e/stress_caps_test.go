//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/gopacket/gopacket/layers"
	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// A forger writes packets to a pod's link, for a station that is not there. The agent sees them, and the node discards them.
type forger struct {
	*stress
	fd   int
	to   unix.SockaddrLinklayer
	self netip.Addr
	sent int
}

func (s *stress) newForger() *forger {
	f := &forger{stress: s, self: netip.MustParseAddr(s.abuse.pod("flood", ".status.podIP"))}
	kit.Netns("/proc/"+run(s, "", "pgrep", "-nxf", "sleep 434343")+"/ns/net").Do(s, func() (err error) {
		const ipv4 = 0x0008 // in the network's order
		f.to = unix.SockaddrLinklayer{Protocol: ipv4, Ifindex: kit.Must(net.InterfaceByName("eth0")).Index, Halen: 6, Addr: [8]byte{2, 0, 0, 0, 0, 1}}
		f.fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, 0)
		return err
	})
	s.Cleanup(func() { _ = unix.Close(f.fd) })
	return f
}

func (f *forger) send(p kit.Packet) {
	if f.sent++; f.sent%50 == 0 {
		time.Sleep(time.Millisecond)
	}
	p.IPID = uint16(f.sent%65535 + 1)
	kit.Must(0, unix.Sendto(f.fd, p.IP(), 0, &f.to))
}

// ask forges a query, and a reply unless that is silent.
func (f *forger) ask(client, server netip.Addr, name string, reply kit.Reply) {
	from, to, query := netip.AddrPortFrom(client, uint16(1024+f.sent%60000)), netip.AddrPortFrom(server, 53), kit.Query(uint16(f.sent), name, dns.TypeA)
	if f.send(kit.Packet{Src: from, Dst: to, Payload: kit.Must(query.Pack())}); !reply.Silent {
		f.send(kit.Packet{Src: to, Dst: from, Payload: kit.Must(kit.Response(query, reply).Pack())})
	}
}

// overflow reaches each cap on node2, and requires its metrics and a report to say so.
func (s *stress) overflow() {
	f, began := s.newForger(), time.Now()
	nth := func(i int) netip.Addr { return netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}) }
	times := func(n int, do func(i int)) func() {
		return func() {
			for i := range n {
				do(i)
			}
		}
	}
	server := netip.AddrPortFrom(nth(1), 53)
	caps := []struct {
		tables string
		reach  func()
	}{
		{"workloads series", func() { // a pod's label makes it one of a series of runs
			times(600, func(i int) {
				s.abuse.kubectl("label", "--overwrite", "pod/flood", fmt.Sprint("scaledjob.keda.sh/name=run", i))
				for range 3 { // the agent hears of it a moment later
					f.ask(f.self, nth(1), fmt.Sprintf("w%d.test", f.sent), kit.NXDomain)
					time.Sleep(10 * time.Millisecond)
				}
			})()
		}},
		{"tcp_streams", times(10_000, func(i int) {
			f.send(kit.Packet{Src: netip.AddrPortFrom(f.self, uint16(1024+i)), Dst: server, TCP: &layers.TCP{SYN: true, Seq: uint32(i)}})
		})},
		{"fragments", times(3000, func(int) {
			f.send(kit.Packet{Src: netip.AddrPortFrom(f.self, 1024), Dst: server, Fragment: true, Payload: make([]byte, 8)})
		})},
		{"answers names history", times(150_000, func(i int) {
			f.ask(f.self, nth(1), fmt.Sprintf("a%d.%s.test", i, strings.Repeat("x", 50)), kit.Reply{Addr: "192.0.2.1", TTL: 300})
		})},
		{"candidates", times(6000, func(i int) {
			f.ask(f.self, nth(1), fmt.Sprintf("api.n%d.%s", i, []string{"abuse.svc." + domain, domain}[i/3000]), kit.NXDomain)
		})},
		{"paths", times(5000, func(i int) { f.ask(f.self, nth(i), fmt.Sprintf("p%d.test", i), kit.ServFail) })},
		{"peers", times(20_000, func(i int) { f.ask(nth(2+i), nth(1), "peer.test", kit.Found) })},
		{"lookups", times(40_000, func(i int) { f.ask(f.self, nth(1), fmt.Sprintf("l%d.test", i), kit.Silent) })},
	}
	for _, c := range caps {
		c.reach()
	}
	for _, c := range caps {
		for table := range strings.FieldsSeq(c.tables) {
			s.awaitCounter("dnsprobe_evictions_total", "table", table)
		}
	}
	pid := agentPID(s)
	run(s, "", "kill", "-STOP", pid)
	times(80_000, func(int) { f.ask(f.self, nth(1), "ring.test", kit.Found) })()
	run(s, "", "kill", "-CONT", pid)
	s.awaitCounter("dnsprobe_dropped_packets_total")

	// The hub has room for more workloads than the agent, which a report on its node asks.
	text := run(s, "", binary, "report", "-A", "-v", "--since", began.Format(time.RFC3339)) + run(s, "", binary, "report", "node/node2")
	_, said, _ := strings.Cut(strings.Join(strings.Fields(text), " "), "No room")
	contains(s, said, "open lookups", " names;", " workloads;", "troubled queries", "clients", "cached answers", "candidate walks", "TCP streams", "fragments", "the capture dropped")
	kit.Equal(s, "the agent has lived through it", pid, agentPID(s))
	s.Logf("the agent's peak: %.0f MiB", number(s, `VmHWM:\s+(\d+)`, run(s, "", "cat", "/proc/"+pid+"/status"))/1024)
}

// awaitCounter outlasts the two minutes after which a bucket joins the total.
func (s *stress) awaitCounter(name string, labels ...string) {
	for deadline := time.Now().Add(150 * time.Second); scrape(s, benchedAgent).Sum(name, labels...) == 0; time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			s.Errorf("%s%v is still zero", name, labels)
			return
		}
	}
}
