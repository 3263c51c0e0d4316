//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

// fleetNames are what the members of a fleet ask for, in turn. The last needs a higher ndots than the others.
var fleetNames = []string{"db", "api.example.com", "wiki", "db.fleet", "www.example.com", "v1.cdn.example.com", "db.fleet.svc"}

// A fleet is twenty Deployments in a kustomization, whose overlay has the namespace. Each pod makes the same lookups when it starts, and logs them.
type fleet struct {
	namespace
	dir string
}

const fleetSize, fleetRounds = 20, 3

func newFleet(t *testing.T) fleet {
	f, base := fleet{newNamespace(t, "fleet"), t.TempDir()}, []string{}
	f.apply(service("db", "db", ""))
	for i := range fleetSize {
		// Only getent prints the address, by which the log says whether the name led outside.
		names, resolver, options := fleetNames[i%2:3+i%5], []string{glibc, musl, golang}[i%3], []string{"", impatient}[i%2]
		if resolver != glibc {
			resolver = "quietly " + resolver
		}
		script := fmt.Sprintf(`trap "exit 0" TERM; quietly() { "$@" && %s "$n"; }; until [ -e /tmp/go ]; do sleep 1; done; `+
			`for i in $(seq %d); do for n in %s; do echo "$n" $(%s "$n" | head -1); done; done; echo done; sleep 100000 & wait`, glibc, fleetRounds, strings.Join(names, " "), resolver)
		spec := podSpec(fmt.Sprint("node", 1+i%2), script, options)
		base = append(base, strings.Replace(controller("Deployment", fmt.Sprint("app", i), "strategy: {type: Recreate},", spec), "metadata: {name", fmt.Sprintf("metadata: {labels: {team: t%d}, name", i%2), 1))
	}
	f.write("base/all.yaml", strings.Join(base, "\n---\n"))
	f.write("base/kustomization.yaml", "resources: [all.yaml]")
	f.write("kustomization.yaml", "{namespace: fleet, resources: [base]}")
	return f
}

func (f fleet) write(name, content string) string {
	path := filepath.Join(f.dir, name)
	testkit.Must(0, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Must(0, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// rollOut applies the overlay, starts the agents afresh, and has each pod make its lookups. It returns their logs, by Deployment.
func (f fleet) rollOut() map[string]string {
	kubectl(f, "apply", "-k", f.dir)
	for i := range fleetSize {
		f.await(fmt.Sprint("deploy/app", i))
	}
	install(f)
	pods, logs, lookups := strings.Fields(f.kubectl("get", "pods", "-o", "name")), map[string]string{}, 0
	for _, pod := range pods {
		f.kubectl("exec", pod, "--", "touch", "/tmp/go")
	}
	for _, pod := range pods {
		app := strings.Split(strings.TrimPrefix(pod, "pod/"), "-")[0]
		testkit.Eventually(f, time.Minute, func() error {
			var ended bool
			if logs[app], ended = strings.CutSuffix(f.kubectl("logs", pod), "done"); !ended {
				return fmt.Errorf("%s has logged %q", pod, logs[app])
			}
			return nil
		})
		lookups += strings.Count(logs[app], "\n") * callsEach(app)
	}
	testkit.Eventually(f, time.Minute, func() error {
		if got := getReport(f, "-n", f.name).Totals.Lookups; got != uint64(lookups) {
			return fmt.Errorf("%d of %d lookups", got, lookups)
		}
		return nil
	})
	return logs
}

// callsEach is two where getent follows a client that prints nothing.
func callsEach(app string) int {
	return min(2, 1+testkit.Must(strconv.Atoi(strings.TrimPrefix(app, "app")))%3)
}

func TestAFleetIsPatchedThroughGit(t *testing.T) {
	f := newFleet(t)
	ask := func(args ...string) string {
		return run(t, "", slices.Concat([]string{binary}, args, []string{"-n", f.name})...)
	}
	logs := f.rollOut()
	baseline := f.write("before.json", ask("report", "-o", "json"))
	testkit.Equal(t, "owners", 2, len(getReport(t, "-n", f.name, "--owner-label", "team").Owners))

	logged, listed := map[string]int{}, map[string]int{}
	for app, log := range logs {
		for line := range strings.Lines(log) {
			if words := strings.Fields(line); !strings.HasPrefix(words[1], "10.96.") {
				logged[app+" "+words[0]] += callsEach(app)
			}
		}
	}
	var outside report.Inventory
	testkit.Must(0, json.Unmarshal([]byte(ask("names", "--outside", "-o", "json")), &outside))
	for _, e := range outside.Names {
		listed[e.Workload.Name+" "+strings.Join(e.Spellings, " ")] = int(e.Lookups)
	}
	testkit.Equal(t, "outside names", logged, listed)
	contains(t, ask("names", "deploy/app0"), "wiki.corp.test", "written wiki", "db.fleet.svc."+domain)

	component := ask("report", "--patch", "-o", "kustomize", anyObservation)
	f.write("dns/kustomization.yaml", component)
	f.write("kustomization.yaml", "{namespace: fleet, resources: [base], components: [dns]}")
	for app, log := range f.rollOut() {
		testkit.Equal(t, "the names and addresses in the log of "+app, logs[app], log)
	}
	options := f.kubectl("get", "deploy", "-o", "jsonpath={..dnsConfig.options[*].name}")
	testkit.Equal(t, "ndots and timeouts", []int{fleetSize, fleetSize / 2}, []int{strings.Count(options, "ndots"), strings.Count(options, "timeout")})

	after := getReport(t, "-n", f.name, "--baseline", baseline, "--fail-on", "warning")
	total := after.Comparison.Total
	t.Logf("%+v, with the forecast %+v", total, total.Forecast)
	if math.Abs(total.Forecast.QueriesPerSecond/total.After.QueriesPerSecond-1) > 0.05 {
		t.Error("the forecast is off by more than 5%")
	}
	for _, w := range after.Workloads {
		testkit.Equal(t, "failures of "+w.Name, 0, w.Failing())
	}
	testkit.Equal(t, "the second run", component, ask("report", "--patch", "-o", "kustomize", anyObservation))

	// One that has no pod keeps its patch, and one that Helm takes over loses it.
	f.kubectl("scale", "deploy/app0", "--replicas=0")
	install(t)
	testkit.Equal(t, "with no lookups seen", component, ask("report", "--patch", "-o", "kustomize"))
	f.kubectl("annotate", "deploy/app1", "meta.helm.sh/release-name=shop")
	testkit.Equal(t, "patches beside Helm", fleetSize-1, strings.Count(ask("report", "--patch", "-o", "kustomize"), "target:"))
}
