package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// A daemon is an agent in a network namespace.
type daemon struct {
	t       *testing.T
	cmd     *exec.Cmd
	log     kit.Buffer
	address string
	client  *http.Client
}

func dialerIn(ns kit.Netns) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		err = ns.Enter(func() error { conn, err = new(net.Dialer).DialContext(ctx, network, address); return err })
		return conn, err
	}
}

func startAgent(t *testing.T, ns kit.Netns, program string, args ...string) *daemon {
	t.Helper()
	const address = "127.0.0.1:19053"
	d := &daemon{t: t, address: address, cmd: exec.CommandContext(t.Context(), program, append([]string{"agent", "--listen", address}, args...)...)}
	d.cmd.Env, d.cmd.Stderr = []string{"GORACE=atexit_sleep_ms=0"}, &d.log
	d.client = &http.Client{Transport: &http.Transport{DialContext: dialerIn(ns)}}
	ns.Do(t, d.cmd.Start)
	t.Cleanup(func() { _ = d.cmd.Wait() })
	kit.Eventually(t, time.Minute, func() error {
		if _, err := kit.Get(t.Context(), d.client, "http://"+address+"/readyz"); err != nil {
			return fmt.Errorf("%w; log: %s", err, &d.log)
		}
		return nil
	})
	return d
}

// await waits for sums of series, given as "NAME LABEL VALUE...", and returns the scrape that had them.
func (d *daemon) await(want map[string]float64) (samples kit.Samples) {
	d.t.Helper()
	kit.Eventually(d.t, time.Minute, func() (err error) {
		samples = kit.Must(kit.Scrape(d.t.Context(), d.client, "http://"+d.address+"/metrics"))
		for series, value := range want {
			if words := strings.Fields(series); samples.Sum("dnsprobe_"+words[0], words[1:]...) != value {
				err = errors.Join(err, fmt.Errorf("%s is %v, not %v", series, samples.Sum("dnsprobe_"+words[0], words[1:]...), value))
			}
		}
		return err
	})
	return samples
}

func (d *daemon) signal(s syscall.Signal) { kit.Equal(d.t, "error", nil, d.cmd.Process.Signal(s)) }

// serve runs a DNS server on every address of a namespace. It holds slow.test back until release is closed.
func serve(t *testing.T, ns kit.Netns, asked chan<- bool, release <-chan bool) {
	t.Helper()
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		response := kit.Response(query, kit.NXDomain)
		switch query.Question[0].Name {
		case "slow.test.":
			asked <- true
			<-release
		case "big.test.": // takes three fragments
			response = kit.Response(query, kit.Found)
			response.Answer = slices.Repeat(response.Answer, 150)
		}
		_ = w.WriteMsg(response)
	})
	ns.Do(t, func() error {
		for _, server := range []*dns.Server{
			{PacketConn: kit.Must(new(net.ListenConfig).ListenPacket(t.Context(), "udp", ":53")), Handler: handler},
			{Listener: kit.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", ":53")), Handler: handler},
		} {
			go func() { _ = server.ActivateAndServe() }()
			t.Cleanup(func() { _ = server.Shutdown() })
		}
		return nil
	})
}

func ask(ns kit.Netns, network, server, name string) error {
	return ns.Enter(func() error {
		_, _, err := (&dns.Client{Net: network, UDPSize: 8192, Timeout: time.Minute}).Exchange(kit.Query(dns.Id(), name, dns.TypeA), server)
		return err
	})
}

// plug gives a node a pod, in which the node is 10.N.0.1 and fd00:N::1.
func plug(t *testing.T, node kit.Netns, n int) kit.Netns {
	t.Helper()
	pod := kit.NewNetns(t)
	node.IP(t, fmt.Sprintf("link add veth%d type veth peer name eth0 netns %s", n, pod))
	for i, end := range []struct {
		ns     kit.Netns
		device string
	}{{node, fmt.Sprint("veth", n)}, {pod, "eth0"}} {
		end.ns.IP(t, "link set "+end.device+" up",
			fmt.Sprintf("address add 10.%d.0.%d/24 dev %s", n, i+1, end.device), fmt.Sprintf("address add fd00:%d::%d/64 dev %s nodad", n, i+1, end.device))
	}
	return pod
}

// With -tags pcap, this tests the build that uses libpcap.
func TestLiveCapture(t *testing.T) {
	t.Parallel()
	node := kit.NewNetns(t)
	serve(t, node, nil, nil)
	agent := startAgent(t, node, "dnsprobe")

	// Each pod's interface appears after the agent's start, and vanishes under it.
	for n := 1; n <= 2; n++ {
		pod := plug(t, node, n)
		for i, server := range []string{fmt.Sprintf("10.%d.0.1:53", n), fmt.Sprintf("[fd00:%d::1]:53", n)} {
			kit.Equal(t, "errors", nil, errors.Join(ask(pod, "udp", server, fmt.Sprint("u", i, ".test")), ask(pod, "tcp", server, fmt.Sprint("t", i, ".test")), ask(pod, "udp", server, "big.test")))
		}
		agent.await(map[string]float64{"lookups_total workload (unknown)": float64(6 * n)})
		node.IP(t, fmt.Sprint("link delete veth", n))
	}
	agent.await(map[string]float64{"messages_total type query": 12, "messages_total type response": 12, "duplicate_messages_total": 0})
	// On loopback the ring has two copies of each message, of which libpcap hides one.
	kit.Equal(t, "errors", nil, errors.Join(ask(node, "udp", "127.0.0.1:53", "own4.test"), ask(node, "tcp", "[::1]:53", "own6.test")))

	agent.await(map[string]float64{
		"queries_total workload (unknown)": 12, "queries_total workload (host)": 2,
		"lookups_total outcome resolved": 4, "lookups_total outcome not_found": 10,
		"malformed_messages_total": 0, "dropped_packets_total": 0, "forwarded_queries_total": 0,
	})

	agent.signal(syscall.SIGTERM)
	defer time.AfterFunc(2*time.Second, func() { _ = agent.cmd.Process.Kill() }).Stop()
	kit.Equal(t, "the end after SIGTERM", nil, agent.cmd.Wait())
	if log := agent.log.String(); strings.Contains(log, ".test") || strings.Count(log, "\n") != 2 {
		t.Errorf("want a log of the start and the end, and no name: %s", log)
	}
}

func TestAPauseCausesDropsButNoTimeouts(t *testing.T) {
	t.Parallel()
	node, asked, release, answered := kit.NewNetns(t), make(chan bool), make(chan bool), make(chan error)
	serve(t, node, asked, release)
	agent, pod := startAgent(t, node, "dnsprobe"), plug(t, node, 1)
	series := len(agent.await(nil))

	const waiting = 20
	for range waiting {
		go func() { answered <- ask(pod, "udp", "10.1.0.1:53", "slow.test") }()
		<-asked
	}
	agent.await(map[string]float64{"messages_total type query": waiting})
	agent.signal(syscall.SIGSTOP)
	// Responses that nobody asked for fill the ring, so that the real ones are missed.
	pod.Do(t, func() error {
		conn := kit.Must(new(net.ListenConfig).ListenPacket(t.Context(), "udp", ":53"))
		for i := range 20_000 {
			response := kit.Must(kit.Response(kit.Query(uint16(i), fmt.Sprint("n", i, ".test"), dns.TypeA), kit.NXDomain).Pack())
			kit.Must(conn.WriteTo(append(response, make([]byte, 1200)...), &net.UDPAddr{IP: net.IPv4(10, 1, 0, 1), Port: 9}))
		}
		return conn.Close()
	})
	close(release)
	for range waiting {
		kit.Equal(t, "error", nil, <-answered)
	}
	agent.signal(syscall.SIGCONT)

	samples := agent.await(map[string]float64{
		"queries_total": waiting, "lookups_total outcome failed": 0, "server_queries_total result timeout": 0, "nxdomain_total": 0, "finding": 0,
	})
	kit.Equal(t, "drops are reported", true, samples.Sum("dnsprobe_dropped_packets_total") > 0)
	kit.Equal(t, "new series, which are the server's", 9, len(samples)-series)

	kit.Equal(t, "error", nil, ask(pod, "udp", "10.1.0.1:53", "after.test"))
	agent.await(map[string]float64{"lookups_total outcome not_found": 1})
}

func TestTheRingHoldsHalfAMinuteOfEvenTraffic(t *testing.T) {
	const rate, seconds = 100, 30
	t.Parallel()
	node := kit.NewNetns(t)
	serve(t, node, nil, nil)
	agent := startAgent(t, node, "dnsprobe")
	agent.signal(syscall.SIGSTOP)
	asked := 0.0
	for tick, end := time.Tick(time.Second/rate), time.Now().Add(seconds*time.Second); (<-tick).Before(end); asked++ {
		kit.Equal(t, "error", nil, ask(node, "udp", "127.0.0.1:53", fmt.Sprint("n", asked, ".test")))
	}
	agent.signal(syscall.SIGCONT)
	agent.await(map[string]float64{"lookups_total outcome not_found": asked, "dropped_packets_total": 0})
}

func TestTheMetricsOfAFile(t *testing.T) {
	t.Chdir(root)
	startAgent(t, kit.NewNetns(t), "dnsprobe", strings.Fields("--metric-names full "+example)...).await(map[string]float64{
		"queries_total": 994, "wasted_queries_total workload checkout": 320, "forwarded_queries_total": 36,
		"hotspot_nxdomain_total name source-controller cause missing": 80, "finding id wrong-cluster-domain": 1,
	})
}

func TestTheAgentOutlivesTheReaderOfItsLog(t *testing.T) {
	t.Parallel()
	node := kit.NewNetns(t)
	serve(t, node, nil, nil)
	// The shell's standard output is a pipe that nobody holds open.
	script := filepath.Join(t.TempDir(), "agent")
	kit.Equal(t, "error", nil, os.WriteFile(script, []byte("#!/bin/bash\nexec "+kit.Must(exec.LookPath("dnsprobe"))+` "$@" > >(:)`), 0o700))
	agent := startAgent(t, node, script, "--log-lookups=failed")
	kit.Equal(t, "error", nil, ask(node, "udp", "127.0.0.1:53", "gone.test"))
	agent.await(map[string]float64{"lookups_total": 1, "unlogged_lookups_total": 1})
	kit.Equal(t, "it says so", true, strings.Contains(agent.log.String(), "cannot write the log of lookups"))
}

func TestAnInterfaceThatIsMadeAgainIsFollowed(t *testing.T) {
	t.Parallel()
	node := kit.NewNetns(t)
	serve(t, node, nil, nil)
	pod, other := plug(t, node, 1), plug(t, node, 2)
	var out, said kit.Buffer
	trace := exec.CommandContext(t.Context(), "dnsprobe", "trace", "-i", "veth1", "--brief")
	trace.Stdout, trace.Stderr = &out, &said
	node.Do(t, trace.Start)
	await := func(b *kit.Buffer, text string) {
		kit.Eventually(t, time.Minute, func() error {
			if !strings.Contains(b.String(), text) {
				return fmt.Errorf("no %q in: %s%s", text, &out, &said)
			}
			return nil
		})
	}
	await(&said, "Capturing")
	kit.Equal(t, "errors", nil, errors.Join(ask(other, "udp", "10.2.0.1:53", "big.test"), ask(pod, "udp", "10.1.0.1:53", "before.test")))
	await(&out, "before.test")
	node.IP(t, "link delete veth1")
	kit.Equal(t, "error", nil, ask(plug(t, node, 1), "udp", "10.1.0.1:53", "after.test"))
	await(&out, "after.test")
	kit.Equal(t, "error", nil, errors.Join(trace.Process.Signal(os.Interrupt), trace.Wait()))
	await(&out, "DNS is healthy: 2 lookups")
}
