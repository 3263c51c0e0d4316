//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

const hubPod = "pod/dnsprobe-hub-0"

// installHub starts the agents afresh, from a folder under deploy, with an empty hub that lasts as long as the test.
func installHub(t testing.TB, folder string) {
	t.Helper()
	kubectl(t, "delete", "daemonset", "-n", "dnsprobe", "dnsprobe", "--ignore-not-found", "--cascade=foreground")
	t.Cleanup(func() {
		kubectl(t, "delete", "daemonset", "-n", "dnsprobe", "dnsprobe", "--ignore-not-found", "--cascade=foreground")
		kubectl(t, "delete", "--ignore-not-found", "--cascade=foreground", "-f", "deploy/components/hub/hub.yaml", "-f", "deploy/components/hub/rbac.yaml")
		kubectl(t, "delete", "pvc", "-n", "dnsprobe", "--all")
	})
	kubectl(t, "apply", "-k", "deploy/"+folder)
	awaitHub(t)
}

// awaitHub returns when the agents run, and it hears them all.
func awaitHub(t testing.TB) {
	t.Helper()
	awaitAgents(t)
	kubectl(t, "wait", "-n", "dnsprobe", "--for=create", hubPod, "--timeout=60s")
	kubectl(t, "wait", "-n", "dnsprobe", "--for=condition=Ready", hubPod, "--timeout=90s")
	testkit.Eventually(t, time.Minute, func() error {
		if up := scrapeAgents(t).Sum("dnsprobe_push_up"); int(up) != len(nodes) {
			return fmt.Errorf("%v agents push", up)
		}
		return nil
	})
}

func hubAddress(t testing.TB) string {
	t.Helper()
	return kubectl(t, "get", "-n", "dnsprobe", hubPod, "-o", "jsonpath={.status.podIP}")
}

// deleteOurPods returns when dnsprobe's pods that some flags select are gone. It goes by their UIDs,
// since the hub's successor has the same name, and kubectl delete can then wait for good.
func deleteOurPods(t testing.TB, selectors ...string) {
	t.Helper()
	uids := func() []string {
		return strings.Fields(kubectl(t, append([]string{"get", "pods", "-n", "dnsprobe", "-o", "jsonpath={.items[*].metadata.uid}"}, selectors...)...))
	}
	doomed := uids()
	kubectl(t, append([]string{"delete", "pods", "-n", "dnsprobe", "--wait=false"}, selectors...)...)
	testkit.Eventually(t, 2*time.Minute, func() error {
		if slices.ContainsFunc(uids(), func(uid string) bool { return slices.Contains(doomed, uid) }) {
			return fmt.Errorf("some are left of %s", kubectl(t, "get", "pods", "-n", "dnsprobe"))
		}
		return nil
	})
}

// removeNode deletes one with its agent, until the test ends.
func removeNode(t testing.TB, name string) {
	t.Helper()
	// The hub's volume moves with it.
	kubectl(t, "cordon", name)
	deleteOurPods(t, "-l", "app.kubernetes.io/name=dnsprobe-hub", "--field-selector=spec.nodeName="+name)
	// kubelet registers only once. The other pods outlive their node by most of a minute, so they stay as they are.
	node := kubectl(t, "get", "node/"+name, "-o", "json")
	kubectl(t, "delete", "node/"+name)
	t.Cleanup(func() {
		run(t, node, "kubectl", "create", "-f", "-")
		kubectl(t, "uncordon", name)
		kubectl(t, "delete", "events", "-n", "default", "--field-selector=reason=RemovingNode")
		kubectl(t, "wait", "--for=condition=Ready", "node/"+name, "--timeout=60s")
		kubectl(t, "rollout", "status", "-n", "kube-system", "deploy/coredns", "--timeout=120s")
	})
	kubectl(t, "delete", "pods", "-n", "dnsprobe", "--field-selector=spec.nodeName="+name, "--force")
	if kubectl(t, "get", "statefulsets", "-n", "dnsprobe", "-o", "name") != "" {
		kubectl(t, "wait", "-n", "dnsprobe", "--for=condition=Ready", hubPod, "--timeout=90s")
	}
}

func TestTheHubIsTrusted(t *testing.T) {
	installHub(t, "with-hub")
	ns := newNamespace(t, "kept")
	ns.apply(deployment("web", "node1"), deployment("api", "node2"))
	ns.await("deploy/web", "deploy/api")
	var made uint64
	// count makes more lookups, lets meanwhile happen, and requires the hub itself to have each of them once.
	count := func(t *testing.T, meanwhile func()) {
		t.Helper()
		ns := namespace{t, ns.name}
		ns.lookUp("deploy/web", glibc, 7, "api.example.com")
		ns.lookUp("deploy/api", golang, 7, "api.example.com")
		made += 14
		meanwhile()
		testkit.Eventually(t, time.Minute, func() error {
			out, said, _ := try("", binary, "report", "-n", ns.name, "-v")
			if !strings.Contains(out, fmt.Sprintf(": %d lookups, %d queries", made, 10*made)) || said != "" {
				return fmt.Errorf("want %d lookups in: %s%s", made, out, said)
			}
			return nil
		})
	}
	count(t, func() {})

	t.Run("a pod can neither write nor read", func(t *testing.T) {
		for _, token := range []string{
			kubectl(t, "create", "token", "dnsprobe", "-n", "dnsprobe"), // not for the hub
			ns.kubectl("create", "token", "default", "--audience=dnsprobe-hub", "--bound-object-kind=Pod", "--bound-object-name="+ns.pod("web", ".metadata.name")),
			kubectl(t, "create", "token", "dnsprobe", "-n", "dnsprobe", "--audience=dnsprobe-hub"), // of no pod, and so of no node
		} {
			testkit.Equal(t, "the status", "401", ns.kubectl("exec", "deploy/web", "--", "curl", "-sk", "-o", "/dev/null", "-w", "%{http_code}", "-d", "x",
				"-H", "Authorization: Bearer "+token, "https://"+hubAddress(t)+":19055/v1/runs/r/deltas/1"))
		}
	})

	t.Run("it keeps receiving without the API server", func(t *testing.T) {
		before, reconnect := scrape(t, hubAddress(t)+":19053").Sum("dnsprobe_hub_deltas_total"), []func(){}
		for node := range nodes {
			reconnect = append(reconnect, drop(t, node, "ip saddr "+hubAddress(t)+" ct original ip daddr 10.96.0.1", "forward"))
		}
		count(t, func() { time.Sleep(15 * time.Second) })
		testkit.Equal(t, "deltas have come", true, scrape(t, hubAddress(t)+":19053").Sum("dnsprobe_hub_deltas_total") >= before+4)
		for _, undo := range reconnect {
			undo()
		}
	})

	t.Run("a node that is cut off from it is asked itself", func(t *testing.T) {
		reconnect := drop(t, "node2", "tcp dport 19055", "output")
		testkit.Eventually(t, time.Minute, func() error {
			if out, said, _ := try("", binary, "report", "-A"); !strings.Contains(said, "has not heard from node2") || !strings.Contains(out, "DNS is healthy") {
				return fmt.Errorf("the report says: %s%s", said, out)
			}
			return nil
		})
		count(t, reconnect)
	})

	t.Run("the agents are asked while it is Pending", func(t *testing.T) {
		const place = `{"spec": {"template": {"spec": {"nodeSelector": {"pool": %s}}}}}`
		kubectl(t, "patch", "-n", "dnsprobe", "sts/dnsprobe-hub", "-p", fmt.Sprintf(place, `"none"`))
		testkit.Eventually(t, time.Minute, func() error {
			if out, said, _ := try("", binary, "report", "-A"); !strings.Contains(said, "it is Pending") || !strings.Contains(out, "DNS is healthy") {
				return fmt.Errorf("the report says: %s%s", said, out)
			}
			return nil
		})
		count(t, func() {
			kubectl(t, "patch", "-n", "dnsprobe", "sts/dnsprobe-hub", "-p", fmt.Sprintf(place, "null"))
			deleteOurPods(t, "-l", "app.kubernetes.io/name=dnsprobe-hub")
		})
		testkit.Equal(t, "blind spots", []string{}, getReport(t, "-n", ns.name).BlindSpots)
	})

	t.Run("everything is upgraded at once", func(t *testing.T) {
		count(t, func() {
			kubectl(t, "rollout", "restart", "-n", "dnsprobe", "daemonset/dnsprobe", "sts/dnsprobe-hub")
			awaitHub(t)
		})
		contains(t, fmt.Sprint(getReport(t, "-n", ns.name).BlindSpots), "node1 was not watched for", "node2 was not watched for")
		refuses(t, []string{"report", "-n", ns.name, "deploy/web", "--patch", "--min-observation=1m"}, "without a break", "node1 was not watched")
		contains(t, run(t, "", binary, "report", "-n", ns.name, "deploy/web", "--patch", anyObservation), "ndots")
	})
}
