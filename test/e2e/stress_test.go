//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/hub/history"
	"github.com/dnsprobe/dnsprobe/internal/report"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/testkit/screen"
)

var stressFor = flag.Duration("stress", 0, "run BenchmarkStress for so long")

// In each round, every steady client makes so many lookups a second of a name that is the round's own, and so does each pod of a new Job for a tenth of the time.
const roundSeconds, steadyRate, jobPods = 50, 4, 2

// The patterns of the components' command lines. The lab has its own list of processes.
var components = []struct{ name, pattern string }{
	{"node1's agent", `^/dnsprobe agent --listen=\[` + nodes["node1"]}, {"the hub", "^/dnsprobe-hub"},
	{"the gateway", "^/dnsprobe-gateway"}, {"node2's agent", `^/dnsprobe agent --listen=\[` + nodes["node2"]},
}

// A round is a time, and what its clients made of it.
type round struct {
	name       string
	start, end time.Time
	// made holds the lookups of each workload.
	made map[string]uint64
}

type stress struct {
	namespace
	abuse  namespace
	rounds []*round
	// memory holds each component's working set after each round, and disk the size of the hub's history.
	memory map[string][]float64
	disk   []float64
}

// BenchmarkStress runs all components under churn and floods, with both live views open. For the first half it kills each in turn.
// Then it leaves them alone, to see their memory level off, and at last it overflows every cap.
func BenchmarkStress(b *testing.B) {
	if *stressFor == 0 {
		b.Skip("make stress runs it")
	}
	requestCPUForDNS(b)
	installHub(b, "../test/e2e/testdata/stress")
	useGateway(b)
	s := &stress{namespace: newNamespace(b, "stress"), abuse: newNamespace(b, "abuse"), memory: map[string][]float64{}}
	s.apply(deployment("east", "node1"), deployment("west", "node2"))
	s.abuse.apply(controller("Deployment", "sink", "", podSpec("node1", "client serve")), pod("flood", podSpec("node2", "exec sleep 434343")),
		`{apiVersion: v1, kind: Service, metadata: {name: sink}, spec: {clusterIP: 10.96.0.53, selector: {app: sink}, ports: [{port: 53, protocol: UDP}]}}`)
	s.await("deploy/east", "deploy/west")
	s.abuse.await("deploy/sink")
	runPrometheus(b, "prometheus", prometheusConfig(b, "15s", "", hubAddress(b)+":19053"))
	developer, _ := s.developer()
	browser, _ := openUI(b, "-A")
	top := screen.Start(b, exec.CommandContext(b.Context(), binary, "top", "-n", s.name, developer))

	for began := time.Now(); time.Since(began) < *stressFor; {
		s.play(time.Since(began) < *stressFor/2)
	}
	time.Sleep(15 * time.Second) // for the last lookups to end, and be pushed
	s.checkCounts(b)
	s.checkAlerts()
	s.checkLevels(b)
	browser.Await("main", "stress/deployment/east")
	top.Await("deployment/east", "live\n")
	s.overflow()
	b.ReportMetric(0, "ns/op")
}

// play runs a round. Every third has a flood, and while killing is set, every other ends a component.
func (s *stress) play(killing bool) {
	i := len(s.rounds)
	r := &round{name: fmt.Sprintf("r%d.cdn.example.com", i), start: time.Now(), made: map[string]uint64{}}
	s.rounds = append(s.rounds, r)
	var clients sync.WaitGroup
	exec := func(ns namespace, target string, command ...string) {
		clients.Go(func() {
			if _, said, err := try("", append([]string{"kubectl", "exec", "-n", ns.name, target, "--", "client"}, command...)...); err != nil {
				s.Errorf("%s: %v: %s", target, err, said)
			}
		})
	}
	for _, name := range []string{"east", "west"} {
		r.made[name] = steadyRate * roundSeconds
		exec(s.namespace, "deploy/"+name, "steady", strconv.Itoa(steadyRate), strconv.Itoa(roundSeconds), r.name)
	}
	job := fmt.Sprint("job", i)
	r.made[job] = jobPods * steadyRate * roundSeconds / 10
	s.apply(fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {completions: %d, parallelism: %[2]d, ttlSecondsAfterFinished: 60, template: {spec: %s}}}`,
		job, jobPods, podSpec(fmt.Sprint("node", 1+i%2), fmt.Sprintf("client steady %d %d %s", steadyRate, roundSeconds/10, r.name), runOnce)))
	if i%3 == 2 {
		exec(s.abuse, "flood", "flood", "10.96.0.53:53", "5000", "20")
	}
	if killing && i%2 == 1 {
		time.Sleep(20 * time.Second)
		victim := components[i/2%len(components)]
		run(s, "", append([]string{"kill", "-KILL"}, strings.Fields(run(s, "", "pgrep", "-f", victim.pattern))...)...)
		s.Logf("%s: killed %s", time.Now().Format(time.TimeOnly), victim.name)
	}
	clients.Wait()
	s.kubectl("wait", "--for=condition=Complete", "job/"+job, "--timeout=2m")
	r.end = time.Now()
	if !killing {
		s.measure()
	}
}

func (s *stress) measure() {
	for _, c := range components {
		if pid, _, err := try("", "pgrep", "-nf", c.pattern); err == nil {
			s.memory[c.name] = append(s.memory[c.name], charged(s, strings.TrimSpace(pid)))
		}
	}
	if samples, err := promQL(s, "dnsprobe_hub_history_bytes"); err == nil {
		s.disk = append(s.disk, samples[0].Value/(1<<20))
	}
}

// checkCounts allows a lookup to be missing only where a report on its round states a hole for its workload.
func (s *stress) checkCounts(b *testing.B) {
	counted := map[string]uint64{}
	for _, w := range getReport(s, "-n", s.name).Workloads {
		for _, n := range w.Names {
			counted[w.Name+" "+n.Name] += n.Lookups
		}
	}
	var made, missing uint64
	for _, r := range s.rounds {
		for name, want := range r.made {
			got := counted[name+" "+r.name]
			if made += want; got == want {
				continue
			}
			then := getReport(s, "-n", s.name, "--since", r.start.Format(time.RFC3339), "--until", r.end.Add(time.Second).Format(time.RFC3339))
			i := slices.IndexFunc(then.Workloads, func(w report.Workload) bool { return w.Name == name })
			s.Logf("%s of %s: %d of %d, with the blind spots %q", r.name, name, got, want, then.BlindSpots)
			if missing += want - min(want, got); got > want || len(then.BlindSpots) == 0 || i >= 0 && then.Workloads[i].Coverage.Complete {
				s.Error("that is not covered by a hole")
			}
		}
	}
	b.ReportMetric(float64(made), "lookups")
	b.ReportMetric(float64(missing), "in-holes")
}

// checkAlerts allows those about waste, and those whose only victim is the flood, which its own server may well lose. No component stays away for long enough to have one.
func (s *stress) checkAlerts() {
	fired, _ := promQL(s, `count_over_time(ALERTS{alertstate="firing"}[2h])`)
	for _, alert := range fired {
		s.Logf("alert: %v", alert.Labels)
		if alert.Labels["alertname"] != "DnsprobeSustainedWaste" && !strings.HasSuffix(alert.Labels["victims"], " for abuse/pod/flood.") {
			s.Error("that is false")
		}
	}
	kit.Equal(s, "Prometheus has the hub's verdict", true, len(kit.Must(promQL(s, `max_over_time(dnsprobe_hub_verdict{status="healthy"}[2h]) == 1`))) > 0)
}

// checkLevels compares the highest samples of the last third of the time without kills, and of the rest.
func (s *stress) checkLevels(b *testing.B) {
	for name, samples := range s.memory {
		third := max(1, len(samples)/3)
		earlier, later := slices.Max(samples[:len(samples)-third]), slices.Max(samples[len(samples)-third:])
		s.Logf("%s, in MiB: %.0f", name, samples)
		if later > 1.15*earlier+2 {
			s.Errorf("%s has grown from %.0f to %.0f MiB", name, earlier, later)
		}
	}
	s.Logf("the history, in MiB: %.1f", s.disk)
	b.ReportMetric(slices.Max(s.disk), "history-MiB")
	kit.Equal(s, "the history is within its room", true, slices.Max(s.disk) <= float64(history.RoomOn(16<<20)>>20))
}
