//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

func TestHealthyClientsHaveNoMissingNames(t *testing.T) {
	install(t)
	ns := newNamespace(t, "healthy")
	throttled := strings.Replace(deployment("throttled", "node1"), "name: c,", "name: c, resources: {limits: {cpu: 50m}},", 1)
	ns.apply(service("db", "db", ""), deployment("curl", "node2"), throttled)
	ns.await("deploy/curl", "deploy/throttled")

	// Nothing listens there. Status 6 would mean that the name did not resolve.
	for _, name := range []string{"db", "db.healthy", "example.com"} {
		ns.kubectl("exec", "deploy/curl", "--", "sh", "-c", fmt.Sprintf("for i in 1 2 3 4; do curl -s --connect-timeout 0.5 %s; [ $? != 6 ] || exit; done", name))
	}
	ns.kubectl("exec", "deploy/throttled", "--", "client", "burst", "150", "v%d.cdn.example.com")

	if w := ns.workload("deploy/throttled", 150); w.Outcomes["resolved"] != 150 {
		t.Errorf("the throttled client's outcomes: %v", w.Outcomes)
	}
	testkit.Equal(t, "curl's resolved lookups", 12, ns.workload("deploy/curl", 12).Outcomes["resolved"])
	for _, w := range getReport(t, "-n", ns.name).Workloads {
		testkit.Equal(t, w.Name+"'s failures", 0, w.Outcomes["not_found"]+w.Outcomes["failed"])
	}
	samples := scrapeAgents(t)
	testkit.Equal(t, "missing NXDOMAINs", 0, samples.Sum("dnsprobe_nxdomain_total", "workload_namespace", ns.name, "cause", "missing"))
	testkit.Equal(t, "walks past an answer", 1, samples.Sum("dnsprobe_finding", "workload", "curl", "id", "search-past-answer"))
}
