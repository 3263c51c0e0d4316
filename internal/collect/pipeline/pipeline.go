// Package pipeline takes one node's messages through the analyzer to its store,
// and to whoever else listens. An agent and a capture file use the same one.
package pipeline

import (
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// Sinks receive what the store does. Each is optional, and its argument is valid only during the call.
type Sinks struct {
	// Lookup receives each lookup that has ended, and Waiting each that hangs.
	Lookup, Waiting func(snapshot.Lookup)
	Forwarded       func(*analyze.ForwardedQuery)
	Served          func(*analyze.ServedQuery)
}

// HasSinks reports whether there is any.
func (s *Sinks) HasSinks() bool {
	return s.Lookup != nil || s.Waiting != nil || s.Forwarded != nil || s.Served != nil
}

// Config sets up a [Pipeline].
type Config struct {
	Directory *pods.Directory
	Store     *store.Store
	Sinks

	// Recorded, Elsewhere and MaxQueries are those of [analyze.Config].
	Recorded   bool
	Elsewhere  func(netip.Addr) bool
	MaxQueries int

	// Match, if set, selects the clients whose lookups are counted. Window selects them by their start.
	Match  func(*workload.Client) bool
	Window snapshot.Window
	// Outside, if set, receives the matching lookups that are outside the window.
	Outside func(snapshot.Lookup)

	// Behind, if set, is told whenever a live source is.
	Behind func(now time.Time)
	// Apart has the store written by a goroutine of its own, until [Pipeline.Flush]. It does not go with sinks.
	Apart bool
}

// A Pipeline is an analyzer that is connected. It is not safe for concurrent use.
type Pipeline struct {
	*analyze.Analyzer
	cfg Config
	// counted is what the store has been told of the source's and the analyzer's counts.
	counted tally.Capture
	// selected is room for the lookups of a batch that are counted.
	selected []snapshot.Lookup
	apart    *apart
}

// New returns a pipeline that has seen nothing.
func New(cfg Config) *Pipeline {
	p := &Pipeline{cfg: cfg}
	config := analyze.Config{
		Recorded: cfg.Recorded, Elsewhere: cfg.Elsewhere, MaxQueries: cfg.MaxQueries,
		Identify: cfg.Directory.Identify, IdentifyProcess: cfg.Directory.IdentifyProcess, Lookups: p.lookups, ForwardedQuery: p.forwarded,
		Served: p.served, Response: p.response, FailedConnection: p.failedConnection,
	}
	if cfg.Waiting != nil {
		config.Waiting = p.waiting
	}
	if cfg.Apart {
		p.apart = divert(&config)
	}
	p.Analyzer = analyze.New(config)
	return p
}

// Flush ends every open lookup, and returns when the store has them.
func (p *Pipeline) Flush() {
	if p.Analyzer.Flush(); p.apart != nil {
		p.apart.finish()
	}
}

func (p *Pipeline) lookups(batch []analyze.Lookup) {
	cfg, selected := &p.cfg, p.selected[:0]
	for i := range batch {
		l := &batch[i]
		r := snapshot.Lookup{Client: pods.ClientOf(l), Lookup: l}
		inWindow := cfg.Window.Contains(l.Start)
		if r.Client.Workload == workload.Unknown && inWindow && !l.Partial && cfg.Directory.NoteUnattributed(l.Client, l.Start) {
			cfg.Store.AddOrphan(l.Start)
		}
		switch matches := cfg.Match == nil || cfg.Match(r.Client); {
		case inWindow && matches:
			selected = append(selected, r)
		case inWindow:
			cfg.Store.AddNeighbour(l, r.Client)
		case matches && cfg.Outside != nil:
			cfg.Outside(r)
		}
	}
	p.selected = selected
	if cfg.Store.AddLookups(selected...); cfg.Lookup != nil {
		for _, r := range selected {
			cfg.Lookup(r)
		}
	}
}

func (p *Pipeline) waiting(l *analyze.Lookup) {
	if client := pods.ClientOf(l); p.cfg.Match == nil || p.cfg.Match(client) {
		p.cfg.Waiting(snapshot.Lookup{Client: client, Lookup: l})
	}
}

func (p *Pipeline) forwarded(q *analyze.ForwardedQuery) {
	if !p.cfg.Window.Contains(q.Sent) {
		return
	}
	p.cfg.Store.AddForwarded(q, pods.OwnerOf(q.Owner))
	if p.cfg.Forwarded != nil {
		p.cfg.Forwarded(q)
	}
}

func (p *Pipeline) served(q *analyze.ServedQuery) {
	if !p.cfg.Window.Contains(q.Arrived) {
		return
	}
	if p.cfg.Store.AddServed(q); p.cfg.Served != nil {
		p.cfg.Served(q)
	}
}

func (p *Pipeline) response(r *analyze.Response) {
	if p.cfg.Window.Contains(r.At) {
		p.cfg.Store.AddResponse(r)
	}
}

func (p *Pipeline) failedConnection(c *analyze.FailedConnection) {
	switch {
	case !p.cfg.Window.Contains(c.Sent):
	case c.Forwarder.IsValid():
		p.cfg.Store.AddFailedConnection(c, nil)
	default:
		p.cfg.Store.AddFailedConnection(c, pods.OwnerOf(c.Owner))
	}
}

// Count tells the store what the source and the analyzer have counted since the last call, as of some time.
func (p *Pipeline) Count(source capture.Stats, at time.Time) {
	counts := tally.NewCapture(source, p.Stats())
	growth := counts.Since(p.counted)
	p.counted = counts
	if !p.cfg.Window.Contains(at) {
		// A file tells of its drops only at its end, whenever they were.
		growth = tally.NewCapture(capture.Stats{Dropped: growth.Dropped}, analyze.Stats{})
	}
	p.cfg.Store.AddCapture(growth, at)
}
