package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/metrics"
	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

func newAgent() *Agent {
	return New(Config{
		Node: "node1", Directory: pods.NewDirectory(pods.Defaults{}),
		MaxSeries: metrics.DefaultSeries, Names: metrics.FullNames, Log: slog.New(slog.DiscardHandler),
	})
}

func (a *Agent) get(t *testing.T, path string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	a.Exporter().Handler().ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
	return response
}

func (a *Agent) scrape(t *testing.T) kit.Samples {
	return kit.Must(kit.Parse(a.get(t, "/metrics").Body))
}

// lookUp has a pod miss a name now, so many times.
func (a *Agent) lookUp(client *workload.Client, name string, times int) {
	for range times {
		l := kit.Lookup(name, analyze.NXDomain)
		l.Start = time.Now()
		added := []snapshot.Lookup{{Client: client, Lookup: l}}
		a.store.AddLookups(added...)
		a.sinks().Lookup(added[0])
	}
}

// dial sends a request. The connection is not kept alive.
func (a *Agent) dial(t *testing.T, request wire.Request) *wire.Reader {
	client, server := net.Pipe()
	t.Cleanup(func() { _ = client.Close() })
	go wire.ServeConn(t.Context(), server, a.answer)
	if request.Version == 0 {
		request.Version = wire.Version
	}
	kit.Equal(t, "error", nil, json.NewEncoder(client).Encode(request))
	return wire.NewReader(client)
}

// A player is a live source that plays simulated packets in real, or synctest's, time.
type player struct {
	*capture.Source
	began time.Time
	next  *capture.Message
	// skew is added to the timestamps after some time, as if the clock had been set.
	skew, skewAfter time.Duration
}

func (a *Agent) play(t *testing.T, node *kit.Node, p player) {
	p.Source, p.began = kit.Must(capture.Read(bytes.NewReader(kit.Pcap(node.Packets)), capture.Config{})), time.Now()
	go func() { _ = a.Capture(t.Context(), &p) }()
}

func (p *player) Next() (*capture.Message, error) {
	const patience = 200 * time.Millisecond
	if p.next == nil {
		p.next, _ = p.Source.Next()
	}
	if p.next == nil || p.next.Time.Sub(kit.Epoch)-time.Since(p.began) > patience {
		time.Sleep(patience)
		return nil, capture.ErrIdle
	}
	time.Sleep(p.next.Time.Sub(kit.Epoch) - time.Since(p.began))
	m := p.next
	m.Time, p.next = p.Drained(), nil
	return m, nil
}

func (*player) Behind() bool { return false }

func (p *player) Drained() time.Time {
	if time.Since(p.began) > p.skewAfter {
		return time.Now().Add(p.skew)
	}
	return time.Now()
}

// bubble runs a test on synctest's clock, and then lets its agent stop.
func bubble(t *testing.T, test func(*testing.T, *Agent)) {
	kit.Bubble(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Second) })
		test(t, newAgent())
	})
}

func TestProbes(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		codes := func() string { return fmt.Sprint(a.get(t, "/healthz").Code, a.get(t, "/readyz").Code) }
		kit.Equal(t, "before capture", "200 503", codes())
		a.play(t, kit.NewNode(1, nil), player{})
		synctest.Wait()
		kit.Equal(t, "with no traffic", "200 200", codes())
	})
}

func TestAFindingClearsButItsCountsStay(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		node := kit.NewNode(1, kit.Zone(nil))
		node.Pod("10.244.0.5", "shop", kit.Glibc).Repeat(8, "gone.test")
		a.play(t, node, player{})
		findings := func() float64 {
			return a.scrape(t).Sum("dnsprobe_finding", "id", "name-not-found", "severity", "warning")
		}

		time.Sleep(7 * time.Minute)
		kit.Equal(t, "findings", 1, findings())
		time.Sleep(4 * time.Minute)
		kit.Equal(t, "findings, once the cause has been gone for ten minutes", 0, findings())
		s := kit.Must(a.dial(t, wire.Request{Op: wire.Summarize}).Next()).Snapshot
		kit.Equal(t, "queries since the start, and recent workloads", "80 0", fmt.Sprint(s.Total.Workloads[0].Queries, len(s.Recent.Workloads)))
	})
}

func TestAClockThatIsSetCausesNoFailures(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, -5 * time.Second, 20 * time.Second, time.Hour} {
		bubble(t, func(t *testing.T, a *Agent) {
			node := kit.NewNode(1, kit.Zone(map[string]kit.Reply{"api.example.com": kit.Found}))
			node.Pod("10.244.0.5", "shop", kit.Glibc).Repeat(20, "api.example.com")
			// The step falls between a query and its response.
			a.play(t, node, player{skew: skew, skewAfter: node.Packets[len(node.Packets)/2+14].At + 50*time.Microsecond})
			time.Sleep(time.Minute)

			s := a.scrape(t)
			kit.Equal(t, fmt.Sprint("queries, failures and timeouts under ", skew), "200 0 0", fmt.Sprint(s.Sum("dnsprobe_queries_total"),
				s.Sum("dnsprobe_lookups_total", "outcome", "failed"), s.Sum("dnsprobe_server_queries_total", "result", "timeout")))
			if resolved := s.Sum("dnsprobe_lookups_total", "outcome", "resolved"); resolved < 19 {
				t.Errorf("%v lookups resolved under %v", resolved, skew)
			}
		})
	}
}

func TestAWindowCountsOnlyItsOwnTime(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		web := kit.Client("web")
		a.lookUp(web, "before.test", 1)
		time.Sleep(time.Second)
		window := kit.Must(a.dial(t, wire.Request{Op: wire.Measure, Duration: time.Minute}).Next()).Window
		a.lookUp(web, "during.test", 2)
		time.Sleep(time.Minute)
		a.lookUp(web, "after.test", 4)
		kit.Equal(t, "lookups", 2, kit.Must(a.dial(t, wire.Request{Op: wire.Summarize, Window: window}).Next()).Snapshot.Total.Workloads[0].Lookups)
	})
}

func TestAWindowShowsLookupsThatStillHang(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		node := kit.NewNode(1, func(kit.Question) kit.Reply { return kit.Silent })
		node.Pod("10.244.0.5", "shop", kit.Glibc).Lookup("cart")
		window := kit.Must(a.dial(t, wire.Request{Op: wire.Measure, Duration: time.Second}).Next()).Window
		a.play(t, node, player{})
		time.Sleep(3 * time.Second)
		s := kit.Must(a.dial(t, wire.Request{Op: wire.Summarize, Window: window}).Next()).Snapshot.Total
		kit.Equal(t, "unknown lookups, and unanswered queries", "1 2", fmt.Sprint(s.Workloads[0].Outcomes[analyze.Unknown], s.Capture.Unanswered))
	})
}

// The lookups of an outage take a minute of timeouts to end.
func TestAnOutageShowsBeforeItsLookupsEnd(t *testing.T) {
	for reply, want := range map[*kit.Reply]diagnose.Status{&kit.Silent: diagnose.Failing, &kit.Found: diagnose.Healthy} {
		bubble(t, func(t *testing.T, a *Agent) {
			node := kit.NewNode(1, func(kit.Question) kit.Reply { return *reply })
			pod := node.Pod("10.244.0.5", "shop", kit.Glibc)
			for i := range 20 {
				pod.Now = time.Duration(i) * time.Second / 2
				pod.Lookup(fmt.Sprint("cart-", i))
			}
			a.play(t, node, player{})
			time.Sleep(12 * time.Second)
			set := snapshot.NewSet(kit.Must(a.dial(t, wire.Request{Op: wire.Summarize}).Next()).Snapshot)
			kit.Equal(t, "the status", want, diagnose.Diagnose(set, nil, 0).Verdict.Status)

			time.Sleep(3 * time.Minute)
			s := kit.Must(a.dial(t, wire.Request{Op: wire.Summarize}).Next()).Snapshot.Total
			kit.Equal(t, "lookups in the end, and unanswered queries", "20 0", fmt.Sprint(s.Workloads[0].Lookups, s.Capture.Unanswered))
		})
	}
}

func TestAPeriodBeforeTheAgentStarted(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		started := time.Now()
		time.Sleep(time.Hour)
		a.lookUp(kit.Client("web"), "a.test", 1)
		verdict := func(w snapshot.Window) string {
			set := snapshot.NewSet(kit.Must(a.dial(t, wire.Request{Op: wire.Summarize, Window: w}).Next()).Snapshot)
			return strings.Join(diagnose.Diagnose(set, nil, 0).Verdict.Lines, "\n")
		}
		for want, window := range map[string]snapshot.Window{
			"the history of node1 begins only at": {Since: started.Add(-2 * time.Hour), Until: started.Add(-time.Hour)},
			"with 1 blind spot":                   {Since: started.Add(-time.Hour)},
			"with nothing missed":                 {Since: started.Add(time.Minute)},
		} {
			if got := verdict(window); !strings.Contains(got, want) {
				t.Errorf("want %q, got:\n%s", want, got)
			}
		}
	})
}

// Whatever a client sends, the agent answers in its protocol and ends the session when the client does.
func FuzzSocket(f *testing.F) {
	for _, request := range []wire.Request{
		{Op: wire.Trace, Window: snapshot.Window{Since: kit.Epoch}, Target: workload.Target{Selector: "a in (b)"}},
		{Op: wire.Measure, Duration: time.Second}, {Op: wire.Summarize},
	} {
		request.Version = wire.Version
		f.Add(kit.Must(json.Marshal(request)))
	}
	f.Fuzz(func(t *testing.T, request []byte) {
		a := newAgent()
		a.lookUp(kit.Client("web"), "a.test", 1)
		client, server := net.Pipe()
		done := make(chan struct{})
		go func() { wire.ServeConn(context.WithoutCancel(t.Context()), server, a.answer); close(done) }()
		go func() { _, _ = io.WriteString(client, string(request)+"\n") }()

		var first wire.Event
		kit.Equal(t, "error", nil, json.NewDecoder(client).Decode(&first))
		kit.Equal(t, "version", wire.Version, first.Version)
		_ = client.Close()
		<-done
		kit.Equal(t, "traces left", 0, a.traces.count())
	})
}
