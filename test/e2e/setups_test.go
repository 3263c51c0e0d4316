//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

// coreDNS returns the manifests of a DNS server with some configuration.
func coreDNS(name, node, corefile, fields string) []string {
	return []string{
		fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {Corefile: %q}}`, name, corefile),
		controller("Deployment", name, "", fmt.Sprintf(`{%s nodeName: %s, dnsPolicy: Default, terminationGracePeriodSeconds: 1,
    volumes: [{name: v, configMap: {name: %s}}],
    containers: [{name: c, image: lab.test/coredns:1, args: [-conf, /v/Corefile], volumeMounts: [{name: v, mountPath: /v}],
      readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 1}}]}`, fields, node, name)),
	}
}

// using returns the fields that point a pod at another server, with kubelet's usual search list.
func (n namespace) using(server string) string {
	return fmt.Sprintf(`dnsPolicy: None, dnsConfig: {nameservers: [%s], options: [{name: ndots, value: "5"}],
    searches: [%s.svc.%[3]s, svc.%[3]s, %[3]s]}`, server, n.name, domain)
}

func TestNodeLocalCache(t *testing.T) {
	const address = "169.254.20.10"
	install(t)
	ns := newNamespace(t, "cached")
	for node := range nodes {
		onNode(t, node, "ip", "address", "add", address+"/32", "dev", "lo")
		t.Cleanup(func() { onNode(t, node, "ip", "address", "delete", address+"/32", "dev", "lo") })
		ns.apply(coreDNS("cache-"+node, node, ".:53 {\n bind "+address+"\n ready\n cache 30\n forward . 10.96.0.10 {\n force_tcp\n }\n}\n", "hostNetwork: true,")...)
		ns.apply(deployment("web-"+node, node, ns.using(address)))
	}
	for node := range nodes {
		ns.await("deploy/cache-"+node, "deploy/web-"+node)
		testkit.Equal(t, "failures", "0", ns.lookUp("deploy/web-"+node, glibc, 10, "api.example.com"))
		ns.awaitCounts(map[string]counts{"Deployment/web-" + node: {10, 80, 60, 60}})
	}
	samples := scrapeAgents(t)
	testkit.Equal(t, "all queries, so none of the caches'", 160, samples.Sum("dnsprobe_queries_total"))
	testkit.Equal(t, "queries to the caches", 160, samples.Sum("dnsprobe_server_queries_total", "server", address))
	awaitForwarded(t, func(n float64) bool { return n >= 16 }) // each cache's first eight
}

// NodeLocal DNSCache's own manifest binds the address of kube-dns on each node, and keeps that from being translated.
func TestNodeLocalCacheAtTheServicesAddress(t *testing.T) {
	const address, behind = "10.96.0.10", "10.96.0.11"
	install(t)
	run(t, `{apiVersion: v1, kind: Service, metadata: {name: kube-dns-upstream, namespace: kube-system},
  spec: {clusterIP: `+behind+`, selector: {k8s-app: kube-dns}, ports: [{port: 53, protocol: TCP}]}}`, "kubectl", "apply", "-f", "-")
	t.Cleanup(func() { kubectl(t, "delete", "-n", "kube-system", "service/kube-dns-upstream") })
	ns := newNamespace(t, "bound")
	onNode(t, "node2", "ip", "address", "add", address+"/32", "dev", "lo")
	onNode(t, "node2", "nft", "table ip cache { chain in { type filter hook prerouting priority raw; ip daddr "+address+" notrack; }; "+
		"chain out { type filter hook output priority raw; ip saddr "+address+" notrack; }; }")
	t.Cleanup(func() {
		onNode(t, "node2", "nft", "delete table ip cache")
		onNode(t, "node2", "ip", "address", "delete", address+"/32", "dev", "lo")
	})
	corefile := strings.NewReplacer("10.96.0.10", behind, "169.254.20.10", address).Replace(stockNodeCache)
	ns.apply(append(coreDNS("cache", "node2", corefile, "hostNetwork: true,"), deployment("web", "node2"), deployment("api", "node2"))...)
	ns.await("deploy/cache", "deploy/web", "deploy/api")
	for _, app := range []string{"web", "api"} {
		testkit.Equal(t, "failures", "0", ns.lookUp("deploy/"+app, glibc, 10, "api.example.com"))
		ns.awaitCounts(map[string]counts{"Deployment/" + app: {10, 100, 80, 80}})
	}
	awaitForwarded(t, func(n float64) bool { return n >= 10 })
	r := getReport(t, "-A")
	testkit.Equal(t, "lookups, so none of the cache's", 20, r.Totals.Lookups)
	testkit.Equal(t, "a cache is offered", false, slices.ContainsFunc(r.Changes, func(c forecast.Change) bool { return c.Change == "node-cache" }))
}

// awaitForwarded allows for a forwarded query being counted later than the lookup that caused it.
func awaitForwarded(t *testing.T, right func(queries float64) bool) {
	t.Helper()
	testkit.Eventually(t, 10*time.Second, func() error {
		if n := scrapeAgents(t).Sum("dnsprobe_forwarded_queries_total"); !right(n) {
			return fmt.Errorf("%v forwarded queries", n)
		}
		return nil
	})
}

func TestServerOnAnotherPort(t *testing.T) {
	install(t)
	kubectl(t, "patch", "-n", "dnsprobe", "daemonset/dnsprobe", "--type=json", "-p",
		`[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--port=5353"}]`)
	awaitAgents(t)
	ns := newNamespace(t, "highport")
	ns.apply(coreDNS("dns", "node1", ".:5353 {\n ready\n forward . 192.168.77.1\n}\n", "")...)
	ns.apply(`{apiVersion: v1, kind: Service, metadata: {name: dns}, spec: {clusterIP: 10.96.0.53, selector: {app: dns},
  ports: [{port: 53, targetPort: 5353, protocol: UDP}]}}`)
	ns.await("deploy/dns")
	ns.apply(deployment("near", "node1", ns.using("10.96.0.53")), deployment("far", "node2", ns.using("10.96.0.53")))
	ns.await("deploy/near", "deploy/far")

	ns.lookUp("deploy/near", glibc, 5, "api.example.com")
	ns.lookUp("deploy/far", golang, 5, "api.example.com")
	ns.awaitCounts(map[string]counts{"Deployment/near": {5, 40, 30, 30}, "Deployment/far": {5, 40, 30, 30}, "Deployment/dns": {}})
	samples := scrapeAgents(t)
	testkit.Equal(t, "queries to the replica", 80, samples.Sum("dnsprobe_server_queries_total", "server", ns.pod("dns", ".status.podIP")))
	awaitForwarded(t, func(n float64) bool { return n == 80 })
}

func TestHostNetworkAndOwnSettings(t *testing.T) {
	install(t)
	ns := newNamespace(t, "unusual")
	ns.apply(
		deployment("exporter", "node1", "hostNetwork: true"),
		deployment("proper", "node2", "hostNetwork: true", "dnsPolicy: ClusterFirstWithHostNet"),
		deployment("own", "node2", `dnsPolicy: None, dnsConfig: {nameservers: [10.96.0.10], searches: [a.test, corp.test]}`),
	)
	ns.await("deploy/exporter", "deploy/proper", "deploy/own")

	ns.lookUp("deploy/own", glibc, 3, "wiki")
	ns.lookUp("deploy/own", glibc, 2, "api.example.com")
	ns.awaitCounts(map[string]counts{"Deployment/own": {5, 16, 6, 6}})

	check := agreeWithCoreDNS(t)
	ns.lookUp("deploy/proper", glibc, 5, "api.example.com")
	check(50)
	testkit.Equal(t, "node2's own lookups", counts{5, 50, 40, 40}, countsOf(scrapeAgents(t), "workload", "(host)", "node", "node2"))

	ns.lookUp("deploy/exporter", glibc, 8, "kubernetes.default.svc")
	onlyFinding(t, ns.workload("node/node1", 8).Findings, "host-network-policy", "unusual/deployment/exporter", "ClusterFirstWithHostNet")
	_, said, err := try("", binary, "trace", "-n", ns.name, "deploy/exporter", "--duration=1s")
	testkit.Equal(t, "error", nil, err)
	contains(t, said, "uses the host network", "trace node/node1")
	contains(t, run(t, "", binary, "trace", "node/node1", "--since=1m", "--duration=1s"), "(host)  kubernetes.default.svc  not_found")
}
