//go:build e2e

package e2e

import (
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// busyTime returns the seconds for which the machine's first CPU has worked, in any program or in the kernel.
func busyTime() (seconds float64) {
	const idle, iowait, steal, ticksPerSecond = 4, 5, 8, 100 // proc_stat(5)
	_, line, _ := strings.Cut(string(kit.Must(os.ReadFile("/proc/stat"))), "\n")
	for i, field := range strings.Fields(line)[:steal] {
		if i > 0 && i != idle && i != iowait {
			seconds += kit.Must(strconv.ParseFloat(field, 64)) / ticksPerSecond
		}
	}
	return seconds
}

// BenchmarkOtherTraffic measures what a packet socket costs traffic that is not DNS, from a pod on node2 to one on node1.
//
// Sender, receiver and so both nodes' kernels share one CPU. Each round is a second without an agent on node2 and a
// second with one, in random order, so that the machine's changing speed cancels out of its ratio.
func BenchmarkOtherTraffic(b *testing.B) {
	const rounds, service = 31, "10.96.0.54"
	uninstall(b)
	l := newLoader(b)
	l.apply(controller("Deployment", "sink", "", podSpec("node1", "exec sleep 434343")),
		`{apiVersion: v1, kind: Service, metadata: {name: sink}, spec: {clusterIP: `+service+`, selector: {app: sink}, ports: [{name: t, port: 5201}, {name: u, port: 5201, protocol: UDP}]}}`)
	l.await("deploy/sink")
	sink := "--net=/proc/" + run(b, "", "pgrep", "-nxf", "sleep 434343") + "/ns/net"
	start(b, "nsenter", sink, "taskset", "-c", "0", "iperf3", "--server", "--forceflush").await("listening", 1)
	time.Sleep(2 * time.Second) // for kube-proxy

	// Large segments cost the tap least, and small packets most.
	for _, load := range []struct {
		unit    string
		per     float64 // bytes
		options []string
	}{{"s/GB", 1e9, nil}, {"µs/packet", 64e6, []string{"--udp", "--bitrate=0", "--length=64"}}} {
		for way, target := range map[string]string{"direct": l.pod("sink", ".status.podIP"), "service": service} {
			cost := func(tapped bool) float64 {
				if tapped {
					agent := startOnNode(b, "taskset", "-c", "1", binary, "agent")
					agent.await("started", 1)
					defer agent.interrupt()
				}
				before := busyTime()
				out := run(b, "", slices.Concat(l.enter, []string{"taskset", "-c", "0", "iperf3", "--client=" + target, "--time=1", "--json"}, load.options)...)
				return (busyTime() - before) * load.per / number(b, `(?s)"sum_sent".*?"bytes":\s*(\d+)`, out)
			}
			var plain, more []float64
			for range rounds {
				first := rand.IntN(2) == 0
				costs := map[bool]float64{first: cost(first), !first: cost(!first)}
				plain, more = append(plain, costs[false]), append(more, 100*(costs[true]/costs[false]-1))
			}
			slices.Sort(plain)
			slices.Sort(more)
			// Of 31 values, the 10th and the 22nd enclose the true median with a confidence of 97%.
			b.Logf("%s: %.3g %s without an agent; %.1f%% more with one (%.1f to %.1f)", way, plain[rounds/2], load.unit, more[rounds/2], more[9], more[21])
		}
	}
}
