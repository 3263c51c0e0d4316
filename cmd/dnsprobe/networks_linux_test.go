package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// A network is a node with a pod at 10.1.0.2, and a DNS server beyond its uplink at 10.2.0.2.
type network struct {
	*testing.T
	node, pod, outside kit.Netns
}

const outsideDNS = "10.2.0.2:53"

func sysctl(t *testing.T, ns kit.Netns, name, value string) {
	t.Helper()
	ns.Do(t, func() error { return os.WriteFile("/proc/sys/net/"+name, []byte(value), 0) })
}

func newNetwork(t *testing.T) *network {
	kit.Need(t, "nft")
	n := &network{T: t, node: kit.NewNetns(t)}
	sysctl(t, n.node, "ipv4/ip_forward", "1")
	n.pod, n.outside = n.addPod(1), n.addPod(2)
	n.node.IP(t, "route add default via 10.2.0.2")
	serve(t, n.outside, nil, nil)
	return n
}

func (n *network) addPod(number int) kit.Netns {
	pod := plug(n.T, n.node, number)
	pod.IP(n, fmt.Sprintf("route add default via 10.%d.0.1", number))
	return pod
}

func (n *network) rule(hook, rule string) {
	n.node.Run(n, fmt.Sprintf("table ip t { chain on_%s { type nat hook %[1]s priority 0; %s; }; }", hook, rule), "nft", "-f", "-")
}

// forward runs a server that asks another, under a new ID.
func (n *network) forward(ns kit.Netns, listen, upstream string) {
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		_ = ns.Enter(func() error {
			response, err := dns.Exchange(kit.Query(dns.Id(), query.Question[0].Name, dns.TypeA), upstream)
			if err == nil {
				response.Id = query.Id
				err = w.WriteMsg(response)
			}
			return err
		})
	})
	ns.Do(n, func() error {
		server := &dns.Server{PacketConn: kit.Must(new(net.ListenConfig).ListenPacket(n.Context(), "udp4", listen)), Handler: handler}
		go func() { _ = server.ActivateAndServe() }()
		n.Cleanup(func() { _ = server.Shutdown() })
		return nil
	})
}

func (n *network) askTen(from kit.Netns, server, label string) {
	for i := range 10 {
		kit.Equal(n, "error", nil, ask(from, "udp", server, fmt.Sprint(label, i, ".test")))
	}
}

// Each of these stands in for a network that cannot be run here. Its pods make ten lookups.
func TestNetworks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// wire returns what makes the lookups.
		wire              func(*network) func()
		forwarded, remote float64
	}{
		"a DNS proxy on the node": {forwarded: 10, wire: func(n *network) func() {
			n.rule("prerouting", "iifname veth1 udp dport 53 redirect to :5300")
			n.forward(n.node, "10.1.0.1:5300", outsideDNS)
			return func() { n.askTen(n.pod, outsideDNS, "a") }
		}},
		"a proxy that uses the pod's address": {forwarded: 10, wire: func(n *network) func() {
			n.rule("prerouting", "iifname veth1 udp dport 53 redirect to :5300")
			n.rule("postrouting", "udp dport 53 snat to 10.1.0.2")
			n.forward(n.node, "10.1.0.1:5300", outsideDNS)
			return func() { n.askTen(n.pod, outsideDNS, "a") }
		}},
		"a resolver on the node behind cluster DNS": {forwarded: 20, wire: func(n *network) func() {
			n.forward(n.addPod(3), "10.3.0.2:53", "10.3.0.1:53")
			n.forward(n.node, "10.3.0.1:53", outsideDNS)
			return func() { n.askTen(n.pod, "10.3.0.2:53", "a") }
		}},
		"routed by BPF before the first copy": {wire: func(n *network) func() {
			pod := kit.NewNetns(n)
			n.node.IP(n, fmt.Sprintf("link add link veth2 name eth0 netns %s type macvlan mode bridge", pod))
			pod.IP(n, "link set eth0 up", "address add 10.2.0.7/24 dev eth0")
			sysctl(n.T, pod, "ipv4/ip_default_ttl", "63")
			return func() { n.askTen(pod, outsideDNS, "a") }
		}},
		"a pod that answers DNS": {remote: 10, wire: func(n *network) func() {
			serve(n.T, n.pod, nil, nil)
			return func() {
				n.askTen(n.outside, "10.1.0.2:53", "probe")
				n.askTen(n.pod, outsideDNS, "a")
			}
		}},
		"a VXLAN overlay": {remote: 10, wire: func(n *network) func() {
			for i, ns := range []kit.Netns{n.node, n.outside} {
				ns.IP(n, fmt.Sprintf("link add overlay type vxlan id 1 dstport 8472 local 10.2.0.%d remote 10.2.0.%d", 1+i, 2-i),
					"link set overlay up", fmt.Sprintf("address add 10.9.0.%d/24 dev overlay", 1+i))
			}
			n.outside.IP(n, "route add 10.1.0.0/24 via 10.9.0.1")
			serve(n.T, n.pod, nil, nil)
			return func() {
				n.askTen(n.pod, "10.9.0.2:53", "a")
				n.askTen(n.outside, "10.1.0.2:53", "b")
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNetwork(t)
			lookUp := c.wire(n)
			agent := startAgent(t, n.node, "dnsprobe")
			lookUp()
			agent.await(map[string]float64{
				"queries_total": 10, "lookups_total workload (unknown) outcome not_found": 10, "server_queries_total result nxdomain": 10,
				"forwarded_queries_total result nxdomain": c.forwarded, "remote_queries_total": c.remote,
			})
		})
	}
}

func TestAProxyBesideItsClient(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	n.rule("output", "ip daddr 10.2.0.53 udp dport 53 redirect to :15053")
	n.forward(n.node, "127.0.0.1:15053", outsideDNS)
	agent := startAgent(t, n.node, "dnsprobe", "--port=53", "--port=15053")
	for range 10 {
		kit.Equal(t, "error", nil, ask(n.node, "udp", "10.2.0.53:53", "same.test"))
	}
	agent.await(map[string]float64{"server_queries_total server 127.0.0.1": 10, "queries_total": 10, "forwarded_queries_total": 10})
}

func TestRejections(t *testing.T) {
	t.Parallel()
	node := kit.NewNetns(t)
	pod := plug(t, node, 1)
	agent := startAgent(t, node, "dnsprobe")
	// Nothing listens on the node, so each of these draws an error. Only those about DNS may be read.
	for _, server := range []string{"10.1.0.1:54", "[fd00:1::1]:54", "10.1.0.1:53", "[fd00:1::1]:53"} {
		if err := ask(pod, "udp", server, "a.test"); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("%s: %v", server, err)
		}
	}
	samples := agent.await(map[string]float64{"packets_total": 4, "lookups_total outcome failed": 2, "server_queries_total result refused": 2})
	kit.Equal(t, "slow lookups", 0, samples.Sum("dnsprobe_slow_lookups_total"))
}

func TestRandomBytesAreMalformed(t *testing.T) {
	t.Parallel()
	const datagrams = 3000
	n, random := newNetwork(t), rand.NewChaCha8([32]byte{})
	victim := n.addPod(3)
	victim.Do(t, func() error {
		conn, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", ":53")
		t.Cleanup(func() { _ = conn.Close() })
		return err
	})
	agent := startAgent(t, n.node, "dnsprobe")
	n.pod.Do(t, func() error {
		conn := kit.Must(new(net.Dialer).DialContext(t.Context(), "udp", "10.3.0.2:53"))
		for i := range datagrams {
			payload := make([]byte, 12+i%500)
			kit.Must(random.Read(payload))
			kit.Must(conn.Write(payload))
			time.Sleep(10 * time.Microsecond)
		}
		return conn.Close()
	})
	agent.await(map[string]float64{"malformed_messages_total": 2 * datagrams, "messages_total": 0})
}
