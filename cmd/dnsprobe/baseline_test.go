package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/dnsprobe/dnsprobe/internal/report"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

func saved(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	kit.Equal(t, "error", nil, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// A rollout is what a Deployment on musl does for a minute, beside a neighbour.
type rollout struct {
	ndots int
	// often is looked up so many times, and rare once.
	often, rare []string
	times       int
	zone        map[string]kit.Reply
}

func firstRollout() rollout {
	return rollout{5, []string{"api.example.com", "db.shop.svc.cozy.local"}, []string{"db.prod.svc"}, 30, map[string]kit.Reply{
		"*.example.com": kit.Found, "db.shop.svc.cozy.local": kit.Found, "db.prod.svc.cozy.local": kit.Found,
	}}
}

// flags returns those that read its recording. Each rollout has its own ReplicaSet.
func (r rollout) flags(t *testing.T) string {
	node := kit.NewNode(1, kit.Zone(r.zone))
	pod, neighbour := node.Pod("10.244.0.5", "shop", kit.Musl), node.Pod("10.244.0.6", "shop", kit.Glibc)
	pod.Ndots = r.ndots
	for i := range r.times {
		pod.Now = time.Duration(i) * time.Minute / time.Duration(r.times)
		for _, name := range r.often {
			pod.Lookup(name)
		}
	}
	for _, name := range r.rare {
		pod.Lookup(name)
	}
	neighbour.Lookup("db")
	neighbour.Now = time.Minute
	neighbour.Lookup("db")
	return written(t, node) + " --objects " + saved(t, fmt.Sprintf(`
- {kind: Pod, metadata: {name: neighbour, namespace: shop}, status: {podIP: 10.244.0.6}}
- {kind: Pod, status: {podIP: 10.244.0.5}, spec: {dnsConfig: {options: [{name: ndots, value: "%[1]d"}]}}, metadata: {name: web-%[1]d-x, namespace: shop,
   labels: {pod-template-hash: "%[1]d"}, ownerReferences: [{kind: ReplicaSet, name: web-%[1]d, controller: true}]}}`, r.ndots))
}

func statusOf(err error) int {
	if _, failed := errors.AsType[*report.GateError](err); failed {
		return 2
	} else if err != nil {
		return 1
	}
	return 0
}

func TestComparisonsAndTheirGates(t *testing.T) {
	baseline := " --baseline " + saved(t, kit.Must(execute(t, "report -o json "+firstRollout().flags(t))))
	for name, c := range map[string]struct {
		change func(*rollout)
		status int
		// failing and warning are what the comparison holds.
		failing, warning string
	}{
		"nothing":                 {change: func(*rollout) {}},
		"a safe ndots":            {change: func(r *rollout) { r.ndots = 3 }},
		"more traffic":            {change: func(r *rollout) { r.times = 90 }},
		"a rare name not asked":   {change: func(r *rollout) { r.rare = nil }},
		"a name gets a dot":       {change: func(r *rollout) { r.often = []string{"api.example.com.", "db"} }},
		"a bad ndots":             {func(r *rollout) { r.ndots = 2 }, 2, "db.prod.svc", ""},
		"beside another spelling": {func(r *rollout) { r.ndots, r.often = 2, append(r.often, "db.prod") }, 2, "db.prod.svc", ""},
		"a Service is deleted":    {func(r *rollout) { delete(r.zone, "db.prod.svc.cozy.local") }, 2, "db.prod.svc", ""},
		"less traffic":            {func(r *rollout) { r.times = 6 }, 0, "", "fell from 1.02 to 0.22 a second"},
		"a name not asked":        {func(r *rollout) { r.often = r.often[1:] }, 0, "", "no longer asks for api.example.com"},
		"silence":                 {func(r *rollout) { r.often, r.rare = nil, nil }, 1, "", "web makes no lookups any more"},
	} {
		t.Run(name, func(t *testing.T) {
			r := firstRollout()
			c.change(&r)
			flags := r.flags(t) + baseline
			comparison := reportOf(t, flags).Comparison
			var failing []string
			for _, n := range comparison.NewlyFailing {
				failing = append(failing, n.Name)
			}
			kit.Equal(t, "newly failing", c.failing, strings.Join(failing, " "))
			if warnings := strings.Join(comparison.Warnings, "; "); (warnings == "") != (c.warning == "") || !strings.Contains(warnings, c.warning) {
				t.Errorf("warnings: %q, want %q", warnings, c.warning)
			}
			for _, format := range []string{"text", "markdown", "html", "text --redact"} {
				text, err := execute(t, "report --fail-on warning -o "+format+" "+flags)
				kit.Equal(t, fmt.Sprint("status after ", err), c.status, statusOf(err))
				kit.Equal(t, format+" has the table", true, strings.Contains(text, "Since the baseline"))
				kit.Equal(t, format+" has real names", !strings.HasSuffix(format, "redact"), strings.Contains(text, "shop"))
				kit.Equal(t, "a real name in the error", false, strings.HasSuffix(format, "redact") && strings.Contains(fmt.Sprint(err), "shop"))
				kit.Equal(t, format+" has the finding", c.failing != "", strings.Contains(text, "name-newly-failing"))
			}
		})
	}
}

func TestTheOddTimeoutIsNoNewFailure(t *testing.T) {
	record := func(lost int) string {
		node := kit.NewNode(1, kit.Zone(map[string]kit.Reply{"example.com": kit.Found}))
		pod := node.Pod("10.244.0.5", "shop", kit.Glibc).Repeat(50, "example.com.")
		node.Answer = func(kit.Question) kit.Reply { return kit.ServFail }
		pod.Repeat(lost, "example.com.")
		return written(t, node)
	}
	baseline := " --baseline " + saved(t, kit.Must(execute(t, "report -o json "+record(0))))
	kit.Equal(t, "with one of 51", 0, len(reportOf(t, record(1)+baseline).Comparison.NewlyFailing))
	kit.Equal(t, "with 20 of 70", 1, len(reportOf(t, record(20)+baseline).Comparison.NewlyFailing))
}

func TestTheGateSeesBeyondTheNamesThatAreShown(t *testing.T) {
	record := func(times ...int) string {
		node := kit.NewNode(1, kit.Zone(nil))
		pod := node.Pod("10.244.0.5", "shop", kit.Glibc)
		for i, n := range times {
			pod.Repeat(n, fmt.Sprintf("gone%d.example.com.", i))
		}
		return written(t, node)
	}
	gate := "report --fail-on warning --baseline " + saved(t, kit.Must(execute(t, "report -o json "+record(40, 30, 20, 10)))) + " "
	_, err := execute(t, gate+record(10, 20, 30, 40))
	kit.Equal(t, "when old failures change their order", nil, err)
	_, err = execute(t, gate+record(40, 30, 20, 10, 8))
	kit.Equal(t, "with a rarer new one", "the gate fails on name-not-found (10.244.0.5 gone4.example.com)", fmt.Sprint(err))
}

func TestAWorkloadThatWasLongGoneIsNotMissed(t *testing.T) {
	r := firstRollout()
	before := reportOf(t, r.flags(t))
	for i, w := range before.Workloads {
		before.Workloads[i].LastSeen = report.Time(time.Time(w.LastSeen).Add(-time.Hour))
	}
	r.often, r.rare = nil, nil
	_, err := execute(t, "report --fail-on warning --baseline "+saved(t, string(kit.Must(json.Marshal(before))))+" "+r.flags(t))
	kit.Equal(t, "error", nil, err)
}

func TestABaselineFromTheFirstRelease(t *testing.T) {
	t.Chdir(root)
	v1 := string(kit.Must(os.ReadFile("cmd/dnsprobe/testdata/released/report-v1.json")))
	fromPowerShell := kit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(v1, "\n", "\r\n")))
	for _, content := range []string{v1, "\ufeff" + v1 + "\n\n", fromPowerShell} {
		c := reportOf(t, "--fail-on warning --baseline "+saved(t, content)+" "+example).Comparison
		kit.Equal(t, "workloads", 9, len(c.Workloads))
		for _, shift := range c.Workloads {
			kit.Equal(t, "queries a lookup", shift.Before.QueriesPerLookup, shift.After.QueriesPerLookup)
		}
		kit.Equal(t, "gone", nil, c.Findings.Gone)
		kit.Equal(t, "warnings", nil, c.Warnings)
	}
	c := reportOf(t, "-n kafka --baseline "+saved(t, v1)+" "+example).Comparison
	kit.Equal(t, "workloads in a narrower scope", 1, len(c.Workloads))
}

func TestABaselineFromTheSecondRelease(t *testing.T) {
	t.Chdir(root)
	c := reportOf(t, "--fail-on warning --baseline cmd/dnsprobe/testdata/released/report-v2.json "+example).Comparison
	kit.Equal(t, "workloads", 9, len(c.Workloads))
	kit.Equal(t, "new and gone", nil, append(c.Findings.New, c.Findings.Gone...))
}

func TestGatesWithoutABaseline(t *testing.T) {
	t.Chdir(root)
	for flags, want := range map[string]int{
		"CRITICAL " + recorded("outage"): 2, "warning " + recorded("two-faults"): 2, "critical " + recorded("two-faults"): 0,
		"critical " + recorded("healthy"): 0, "critical --port 5353 " + recorded("healthy"): 1,
		"critical -r examples/healthy/node1.pcap.gz": 1, "fatal " + example: 1,
	} {
		_, err := execute(t, "report --fail-on "+flags)
		kit.Equal(t, fmt.Sprint(flags, ": ", err), want, statusOf(err))
	}
}

func TestWhatIsNoBaseline(t *testing.T) {
	t.Chdir(root)
	whole := kit.Must(execute(t, "report -o json "+recorded("healthy")))
	for content, want := range map[string]string{
		"": "it is empty", whole[:900]: "cut short", whole + whole: "not >>", "DNS is healthy": "it is no report", "[1]": "it is no report",
		`{"kind": "List"}`: "JSON, but no report", `{"totals": {}, "workloads": []}`: "no lookups to compare",
	} {
		if _, err := execute(t, "report --baseline "+saved(t, content)+" "+example); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheTotalHasTheForecastBesideTheResult(t *testing.T) {
	baseline := " --baseline " + saved(t, kit.Must(execute(t, "report -o json "+firstRollout().flags(t))))
	kit.Equal(t, "with no change", nil, reportOf(t, firstRollout().flags(t)+baseline).Comparison.Total.Forecast)

	r := firstRollout()
	r.ndots, r.times = 3, 60 // the forecast is for today's traffic
	total := reportOf(t, r.flags(t)+baseline).Comparison.Total
	if math.Abs(total.Forecast.QueriesPerSecond/total.After.QueriesPerSecond-1) > 0.01 || total.After.LookupsPerSecond < 1.9*total.Before.LookupsPerSecond {
		t.Errorf("%+v, with the forecast %+v", total, total.Forecast)
	}
	r.ndots, r.times = 2, 30
	has(t, kit.Must(execute(t, "report "+r.flags(t)+baseline)), "Total     10 → 2.10 queries a second, where 2.20 were forecast; 9.7 → 2.0 for a lookup.", "db.prod.svc in shop/deployment/web.")
}
