//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// charged returns the working set of a process's cgroup in MiB, as kubelet computes it. Kubelet's own figure is ten seconds old.
func charged(t testing.TB, pid string) float64 {
	read := func(path string) string { return string(kit.Must(os.ReadFile(path))) }
	groups := read("/proc/" + pid + "/cgroup")
	dir, usage, inactive := "/sys/fs/cgroup"+strings.TrimSpace(strings.TrimPrefix(groups, "0::")), "/memory.current", `\ninactive_file (\d+)`
	if v1 := regexp.MustCompile(`:memory:(.*)`).FindStringSubmatch(groups); v1 != nil {
		dir, usage, inactive = "/sys/fs/cgroup/memory"+v1[1], "/memory.usage_in_bytes", `total_inactive_file (\d+)`
	}
	return (number(t, `(\d+)`, read(dir+usage)) - number(t, inactive, read(dir+"/memory.stat"))) / (1 << 20)
}

// BenchmarkFlood has one pod send names that are never answered, while eight traces follow it and four reports run every few seconds.
func BenchmarkFlood(b *testing.B) {
	const rate, seconds, traces, reports, every = 50_000, 60, 8, 4, 5 * time.Second
	installHub(b, "with-hub")
	ns, pid := newNamespace(b, "flood"), agentPID(b)
	ns.apply(deployment("flood", "node2"))
	ns.await("deploy/flood")
	drop(b, "node2", "ip saddr "+ns.pod("flood", ".status.podIP")+toDNS, "forward")
	// Nobody reads the traces, so their backlogs are full, and they leave the CPUs to the flood.
	unread := filepath.Join(b.TempDir(), "fifo")
	run(b, "", "mkfifo", unread)
	for range traces {
		start(b, "sh", "-c", `exec "$0" trace -n flood deploy/flood -o json 1<>"$1"`, binary, unread).await("Tracing", 1)
	}

	ctx, stop := context.WithCancel(b.Context())
	var work sync.WaitGroup
	var reported atomic.Int64
	work.Go(func() {
		defer stop()
		_, _, _ = try("", "kubectl", "exec", "-n", ns.name, "deploy/flood", "--", "client", "flood", "10.96.0.10:53", strconv.Itoa(rate), strconv.Itoa(seconds))
	})
	for range reports {
		work.Go(func() {
			for ctx.Err() == nil {
				if _, _, err := try("", binary, "report", "node/node2"); err == nil {
					reported.Add(1)
				}
				time.Sleep(time.Until(time.Now().Truncate(every).Add(every))) // all at once
			}
		})
	}
	peak, began := 0.0, time.Now()
	halfway := sync.OnceFunc(func() { kit.Equal(b, "traces", traces, scrape(b, benchedAgent).Sum("dnsprobe_traces")) })
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if peak = max(peak, charged(b, pid)); time.Since(began) > seconds*time.Second/2 {
			halfway()
		}
	}
	work.Wait()
	b.ReportMetric(rate*seconds/time.Since(began).Seconds(), "queries/s")
	b.ReportMetric(awaitQueries(b, benchedAgent, rate*seconds), "dropped")
	b.ReportMetric(float64(reported.Load()), "reports")
	b.ReportMetric(peak, "peak-MiB")
	b.ReportMetric(number(b, `VmHWM:\s+(\d+)`, string(kit.Must(os.ReadFile("/proc/"+pid+"/status"))))/1024, "resident-MiB")
}

// requestCPUForDNS keeps the replicas from starving beside a heavy load on two cores.
func requestCPUForDNS(b *testing.B) {
	const resources = `{"spec": {"template": {"spec": {"containers": [{"name": "coredns", "resources": %s}]}}}}`
	changeDNS(b, "deploy/coredns", fmt.Sprintf(resources, `{"requests": {"cpu": "500m"}}`), fmt.Sprintf(resources, "null"))
}

func BenchmarkHundredPods(b *testing.B) {
	const workloads, podsEach, names = 25, 4, 20
	requestCPUForDNS(b)
	installHub(b, "with-hub")
	ns := newNamespace(b, "hundred")
	for i := range workloads {
		// A lookup is ten queries. Some pods make a third each second, so that an overloaded lab still reaches 2,000.
		rate := 2
		if i%5 == 0 {
			rate = 3
		}
		words := []string{fmt.Sprintf("exec client steady %d 10000 gone%d.example.com api.example.com", rate, i)}
		for n := range names - 2 {
			words = append(words, fmt.Sprintf("n%d-w%d.cdn.example.com", n, i))
		}
		ns.apply(controller("Deployment", fmt.Sprint("w", i), fmt.Sprint("replicas: ", podsEach, ","), podSpec("node2", strings.Join(words, " "))))
	}
	ns.kubectl("wait", "--for=condition=Available", "deployments", "--all", "--timeout=9m")

	// Long enough to fill the history of lookups, and the period that findings judge. BenchmarkDay in package store adds the rest of a day.
	const period = 12 * time.Minute
	var peak float64
	pid := agentPID(b)
	began, cpu, first := time.Now(), cpuOf(pid), scrape(b, benchedAgent)
	var samples kit.Samples
	for time.Since(began) < period {
		samples = scrape(b, benchedAgent)
		for range 30 {
			time.Sleep(time.Second)
			peak = max(peak, charged(b, pid))
		}
	}
	kit.Equal(b, "drops", 0, samples.Sum("dnsprobe_dropped_packets_total"))
	if share := samples.Sum("dnsprobe_lookups_total", "outcome", "resolved") / samples.Sum("dnsprobe_lookups_total"); share < 0.9 {
		b.Errorf("only %.2f of the lookups resolved, although one name in %d is missing", share, names)
	}
	// A kubelet that starts a hundred pods at once may publish an address later than the agent waits for it.
	b.ReportMetric(first.Sum("dnsprobe_unattributed_lookups_total"), "unattributed-at-start")
	kit.Equal(b, "unattributed lookups since", first.Sum("dnsprobe_unattributed_lookups_total"), samples.Sum("dnsprobe_unattributed_lookups_total"))
	b.ReportMetric((samples.Sum("dnsprobe_queries_total")-first.Sum("dnsprobe_queries_total"))/time.Since(began).Seconds(), "queries/s")
	b.ReportMetric(100*(cpuOf(pid)-cpu)/time.Since(began).Seconds(), "%CPU")
	b.ReportMetric(peak, "working-set-MiB")
	b.ReportMetric(float64(len(samples)), "series")

	drop(b, "node2", "ip daddr "+replicas(b)["node1"]+toDNS, "forward")
	for range 4 {
		scrape(b, benchedAgent)
		for range 30 {
			time.Sleep(time.Second)
			peak = max(peak, charged(b, pid))
		}
	}
	b.ReportMetric(peak, "in-a-fault-MiB")
}

func BenchmarkIdle(b *testing.B) {
	const period = 30 * time.Second
	install(b)
	pid, best := agentPID(b), math.Inf(1)
	for range rounds {
		before := cpuOf(pid)
		scrape(b, benchedAgent)
		time.Sleep(period)
		best = min(best, cpuOf(pid)-before)
	}
	b.ReportMetric(100*best/period.Seconds(), "%CPU")
	b.ReportMetric(workingSet(b), "working-set-MiB")
}
