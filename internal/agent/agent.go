// Package agent is the daemon. It feeds one node's lookups to the metrics, to
// tallies and a history in memory, and to the traces on its Unix socket.
package agent

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/metrics"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// Config sets up an [Agent].
type Config struct {
	Node            string
	Version, Commit string
	Directory       *workload.Directory
	// Watch is nil where there is no Kubernetes.
	Watch     *workload.Watch
	MaxSeries int
	Names     metrics.Privacy
	Log       *slog.Logger
}

// An Agent holds what is known about one node. Its methods are safe for concurrent use.
type Agent struct {
	cfg     Config
	start   time.Time
	metrics *metrics.Metrics
	ready   atomic.Bool
	// live is set if time passes, which it does not for a recording.
	live atomic.Bool

	mu      sync.Mutex
	capture summary.Capture // the latest counts of the source and the analyzer
	tallies *tallies
	loss    *summary.LossTracker
	history *history
	traces  map[*trace]bool
}

// New returns an agent that has seen nothing.
func New(cfg Config) *Agent {
	now := time.Now()
	a := &Agent{cfg: cfg, start: now, tallies: newTallies(now), loss: summary.NewLossTracker(), history: newHistory(), traces: map[*trace]bool{}}
	a.metrics = metrics.New(metrics.Config{MaxSeries: cfg.MaxSeries, Names: cfg.Names, State: a.state})
	return a
}

func (a *Agent) addLookup(l *analyze.Lookup, client *workload.Client) {
	a.metrics.Add(l, client.Workload)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tallies.add(l, client)
	if a.live.Load() {
		a.loss.Add(l, client)
	}
	a.publish(a.history.add(l, client, len(a.traces) > 0))
}

func (a *Agent) addForwarded(result analyze.Result) {
	a.metrics.AddForwarded(result)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tallies.each(func(s *summary.Summary) { s.Forwarded[result]++ })
}

func (a *Agent) setCapture(counts summary.Capture) {
	a.mu.Lock()
	defer a.mu.Unlock()
	growth := counts.Since(a.capture)
	a.capture = counts
	a.tallies.each(func(s *summary.Summary) { s.Capture.Add(growth) })
}

// tidy lets go of what has grown old.
func (a *Agent) tidy(now time.Time) {
	a.metrics.Update(now, a.cfg.Directory.Running())
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tallies.advance(now)
	a.loss.Forget(now.Add(-recentPeriod), now)
	a.history.forget(now)
}

// silences judges loss, unless the capture lost packets itself. The caller holds a.mu.
func (a *Agent) silences() []summary.Silence {
	if a.tallies.recentDrops() {
		return nil
	}
	return a.loss.Silences(a.cfg.Node)
}

// recent returns the tallies that findings judge. The caller holds a.mu.
func (a *Agent) recent(now time.Time) *summary.Summary {
	s := a.tallies.recent(now)
	s.Silences = append(s.Silences, a.silences()...)
	return s
}

func (a *Agent) state() metrics.State {
	now := time.Now()
	if a.live.Load() {
		a.metrics.Update(now, a.cfg.Directory.Running())
	}
	a.mu.Lock()
	recent := a.recent(now)
	state := metrics.State{Capture: a.tallies.capture(), EvictedPaths: a.loss.Evicted, EvictedHistory: a.history.evicted, Traces: len(a.traces)}
	a.mu.Unlock()

	state.Diagnosis = diagnose.Diagnose(diagnose.Input{Recent: recent, Total: recent})
	if a.cfg.Watch != nil {
		state.Watching = new(a.cfg.Watch.Up())
	}
	return state
}
