package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/dnsprobe/dnsprobe/internal/collect/metrics"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A line is about a kilobyte, so this is under 2 GB a day for a node that never stops failing.
const (
	linesPerSecond = 20
	lineBurst      = 200
)

// A Selection says which lookups are logged. It is a flag value.
type Selection struct{ Failed, Slow bool }

// Set reads a list like "failed,slow".
func (s *Selection) Set(list string) error {
	for word := range strings.SplitSeq(list, ",") {
		switch strings.ToLower(strings.TrimSpace(word)) {
		case "":
		case "failed":
			s.Failed = true
		case "slow":
			s.Slow = true
		default:
			return errors.New("use failed, slow, or both with a comma between")
		}
	}
	return nil
}

func (s *Selection) String() string {
	var words []string
	if s.Failed {
		words = append(words, "failed")
	}
	if s.Slow {
		words = append(words, "slow")
	}
	return strings.Join(words, ",")
}

// Type names the values for a command's help.
func (s *Selection) Type() string { return "failed,slow" }

func (s *Selection) has(l *analyze.Lookup) bool {
	return s.Failed && snapshot.Failed(l) || s.Slow && l.Duration >= snapshot.SlowLookup
}

// A lookupLog writes lookups as lines of JSON. Capture never waits for it.
type lookupLog struct {
	cfg     *Config
	limiter *rate.Limiter
	queue   chan *report.Lookup
	dropped atomic.Uint64
}

func newLookupLog(cfg *Config) *lookupLog {
	return &lookupLog{cfg: cfg, limiter: rate.NewLimiter(linesPerSecond, lineBurst), queue: make(chan *report.Lookup, lineBurst)}
}

func (g *lookupLog) add(r snapshot.Lookup) {
	if !g.cfg.LogLookups.has(r.Lookup) {
		return
	}
	if len(g.queue) == cap(g.queue) || !g.limiter.Allow() {
		g.dropped.Add(1)
		return
	}
	g.queue <- conceal(report.NewLookup(r.Lookup.Clone(), r.Client), g.cfg.Private.Limit(g.cfg.Names, r.Client.Workload))
}

// start begins to write. The function that it returns gives the last lines a moment to get out.
func (g *lookupLog) start() (stop func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		encoder := json.NewEncoder(g.cfg.LookupLog)
		encoder.SetEscapeHTML(false)
		failing := false
		for l := range g.queue {
			err := encoder.Encode(l)
			if err != nil {
				if g.dropped.Add(1); !failing {
					g.cfg.Log.Warn("cannot write the log of lookups; they count as unlogged", "error", err)
				}
			}
			failing = err != nil
		}
	}()
	return func() {
		close(g.queue)
		select {
		case <-done:
		case <-time.After(time.Second):
		}
	}
}

// conceal leaves of each name what a metric's label may show of the lookup's.
func conceal(l *report.Lookup, privacy metrics.Privacy) *report.Lookup {
	if privacy == metrics.FullNames || privacy == metrics.Authenticated {
		return l
	}
	shown := tally.OtherName
	// The name of a lookup that was not seen whole may be an expansion.
	if !l.Partial && l.Outcome != analyze.Unknown.String() {
		shown = cmp.Or(privacy.Apply(l.Name), shown)
	}
	l.Name, l.Spellings, l.Answer = shown, []string{shown}, nil
	if l.ResolvedAs != "" {
		l.ResolvedAs = report.Text(shown)
	}
	for i := range l.Steps {
		l.Steps[i].Name = shown
	}
	return l
}
