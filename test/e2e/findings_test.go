//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

func TestNameFindings(t *testing.T) {
	install(t)
	flux, apps := newNamespace(t, "flux"), newNamespace(t, "apps")
	flux.apply(service("source-controller", "controller", ""), deployment("controller", "node1"), deployment("speller", "node1"), deployment("healthy", "node2"))
	for _, name := range []string{"dashboard", "chart", "generated", "captive", "alpine"} {
		apps.apply(deployment(name, "node2"))
	}
	flux.await("deploy/controller", "deploy/speller", "deploy/healthy")
	apps.await("deploy/dashboard", "deploy/chart", "deploy/generated", "deploy/captive", "deploy/alpine")

	t.Run("each spelling costs what the report says", func(t *testing.T) {
		flux := namespace{t, flux.name}
		flux.lookUp("deploy/controller", golang, 10, "source-controller.flux.svc")
		f := onlyFinding(t, flux.workload("deploy/controller", 10).Findings, "search-amplification", "6 queries a lookup where 2 would do")
		var costs []int
		var queries uint64
		for i, spelling := range f.Spellings {
			flux.lookUp("deploy/speller", glibc, 1, spelling.Name)
			costs, queries = append(costs, spelling.Queries), queries+uint64(spelling.Queries)
			testkit.Equal(t, "queries after "+spelling.Name, queries, flux.workload("deploy/speller", uint64(i+1)).Queries)
		}
		testkit.Equal(t, "costs", []int{2, 4, 6, 10, 2}, costs)
		contains(t, run(t, "", binary, "report", "-n", "flux", "deploy/controller"), "outside namespace flux", "on musl with ndots below 3", "NO_PROXY")
	})
	t.Run("a healthy workload has none", func(t *testing.T) {
		flux := namespace{t, flux.name}
		flux.lookUp("deploy/healthy", glibc, 20, "source-controller")
		testkit.Equal(t, "findings", nil, testkit.Serious(flux.workload("deploy/healthy", 20).Findings))
	})
	t.Run("wrong namespace", func(t *testing.T) {
		apps := namespace{t, apps.name}
		apps.lookUp("deploy/dashboard", glibc, 8, "source-controller")
		onlyFinding(t, apps.workload("deploy/dashboard", 8).Findings, "wrong-namespace", "Use source-controller.flux.")
		testkit.Equal(t, "the agent's finding", 1, scrapeAgents(t).Sum("dnsprobe_finding", "workload", "dashboard", "id", "name-not-found", "severity", "warning"))
	})
	t.Run("wrong cluster domain", func(t *testing.T) {
		apps := namespace{t, apps.name}
		apps.lookUp("deploy/chart", golang, 8, "source-controller.flux.svc.cluster.local")
		onlyFinding(t, apps.workload("deploy/chart", 8).Findings, "wrong-cluster-domain", "domain is "+domain, "source-controller.flux.svc,")
	})
	t.Run("names at the limits", func(t *testing.T) {
		apps := namespace{t, apps.name}
		cut, long := strings.Repeat("a", 63)+".apps.svc", strings.Repeat(strings.Repeat("b", 57)+".", 4)+"test"
		apps.lookUp("deploy/generated", glibc, 8, cut)
		apps.lookUp("deploy/generated", glibc, 3, strings.Repeat("c", 64)+".apps.svc") // never reaches the wire
		onlyFinding(t, apps.workload("deploy/generated", 8).Findings, "malformed-name", "exactly 63 bytes")
		apps.lookUp("deploy/generated", golang, 8, long)
		contains(t, fmt.Sprint(apps.workload("deploy/generated", 16).Findings), long+" was not found in 8 lookups (48 queries)", "pass the limit of 253")
	})
	t.Run("wildcard", func(t *testing.T) {
		apps := namespace{t, apps.name}
		addRecord(t, "*.corp.test. 30 IN A 192.0.2.9", "probe.corp.test")
		apps.lookUp("deploy/captive", glibc, 2, "one.cdn.example.com")
		apps.lookUp("deploy/captive", glibc, 2, "pay.example.org")
		onlyFinding(t, apps.workload("deploy/captive", 4).Findings, "wildcard-capture", "corp.test", "192.0.2.9", "pay.example.org")
	})
	t.Run("musl stops at NODATA", func(t *testing.T) {
		apps := namespace{t, apps.name}
		addRecord(t, "*.corp.test. 30 IN TXT x", "probe.corp.test")
		testkit.Equal(t, "failures on musl", "8", apps.lookUp("deploy/alpine", musl, 8, "two.cdn.example.com"))
		onlyFinding(t, apps.workload("deploy/alpine", 8).Findings, "search-stopped-early", "corp.test, which answered nodata", "like musl")
	})
}

func TestHeadlessRecord(t *testing.T) {
	install(t)
	ns := newNamespace(t, "kafka")
	broker := strings.Replace(podSpec("node1", ""), "name: c,", "name: c, readinessProbe: {exec: {command: [test, -e, /tmp/ready]}, periodSeconds: 1},", 1)
	ns.apply(service("brokers", "kafka", "clusterIP: None,"), service("bootstrap", "kafka", ""),
		controller("StatefulSet", "kafka", "serviceName: brokers,", broker), deployment("early", "node2"), deployment("stale", "node2"))
	ns.await("deploy/early", "deploy/stale")
	endpoint := func(ready string) {
		testkit.Eventually(t, time.Minute, func() error {
			if got := ns.kubectl("get", "endpointslices", "-l", "kubernetes.io/service-name=brokers", "-o", "jsonpath={.items[*].endpoints[*].conditions.ready}"); got != ready {
				return fmt.Errorf("the endpoint's readiness is %q", got)
			}
			return nil
		})
	}
	endpoint("false")

	testkit.Equal(t, "failures of the ClusterIP name", "0", ns.lookUp("deploy/stale", glibc, 1, "bootstrap"))
	ns.lookUp("deploy/stale", glibc, 8, "kafka-7.brokers.kafka.svc")
	onlyFinding(t, ns.workload("deploy/stale", 9).Findings, "headless-record-missing", "kafka-7 is absent")

	const name = "kafka-0.brokers.kafka.svc"
	ns.lookUp("deploy/early", glibc, 8, name)
	onlyFinding(t, ns.workload("deploy/early", 8).Findings, "headless-record-missing", "it is not ready")

	ns.kubectl("exec", "kafka-0", "--", "touch", "/tmp/ready")
	endpoint("true")
	onlyFinding(t, ns.workload("deploy/early", 8).Findings, "headless-record-missing", "ready now", "DNS provider had not published")

	lookups := uint64(8)
	testkit.Eventually(t, time.Minute, func() error {
		if lookups++; ns.lookUp("deploy/early", glibc, 1, name) != "0" {
			return fmt.Errorf("%s does not resolve", name)
		}
		return nil
	})
	findings := ns.workload("deploy/early", lookups).Findings
	testkit.Equal(t, "findings after it resolved", nil, testkit.Serious(findings))
	contains(t, fmt.Sprint(findings), "after the first failure", "negative TTL")
}

func TestLossFindings(t *testing.T) {
	ns := newNamespace(t, "lossy")
	for node := range nodes {
		ns.apply(deployment("web-"+node, node, impatient), deployment("locked-"+node, node, impatient))
	}
	for node := range nodes {
		ns.await("deploy/web-"+node, "deploy/locked-"+node)
	}

	for node, replica := range replicas(t) {
		t.Run("the replica on "+node+" is silent", func(t *testing.T) {
			ns := namespace{t, ns.name}
			install(t)
			drop(t, node, "ip daddr "+replica+toDNS, "forward")
			for node := range nodes {
				ns.lookUpAtOnce("deploy/web-"+node, 30, "example.com.")
			}
			ns.workload("deploy/web-node1", 30)
			ns.workload("deploy/web-node2", 30)
			r := getReport(t, "-A")
			f := onlyFinding(t, r.Findings, "server-silent", replica+" (kube-system/pod/coredns-")
			testkit.Equal(t, "the server", replica, f.Server)
			for _, w := range r.Workloads {
				testkit.Equal(t, "findings of "+w.String(), nil, testkit.Serious(w.Findings))
			}
			if scrapeAgents(t).Sum("dnsprobe_finding", "id", "server-silent", "server", replica) == 0 {
				t.Error("no agent names the replica")
			}
		})

		t.Run("a pod on "+node+" is blocked", func(t *testing.T) {
			ns := namespace{t, ns.name}
			install(t)
			locked := "deploy/locked-" + node
			unblock := drop(t, node, "ip saddr "+ns.pod("locked-"+node, ".status.podIP")+toDNS, "forward")
			ns.lookUpAtOnce(locked, 8, "api.example.com")
			ns.workload(locked, 8)
			testkit.Eventually(t, 10*time.Second, func() error {
				if line := getReport(t, "-A").Verdict.Lines[0]; !strings.Contains(line, "the only pod") {
					return fmt.Errorf("without a witness: %s", line)
				}
				return nil
			})
			ns.lookUp("deploy/web-"+node, glibc, 5, "example.com.")
			ns.workload("deploy/web-"+node, 5)
			onlyFinding(t, ns.workload(locked, 8).Findings, "dns-blocked", ns.pod("locked-"+node, ".metadata.name"), "consistent with")
			testkit.Equal(t, "findings about servers", nil, testkit.Serious(getReport(t, "-A").Findings))

			// Had it been let through right after the witness, the node could as well have had an outage.
			ns.lookUpAtOnce(locked, 8, "api.example.com")
			unblock()
			ns.lookUp(locked, glibc, 2, "api.example.com")
			testkit.Eventually(t, 2*finding.Steady, func() error {
				if serious := testkit.Serious(ns.workload(locked, 18).Findings); serious != nil {
					return fmt.Errorf("once it is let through: %+v", serious)
				}
				return nil
			})
			testkit.Equal(t, "findings about servers then", nil, testkit.Serious(getReport(t, "-A").Findings))
		})
	}
}

func TestForecast(t *testing.T) {
	install(t)
	ns, prod := newNamespace(t, "forecast"), newNamespace(t, "prod")
	prod.apply(service("db", "db", ""))
	ns.apply(deployment("web", "node1", `dnsConfig: {options: [{name: edns0}, {name: attempts, value: "3"}]}`), deployment("legacy", "node2"))
	ns.await("deploy/web", "deploy/legacy")

	t.Run("the patch saves what was forecast", func(t *testing.T) {
		ns := namespace{t, ns.name}
		work := func() (failed []string) {
			pod := ns.pod("web", ".metadata.name")
			for _, name := range []string{"api.example.com", "db.prod", "db.prod.svc." + domain, "example.com", "wiki", "gone.example.com"} {
				failed = append(failed, ns.lookUp(pod, glibc, 4, name))
			}
			return failed
		}
		failedBefore := work()
		before := ns.workload("deploy/web", 24)
		if f := before.Forecast; f.Recommended != 2 || !f.Safe {
			t.Fatalf("forecast: %+v", f.Forecast)
		}

		patch := filepath.Join(t.TempDir(), "patch.yaml")
		if err := os.WriteFile(patch, []byte(run(t, "", binary, "report", "-n", ns.name, "deploy/web", "--patch", anyObservation)), 0o600); err != nil {
			t.Fatal(err)
		}
		old := ns.pod("web", ".metadata.name")
		ns.kubectl("patch", "deploy/web", "--patch-file", patch)
		ns.await("deploy/web")
		ns.kubectl("wait", "--for=delete", "pod/"+old)
		contains(t, ns.kubectl("exec", "deploy/web", "--", "cat", "/etc/resolv.conf"), "edns0", "attempts:3", "ndots:2")

		testkit.Equal(t, "failures", failedBefore, work())
		after := ns.workload("deploy/web", 48).Queries - before.Queries
		testkit.Equal(t, "queries under ndots:2", before.Ndots[1].Queries, after)
		t.Logf("%d queries before the patch, %d forecast, %d measured", before.Queries, before.Ndots[1].Queries, after)
	})

	t.Run("a name at risk does fail on musl", func(t *testing.T) {
		ns := namespace{t, ns.name}
		testkit.Equal(t, "failures under ndots:5", "0", ns.lookUp("deploy/legacy", musl, 3, "db.prod.svc"))
		ns.lookUp("deploy/legacy", musl, 10, "api.example.com")
		if row := ns.workload("deploy/legacy", 13).Ndots[1]; !slices.Equal(row.AtRisk, []string{"db.prod.svc"}) {
			t.Fatalf("ndots:2: %+v", row)
		}
		refuses(t, []string{"report", "-n", ns.name, "deploy/legacy", "--patch", anyObservation}, "first write in full: db.prod.svc")

		ns.apply(deployment("lowered", "node2", `dnsConfig: {options: [{name: ndots, value: "2"}]}`))
		ns.await("deploy/lowered")
		testkit.Equal(t, "failures under ndots:2", "8", ns.lookUp("deploy/lowered", musl, 8, "db.prod.svc"))
		onlyFinding(t, ns.workload("deploy/lowered", 8).Findings, "ndots-too-low", "raise ndots to 3")
	})
}
