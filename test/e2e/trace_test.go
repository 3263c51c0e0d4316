//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

func TestTracePod(t *testing.T) {
	install(t)
	ns := newNamespace(t, "traced")
	for node := range nodes {
		ns.apply(deployment("web-"+node, node, impatient), deployment("neighbour-"+node, node))
	}
	for node := range nodes {
		ns.await("deploy/web-"+node, "deploy/neighbour-"+node)
		web := ns.pod("web-"+node, ".metadata.name")
		trace := start(t, binary, "trace", "-n", ns.name, web, "-o", "json")
		trace.await("Tracing", 1)
		ns.lookUp("deploy/neighbour-"+node, glibc, 5, "api.example.com")
		ns.lookUp(web, glibc, 3, "api.example.com")
		ns.lookUp(web, golang, 2, "nothing.example.com.")
		ended := time.Now()
		trace.await(`"outcome"`, 5)
		t.Logf("on %s, the last lookup showed within %v", node, time.Since(ended).Round(time.Millisecond))
		trace.interrupt()
		testkit.Equal(t, "lookups", map[string]int{web + " api.example.com resolved 10": 3, web + " nothing.example.com not_found 2": 2}, traced(t, trace.stdout.String()))
		contains(t, trace.stderr.String(), "traced.svc."+domain+" svc."+domain+" "+domain+" corp.test (ndots:5")
	}

	t.Run("waits, and ends with the pod", func(t *testing.T) {
		web := ns.pod("neighbour-node2", ".metadata.name")
		drop(t, "node2", "ip saddr "+ns.pod("neighbour-node2", ".status.podIP")+toDNS, "forward")
		trace := start(t, binary, "trace", "-n", ns.name, web)
		trace.await("may be idle", 1)
		lookup := start(t, "kubectl", "exec", "-n", ns.name, web, "--", "getent", "ahosts", "api.example.com.")
		trace.await("api.example.com  waiting", 1)
		if strings.Contains(trace.stdout.String(), "failed") {
			t.Error("it showed as waiting only after it had failed")
		}
		_ = lookup.wait()
		trace.await("api.example.com  failed", 1)
		ns.kubectl("delete", "pod", web)
		if err := trace.wait(); err != nil {
			t.Error(err)
		}
		contains(t, trace.stderr.String()+trace.stdout.String(), "has been deleted", "1 lookup, 4 queries")
	})

	t.Run("completes pod names", func(t *testing.T) {
		contains(t, run(t, "", binary, "__complete", "trace", "-n", ns.name, "web-node1"), ns.pod("web-node1", ".metadata.name"))
	})

	t.Run("leaves no relay behind", func(t *testing.T) {
		trace := start(t, binary, "trace", "-n", ns.name, "-l", "app=web-node1")
		trace.await("Tracing", 1)
		run(t, "", "pgrep", "-xf", "/dnsprobe relay")
		if err := trace.cmd.Process.Kill(); err != nil {
			t.Fatal(err)
		}
		testkit.Eventually(t, time.Minute, func() error {
			if left, _, err := try("", "pgrep", "-xf", "/dnsprobe relay"); err == nil {
				return fmt.Errorf("relays are left: %s", left)
			}
			return nil
		})
	})
}

func TestTraceFollowsAWorkload(t *testing.T) {
	install(t)
	ns := newNamespace(t, "rolling")
	asking := func(node string) string {
		return controller("Deployment", "web", "", podSpec(node, script(glibc, 2, "example.com")+`; trap "exit 0" TERM; sleep 10000 & wait`))
	}
	ns.apply(deployment("web", "node1"))
	ns.await("deploy/web")
	trace := start(t, binary, "trace", "-n", ns.name, "deploy/web", "-o", "json")
	trace.await("on node1", 1)
	first := ns.pod("web", ".metadata.name")
	ns.lookUp(first, glibc, 1, "api.example.com")

	// The new pod is on the other node, and asks as soon as it starts.
	ns.apply(asking("node2"))
	ns.await("deploy/web")
	second := ns.kubectl("get", "pods", "--field-selector=spec.nodeName=node2", "-o", "jsonpath={.items[0].metadata.name}")
	trace.await(`"outcome"`, 3)

	kubectl(t, "delete", "pods", "-n", "dnsprobe", "--field-selector=spec.nodeName=node2")
	trace.await("there is a gap", 1)
	ns.lookUp(second, glibc, 1, "www.example.com")
	trace.await(`"outcome"`, 4)
	trace.interrupt()
	testkit.Equal(t, "lookups", map[string]int{
		first + " api.example.com resolved 10": 1, second + " example.com resolved 10": 2, second + " www.example.com resolved 10": 1,
	}, traced(t, trace.stdout.String()))
}

func TestSinceExplainsACrash(t *testing.T) {
	install(t)
	ns := newNamespace(t, "crashed")
	ns.apply(pod("migrate", podSpec("node2", script(glibc, 8, "db.prod.svc.cluster.local")+"; exit 1", runOnce)))
	ns.kubectl("wait", "--for=jsonpath={.status.phase}=Failed", "pod/migrate", "--timeout=60s")
	contains(t, run(t, "", binary, "trace", "-n", ns.name, "migrate", "--since", "5m"), "db.prod.svc.cluster.local  not_found  10 queries", "8 lookups", "wrong-cluster-domain")

	ns.kubectl("delete", "pod/migrate")
	testkit.Equal(t, "lookups of the deleted pod", map[string]int{"migrate db.prod.svc.cluster.local not_found 10": 8},
		traced(t, run(t, "", binary, "trace", "-n", ns.name, "migrate", "--since", "5m", "-o", "json")))
}

func TestReportAgreesWithMetrics(t *testing.T) {
	install(t)
	ns := newNamespace(t, "agree")
	ns.apply(deployment("one", "node1"), deployment("two", "node2"))
	ns.await("deploy/one", "deploy/two")
	ns.lookUp("deploy/one", glibc, 7, "api.example.com")
	ns.lookUp("deploy/two", golang, 4, "absent")
	ns.awaitCounts(map[string]counts{"Deployment/one": {7, 70, 56, 56}, "Deployment/two": {4, 40, 32, 40}})

	r, samples := getReport(t, "-A"), scrapeAgents(t)
	testkit.Equal(t, "total queries", samples.Sum("dnsprobe_queries_total"), float64(r.Totals.Queries))
	if r.Capture.Queries < r.Totals.Queries {
		t.Errorf("%d queries were counted, and %d captured", r.Totals.Queries, r.Capture.Queries)
	}
	for _, w := range r.Workloads {
		c := countsOf(samples, "workload_namespace", w.Namespace, "workload", w.Name)
		testkit.Equal(t, w.String(), c, counts{float64(w.Lookups), float64(w.Queries), float64(w.Wasted), c.NXDomain})
	}

	// Only what happens during a fresh window is in it.
	busy := start(t, "kubectl", "exec", "-n", ns.name, "deploy/one", "--", "client", "steady", "5", "8", "example.com.")
	fresh := getReport(t, "-n", ns.name, "--duration", "3s")
	if len(fresh.Workloads) != 1 || fresh.Totals.Wasted != 0 || fresh.Totals.Lookups == 0 || fresh.Totals.Lookups > 20 {
		t.Errorf("the window has %+v", fresh.Workloads)
	}
	_ = busy.wait()

	kubectl(t, "patch", "-n", "dnsprobe", "daemonset/dnsprobe", "-p",
		`{"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}, "template": {"spec": {"containers": [{"name": "agent", "args": ["--no-such-flag"]}]}}}}`)
	kubectl(t, "delete", "pods", "-n", "dnsprobe", "--field-selector=spec.nodeName=node1")
	r = getReport(t, "-n", ns.name)
	if len(r.Nodes) != 2 || !strings.Contains(string(r.Nodes[0].Error), "no ready agent on node node1") || r.Nodes[1].Error != "" {
		t.Errorf("nodes: %+v", r.Nodes)
	}
	testkit.Equal(t, "the other node's queries", 40, r.Totals.Queries)
	testkit.Eventually(t, 20*time.Second, func() error {
		if text := run(t, "", binary, "report", "-A"); !strings.Contains(text, "Missing   node1: no ready agent") {
			return fmt.Errorf("node1 is not listed as missing in:\n%s", text)
		}
		return nil
	})
	refuses(t, []string{"trace", "-n", ns.name, "deploy/one"}, "no ready agent on node node1")
}

// kubeconfigOf returns the flag that makes a command run as a new service account.
func (n namespace) kubeconfigOf(account string) string {
	n.Helper()
	n.kubectl("create", "serviceaccount", account)
	path := filepath.Join(n.TempDir(), account)
	if err := os.WriteFile(path, []byte(kubectl(n, "config", "view", "--raw")), 0o600); err != nil {
		n.Fatal(err)
	}
	flag := "--kubeconfig=" + path
	kubectl(n, flag, "config", "set-credentials", account, "--token="+n.kubectl("create", "token", account))
	kubectl(n, flag, "config", "set-context", "--current", "--user="+account, "--namespace="+n.name)
	return flag
}

func (n namespace) bind(account, kind, role string, args ...string) {
	n.Helper()
	name := n.name + "-" + account
	kubectl(n, append([]string{"create", kind + "binding", name, "--" + kind + "=" + role, "--serviceaccount=" + n.name + ":" + account}, args...)...)
	n.Cleanup(func() { kubectl(n, append([]string{"delete", kind + "binding", name}, args...)...) })
}

func TestRolesAndErrors(t *testing.T) {
	install(t)
	ns := newNamespace(t, "roles")
	ns.apply(deployment("web", "node1"), pod("stuck", podSpec("", "", "nodeSelector: {nowhere: at-all}")))
	ns.await("deploy/web")
	ns.lookUp("deploy/web", glibc, 10, "api.example.com")
	ns.lookUp("deploy/web", glibc, 8, "kube-dns")

	user, reader, nobody := ns.kubeconfigOf("user"), ns.kubeconfigOf("reader"), ns.kubeconfigOf("nobody")
	ns.bind("user", "clusterrole", "dnsprobe-reader")
	ns.bind("user", "role", "dnsprobe-user", "-n", "dnsprobe")
	ns.bind("reader", "clusterrole", "dnsprobe-reader")
	ns.workload("deploy/web", 18, user)
	contains(t, run(t, "", binary, "trace", user, "deploy/web", "--since=1m", "--duration=2s"), "18 lookups", "wrong-namespace")
	contains(t, run(t, "", binary, "report", user, "deploy/web", "--patch", anyObservation), "ndots")
	contains(t, run(t, "", binary, "report", user, "-A"), "roles/deployment/web")

	for _, command := range []string{"trace", "report"} {
		refuses(t, []string{command, nobody, "deploy/web"}, "permission denied", "list pods in namespace roles", "dnsprobe-reader")
		refuses(t, []string{command, reader, "deploy/web"}, "permission denied", "create pods/exec in namespace dnsprobe", "dnsprobe-user")
		refuses(t, []string{command, user, "nope"}, "pod/nope in namespace roles: not found", "-n")
		refuses(t, []string{command, user, "deploy/nope"}, "deployment/nope in namespace roles: not found")
		refuses(t, []string{command, user, "stuck"}, "not scheduled")
	}

	t.Run("without the right to list Services", func(t *testing.T) {
		limited := ns.kubeconfigOf("limited")
		ns.bind("limited", "clusterrole", "dnsprobe") // pods only
		ns.bind("limited", "role", "dnsprobe-user", "-n", "dnsprobe")
		contains(t, fmt.Sprint(ns.workload("deploy/web", 18, limited).Findings), "name-not-found")
	})

	kubectl(t, "delete", "-n", "dnsprobe", "daemonset/dnsprobe", "--cascade=foreground")
	refuses(t, []string{"trace", user, "deploy/web"}, "not installed", "README", "--agent-namespace")
}

func TestCallersAndWideTraces(t *testing.T) {
	install(t)
	shop, blog := newNamespace(t, "owner"), newNamespace(t, "caller")
	shop.apply(service("legacy", "legacy", ""), deployment("legacy", "node1"))
	blog.apply(deployment("direct", "node2"), deployment("aliased", "node1"),
		`{apiVersion: v1, kind: Service, metadata: {name: old}, spec: {type: ExternalName, externalName: legacy.owner.svc.`+domain+`}}`)
	shop.await("deploy/legacy")
	blog.await("deploy/direct", "deploy/aliased")
	contains(t, run(t, "", binary, "callers", "svc/legacy", "-n", shop.name), "some may have been missed", "no lookups were seen at all")

	trace := start(t, binary, "trace", "-A", "--failed", "--brief")
	trace.await("Tracing", 1)
	blog.lookUp("deploy/direct", glibc, 3, "legacy.owner")
	blog.lookUp("deploy/aliased", musl, 2, "old")
	shop.lookUp("deploy/legacy", golang, 1, "nothing.example.com.")
	trace.await("nothing.example.com  not_found", 1)
	trace.interrupt()
	testkit.Equal(t, "a lookup that resolved is shown", false, strings.Contains(trace.stdout.String(), "  resolved  "))

	blog.workload("deploy/direct", 3)
	contains(t, run(t, "", binary, "callers", "svc/legacy", "-n", shop.name), "resolved for 2 workloads", "caller/deployment/direct", "old (an alias)")
	contains(t, run(t, "", binary, "callers", "unused.example.com"), "Nobody")
	contains(t, run(t, "", binary, "trace", "owner/svc/legacy", "--since=1m", "--duration=1s"), "nothing.example.com  not_found")
	contains(t, run(t, "", binary, "trace", "caller/deployment/aliased", "--since=1m", "--duration=1s"), "answer  legacy.owner.svc."+domain+" → 10.96.")
	contains(t, run(t, "", binary, "report", "-A", "-o", "html"), "DNS is healthy", `class="line main" d="M`)
	refuses(t, []string{"report", "-n", "ownr"}, "namespace ownr: not found")
}
