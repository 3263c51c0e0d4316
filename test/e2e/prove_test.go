//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

// mix is the workloads of a mixed load, and how each looks a name up. Nothing listens where curl connects.
var mix = []struct{ name, node, command string }{
	{"glibc", "node1", glibc}, {"musl", "node2", musl}, {"go", "node2", golang}, {"curl", "node1", "curl -s --connect-timeout 0.05"},
}

// deployMix starts those workloads afresh, with more fields for their pods.
func (n namespace) deployMix(fields ...string) {
	n.Helper()
	n.kubectl("delete", "deployment", "--ignore-not-found", "--cascade=foreground", "glibc", "musl", "go", "curl")
	for _, w := range mix {
		n.apply(deployment(w.name, w.node, fields...))
	}
	n.await("deploy/glibc", "deploy/musl", "deploy/go", "deploy/curl")
}

// runMix has each of them look up Services and outside names, both repeated and new, in a round every second.
// The agents start afresh before it, and have counted all of it after.
func (n namespace) runMix(rounds int) {
	n.Helper()
	install(n)
	var loads []*process
	for _, w := range mix {
		names := "db db." + n.name + " db." + n.name + ".svc." + domain + " api.example.com v$i.cdn.example.com gone.example.org"
		loads = append(loads, start(n, "kubectl", "exec", "-n", n.name, n.pod(w.name, ".metadata.name"), "--", "sh", "-c",
			fmt.Sprintf("for i in $(seq %d); do sleep 1 & for name in %s; do %s $name; done; wait; done >/dev/null 2>&1", rounds, names, w.command)))
	}
	for _, load := range loads {
		testkit.Equal(n, "error", nil, load.wait())
	}
	testkit.Eventually(n, 40*time.Second, func() error {
		if got, want := getReport(n, "-n", n.name).Totals.Lookups, uint64(6*rounds*len(mix)); got < want {
			return fmt.Errorf("%d of %d lookups", got, want)
		}
		return nil
	})
}

// atClusterDNS returns how many queries CoreDNS counts during some work.
func atClusterDNS(t *testing.T, work func()) float64 {
	servers := replicas(t)
	count := func() float64 {
		return scrape(t, servers["node1"]+":9153", servers["node2"]+":9153").Sum("coredns_dns_requests_total")
	}
	before := count()
	work()
	return count() - before
}

func withinATenth(t *testing.T, what string, forecast, measured float64) {
	t.Helper()
	t.Logf("%s: %.1f forecast, %.1f measured", what, forecast, measured)
	if math.Abs(forecast-measured) > measured/10 {
		t.Error("the forecast is off by more than a tenth")
	}
}

func withheld(r *report.Report) (changes []string) {
	for _, w := range r.Withheld {
		changes = append(changes, w.Change)
	}
	return changes
}

// stockNodeCache is NodeLocal DNSCache's settings: the cluster's names go to cluster DNS, and others to the node's resolver.
const stockNodeCache = domain + `:53 {
 bind 169.254.20.10
 ready
 cache {
  success 9984 30
  denial 9984 5
 }
 forward . 10.96.0.10 {
  force_tcp
 }
}
.:53 {
 bind 169.254.20.10
 cache 30
 forward . /etc/resolv.conf
}
`

func TestWhatIf(t *testing.T) {
	const rounds = 18
	ns := newNamespace(t, "whatif")
	ns.apply(service("db", "db", ""))
	ns.deployMix()
	ns.runMix(rounds)
	before := getReport(t, "-n", ns.name)
	testkit.Equal(t, "withheld", nil, withheld(before))
	cache, autopath := before.Changes[0], before.Changes[1]
	t.Logf("as it is: %+v", before.Today)

	t.Run("autopath", func(t *testing.T) {
		ns := namespace{t, ns.name}
		corefile := kubectl(t, "get", "-n", "kube-system", "configmap/coredns", "-o", "jsonpath={.data.Corefile}")
		corefile = strings.NewReplacer("pods insecure", "pods verified", "cache 30", "cache 30\nautopath @kubernetes").Replace(corefile)
		namespace{t, "kube-system"}.apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: autopath}, data: {Corefile: %q}}`, corefile))
		const mounting = `{"spec": {"template": {"spec": {"volumes": [{"name": "config", "configMap": {"name": %q}}]}}}}`
		changeDNS(t, "deploy/coredns", fmt.Sprintf(mounting, "autopath"), fmt.Sprintf(mounting, "coredns"))

		measured := atClusterDNS(t, func() { ns.runMix(rounds) })
		after := getReport(t, "-n", ns.name)
		withinATenth(t, "queries at cluster DNS", float64(autopath.Server), measured)
		withinATenth(t, "queries from clients", float64(autopath.Client), float64(after.Totals.Queries))
		testkit.Equal(t, "withheld then", []string{"autopath"}, withheld(after))
	})

	t.Run("a node cache", func(t *testing.T) {
		ns := namespace{t, ns.name}
		for node := range nodes {
			onNode(t, node, "ip", "address", "add", "169.254.20.10/32", "dev", "lo")
			t.Cleanup(func() { onNode(t, node, "ip", "address", "delete", "169.254.20.10/32", "dev", "lo") })
			ns.apply(coreDNS("cache-"+node, node, stockNodeCache, "hostNetwork: true,")...)
		}
		t.Cleanup(func() { ns.kubectl("delete", "deployment", "--cascade=foreground", "cache-node1", "cache-node2") })
		ns.await("deploy/cache-node1", "deploy/cache-node2")
		ns.deployMix(strings.Replace(ns.using("169.254.20.10"), domain+"]", domain+", corp.test]", 1))

		measured := atClusterDNS(t, func() { ns.runMix(rounds) })
		after := getReport(t, "-n", ns.name)
		withinATenth(t, "queries at cluster DNS", float64(cache.Server), measured)
		withinATenth(t, "queries from clients", float64(cache.Client), float64(after.Totals.Queries))
		testkit.Equal(t, "withheld then", []string{"node-cache", "autopath"}, withheld(after))
	})
}

func TestFromPatchToGate(t *testing.T) {
	const rounds, rare = 8, "db.proven.svc"
	ns := newNamespace(t, "proven")
	ns.apply(service("db", "db", ""))
	ns.deployMix()
	work := func() (rareFailures string) {
		ns.runMix(rounds)
		rareFailures = ns.lookUp(ns.pod("musl", ".metadata.name"), musl, 1, rare)
		ns.workload("deploy/musl", 6*rounds+1)
		return rareFailures
	}
	gate := func(args ...string) (status int, said string) {
		stdout, stderr, err := try("", append([]string{binary, "report", "-n", ns.name}, args...)...)
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			status = exit.ExitCode()
		}
		return status, stdout + stderr
	}
	settle := func() {
		ns.await("deploy/glibc", "deploy/musl", "deploy/go", "deploy/curl")
		testkit.Eventually(t, time.Minute, func() error {
			if pods := strings.Fields(ns.kubectl("get", "pods", "-o", "name")); len(pods) != len(mix) {
				return fmt.Errorf("pods: %v", pods)
			}
			return nil
		})
	}

	work()
	before, baseline := getReport(t, "-n", ns.name), filepath.Join(t.TempDir(), "before.json")
	testkit.Equal(t, "error", nil, os.WriteFile(baseline, []byte(run(t, "", binary, "report", "-n", ns.name, "-o", "json")), 0o600))
	patches := run(t, "", binary, "report", "-n", ns.name, "--patch", anyObservation)
	testkit.Equal(t, "patches", len(mix), strings.Count(patches, "kind: Deployment"))
	for _, flags := range []string{"", "--server-side", "--server-side --force-conflicts"} {
		if _, _, err := try(patches, strings.Fields("kubectl apply -f - "+flags)...); err == nil {
			t.Errorf("kubectl apply %s took the patches for whole workloads", flags)
		}
	}
	// The script can be repeated, and leaves the rest of each workload to its owner.
	script := run(t, "", binary, "report", "-n", ns.name, "--patch", "-o", "sh", anyObservation)
	for range 2 {
		run(t, script, "sh")
		testkit.Equal(t, "generations", slices.Repeat([]string{"2"}, len(mix)), strings.Fields(ns.kubectl("get", "deploy", "-o", "jsonpath={.items[*].metadata.generation}")))
	}
	contains(t, ns.kubectl("get", "deploy/go", "-o", "jsonpath={.metadata.managedFields[*].manager}"), "kubectl-client-side-apply")
	settle()

	failures := work()
	testkit.Equal(t, "failures of the rare name", "0", failures)
	after := getReport(t, "-n", ns.name, "--baseline", baseline)
	withinATenth(t, "all queries", float64(before.Patched.Client), float64(after.Totals.Queries))
	for _, w := range before.Workloads {
		for _, shift := range after.Comparison.Workloads {
			if shift.Workload == w.Ref {
				forecast := float64(w.Ndots[w.Forecast.Recommended-1].Queries) / float64(w.Lookups)
				withinATenth(t, fmt.Sprintf("%s's queries a lookup, from %.1f", w.Name, shift.Before.QueriesPerLookup), forecast, shift.After.QueriesPerLookup)
			}
		}
	}
	if status, said := gate("--baseline", baseline, "--fail-on", "warning"); status != 0 {
		t.Errorf("status %d after the safe patches:\n%s", status, said)
	}

	ns.kubectl("patch", "deploy/musl", "-p", `{"spec": {"template": {"spec": {"dnsConfig": {"options": [{"name": "ndots", "value": "2"}]}}}}}`)
	settle()
	failures = work()
	testkit.Equal(t, "failures of the rare name under ndots:2", "1", failures)
	status, said := gate("--baseline", baseline, "--fail-on", "warning")
	testkit.Equal(t, "status after "+said, 2, status)
	contains(t, said, "the gate fails on name-newly-failing (proven/deployment/musl "+rare+")", "Restore the earlier ndots")

	status, said = gate("--duration=1s", "--fail-on", "critical")
	testkit.Equal(t, "status with no traffic", 1, status)
	contains(t, said, "cannot judge: no lookups were seen")
}
