//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

// agreeWithCoreDNS requires the agents to count exactly the queries that CoreDNS does, from now until the result is called.
func agreeWithCoreDNS(t *testing.T) (check func(want float64)) {
	t.Helper()
	servers := replicas(t)
	read := func() (ours, theirs float64) {
		return scrapeAgents(t).Sum("dnsprobe_queries_total"), scrape(t, servers["node1"]+":9153", servers["node2"]+":9153").Sum("coredns_dns_requests_total")
	}
	oursBefore, theirsBefore := read()
	return func(want float64) {
		t.Helper()
		testkit.Eventually(t, 40*time.Second, func() error {
			if ours, theirs := read(); ours-oursBefore != want || theirs-theirsBefore != want {
				return fmt.Errorf("dnsprobe counted %v queries and CoreDNS %v, want %v", ours-oursBefore, theirs-theirsBefore, want)
			}
			return nil
		})
		t.Logf("dnsprobe and CoreDNS both counted %v queries", want)
	}
}

func TestCountsAreExact(t *testing.T) {
	install(t)
	shop := newNamespace(t, "shop")
	check := agreeWithCoreDNS(t)
	want := map[string]counts{}
	for node := range nodes {
		shop.apply(
			service("db", "db-node1", ""),
			deployment("glibc-"+node, node), deployment("go-"+node, node),
			controller("StatefulSet", "db-"+node, "", podSpec(node, "")),
		)
		shop.await("deploy/glibc-"+node, "deploy/go-"+node, "sts/db-"+node)

		// These ask before their address is published, and are gone a moment later.
		shop.apply(
			pod("brief-"+node, podSpec(node, script(glibc, 2, "api.example.com"), runOnce)),
			pod("init-"+node, podSpec(node, "true", runOnce,
				fmt.Sprintf("initContainers: [{name: i, image: %s, command: [sh, -c, %q]}]", image, script(golang, 1, "db.shop.svc")))),
			fmt.Sprintf(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: cron-%s}, spec: {schedule: "* * * * *",
  concurrencyPolicy: Forbid, jobTemplate: {spec: {template: {spec: %s}}}}}`, node, podSpec(node, script(glibc, 3, "db")+"; sleep 1000", runOnce)),
		)
		want["Pod/brief-"+node], want["Pod/init-"+node], want["CronJob/cron-"+node] = counts{2, 20, 16, 16}, counts{1, 6, 4, 4}, counts{3, 6, 0, 0}
	}

	for node := range nodes {
		for workload, resolver := range map[string]string{"glibc-" + node: glibc, "go-" + node: golang} {
			var total counts
			for _, c := range []struct {
				name string
				each counts
			}{
				{"db", counts{1, 2, 0, 0}},
				{"db.shop.svc", counts{1, 6, 4, 4}},
				{"api.example.com", counts{1, 10, 8, 8}},
				{"api.example.com.", counts{1, 2, 0, 0}},
			} {
				if failed := shop.lookUp("deploy/"+workload, resolver, 5, c.name); failed != "0" {
					t.Fatalf("%s lookups of %s failed", failed, c.name)
				}
				total = counts{total.Lookups + 5, total.Queries + 5*c.each.Queries, total.Wasted + 5*c.each.Wasted, total.NXDomain + 5*c.each.NXDomain}
				shop.awaitCounts(map[string]counts{"Deployment/" + workload: total})
			}
			want["Deployment/"+workload] = total
		}
		shop.lookUp("sts/db-"+node, glibc, 6, "Nowhere.Example.com")
		shop.workload("sts/db-"+node, 6) // a scrape before the name has earned its series would leave its first counts in (other)
		want["StatefulSet/db-"+node] = counts{6, 60, 48, 60}
	}

	testkit.Eventually(t, 90*time.Second, func() error {
		if n := scrapeAgents(t).Sum("dnsprobe_lookups_total", "workload_kind", "CronJob"); n < 6 {
			return fmt.Errorf("the CronJobs have made %v lookups", n)
		}
		return nil
	})
	shop.awaitCounts(want)
	var queries float64
	for _, c := range want {
		queries += c.Queries
	}
	check(queries)

	samples := scrapeNames(t, scrapeToken(t))
	testkit.Equal(t, "the hotspot", 120, samples.Sum("dnsprobe_hotspot_nxdomain_total", "name", "nowhere.example.com", "cause", "missing"))
	testkit.Equal(t, "hotspots and their overflow", samples.Sum("dnsprobe_nxdomain_total"), samples.Sum("dnsprobe_hotspot_nxdomain_total"))
	testkit.Equal(t, "queries blamed on CoreDNS", 0, samples.Sum("dnsprobe_queries_total", "workload", "coredns"))
	testkit.Equal(t, "unattributed lookups", 0, samples.Sum("dnsprobe_unattributed_lookups_total"))
	servers := replicas(t)
	testkit.Equal(t, "queries by replica", queries,
		samples.Sum("dnsprobe_server_queries_total", "server", servers["node1"])+samples.Sum("dnsprobe_server_queries_total", "server", servers["node2"]))
	if samples.Sum("dnsprobe_forwarded_queries_total") == 0 {
		t.Error("no forwarded queries were counted")
	}
}

func TestWithoutTheAPIServer(t *testing.T) {
	cut := newNamespace(t, "cut")
	cut.apply(deployment("one", "node1"), deployment("two", "node2"))
	cut.await("deploy/one", "deploy/two")
	var reconnect []func()
	for node := range nodes {
		reconnect = append(reconnect, drop(t, node, "ct original ip daddr 10.96.0.1", "input", "output"))
	}
	install(t)

	check := agreeWithCoreDNS(t)
	cut.lookUp("deploy/one", glibc, 10, "api.example.com")
	cut.lookUp("deploy/two", golang, 10, "api.example.com")
	check(200)
	samples := scrapeAgents(t)
	testkit.Equal(t, "the unknown clients", counts{20, 200, 160, 160}, countsOf(samples, "workload", "(unknown)"))
	testkit.Equal(t, "watches that are up", 0, samples.Sum("dnsprobe_pod_watch_up"))

	for _, undo := range reconnect {
		undo()
	}
	testkit.Eventually(t, 2*time.Minute, func() error {
		if up := scrapeAgents(t).Sum("dnsprobe_pod_watch_up"); up != 2 {
			return fmt.Errorf("%v watches are up", up)
		}
		return nil
	})
	cut.lookUp("deploy/one", glibc, 1, "api.example.com")
	cut.awaitCounts(map[string]counts{"Deployment/one": {1, 10, 8, 8}})
}

func TestMissingCapability(t *testing.T) {
	install(t)
	kubectl(t, "patch", "-n", "dnsprobe", "daemonset/dnsprobe", "--type=json", "-p",
		`[{"op": "remove", "path": "/spec/template/spec/containers/0/securityContext/capabilities/add"}]`)
	testkit.Eventually(t, time.Minute, func() error {
		logs, _, _ := try("", "kubectl", "logs", "-n", "dnsprobe", "-l", "app.kubernetes.io/name=dnsprobe")
		if !strings.Contains(logs, "add NET_RAW to the container's securityContext") {
			return fmt.Errorf("no remedy in the logs: %s", logs)
		}
		return nil
	})
}
