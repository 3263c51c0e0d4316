//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

// cutWatch keeps a node's agent from the API server, and returns when it has noticed. kubelet can still relay.
func cutWatch(t *testing.T, node string) (undo func()) {
	t.Helper()
	undo = drop(t, node, "meta skuid 65532 ct original ip daddr 10.96.0.1", "output")
	awaitWatch(t, node, 0)
	return undo
}

func awaitWatch(t *testing.T, node string, up float64) {
	t.Helper()
	testkit.Eventually(t, time.Minute, func() error {
		if scrapeAgents(t).Sum("dnsprobe_pod_watch_up", "node", node) != up {
			return errors.New("the watch has not changed")
		}
		return nil
	})
}

func TestNamesInMetricsTakeTheToken(t *testing.T) {
	const name = "customer.example.com"
	install(t)
	ns := newNamespace(t, "nosy")
	ns.apply(deployment("web", "node1"))
	ns.await("deploy/web")
	token := scrapeToken(t)
	ns.lookUp("deploy/web", glibc, 5, name)
	ns.workload("deploy/web", 5)

	page := ns.kubectl("exec", "deploy/web", "--", "curl", "-s", "http://"+nodes["node1"]+":19053/metrics")
	testkit.Equal(t, "what a pod reads", []bool{true, false}, []bool{strings.Contains(page, "dnsprobe_hotspot_nxdomain_total"), strings.Contains(page, "customer")})
	contains(t, ns.kubectl("exec", "deploy/web", "--", "curl", "-sk", "-H", "Authorization: Bearer "+token, "https://10.96.0.1/api"), `"code": 401`)

	kubectl(t, "apply", "-k", "deploy/daemonset")
	testkit.Equal(t, "the token after another apply", token, scrapeToken(t))
	ns.lookUp("deploy/web", glibc, 10, "api.example.com")
	ns.workload("deploy/web", 15)
	contains(t, run(t, "", binary, "report", "-n", ns.name, "deploy/web", "--patch", anyObservation), "ndots")
	cutWatch(t, "node1")
	testkit.Equal(t, "the hotspot, without the API server", 50, scrapeNames(t, token).Sum("dnsprobe_hotspot_nxdomain_total", "name", name))

	// On the way: the outage is a hole, and a pod that keeps its link keeps its name.
	ns.lookUp("deploy/web", glibc, 1, "api.example.com")
	ns.workload("deploy/web", 16)
	contains(t, run(t, "", binary, "report", "-n", ns.name), "cannot watch")
	refuses(t, []string{"report", "-n", ns.name, "deploy/web", "--patch", anyObservation}, "cannot watch")
}

func TestAnAddressChangesHandsWhileTheWatchIsDown(t *testing.T) {
	installGateway(t)
	for name, cut := range map[string]func(*testing.T) func(){
		"noticed": func(t *testing.T) func() { return cutWatch(t, "node1") },
		// Keep-alives are answered, and only news is lost.
		"unnoticed": func(t *testing.T) func() {
			return drop(t, "node1", "ct original ip daddr 10.96.0.1 meta length gt 100", "input")
		},
	} {
		t.Run(name, func(t *testing.T) {
			first, second := newNamespace(t, "first-"+name), newNamespace(t, "second-"+name)
			first.apply(pod("web", podSpec("node1", "")))
			first.kubectl("wait", "--for=condition=Ready", "pod/web")
			first.lookUp("web", glibc, 3, "example.com.")
			first.workload("web", 3)
			address := first.pod("web", ".status.podIP")
			developer, _ := first.developer()

			restore := cut(t)
			first.kubectl("delete", "pod/web")
			// The plugin gives out the address after the last that it did.
			run(t, netip.MustParseAddr(address).Prev().String(), "tee", strings.TrimSuffix(netnsOf(t, "node1"), "ns/net")+"root/var/lib/cni/networks/lab/last_reserved_ip.0")
			second.apply(pod("web", podSpec("node1", "")))
			second.kubectl("wait", "--for=condition=Ready", "pod/web")
			testkit.Equal(t, "the newcomer's address", address, second.pod("web", ".status.podIP"))
			second.lookUp("web", glibc, 4, "zebra.cdn.example.com.")
			time.Sleep(7 * time.Second) // no lookup is held for longer
			restore()
			awaitWatch(t, "node1", 1)

			var told string
			testkit.Eventually(t, time.Minute, func() error {
				if told = run(t, "", binary, developer, "report", "-o", "json"); !strings.Contains(told, "example.com") {
					return fmt.Errorf("no lookups in %s", told)
				}
				return nil
			})
			testkit.Equal(t, "she is told the newcomer's name", false, strings.Contains(told, "zebra"))
			contains(t, told, "not known which pod had the address")
			if name == "noticed" {
				contains(t, told, "could not watch its node's pods for")
			}
		})
	}
}

func TestTheGatewayIsVerifiedAndLeavesNothing(t *testing.T) {
	installGateway(t)
	gateway := namespace{t, "dnsprobe"}
	field := func(path string) string { return kubectl(t, "get", apiService, "-o", "jsonpath={"+path+"}") }
	testkit.Equal(t, "skips verification", "", field(".spec.insecureSkipTLSVerify"))

	gateway.kubectl("patch", "deploy/dnsprobe-gateway", "--type=json", "-p", `[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--renew-every=5s"}]`)
	gateway.await("deploy/dnsprobe-gateway")
	awaitGateway(t)
	// Each change of the bundle makes the API server connect afresh.
	for bundles := map[string]bool{}; len(bundles) < 5; time.Sleep(200 * time.Millisecond) {
		bundles[field(".spec.caBundle")] = true
		contains(t, kubectl(t, "get", "--raw", "/apis/dnsprobe.github.io/v1alpha1/agents"), "node1")
	}

	// With an image that cannot be pulled, no replica serves.
	gateway.kubectl("scale", "deploy/dnsprobe-gateway", "--replicas=0")
	kubectl(t, "wait", "--for=delete", apiService, "--timeout=30s")
	gateway.kubectl("set", "image", "deploy/dnsprobe-gateway", "gateway=lab.test/none:1")
	gateway.kubectl("scale", "deploy/dnsprobe-gateway", "--replicas=2")
	kubectl(t, "create", "namespace", "brief")
	kubectl(t, "delete", "namespace", "brief", "--timeout=30s")

	kubectl(t, "apply", "-k", "deploy/tenants")
	gateway.await("deploy/dnsprobe-gateway")
	awaitGateway(t)
	kubectl(t, "delete", "namespace", "dnsprobe", "--timeout=90s")
}
