//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

func allFindings(r *report.Report) []finding.Finding {
	all := slices.Clone(r.Findings)
	for _, w := range r.Workloads {
		all = append(all, w.Findings...)
	}
	return all
}

func TestEachFaultHasItsOwnWindow(t *testing.T) {
	install(t)
	ns := newNamespace(t, "night")
	for _, name := range []string{"web", "locked"} {
		ns.apply(controller("Deployment", name, "", podSpec("node1", "client steady 5 1000 example.com.", impatient)))
	}
	ns.await("deploy/web", "deploy/locked")
	// phase lets twenty seconds pass. They end where one of the agents' buckets does.
	phase := func() (window []string) {
		since := time.Now().Truncate(10 * time.Second)
		until := since.Add(20 * time.Second)
		time.Sleep(time.Until(until))
		return []string{"-A", "--since", since.Format(time.RFC3339), "--until", until.Format(time.RFC3339)}
	}
	phase()

	replica := replicas(t)["node2"]
	restore := drop(t, "node2", "ip daddr "+replica+toDNS, "forward")
	fault := phase()
	restore()
	time.Sleep(10 * time.Second)
	recovery := phase()
	drop(t, "node1", "ip saddr "+ns.pod("locked", ".status.podIP")+toDNS, "forward")
	second := phase()

	onlyFinding(t, allFindings(getReport(t, fault...)), "server-silent", replica)
	testkit.Equal(t, "findings in the recovery", nil, testkit.Serious(allFindings(getReport(t, recovery...))))
	onlyFinding(t, allFindings(getReport(t, second...)), "dns-blocked", "locked-")

	now := getReport(t, "-A")
	onlyFinding(t, allFindings(now), "dns-blocked", "locked-")
	testkit.Equal(t, "the first fault", "1 "+replica+" false", fmt.Sprint(len(now.Findings), " ", now.Findings[0].Server, " ", now.Findings[0].Active))
	testkit.Equal(t, "its metric", 0, scrapeAgents(t).Sum("dnsprobe_finding", "id", "server-silent"))
}

func TestARunByHandIsTheCronJobs(t *testing.T) {
	install(t)
	ns := newNamespace(t, "nightly")
	ns.apply(fmt.Sprintf(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: backup}, spec: {schedule: "0 0 1 1 *", jobTemplate: {spec: {template: {spec: %s}}}}}`,
		podSpec("node2", script(glibc, 2, "api.example.com"), runOnce)))
	trace := start(t, binary, "trace", "-n", ns.name, "cronjob/backup", "-o", "json")
	trace.await("Waiting for", 1)
	ns.kubectl("create", "job", "by-hand", "--from", "cronjob/backup")
	trace.await("api.example.com\",\"spellings", 2)
	trace.interrupt()
	contains(t, trace.stdout.String(), `"client":"10.244.2.`)
}
