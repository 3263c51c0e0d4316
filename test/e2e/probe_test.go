//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/transport"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

func scrape(t testing.TB, addresses ...string) (all testkit.Samples) {
	t.Helper()
	for _, address := range addresses {
		samples, err := testkit.Scrape(t.Context(), nil, "http://"+address+"/metrics")
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, samples...)
	}
	return all
}

func scrapeAgents(t testing.TB) testkit.Samples {
	t.Helper()
	return scrape(t, nodes["node1"]+":19053", nodes["node2"]+":19053")
}

// scrapeToken returns the one that the agents have made.
func scrapeToken(t testing.TB) (token string) {
	t.Helper()
	testkit.Eventually(t, time.Minute, func() (err error) {
		token, _, err = try("", "kubectl", "get", "secret", "-n", "dnsprobe", "dnsprobe-scrape-token", "-o", "go-template={{.data.token | base64decode}}")
		return err
	})
	return token
}

// scrapeNames is scrapeAgents with a token.
func scrapeNames(t testing.TB, token string) (all testkit.Samples) {
	t.Helper()
	client := &http.Client{Transport: transport.NewBearerAuthRoundTripper(token, &http.Transport{})}
	for _, address := range nodes {
		all = append(all, testkit.Must(testkit.Scrape(t.Context(), client, "http://"+address+":19053/metrics"))...)
	}
	return all
}

type counts struct{ Lookups, Queries, Wasted, NXDomain float64 }

func countsOf(s testkit.Samples, labels ...string) counts {
	return counts{
		s.Sum("dnsprobe_lookups_total", labels...), s.Sum("dnsprobe_queries_total", labels...),
		s.Sum("dnsprobe_wasted_queries_total", labels...), s.Sum("dnsprobe_nxdomain_total", labels...),
	}
}

// awaitCounts waits for the agents to show exactly these counts for the namespace's workloads, given as KIND/NAME.
func (n namespace) awaitCounts(want map[string]counts) {
	n.Helper()
	testkit.Eventually(n, 40*time.Second, func() error {
		samples, got := scrapeAgents(n), map[string]counts{}
		for ref := range want {
			kind, name, _ := strings.Cut(ref, "/")
			got[ref] = countsOf(samples, "workload_namespace", n.name, "workload_kind", kind, "workload", name)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("counts (-want +got):\n%s", diff)
		}
		return nil
	})
}

func getReport(t testing.TB, args ...string) *report.Report {
	t.Helper()
	var r report.Report
	if err := json.Unmarshal([]byte(run(t, "", append([]string{binary, "report", "-o", "json", anyObservation}, args...)...)), &r); err != nil {
		t.Fatal(err)
	}
	return &r
}

// workload returns a workload's row, once it shows so many lookups.
func (n namespace) workload(target string, lookups uint64, args ...string) (w report.Workload) {
	n.Helper()
	testkit.Eventually(n, 20*time.Second, func() error {
		r := getReport(n, append([]string{"-n", n.name, target}, args...)...)
		if len(r.Workloads) != 1 || r.Workloads[0].Lookups != lookups {
			return fmt.Errorf("want one workload with %d lookups, got %+v", lookups, r.Workloads)
		}
		if w = r.Workloads[0]; r.Capture.Unanswered > 0 {
			return fmt.Errorf("%d queries still hang", r.Capture.Unanswered)
		}
		return nil
	})
	return w
}

// onlyFinding requires exactly one finding above info, with this ID and these words.
func onlyFinding(t testing.TB, findings []finding.Finding, id finding.ID, words ...string) finding.Finding {
	t.Helper()
	serious := testkit.Serious(findings)
	if len(serious) != 1 || serious[0].ID != id {
		t.Fatalf("want only %s above info, got %+v", id, findings)
	}
	contains(t, serious[0].Evidence+"\n"+serious[0].Fix, words...)
	return serious[0]
}

// refuses requires a command to fail with one line that has these words.
func refuses(t testing.TB, args []string, words ...string) {
	t.Helper()
	stdout, stderr, err := try("", append([]string{binary}, args...)...)
	if err == nil || stdout != "" || strings.Count(stderr, "\n") != 1 {
		t.Errorf("%v: want a failure with one line, got %v, %q, %q", args, err, stdout, stderr)
	}
	contains(t, stderr, words...)
}

// A process is a command that runs beside the test.
type process struct {
	testing.TB
	cmd            *exec.Cmd
	stdout, stderr testkit.Buffer
	wait           func() error
}

func start(t testing.TB, command ...string) *process {
	t.Helper()
	p := &process{TB: t, cmd: exec.CommandContext(t.Context(), command[0], command[1:]...)}
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p.wait = sync.OnceValue(p.cmd.Wait)
	t.Cleanup(func() { _ = p.wait() })
	return p
}

// await waits until the process has written some text, to either stream, so many times.
func (p *process) await(text string, times int) {
	p.Helper()
	testkit.Eventually(p, 60*time.Second, func() error {
		if said := p.stderr.String() + p.stdout.String(); strings.Count(said, text) < times {
			return fmt.Errorf("want %q %d times in:\n%s", text, times, said)
		}
		return nil
	})
}

// interrupt presses Ctrl-C, and requires a clean exit.
func (p *process) interrupt() {
	p.Helper()
	if err := p.cmd.Process.Signal(os.Interrupt); err != nil {
		p.Fatal(err)
	}
	if err := p.wait(); err != nil {
		p.Fatalf("%v: %s", err, p.stderr.String())
	}
}

// traced counts the lines of trace -o json as "POD NAME OUTCOME QUERIES".
func traced(t testing.TB, lines string) map[string]int {
	t.Helper()
	found := map[string]int{}
	for line := range strings.Lines(lines) {
		var l report.Lookup
		if err := json.Unmarshal([]byte(line), &l); err != nil {
			t.Fatalf("%v in %q", err, line)
		}
		found[fmt.Sprint(string(l.Pod), " ", l.Name, " ", l.Outcome, " ", l.Queries)]++
	}
	return found
}
