//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

// upstream is the lab's outside world, in whose network these tests run.
const upstream = "192.168.77.1"

// atUpstream adds a rule there until the test ends.
func atUpstream(t *testing.T, hook, rule string) {
	t.Helper()
	run(t, fmt.Sprintf("table ip fault { chain c { type %s priority 0; %s; }; }", hook, rule), "nft", "-f", "-")
	t.Cleanup(func() { run(t, "", "nft", "delete table ip fault") })
}

// delayUpstream puts a relay before it.
func delayUpstream(t *testing.T, delay time.Duration) {
	t.Helper()
	server := &dns.Server{
		PacketConn: testkit.Must(new(net.ListenConfig).ListenPacket(t.Context(), "udp", upstream+":5300")),
		Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			time.Sleep(delay)
			if response, err := dns.Exchange(query, upstream+":53"); err == nil {
				_ = w.WriteMsg(response)
			}
		}),
	}
	go func() { _ = server.ActivateAndServe() }()
	t.Cleanup(func() { _ = server.Shutdown() })
	atUpstream(t, "nat hook prerouting", "ip daddr "+upstream+" udp dport 53 redirect to :5300")
}

// changeDNS patches one of cluster DNS's objects until the test ends.
func changeDNS(t testing.TB, object, patch, undo string) {
	t.Helper()
	apply := func(patch string) {
		kubectl(t, "patch", "-n", "kube-system", object, "-p", patch)
		kubectl(t, "rollout", "status", "-n", "kube-system", "deploy/coredns", "--timeout=180s")
		testkit.Eventually(t, time.Minute, func() error {
			if pods := kubectl(t, "get", "pods", "-n", "kube-system", "-l", "k8s-app=kube-dns", "-o", "name"); len(strings.Fields(pods)) != len(nodes) {
				return fmt.Errorf("the replicas are %s", pods)
			}
			return nil
		})
	}
	t.Cleanup(func() { apply(undo) })
	apply(patch)
}

func TestWhichHop(t *testing.T) {
	ns := newNamespace(t, "hops")
	ns.apply(service("cart", "cart", ""), deployment("east", "node1", impatient), deployment("west", "node2", impatient))
	ns.await("deploy/east", "deploy/west")
	const mixed = "cart n%d.cdn.example.com."

	for _, c := range []struct {
		name  string
		stage func(*testing.T)
		// Each pod looks up names at some rate.
		rate  int
		names string

		id    finding.ID
		words []string
		// series is what Prometheus has to have.
		series string
	}{
		{
			name: "a dead upstream", rate: 10, names: mixed,
			stage: func(t *testing.T) { atUpstream(t, "filter hook input", "th dport 53 drop") },
			id:    "upstream-failing", words: []string{upstream, "kube-system/pod/coredns-"},
			series: `dnsprobe_finding{id="upstream-failing", server="` + upstream + `"}`,
		},
		{
			name: "a slow upstream", rate: 10, names: mixed,
			stage: func(t *testing.T) { delayUpstream(t, 1200*time.Millisecond) },
			id:    "upstream-slow", words: []string{upstream, "only waiting"},
			series: `dnsprobe_finding{id="upstream-slow", server="` + upstream + `"}`,
		},
		{
			name: "a rate limit", rate: 75, names: "n%d.cdn.example.com.",
			stage: func(t *testing.T) {
				const limit = " udp dport 53 limit rate over 100/second burst 10 packets drop"
				atUpstream(t, "filter hook input", "ip saddr "+nodes["node1"]+limit+"; ip saddr "+nodes["node2"]+limit)
			},
			id: "upstream-rate-limit", words: []string{upstream, "hops/deployment/"},
			series: `dnsprobe_finding{id="upstream-rate-limit", server="` + upstream + `"}`,
		},
		{
			name: "a Service without endpoints", rate: 10, names: mixed,
			stage: func(t *testing.T) {
				const selecting = `{"spec": {"selector": {"k8s-app": %q}}}`
				changeDNS(t, "service/kube-dns", fmt.Sprintf(selecting, "nothing"), fmt.Sprintf(selecting, "kube-dns"))
			},
			id: "no-dns-endpoints", words: []string{"10.96.0.10", "has no ready endpoint"},
			series: `dnsprobe_finding{id="no-dns-endpoints", server="10.96.0.10"}`,
		},
		{
			name: "a broken path between the nodes", rate: 10, names: "cart",
			stage: func(t *testing.T) {
				for node := range nodes {
					drop(t, node, "iifname eth0 ip saddr 10.244.0.0/16"+toDNS, "prerouting")
				}
			},
			id: "path-loss", words: []string{"between node1 and node2"},
			series: `dnsprobe_finding{id=~"path-loss|server-silent"}`,
		},
		{
			// A load near their limit would hurt too few lookups for an alarm on a fast machine.
			name: "replicas without CPU", rate: 450, names: "cart",
			stage: func(t *testing.T) {
				const limited = `{"spec": {"template": {"spec": {"containers": [{"name": "coredns", "resources": %s}]}}}}`
				changeDNS(t, "deploy/coredns", fmt.Sprintf(limited, `{"limits": {"cpu": "20m"}}`), fmt.Sprintf(limited, "null"))
			},
			id: "server-overloaded", words: []string{"kube-system/pod/coredns-", "lack of CPU"},
			series: `dnsprobe_finding{id="server-overloaded"}`,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.stage(t)
			install(t)
			startPrometheus(t)
			for _, app := range []string{"east", "west"} {
				// The names differ from pod to pod and from case to case, so that no cache has them.
				names := strings.ReplaceAll(c.names, "%d", fmt.Sprintf("%%d-%s%d", app, time.Now().Unix()))
				start(t, "kubectl", "exec", "-n", ns.name, "deploy/"+app, "--", "sh", "-c", fmt.Sprintf("echo $$ >/tmp/load; exec client crowd %d 120 %s", c.rate, names))
				t.Cleanup(func() { kubectl(t, "exec", "-n", ns.name, "deploy/"+app, "--", "sh", "-c", "kill $(cat /tmp/load)") })
			}

			testkit.Eventually(t, 90*time.Second, func() error {
				if _, err := promQL(t, c.series); err != nil {
					return err
				}
				if found := testkit.Serious(allFindings(getReport(t, "-A"))); len(found) != 1 || found[0].ID != c.id {
					return fmt.Errorf("the findings are %+v", found)
				}
				return nil
			})
			t.Log(onlyFinding(t, allFindings(getReport(t, "-A")), c.id, c.words...).Evidence)
			// A report on one workload has to reach the other node for it.
			onlyFinding(t, allFindings(getReport(t, "-n", ns.name, "deploy/east")), c.id, c.words...)
		})
	}
}

func TestDualStack(t *testing.T) {
	if os.Getenv("MINICLUSTER_DUAL_STACK") == "" {
		t.Skip("the lab has only IPv4")
	}
	install(t)
	ns := newNamespace(t, "dual")
	ns.apply(deployment("web", "node1", impatient))
	ns.await("deploy/web")
	run(t, "table ip6 fault { chain c { type filter hook input priority 0; th dport 53 drop; }; }", "nft", "-f", "-")
	t.Cleanup(func() { run(t, "", "nft", "delete table ip6 fault") })
	ns.lookUpAtOnce("deploy/web", 12, "dual.cdn.example.com.")
	ns.workload("deploy/web", 12)

	testkit.Eventually(t, 30*time.Second, func() error {
		if line := getReport(t, "-A").Verdict.Lines[0]; !strings.Contains(line, "the upstream fd00:77::1 fails") {
			return errors.New(line)
		}
		return nil
	})
	r := getReport(t, "-A")
	onlyFinding(t, allFindings(r), "upstream-failing", "kube-system/pod/coredns-")
	testkit.Equal(t, "lookups, of which cluster DNS makes none", 12, r.Totals.Lookups)
}
