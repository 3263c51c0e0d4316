//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

func TestANodeThatIsNotWatchedIsSaid(t *testing.T) {
	ns := newNamespace(t, "unseen")
	ns.apply(deployment("web", "node1"), deployment("legacy", "node2"))
	ns.await("deploy/web", "deploy/legacy")
	ask := func(t *testing.T, remedy string) {
		t.Helper()
		ns.lookUp("deploy/legacy", glibc, 1, "www.example.com")
		ns.lookUp("deploy/web", glibc, 1, "example.com.")
		testkit.Eventually(t, 30*time.Second, func() error {
			if out, said, _ := try("", binary, "callers", "www.example.com"); !strings.Contains(out, remedy) || strings.Contains(out, "Nobody") {
				return fmt.Errorf("want %q, and not Nobody, in: %s%s", remedy, out, said)
			}
			return nil
		})
		_, said, err := try("", binary, "report", "-A", "--fail-on=warning")
		testkit.Equal(t, "the gate", "exit status 1", fmt.Sprint(err))
		contains(t, said, "cannot judge: node2")
	}

	t.Run("its agent is Pending", func(t *testing.T) {
		kubectl(t, "delete", "daemonset", "-n", "dnsprobe", "dnsprobe", "--ignore-not-found", "--cascade=foreground")
		cpus := kubectl(t, "get", "node/node2", "-o", "jsonpath={.status.allocatable.cpu}")
		ns.apply(pod("greedy", strings.Replace(podSpec("node2", ""), "name: c,", "name: c, resources: {requests: {cpu: "+cpus+"}},", 1)))
		ns.kubectl("wait", "--for=condition=Ready", "pod/greedy")
		defer ns.kubectl("delete", "pod/greedy")
		kubectl(t, "apply", "-k", "deploy/daemonset")
		kubectl(t, "wait", "-n", "dnsprobe", "--for=jsonpath={.status.numberReady}=1", "daemonset/dnsprobe", "--timeout=60s")
		ask(t, "priorityClassName")
	})

	t.Run("the DaemonSet does not select it", func(t *testing.T) {
		kubectl(t, "patch", "-n", "dnsprobe", "daemonset/dnsprobe", "-p", `{"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "node1"}}}}}`)
		awaitAgents(t)
		ask(t, "node2, which the DaemonSet does not select")
	})

	t.Run("it has left", func(t *testing.T) {
		install(t)
		since := time.Now()
		ns.lookUp("deploy/web", glibc, 5, "example.com.")
		ns.workload("deploy/web", 5)
		period := []string{binary, "report", "-A", "--since", since.Format(time.RFC3339), "--until", time.Now().Add(time.Second).Format(time.RFC3339)}
		time.Sleep(12 * time.Second) // for the period's last bucket to end

		removeNode(t, "node2")
		testkit.Eventually(t, 20*time.Second, func() error {
			if out := run(t, "", period...); !strings.Contains(out, "Cannot tell") || !strings.Contains(out, "node2: it left the cluster") {
				return fmt.Errorf("the report says:\n%s", out)
			}
			return nil
		})
		kubectl(t, "delete", "events", "-n", "default", "--field-selector=reason=RemovingNode")
		contains(t, run(t, "", period...), "on the 1 node with an agent now.")
	})
}

func TestNoPatchSoonAfterAnUpgrade(t *testing.T) {
	ns := newNamespace(t, "upgraded")
	ns.apply(deployment("nightly", "node1"))
	ns.await("deploy/nightly")
	install(t)
	ns.lookUp("deploy/nightly", musl, 10, "api.example.com")
	ns.workload("deploy/nightly", 10)
	target := []string{"report", "-n", ns.name, "deploy/nightly"}
	refuses(t, append(target, "--patch"), "--min-observation is 24h")
	refuses(t, append(target, "--patch", "--since=24h", anyObservation), "begins only at")

	ns.kubectl("delete", "deploy/nightly", "--cascade=foreground")
	text := run(t, "", append([]string{binary}, append(target, "--since=1h")...)...)
	contains(t, text, "Next: watch for 24h")
	testkit.Equal(t, "safe is in "+text, false, strings.Contains(strings.ToLower(text), "safe"))
}
