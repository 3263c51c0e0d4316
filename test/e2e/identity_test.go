//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

const withIdentity = "../test/e2e/testdata/identity"

// containersSpec is podSpec with several containers, each given as NAME or NAME=COMMAND.
func containersSpec(node string, containers ...string) string {
	for i, c := range containers {
		name, command, own := strings.Cut(c, "=")
		if !own {
			command = "exec sleep 100000"
		}
		containers[i] = fmt.Sprintf("{name: %s, image: %s, command: [sh, -c, %q], securityContext: {capabilities: {add: [NET_ADMIN]}}}", name, image, command)
	}
	return fmt.Sprintf("{nodeName: %s, terminationGracePeriodSeconds: 1, containers: [%s]}", node, strings.Join(containers, ", "))
}

// in runs a script in a container, and returns how many of its lookups failed.
func (n namespace) in(target, container, script string) string {
	n.Helper()
	return n.kubectl("exec", target, "-c", container, "--", "sh", "-c", script)
}

// byContainer returns the lookups and queries of each container's names.
func byContainer(w report.Workload) map[string]string {
	found := map[string]string{}
	for _, n := range w.Names {
		for _, c := range n.Containers {
			found[c.Name+" "+n.Name] = fmt.Sprint(c.Lookups, " ", c.Queries)
		}
	}
	return found
}

func TestIdentity(t *testing.T) {
	installHub(t, withIdentity)
	useGateway(t)
	ns := newNamespace(t, "who")
	const onHost = "hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet"
	ns.apply(deployment("shipper", "node1", onHost), deployment("ingress", "node1", onHost), service("orders", "three", ""),
		controller("Deployment", "three", "", containersSpec("node2", "app", "metrics", "sidecar")),
		controller("Deployment", "meshed", "", containersSpec("node2", "app", "proxy=exec client proxy 10.96.0.10:53")))
	ns.await("deploy/shipper", "deploy/ingress", "deploy/three", "deploy/meshed")
	testkit.Equal(t, "agents with labels", 2, scrapeAgents(t).Sum("dnsprobe_identity_up"))
	misspelt := "ordrs." + ns.name + ".svc.mycompany.local."
	blamed := func(t *testing.T, w report.Workload, container string) {
		t.Helper()
		for _, f := range testkit.Serious(w.Findings) {
			if f.ID == "name-not-found" {
				testkit.Equal(t, "the containers", []string{container}, f.Containers)
				return
			}
		}
		t.Errorf("the misspelt name is not among %+v", w.Findings)
	}

	t.Run("the capabilities are dropped", func(t *testing.T) {
		for _, thread := range testkit.Must(filepath.Glob("/proc/" + agentPID(t) + "/task/*/status")) {
			contains(t, string(testkit.Must(os.ReadFile(thread))), "CapPrm:\t0000000000002000", "CapEff:\t0000000000000000")
		}
	})

	t.Run("two pods on the host network", func(t *testing.T) {
		ns := namespace{t, ns.name}
		trace := start(t, binary, "trace", "-n", ns.name, ns.pod("ingress", ".metadata.name"), "-o", "json")
		trace.await("Tracing", 1)
		beside := start(t, "kubectl", "exec", "-n", ns.name, "deploy/shipper", "--", "sh", "-c", script(glibc, 30, "api.example.com"))
		testkit.Equal(t, "failures", "0", ns.lookUp("deploy/ingress", glibc, 20, "api.example.com"))
		testkit.Equal(t, "the other's", "<nil> 0\n", fmt.Sprint(beside.wait(), " ", beside.stdout.String()))
		testkit.Equal(t, "failures", "12", ns.lookUp("deploy/shipper", glibc, 12, misspelt))
		trace.await(`"container":"c","process":"getent"`, 20)
		trace.interrupt()
		testkit.Equal(t, "the trace", 20, strings.Count(trace.stdout.String(), "\n"))
		ns.awaitCounts(map[string]counts{"Deployment/ingress": {20, 200, 160, 160}, "Deployment/shipper": {42, 324, 240, 264}})
		blamed(t, ns.workload("deploy/shipper", 42), "c")

		developer, _ := ns.developer()
		w := ns.workload("deploy/ingress", 20, developer)
		testkit.Equal(t, "the tenant's holes, and her forecast", "[] 2", fmt.Sprint(w.Coverage.Holes, " ", w.Forecast.Recommended))
	})

	t.Run("one with the node's resolver", func(t *testing.T) {
		ns := namespace{t, ns.name}
		ns.apply(deployment("plugin", "node2", "hostNetwork: true"))
		ns.await("deploy/plugin")
		testkit.Equal(t, "failures", "12", ns.lookUp("deploy/plugin", glibc, 12, "orders."+ns.name+".svc.mycompany.local."))
		onlyFinding(t, ns.workload("deploy/plugin", 12).Findings, "host-network-policy", "ClusterFirstWithHostNet")
	})

	t.Run("three containers with three resolvers", func(t *testing.T) {
		ns := namespace{t, ns.name}
		trace := start(t, binary, "trace", "-n", ns.name, "deploy/three", "-c", "metrics", "-o", "json")
		trace.await("Tracing", 1)
		var running []*process
		for container, line := range map[string]string{
			"app": script(glibc, 40, "api.example.com"), "metrics": script(golang, 25, "api.example.com"), "sidecar": script(musl, 30, "api.example.com"),
		} {
			running = append(running, start(t, "kubectl", "exec", "-n", ns.name, "deploy/three", "-c", container, "--", "sh", "-c", line))
		}
		for _, p := range running {
			testkit.Equal(t, "failures", "<nil> 0\n", fmt.Sprint(p.wait(), " ", p.stdout.String()))
		}
		testkit.Equal(t, "failures", "12", ns.in("deploy/three", "sidecar", script(musl, 12, misspelt)))
		w := ns.workload("deploy/three", 107)
		testkit.Equal(t, "the names", map[string]string{
			"app api.example.com": "40 400", "metrics api.example.com": "25 250", "sidecar api.example.com": "30 300", "sidecar " + strings.TrimSuffix(misspelt, "."): "12 24",
		}, byContainer(w))
		blamed(t, w, "sidecar")
		contains(t, run(t, "", binary, "report", "-n", ns.name, "deploy/three"), "(container sidecar)", "CONTAINER")
		trace.await(`"container":"metrics","process":"client"`, 25)
		trace.interrupt()
		testkit.Equal(t, "the trace", 25, strings.Count(trace.stdout.String(), "\n"))
	})

	t.Run("behind a redirect to its own proxy", func(t *testing.T) {
		ns := namespace{t, ns.name}
		redirectToProxy(t, ns.pod("meshed", ".status.podIP"))
		before := scrapeAgents(t).Sum("dnsprobe_forwarded_queries_total")
		testkit.Equal(t, "failures", "0 0", ns.in("deploy/meshed", "app", script(glibc, 9, "mesh.test."))+" "+ns.in("deploy/meshed", "app", script(golang, 15, "api.example.com")))
		w := ns.workload("deploy/meshed", 24)
		testkit.Equal(t, "the names", map[string]string{"app mesh.test": "9 18", "app api.example.com": "15 150"}, byContainer(w))
		testkit.Equal(t, "its holes and harm", "[] 0", fmt.Sprint(w.Coverage.Holes, " ", w.Harm.Hurt))
		testkit.Eventually(t, time.Minute, func() error {
			if forwarded := scrapeAgents(t).Sum("dnsprobe_forwarded_queries_total") - before; forwarded < 150 {
				return fmt.Errorf("%v queries count as forwarded", forwarded)
			}
			return nil
		})
		contains(t, run(t, "", binary, "report", "-n", ns.name, "deploy/meshed"), "DNS is healthy: 24 lookups")
	})

	t.Run("a fault beyond that proxy", func(t *testing.T) {
		ns := namespace{t, ns.name}
		drop(t, "node2", "ip saddr "+ns.pod("meshed", ".status.podIP")+" udp dport 53", "forward")
		ns.in("deploy/meshed", "app", "for i in $(seq 12); do RES_OPTIONS='timeout:1 attempts:1' "+glibc+" n$i.example.com. & sleep 0.2; done; wait")
		testkit.Equal(t, "its hurt lookups", 12, ns.workload("deploy/meshed", 36).Harm.Hurt)
		contains(t, run(t, "", binary, "report", "-n", ns.name, "deploy/meshed"), "on the path", "node2", "(container app)")
	})

	t.Run("a Job's only lookups", func(t *testing.T) {
		ns := namespace{t, ns.name}
		ns.apply(pod("once", podSpec("node1", script(glibc, 3, "api.example.com"), runOnce, onHost)))
		ns.awaitCounts(map[string]counts{"Pod/once": {3, 30, 24, 24}})
		var l report.Lookup
		first, _, _ := strings.Cut(run(t, "", binary, "trace", "-n", ns.name, "once", "--since", "5m", "--until", "0s", "-o", "json"), "\n")
		testkit.Equal(t, "its replay", "<nil> c[getent]", fmt.Sprint(json.Unmarshal([]byte(first), &l), " ", l.Asker()))
	})

	t.Run("without its capabilities the agent goes on", func(t *testing.T) {
		ns := namespace{t, ns.name}
		kubectl(t, "patch", "-n", "dnsprobe", "daemonset/dnsprobe", "--type=json", "-p",
			`[{"op": "replace", "path": "/spec/template/spec/containers/0/securityContext/capabilities/add", "value": ["NET_RAW"]}]`)
		awaitHub(t)
		ns.in("deploy/three", "app", script(glibc, 3, "api.example.com"))
		ns.workload("deploy/three", 110)
		testkit.Equal(t, "agents with labels", 0, scrapeAgents(t).Sum("dnsprobe_identity_up"))
		contains(t, kubectl(t, "logs", "-n", "dnsprobe", "daemonset/dnsprobe"), "going on without containers", "BPF and NET_ADMIN")
		contains(t, fmt.Sprint(getReport(t, "-A").BlindSpots), "containers cannot be told apart on node1 and node2", "BPF and NET_ADMIN", "it uses the host network")
	})
}

// BenchmarkIdentity runs the same loads past an agent without labels, and then one with them.
func BenchmarkIdentity(b *testing.B) {
	const rate, seconds = 8000, 5
	l := newLoader(b)
	for _, c := range []struct{ name, folder string }{{"off", "with-hub"}, {"on", withIdentity}} {
		b.Run(c.name, func(b *testing.B) {
			installHub(b, c.folder)
			pid, least, all := agentPID(b), math.Inf(1), 0.0
			for range 3 {
				before := cpuOf(pid)
				sent, _ := l.send(shape{}, rate, seconds)
				all += sent
				testkit.Equal(b, "drops", 0, awaitQueries(b, benchedAgent, all)+scrape(b, benchedAgent).Sum("dnsprobe_unlabelled_packets_total"))
				least = min(least, (cpuOf(pid)-before)/sent)
			}
			b.ReportMetric(least*1e9, "ns/op")
			b.ReportMetric(number(b, `RssAnon:\s+(\d+)`, string(testkit.Must(os.ReadFile("/proc/"+pid+"/status"))))/1024, "MiB-anonymous")
		})
	}
}
