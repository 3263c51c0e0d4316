//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

const ownImage = "localhost/dnsprobe:dev"

// netnsOfPod finds the network namespace that has an address.
func netnsOfPod(t *testing.T, address string) string {
	for _, process := range testkit.Must(os.ReadDir("/proc")) {
		table, _ := os.ReadFile("/proc/" + process.Name() + "/net/fib_trie")
		if strings.Contains(string(table), "-- "+address+"\n") && strings.Count(string(table), "/32 host LOCAL") == 4 {
			return "/proc/" + process.Name() + "/ns/net"
		}
	}
	t.Fatal("no process has the address " + address)
	return ""
}

// redirectToProxy does what a mesh does in a pod. As in Istio's ambient mode, the proxy's own queries have a mark, and a
// connection-tracking zone. Without that, a query that reuses the other side's port would take the other side's way.
func redirectToProxy(t *testing.T, address string) {
	run(t, "", "nsenter", "--net="+netnsOfPod(t, address), "nft", `table ip mesh {
		chain sent { type filter hook output priority raw; udp dport 53 meta mark 1 ct zone set 1; }
		chain received { type filter hook prerouting priority raw; udp sport 53 iif != lo ct zone set 1; }
		chain out { type nat hook output priority -100; udp dport 53 meta mark 0 redirect to 15053; }
	}`)
}

func TestWithoutAnAgent(t *testing.T) {
	kubectl(t, "delete", "daemonset", "-n", "dnsprobe", "dnsprobe", "--ignore-not-found")
	ns := newNamespace(t, "bare")
	proxied := strings.Replace(podSpec("node2", "client proxy 10.96.0.10:53"), "name: c,", "name: c, securityContext: {capabilities: {add: [NET_ADMIN]}},", 1)
	ns.apply(deployment("web", "node1"), deployment("neighbour", "node1"), pod("meshed", proxied))
	ns.await("deploy/web", "deploy/neighbour")
	ns.kubectl("wait", "--for=condition=Ready", "pod/meshed")
	web := ns.pod("web", ".metadata.name")
	work := func(pod string) {
		ns.lookUp(pod, glibc, 3, "api.example.com")
		ns.lookUp(pod, musl, 2, "nothing.example.com.")
	}
	exact := func(t *testing.T, trace *process, pod string, more map[string]int) {
		t.Helper()
		want := map[string]int{pod + " api.example.com resolved 10": 3, pod + " nothing.example.com not_found 2": 2}
		maps.Copy(want, more)
		testkit.Equal(t, "lookups", want, traced(t, trace.stdout.String()))
	}

	t.Run("on the host", func(t *testing.T) {
		enter := []string{"nsenter", "--net=" + netnsOf(t, "node1"), binary}
		trace, summary := start(t, append(enter, "trace", "-i", "any", "-o", "json")...), start(t, append(enter, "report", "-i", "cni0")...)
		trace.await("Capturing", 1)
		summary.await("Capturing", 1)
		work(web)
		trace.interrupt()
		summary.interrupt()
		exact(t, trace, "", nil)
		refuses(t, []string{"trace", "-i", "nope0"}, "there is no interface nope0", "any, lo")
	})

	t.Run("under kubectl debug", func(t *testing.T) {
		ns.kubectl("debug", "node/node1", "--profile=general", "--image="+ownImage, "--attach=false", "--", "/dnsprobe", "report", "-i", "any", "--duration=6s")
		debugger := strings.Fields(ns.kubectl("get", "pods", "-o", "name", "--sort-by=.metadata.creationTimestamp"))[3]
		says := func(text string) {
			testkit.Eventually(t, time.Minute, func() error {
				if log, said, _ := try("", "kubectl", "logs", "-n", ns.name, debugger); !strings.Contains(log, text) {
					return fmt.Errorf("no %q in: %s%s", text, log, said)
				}
				return nil
			})
		}
		says("Capturing")
		work(web)
		says("5 lookups, 34 queries, 24 wasted")
	})

	ended := func(t *testing.T, pod string) {
		testkit.Eventually(t, 20*time.Second, func() error {
			if state := ns.kubectl("get", "pod", pod, "-o", "jsonpath={.status.ephemeralContainerStatuses[*].state}"); strings.Contains(state, "running") {
				return fmt.Errorf("the container is %s", state)
			}
			return nil
		})
	}

	t.Run("in an ephemeral container", func(t *testing.T) {
		trace := start(t, binary, "trace", "-n", ns.name, web, "--ephemeral", "--image", ownImage, "-o", "json")
		trace.await("Tracing", 1)
		ns.lookUp("deploy/neighbour", glibc, 2, "example.com")
		work(web)
		trace.await(`"outcome"`, 5)
		trace.interrupt()
		exact(t, trace, web, nil)
		contains(t, trace.stderr.String(), "stays in the pod's spec", "corp.test (ndots:5, from resolv.conf)")
		ended(t, web)
	})

	t.Run("behind a mesh's redirect", func(t *testing.T) {
		redirectToProxy(t, ns.pod("meshed", ".status.podIP"))
		trace := start(t, binary, "trace", "-n", ns.name, "meshed", "--ephemeral", "--image", ownImage, "-o", "json")
		trace.await("Tracing", 1)
		testkit.Equal(t, "failures", "0", ns.lookUp("meshed", glibc, 4, "mesh.test."))
		work("meshed")
		trace.await(`"outcome"`, 9)
		trace.interrupt()
		exact(t, trace, "meshed", map[string]int{"meshed mesh.test resolved 2": 4})

		trace = start(t, binary, "trace", "-n", ns.name, "meshed", "--ephemeral", "--image", ownImage)
		trace.await("Tracing", 1)
		ns.lookUp("meshed", golang, 60, "example.com")
		trace.await("  resolved  ", 60)
		trace.interrupt()
		contains(t, trace.stdout.String(), "DNS is healthy: 60 lookups", "60 lookups, 600 queries")
		ended(t, "meshed")
	})

	t.Run("at the baseline level, and in little memory", func(t *testing.T) {
		kubectl(t, "label", "namespace", ns.name, "pod-security.kubernetes.io/enforce=baseline")
		web := ns.pod("neighbour", ".metadata.name") // the other has a container now that this level forbids
		trace := start(t, binary, "trace", "-n", ns.name, web, "--ephemeral", "--image", ownImage, "--brief")
		trace.await("Tracing", 1)
		work(web)
		trace.await("api.example.com", 3)
		// Lookups that hang take most.
		drop(t, "node1", "ip saddr "+ns.pod("neighbour", ".status.podIP")+toDNS, "forward", "input")
		ns.kubectl("exec", web, "--", "client", "crowd", "3000", "4", "v%d.cdn.example.com")
		agent := strings.Fields(run(t, "", "pgrep", "-f", "^/dnsprobe ephemeral-agent"))[0]
		status := string(testkit.Must(os.ReadFile("/proc/" + agent + "/status")))
		contains(t, status, "CapBnd:\t0000000000002000") // NET_RAW
		anonymous := regexp.MustCompile(`RssAnon:\s*(\d+) kB`).FindStringSubmatch(status)[1]
		if t.Logf("the agent holds %s kB", anonymous); testkit.Must(strconv.Atoi(anonymous)) > 32<<10 {
			t.Error("that is over 32 MiB")
		}
		trace.interrupt()
	})

	t.Run("is refused with a remedy", func(t *testing.T) {
		ephemeral := []string{binary, "trace", "-n", ns.name, web, "--ephemeral", "--image", ownImage}
		developer, _ := namespace{t, ns.name}.developer()
		_, said, _ := try("", append(ephemeral, developer)...)
		contains(t, said, "you cannot patch pods/ephemeralcontainers")
		viewer := ns.kubeconfigOf("viewer")
		ns.kubectl("create", "rolebinding", "viewer", "--clusterrole=view", "--serviceaccount="+ns.name+":viewer")
		refuses(t, append(ephemeral[1:], viewer), "you cannot create pods/exec")
		kubectl(t, "label", "--overwrite", "namespace", ns.name, "pod-security.kubernetes.io/enforce=restricted")
		_, said, _ = try("", ephemeral...)
		contains(t, said, "Pod Security level allows no container that can capture; install the agents")
	})
}
