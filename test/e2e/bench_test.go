//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// The benchmarks measure the agent on node2. They fail on a wrong count, and never on a time.
const (
	rounds       = 5
	benchedAgent = "192.168.77.12:19053"
)

func number(t testing.TB, pattern, text string) float64 {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no %q in: %s", pattern, text)
	}
	return kit.Must(strconv.ParseFloat(match[1], 64))
}

// cpuOf returns the seconds for which a process has run, more finely than its clock ticks.
func cpuOf(pid string) (seconds float64) {
	for _, path := range kit.Must(filepath.Glob("/proc/" + pid + "/task/*/schedstat")) {
		seconds += kit.Must(strconv.ParseFloat(strings.Fields(string(kit.Must(os.ReadFile(path))))[0], 64)) / 1e9
	}
	return seconds
}

func agentPID(t testing.TB) string {
	t.Helper()
	return run(t, "", "pgrep", "-f", `^/dnsprobe agent --listen=\[`+nodes["node2"])
}

// A loader is a pod on node2, in whose network namespace the machine's programs can run.
type loader struct {
	namespace
	enter   []string
	queries string
}

// newLoader also gives the pod a DNS Service on node1 that costs little, to leave the CPUs to the agent.
func newLoader(b *testing.B) *loader {
	l := &loader{namespace: newNamespace(b, "load"), queries: filepath.Join(b.TempDir(), "queries")}
	l.apply(controller("Deployment", "load", "", podSpec("node2", "exec sleep 424242", l.using("10.96.0.53"))),
		controller("Deployment", "dns", "", podSpec("node1", "client serve")),
		`{apiVersion: v1, kind: Service, metadata: {name: dns}, spec: {clusterIP: 10.96.0.53, selector: {app: dns}, ports: [{port: 53, protocol: UDP}]}}`)
	l.await("deploy/load", "deploy/dns")
	l.enter = []string{"nsenter", "--net=/proc/" + run(b, "", "pgrep", "-nxf", "sleep 424242") + "/ns/net"}
	l.ask(shapes[0].queries)
	// On a machine that is still clearing up, kube-proxy can take many seconds.
	kit.Eventually(b, 2*time.Minute, func() error {
		out := run(b, "", append(l.enter, "dnsperf", "-s", "10.96.0.53", "-d", l.queries, "-Q", "10", "-l", "1", "-t", "1")...)
		if lost := number(b, `Queries lost: +(\d+)`, out); lost > 0 {
			return fmt.Errorf("the Service lost %.0f queries", lost)
		}
		return nil
	})
	return l
}

// A shape is a kind of load. In its queries, # stands for one of 5,000 numbers.
type shape struct {
	name, queries string
	fromHost      bool
}

var shapes = []shape{
	{name: "different-names", queries: "api#.example.com A\n"},
	{name: "one-name", queries: "api.example.com A\n"},
	{name: "one-name-from-the-host", queries: "api.example.com A\n", fromHost: true},
	{name: "one-first-label", queries: "api.n#.example.com A\n"},
	{name: "walks"},
}

func (l *loader) ask(pattern string) {
	var queries strings.Builder
	for i := range 5000 {
		queries.WriteString(strings.ReplaceAll(pattern, "#", strconv.Itoa(i)))
	}
	kit.Equal(l, "error", nil, os.WriteFile(l.queries, []byte(queries.String()), 0o600))
}

// send returns how many queries it sent, and at what rate.
func (l *loader) send(s shape, rate, seconds int) (sent, achieved float64) {
	switch {
	case s.queries == "":
		const queriesEach = 8
		began := time.Now()
		l.kubectl("exec", "deploy/load", "--", "client", "steady", strconv.Itoa(rate/queriesEach), strconv.Itoa(seconds), "api.example.com")
		return float64(rate * seconds), float64(rate*seconds) / time.Since(began).Seconds()
	case s.fromHost:
		l.ask(s.queries)
		return l.dnsperf([]string{"nsenter", "--net=" + netnsOf(l, "node2")}, "10.96.0.53", rate, seconds)
	}
	l.ask(s.queries)
	return l.dnsperf(l.enter, "10.96.0.53", rate, seconds)
}

// dnsperf returns how many queries it sent, and at what rate.
func (l *loader) dnsperf(enter []string, server string, rate, seconds int) (sent, achieved float64) {
	out := run(l, "", append(enter, "dnsperf", "-s", server, "-d", l.queries, "-q", "200", "-Q", strconv.Itoa(rate), "-l", strconv.Itoa(seconds))...)
	return number(l, `Queries sent: +(\d+)`, out), number(l, `Queries per second: +([\d.]+)`, out)
}

// awaitQueries requires an agent to have counted so many queries, and returns its drops if it had any instead.
func awaitQueries(t testing.TB, agent string, sent float64) (dropped float64) {
	t.Helper()
	kit.Eventually(t, 30*time.Second, func() error {
		samples := scrape(t, agent)
		counted := samples.Sum("dnsprobe_queries_total")
		if dropped = samples.Sum("dnsprobe_dropped_packets_total"); counted != sent && dropped == 0 {
			return fmt.Errorf("%s counted %.0f of %.0f queries", agent, counted, sent)
		}
		return nil
	})
	return dropped
}

func startOnNode(t testing.TB, command ...string) *process {
	return start(t, append([]string{"nsenter", "--net=" + netnsOf(t, "node2")}, command...)...)
}

// beside runs the same load past the agent and a rival, which returns its own CPU time when it is stopped.
func beside(b *testing.B, s shape, startRival func() (stop func(sent float64) float64)) {
	const rate, seconds = 10_000, 6
	l := newLoader(b)
	installHub(b, "with-hub") // only now, so that the agent counts nothing but the load
	pid := agentPID(b)
	total, rates, ours, theirs := 0.0, []float64{}, math.Inf(1), math.Inf(1)
	for range rounds {
		stop, before := startRival(), cpuOf(pid)
		sent, achieved := l.send(s, rate, seconds)
		total, rates = total+sent, append(rates, achieved)
		time.Sleep(time.Second)
		kit.Equal(b, "drops", 0, awaitQueries(b, benchedAgent, total))
		ours, theirs = min(ours, (cpuOf(pid)-before)/sent), min(theirs, stop(sent)/sent)
	}
	b.ReportMetric(slices.Sorted(slices.Values(rates))[rounds/2], "queries/s")
	b.ReportMetric(ours*1e6, "µs/query")
	b.ReportMetric(theirs*1e6, "rival-µs/query")
	b.ReportMetric(theirs/ours, "rival/ours")
}

func BenchmarkBesideTshark(b *testing.B) {
	for _, s := range shapes {
		b.Run(s.name, func(b *testing.B) { besideTshark(b, s) })
	}
}

func besideTshark(b *testing.B, s shape) {
	interfaces := 2.0 // on which the node sees each message
	if s.fromHost {
		interfaces = 1
	}
	beside(b, s, func() func(float64) float64 {
		tshark := startOnNode(b, "tshark", "-n", "-i", "any", "-f", "port 53", "-B", "64", "-q", "-z", "dns,tree")
		tshark.await("Capture started", 1)
		return func(sent float64) float64 {
			tshark.interrupt()
			if seen := number(b, `Total Packets +(\d+)`, tshark.stdout.String()); seen < 1.95*interfaces*sent {
				b.Errorf("tshark saw %.0f packets of %.0f queries", seen, sent)
			}
			return (tshark.cmd.ProcessState.UserTime() + tshark.cmd.ProcessState.SystemTime()).Seconds()
		}
	})
}

func BenchmarkBesideLibpcap(b *testing.B) {
	const address = "192.168.77.12:19054"
	beside(b, shapes[0], func() func(float64) float64 {
		agent := startOnNode(b, "bin/dnsprobe-pcap", "agent", "--listen", address)
		agent.await("started", 1)
		pid := strconv.Itoa(agent.cmd.Process.Pid)
		before := cpuOf(pid)
		return func(sent float64) float64 {
			defer agent.interrupt()
			kit.Equal(b, "drops", 0, awaitQueries(b, address, sent))
			return cpuOf(pid) - before
		}
	})
}

// BenchmarkHighestRate replays a capture of 200 pods into a namespace that has only an agent, ever faster until packets are dropped.
func BenchmarkHighestRate(b *testing.B) {
	const packets, step, address = 4_000_000, 50_000, "127.0.0.1:19053"
	file, sender, node := filepath.Join(b.TempDir(), "dns.pcap"), kit.NewNetns(b), kit.NewNetns(b)
	run(b, "", "bin/gen", "-o", file, "-packets", strconv.Itoa(packets))
	sender.IP(b, "link add out type veth peer name in netns "+string(node))
	sender.IP(b, "link set out up")
	node.IP(b, "link set in up")

	var held, dropped float64
	for rate := 2 * step; dropped == 0 && held >= float64(rate-2*step); rate += step {
		agent := start(b, "nsenter", "--net="+string(node), binary, "agent", "--listen", address)
		agent.await("started", 1)
		out := run(b, "", "nsenter", "--net="+string(sender), "tcpreplay", "--intf1=out", "--preload-pcap", "--pps-multi=32", "--pps="+strconv.Itoa(2*rate), file)
		time.Sleep(7 * time.Second) // for the last lookups to end
		page := run(b, "", "nsenter", "--net="+string(node), "curl", "--silent", "--noproxy", "*", "http://"+address+"/metrics")
		agent.interrupt()
		samples, achieved := kit.Must(kit.Parse(strings.NewReader(page+"\n"))), number(b, `([\d.]+) pps`, out)/2
		if samples.Sum("dnsprobe_dropped_packets_total") > 0 {
			dropped = achieved
			continue
		}
		kit.Equal(b, "queries", number(b, `Successful packets: +(\d+)`, out)/2, samples.Sum("dnsprobe_queries_total"))
		b.Logf("%.0f queries/s: %.0f%% of lookups were unknown", achieved, 100*samples.Sum("dnsprobe_lookups_total", "outcome", "unknown")/samples.Sum("dnsprobe_lookups_total"))
		held = max(held, achieved)
	}
	b.ReportMetric(held, "held-queries/s")
	b.ReportMetric(dropped, "dropped-at-queries/s") // zero if tcpreplay could go no faster
}
