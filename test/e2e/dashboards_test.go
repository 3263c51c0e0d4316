//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

const prometheusAddress = "127.0.0.1:9090"

// startPrometheus has it scrape the agents, and some more addresses.
func startPrometheus(t *testing.T, more ...string) {
	t.Helper()
	runPrometheus(t, "prometheus", prometheusConfig(t, "1s", "", more...))
}

func prometheusConfig(t testing.TB, interval, alertmanager string, more ...string) string {
	t.Helper()
	targets := testkit.Must(json.Marshal(append(more, nodes["node1"]+":19053", nodes["node2"]+":19053")))
	return fmt.Sprintf(`{global: {scrape_interval: %s, evaluation_interval: %[1]s}, rule_files: [%q], alerting: {alertmanagers: [{static_configs: [{targets: [%s]}]}]},
  scrape_configs: [{job_name: any-name, authorization: {credentials: %q}, static_configs: [{targets: %s}]}]}`,
		interval, testkit.Must(filepath.Abs("dashboards/rules.yaml")), alertmanager, scrapeToken(t), targets)
}

func runPrometheus(t testing.TB, program, config string) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	start(t, program, "--config.file="+dir+"/config", "--storage.tsdb.path="+dir+"/data", "--web.listen-address="+prometheusAddress)
}

// promQL evaluates an expression, and returns its series without their name.
func promQL(t testing.TB, expr string) (samples testkit.Samples, err error) {
	body, err := testkit.Get(t.Context(), nil, "http://"+prometheusAddress+"/api/v1/query?query="+url.QueryEscape(expr))
	if err != nil {
		return nil, err
	}
	var response struct {
		Data struct {
			Result []struct {
				Metric map[string]string
				Value  [2]any
			}
		}
	}
	if err := json.Unmarshal(body, &response); err != nil {
		return nil, err
	}
	for _, series := range response.Data.Result {
		value, err := strconv.ParseFloat(fmt.Sprint(series.Value[1]), 64)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			return nil, fmt.Errorf("%s gives %v", expr, series.Value[1])
		}
		samples = append(samples, testkit.Sample{Labels: series.Metric, Value: value})
	}
	if len(samples) == 0 {
		return nil, fmt.Errorf("no data from %s", expr)
	}
	return samples, nil
}

func TestDashboards(t *testing.T) {
	installHub(t, "with-hub")
	ns := newNamespace(t, "graphs")
	ns.apply(deployment("wasteful", "node2"), deployment("healthy", "node2"), deployment("broken", "node2"), deployment("unlucky", "node2", impatient))
	ns.await("deploy/wasteful", "deploy/healthy", "deploy/broken", "deploy/unlucky")
	// A server's series begin with its first query, and rate() sees only what comes after their first scrape.
	// An upstream's need a name before that and one after it which no earlier test has left in CoreDNS's cache.
	ns.lookUp("deploy/healthy", glibc, 20, "before-scrape.cdn.example.com.")
	startPrometheus(t, hubAddress(t)+":19053")
	query := func(expr string) (samples testkit.Samples) {
		t.Helper()
		testkit.Eventually(t, 30*time.Second, func() (err error) { samples, err = promQL(t, expr); return err })
		return samples
	}
	query(`count(count_over_time(up[1m]) >= 3 and up == 1) == 3`)

	ns.lookUp("deploy/wasteful", glibc, 20, "api.example.com")
	ns.lookUp("deploy/healthy", glibc, 20, "after-scrape.cdn.example.com.")
	ns.lookUp("deploy/broken", glibc, 10, "typo.example.com")
	drop(t, "node1", "ip daddr "+replicas(t)["node1"]+toDNS, "forward")
	start(t, "kubectl", "exec", "-n", ns.name, "deploy/unlucky", "--", "client", "crowd", "2", "100", "example.com.")
	testkit.Eventually(t, 90*time.Second, func() error { _, err := promQL(t, `ALERTS{severity="critical"}`); return err })

	// fill does what Grafana does with its variables.
	fill := func(expr, workload string) string {
		return strings.NewReplacer("$__rate_interval", "1m", "$__range", "5m", "$namespace", ".*", "$kind", ".*", "$workload", workload, "$node", ".*").Replace(expr)
	}
	panels, evaluated := map[string]string{}, 0
	for _, board := range testkit.Dashboards(t, "dashboards") {
		for _, v := range board.Templating.List {
			if parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(v.Query); parts != nil {
				if query(fill(parts[1], ".*"))[0].Labels[parts[2]] == "" {
					t.Errorf("the variable %s has no values", v.Name)
				}
				evaluated++
			} else if v.Type != "datasource" {
				t.Errorf("cannot evaluate the variable %s", v.Name)
			}
		}
		for _, p := range board.Panels {
			panels[p.Title] = p.Targets[0].Expr
			for _, target := range p.Targets {
				query(fill(target.Expr, ".*"))
				query(fill(strings.ReplaceAll(target.Expr, ":dnsprobe_", ":not_installed_"), ".*"))
				evaluated++
			}
		}
	}
	t.Logf("%d queries have data", evaluated)

	// increase() extrapolates to the ends of its range, so counts are near and ratios exact.
	for _, c := range []struct {
		panel, workload string
		labels          []string
		want, tolerance float64
	}{
		{"Amplification", "wasteful", nil, 5, 1e-9},
		{"Amplification", "healthy", nil, 1, 1e-9},
		{"Wasted share", "wasteful", nil, 0.8, 1e-9},
		{"Failing lookups", "wasteful", nil, 0, 0},
		{"Failing lookups", "broken", nil, 1, 1e-9},
		{"Lookups", "wasteful", nil, 20, 3},
		{"Workloads by wasted queries", ".*", []string{"workload", "wasteful"}, 160, 24},
		{"Failing names", ".*", []string{"name", "typo.example.com"}, 100, 20},
		{"Findings", ".*", []string{"workload", "wasteful", "id", "search-amplification"}, 1, 0},
		{"Findings", ".*", []string{"workload", "healthy", "severity", "warning"}, 0, 0},
	} {
		if got := query(fill(panels[c.panel], c.workload)).Sum("", c.labels...); math.Abs(got-c.want) > c.tolerance {
			t.Errorf("%s of %s %v is %v, want %v", c.panel, c.workload, c.labels, got, c.want)
		}
	}
	command := query(fill(panels["What to run next"], "wasteful"))[0].Labels["report"]
	contains(t, run(t, "", "sh", "-c", "bin/"+command), "search-amplification")

	query(`abs(workload:dnsprobe_amplification:ratio_rate5m{workload="wasteful"} - 5) < 1e-9`)
	for _, address := range []string{nodes["node2"], hubAddress(t)} {
		run(t, string(testkit.Must(testkit.Get(t.Context(), nil, "http://"+address+":19053/metrics"))), "promtool", "check", "metrics")
	}
}

// Debian's Prometheus cannot discover pods, so this uses the one from hack/install-tools.
func TestScrapeConfiguration(t *testing.T) {
	installHub(t, "with-hub")
	token := filepath.Join(t.TempDir(), "token")
	testkit.Equal(t, "error", nil, os.WriteFile(token, []byte(scrapeToken(t)), 0o600))
	ns := newNamespace(t, "scraped")
	ns.apply(deployment("web", "node1"))
	ns.await("deploy/web")
	ns.lookUp("deploy/web", glibc, 5, "gone.example.com")
	fromOutside := strings.NewReplacer("/etc/prometheus/dnsprobe/token", token, "role: pod", "role: pod\n        kubeconfig_file: "+os.Getenv("KUBECONFIG"), "30s", "1s\n    scrape_timeout: 1s")
	runPrometheus(t, os.Getenv("DNSPROBE_TOOLS")+"/bin/prometheus", fromOutside.Replace(string(testkit.Must(os.ReadFile("deploy/prometheus/scrape.yaml")))))
	testkit.Eventually(t, time.Minute, func() error {
		if agents, err := promQL(t, `dnsprobe_build_info and on (instance) up == 1 and on () dnsprobe_hotspot_nxdomain_total{name="gone.example.com"}`); len(agents) != len(nodes) {
			return fmt.Errorf("agents: %v, %w", agents, err)
		}
		return nil
	})
	testkit.Eventually(t, time.Minute, func() error { _, err := promQL(t, "dnsprobe_hub_verdict"); return err })
	testkit.Equal(t, "targets", len(nodes)+1, len(testkit.Must(promQL(t, "up"))))
}
