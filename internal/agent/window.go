package agent

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const (
	maxWindows = 4
	// windowAfterlife is how long a finished window waits to be fetched.
	windowAfterlife = 10 * time.Minute
	maxWaiting      = 1024
)

// A window is a measurement that a client asked for. It counts the lookups that overlap it.
type window struct {
	name       string
	start, end time.Time
	summary    *summary.Summary
	loss       *summary.LossTracker
	// waiting holds those that hang, which may not have ended when the window is fetched.
	waiting map[lookupKey]*analyze.Lookup
}

type lookupKey struct {
	client netip.Addr
	start  int64
}

func keyOf(l *analyze.Lookup) lookupKey { return lookupKey{l.Client, l.Start.UnixNano()} }

func (w *window) add(l *analyze.Lookup, client *workload.Client) {
	if l.Start.Before(w.end) && !l.Start.Add(l.Duration).Before(w.start) {
		w.summary.Add(l, client)
		w.loss.Add(l, client)
	}
	delete(w.waiting, keyOf(l))
}

func (w *window) wait(l *analyze.Lookup) {
	switch {
	case !l.Start.Before(w.end):
	case len(w.waiting) < maxWaiting:
		w.waiting[keyOf(l)] = l.Clone()
	default:
		w.summary.Capture.EvictedLookups++
	}
}

// open starts a window. The oldest gives way, since its client has most likely gone.
func (t *tallies) open(name string, now time.Time, duration time.Duration) {
	if len(t.windows) == maxWindows {
		t.windows = slices.Delete(t.windows, 0, 1)
	}
	t.windows = append(t.windows, &window{name, now, now.Add(duration), newSummary(now), summary.NewLossTracker(), map[lookupKey]*analyze.Lookup{}})
}

// close ends a window and returns its summary. As at the end of a file, open lookups are unknown.
func (t *tallies) close(name, node string, now time.Time) (*summary.Summary, error) {
	i := slices.IndexFunc(t.windows, func(w *window) bool { return w.name == name })
	if i < 0 {
		return nil, errors.New("the agent lost the measurement, to a restart or to four newer ones; measure again")
	}
	w := t.windows[i]
	t.windows = slices.Delete(t.windows, i, i+1)
	for _, l := range w.waiting {
		w.summary.Add(l, workload.ClientOf(l))
		w.summary.Capture.Unanswered += uint64(len(l.FinalStep().Types()))
	}
	if w.summary.End = w.end; now.Before(w.end) {
		w.summary.End = now
	}
	if w.summary.Capture.Dropped == 0 {
		w.summary.Silences = w.loss.Silences(node)
	}
	return w.summary, nil
}
