//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

// startAlertmanager runs one with its default grouping delay and Slack message. It returns its address, and the titles that Slack gets.
func startAlertmanager(t testing.TB) (address string, titles <-chan string) {
	t.Helper()
	got := make(chan string, 64)
	slack := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct{ Attachments []struct{ Title string } }
		if json.NewDecoder(r.Body).Decode(&message) == nil {
			got <- message.Attachments[0].Title
		}
	}))
	t.Cleanup(slack.Close)
	dir, address := t.TempDir(), "127.0.0.1:9093"
	config := fmt.Sprintf(`{route: {receiver: slack, group_by: ["..."]}, receivers: [{name: slack, slack_configs: [{api_url: %q, channel: dns}]}]}`, slack.URL)
	testkit.Equal(t, "error", nil, os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600))
	start(t, "prometheus-alertmanager", "--config.file="+dir+"/config", "--storage.path="+dir, "--web.listen-address="+address, "--cluster.listen-address=")
	return address, got
}

func TestEachFaultPagesOnceAndStaysInThePast(t *testing.T) {
	installHub(t, "with-hub")
	shop, bank := newNamespace(t, "shop"), newNamespace(t, "bank")
	load := func(name, node, names string) string {
		return controller("Deployment", name, "", podSpec(node, "exec client crowd 3 3600 "+names, impatient))
	}
	shop.apply(service("cart", "cart", ""), load("east", "node1", "cart e%d.cdn.example.com."), load("west", "node2", "cart w%d.cdn.example.com."))
	bank.apply(load("ledger", "node1", "cart.shop"), load("teller", "node2", "cart.shop"))
	shop.await("deploy/east", "deploy/west")
	bank.await("deploy/ledger", "deploy/teller")
	alertmanager, titles := startAlertmanager(t)
	runPrometheus(t, "prometheus", prometheusConfig(t, "15s", alertmanager, hubAddress(t)+":19053"))
	replica := replicas(t)["node2"]

	type past struct {
		period  []string
		verdict string
	}
	var pasts []past
	verdictOf := func(period []string) string { return strings.Join(getReport(t, period...).Verdict.Lines, "\n") }
	for _, c := range []struct {
		name  string
		stage func(*testing.T)
		words []string
	}{
		{"a dead upstream", func(t *testing.T) { atUpstream(t, "filter hook input", "th dport 53 drop") },
			[]string{"DnsprobeUpstreamFailing", "DNS is failing at the upstream: the upstream " + upstream + " fails.", "shop/deployment/east", "Run: dnsprobe report -A"}},
		{"a blocked namespace", func(t *testing.T) {
			for app, node := range map[string]string{"ledger": "node1", "teller": "node2"} {
				drop(t, node, "ip saddr "+bank.pod(app, ".status.podIP")+toDNS, "forward")
			}
		}, []string{"DnsprobeLookupsFailing", "the namespace bank cannot reach 10.96.0.10", "NetworkPolicy", "Run: dnsprobe report -n bank"}},
		{"a silent replica", func(t *testing.T) { drop(t, "node2", "ip daddr "+replica+toDNS, "forward") },
			[]string{"DnsprobeServerSilent", replica + " (coredns-", "does not answer"}},
	} {
		var period []string
		t.Run(c.name, func(t *testing.T) {
			began := time.Now()
			c.stage(t)
			select {
			case title := <-titles:
				t.Logf("after %.0f s: %s", time.Since(began).Seconds(), title)
				contains(t, title, append(c.words, "[FIRING:1]", "critical", "Since "+began.UTC().Format(time.DateOnly))...)
			case <-time.After(90 * time.Second):
				t.Fatalf("no page; the hub has logged:\n%s", kubectl(t, "logs", "-n", "dnsprobe", hubPod))
			}
			period = []string{"-A", "--since", began.Truncate(10 * time.Second).Format(time.RFC3339), "--until", time.Now().Add(-20 * time.Second).Truncate(10 * time.Second).Format(time.RFC3339)}
		})
		testkit.Eventually(t, 90*time.Second, func() error {
			if open := scrape(t, hubAddress(t)+":19053").Sum("dnsprobe_hub_fault"); open > 0 {
				return fmt.Errorf("%v faults are open", open)
			}
			return nil
		})
		if period != nil {
			pasts = append(pasts, past{period, verdictOf(period)})
			contains(t, pasts[len(pasts)-1].verdict, "DNS is failing", c.words[1], "with nothing missed")
		}
	}
	select {
	case title := <-titles:
		t.Errorf("one more page: %s", title)
	default:
	}
	testkit.Equal(t, "the alerts that there have been", 3, len(testkit.Must(promQL(t, `count_over_time(ALERTS{alertstate="firing"}[1h])`))))
	log := kubectl(t, "logs", "-n", "dnsprobe", hubPod)
	testkit.Equal(t, "faults in the log", 6, strings.Count(log, `"severity":"critical"`))
	contains(t, bank.kubectl("describe", "deploy/ledger"), "DNSFindingOpened", "cannot reach 10.96.0.10", "DNSFindingClosed")

	// Everything restarts at once. Then the victims go, and a node.
	deleteOurPods(t, "-l", "app.kubernetes.io/name")
	awaitHub(t)
	for _, ns := range []namespace{shop, bank} {
		ns.kubectl("delete", "deployments", "--all", "--cascade=foreground")
	}
	removeNode(t, "node2")
	for _, p := range pasts {
		testkit.Equal(t, "the verdict", p.verdict, verdictOf(p.period))
	}
	contains(t, verdictOf(append([]string{"-n", "bank", "deploy/teller"}, pasts[1].period[1:]...)), "cannot reach 10.96.0.10")
	contains(t, run(t, "", binary, "callers", "svc/cart", "-n", "shop"), "resolved for 4 workloads")
	contains(t, run(t, "", binary, "trace", "-n", "bank", "deploy/teller", "--since=7d", "--failed", "--brief"), "cart.shop")
	contains(t, run(t, "", append([]string{binary, "trace", "--failed", "-n", "bank", "deploy/teller"}, pasts[1].period[1:]...)...), "DNS is failing", "cannot reach 10.96.0.10")
	testkit.Equal(t, "the node's own report has lookups", true, getReport(t, "node/node2", "--since=7d").Totals.Lookups > 0)
}
