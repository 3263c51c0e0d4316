// Package agent is the daemon. It serves what one node's pipeline yields:
// as metrics, as traces and snapshots on its Unix socket, and as a log.
package agent

import (
	"context"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/metrics"
	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/scrapetoken"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/transport/push"
)

// Config sets up an [Agent].
type Config struct {
	Node            string
	Version, Commit string
	Directory       *pods.Directory
	// MaxQueries is as in [pipeline.Config].
	MaxQueries int
	// Watch is nil where there is no Kubernetes.
	Watch *pods.Watch
	// Pusher is nil where there is no hub.
	Pusher    *push.Pusher
	Labels    snapshot.Labels
	MaxSeries int
	Names     metrics.Privacy
	Private   metrics.PrivateNamespaces
	// Token, if it is not nil, is one way for a scrape to authenticate. WebConfig
	// names the exporter toolkit's configuration file, if there is one, which may have others.
	Token     *scrapetoken.Token
	WebConfig string
	Log       *slog.Logger
	// LogLookups selects the lookups that are written to LookupLog.
	LogLookups Selection
	LookupLog  io.Writer
}

// An Agent holds what is known about one node. Its methods are safe for concurrent use.
type Agent struct {
	cfg      Config
	start    time.Time
	metrics  *metrics.Metrics
	store    *store.Store
	traces   traces
	pressure pressure
	log      *lookupLog
	ready    atomic.Bool
	// recorded, once capture files have been read, is served in place of the store.
	recorded atomic.Pointer[snapshot.Set]
	// live is set if time passes, which it does not for a recording.
	live atomic.Bool
}

// New returns an agent that has seen nothing.
func New(cfg Config) *Agent {
	now := time.Now()
	a := &Agent{cfg: cfg, start: now, store: store.New(cfg.Node, now), log: newLookupLog(&cfg)}
	a.pressure.reading = make(chan struct{}, 1)
	a.metrics = metrics.New(metrics.Config{MaxSeries: cfg.MaxSeries, Names: cfg.Names, Private: cfg.Private, State: a.state})
	if cfg.Pusher != nil {
		a.store.KeepJournal()
	}
	return a
}

func (a *Agent) sinks() pipeline.Sinks {
	return pipeline.Sinks{
		Lookup: func(r snapshot.Lookup) {
			a.metrics.Add(r.Lookup, r.Client.Workload)
			a.publish(r)
			a.log.add(r)
		},
		Waiting:   a.publish,
		Forwarded: a.metrics.AddForwarded,
		Served:    a.metrics.AddServed,
	}
}

// Capture analyses a live source until ctx ends or the source fails.
func (a *Agent) Capture(ctx context.Context, packets pipeline.Source) error {
	defer a.log.start()()
	a.live.Store(true)
	a.tidy(time.Now())
	a.ready.Store(true)
	defer a.ready.Store(false)
	p := pipeline.New(pipeline.Config{Directory: a.cfg.Directory, Store: a.store, Sinks: a.sinks(), MaxQueries: a.cfg.MaxQueries, Behind: a.pressure.note})
	err := p.Run(ctx, packets, a.tidy)
	p.Flush() // for the last delta
	p.Count(packets.Stats(), time.Now())
	return err
}

// Delta returns what has been counted since the last one, for the hub.
func (a *Agent) Delta() *snapshot.Delta {
	d := a.store.Delta(time.Now(), a.cfg.Directory.Running())
	d.Strict, d.WatchDown, d.Labels = a.cfg.Directory.Strict(), a.watchDown(), a.cfg.Labels
	return d
}

// Replay analyses capture files. The agent is ready when it has, and keeps their results for good.
func (a *Agent) Replay(ctx context.Context, cfg source.Files) ([]*source.Node, error) {
	defer a.log.start()()
	cfg.Directory, cfg.Sinks = a.cfg.Directory, a.sinks()
	set, nodes, err := source.ReadFiles(ctx, cfg)
	a.recorded.Store(set)
	a.ready.Store(err == nil)
	return nodes, err
}

func (a *Agent) tidy(now time.Time) { a.metrics.Update(now, a.cfg.Directory.Running()) }

func (a *Agent) watchDown() bool { return a.cfg.Watch != nil && !a.cfg.Watch.Up() }

func (a *Agent) state() metrics.State {
	now := time.Now()
	if a.live.Load() {
		a.tidy(now)
	}
	state := metrics.State{Traces: a.traces.count(), Unlogged: a.log.dropped.Load()}
	set := a.recorded.Load()
	if set == nil {
		set, state.Capture = snapshot.NewSet(a.store.Recent(now, a.cfg.Directory.Running())), a.store.Counts()
	} else {
		state.Capture = set.Total.Capture
	}
	state.Diagnosis = diagnose.Diagnose(set, nil, forecast.DefaultMinObservation)
	if a.cfg.Watch != nil {
		state.Watching = new(a.cfg.Watch.Up())
	}
	if a.cfg.Labels != (snapshot.Labels{}) {
		state.Labelling = &a.cfg.Labels.On
	}
	if a.cfg.Pusher != nil {
		state.Pushing = new(a.cfg.Pusher.Up())
	}
	return state
}
