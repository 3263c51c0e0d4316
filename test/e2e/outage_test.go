//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

var outageSeconds = flag.Int("outage", 10, "the length of TestOutage in seconds")

// workingSet returns the memory that Kubernetes charges to node2's agent, in MiB.
func workingSet(t testing.TB) float64 {
	t.Helper()
	samples, err := testkit.Parse(strings.NewReader(kubectl(t, "get", "--raw", "/api/v1/nodes/node2/proxy/metrics/resource") + "\n"))
	if err != nil {
		t.Fatal(err)
	}
	return samples.Sum("container_memory_working_set_bytes", "container", "agent") / (1 << 20)
}

func TestOutage(t *testing.T) {
	const rate = 50000
	install(t)
	ns := newNamespace(t, "outage")
	ns.apply(deployment("flood", "node2"), deployment("quiet", "node2"))
	ns.await("deploy/flood", "deploy/quiet")
	unblock := drop(t, "node2", "ip saddr "+ns.pod("flood", ".status.podIP")+toDNS, "forward")

	flood := start(t, "kubectl", "exec", "-n", ns.name, "deploy/flood", "--", "client", "flood", "10.96.0.10:53", strconv.Itoa(rate), strconv.Itoa(*outageSeconds))
	over := make(chan error, 1)
	go func() { over <- flood.wait() }()
	var quiet, peak float64
	var slowest time.Duration
	for len(over) == 0 {
		ns.lookUp("deploy/quiet", glibc, 2, "api.example.com")
		began := time.Now()
		resident := scrape(t, nodes["node2"]+":19053").Sum("process_resident_memory_bytes")
		quiet, peak, slowest = quiet+2, max(peak, resident/(1<<20)), max(slowest, time.Since(began))
	}
	testkit.Equal(t, "the flood's error", nil, <-over)

	sent := float64(rate * *outageSeconds)
	ns.awaitCounts(map[string]counts{"Deployment/quiet": {quiet, 10 * quiet, 8 * quiet, 8 * quiet}, "Deployment/flood": {sent, sent, 0, 0}})
	samples := scrapeAgents(t)
	testkit.Equal(t, "the quiet pod's resolved lookups", quiet, samples.Sum("dnsprobe_lookups_total", "workload", "quiet", "outcome", "resolved"))
	if samples.Sum("dnsprobe_shed_clients_total") == 0 {
		t.Error("the flood was not shed")
	}
	testkit.Equal(t, "restarts", "0 0", kubectl(t, "get", "pods", "-n", "dnsprobe", "-o", "jsonpath={.items[*].status.containerStatuses[0].restartCount}"))

	unblock()
	ns.lookUp("deploy/flood", glibc, 5, "api.example.com")
	ns.awaitCounts(map[string]counts{"Deployment/flood": {sent + 5, sent + 50, 40, 40}})
	testkit.Eventually(t, 2*time.Minute, func() error {
		if size := workingSet(t); size > 40 {
			return fmt.Errorf("the working set is %.0f MiB", size)
		}
		return nil
	})
	t.Logf("%.0f queries: at most %.0f MiB resident, slowest scrape %v; working set afterwards %.0f MiB",
		sent, peak, slowest.Round(time.Millisecond), workingSet(t))
}
