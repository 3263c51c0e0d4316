package source

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

const (
	// maxQueries is higher than an agent's, for the machine is the user's own.
	maxQueries = 1 << 17
	// maxDisorder is more than capturing on several interfaces or CPUs puts packets out of order.
	maxDisorder = time.Second
)

// A nodeReader is one node's files under analysis. It has a pipeline, and so a clock, of its own.
type nodeReader struct {
	Node
	messages *messages
	pipeline *pipeline.Pipeline
	store    *store.Store
	window   snapshot.Window
	detail   bool
	// outside holds the lookups beyond the window that did not resolve as written.
	outside *tally.Summary
	// snapshot takes the place of those at the end.
	snapshot *snapshot.Snapshot

	next *capture.Message
	// first and last are the earliest and latest timestamps so far.
	first, last int64
	// inWindow is set while the messages are, and counted is the source's counts before the latest of them.
	inWindow, disordered bool
	counted              capture.Stats
}

func newNodeReader(cfg *Files, c *chain, window snapshot.Window, elsewhere func(netip.Addr) bool, staged bool) (r *nodeReader, err error) {
	r = &nodeReader{
		Node: Node{Name: c.name()}, store: store.NewRecorded(c.name()), window: window,
		outside: tally.New(tally.ReportLimits), first: math.MaxInt64,
	}
	if r.detail = cfg.Detail; r.detail {
		r.store.KeepDetail()
	}
	r.pipeline = pipeline.New(pipeline.Config{
		Directory: cfg.Directory, Store: r.store, Sinks: cfg.Sinks, Match: cfg.Match, Window: window,
		Recorded: !cfg.AsLive, Elsewhere: elsewhere, MaxQueries: maxQueries, Apart: staged,
		Outside: func(o snapshot.Lookup) {
			if o.Lookup.ResolvedAs != o.Lookup.Name {
				r.outside.Add(o.Lookup, o.Client)
			}
		},
	})
	r.messages, err = c.open(func(silence time.Duration) {
		r.settle(silence)
		if cfg.Idle != nil {
			cfg.Idle()
		}
	})
	return r, err
}

// read takes all messages through the pipeline.
func (r *nodeReader) read() {
	for r.step() {
		r.pipeline.Add(r.next)
	}
}

// readStaged does the same, and leaves the decoding to another goroutine.
func (r *nodeReader) readStaged() {
	type batch struct {
		messages []capture.Message
		// edge, if it is not nil, comes after them.
		edge *edge
	}
	// Larger ones are out of the CPU's cache by the time that they are read.
	const full = 128
	conveyor := pipeline.NewConveyor[batch]()
	go func() {
		defer conveyor.Close()
		b := conveyor.Next()
		for crossed := r.advance(); r.next != nil; crossed = r.advance() {
			if crossed != nil || len(b.messages) == full {
				b.edge = crossed
				conveyor.Send(b)
				b = conveyor.Next()
			}
			b.messages = append(b.messages, *r.next)
		}
		conveyor.Send(b)
	}()
	conveyor.Receive(func(b *batch) {
		for i := range b.messages {
			r.pipeline.Add(&b.messages[i])
		}
		r.count(b.edge)
		*b = batch{messages: b.messages[:0]}
	})
	r.finish()
}

// step reads the next message or, if there is none, finishes and returns false.
func (r *nodeReader) step() bool {
	if r.count(r.advance()); r.next == nil {
		r.finish()
	}
	return r.next != nil
}

// An edge is where the messages enter or leave the window, or end. It has the source's counts until then, and says which side that was.
type edge struct {
	counted  capture.Stats
	inWindow bool
}

// advance sets next, and returns the edge before that if there is one. It does not touch the pipeline.
func (r *nodeReader) advance() (crossed *edge) {
	if r.next = r.messages.next(); r.next == nil {
		return nil
	}
	at := r.next.Time.UnixNano()
	if back := time.Duration(r.last - at); back > maxDisorder && !r.disordered {
		r.disordered = true
		r.Errs = append(r.Errs, fmt.Errorf("%s: its time goes back by %s, %w", r.Name, phrase.Duration(back), ErrDisordered))
	}
	r.first, r.last = min(r.first, at), max(r.last, at)
	if !r.window.IsZero() {
		if inWindow := r.window.Contains(r.next.Time); inWindow != r.inWindow {
			crossed, r.inWindow = &edge{r.counted, r.inWindow}, inWindow
		}
		r.counted = r.messages.Stats()
	}
	return crossed
}

// count hands the store the counts up to an edge, which may be nil.
func (r *nodeReader) count(e *edge) {
	if e == nil {
		return
	}
	at := r.window.Since
	if !e.inWindow && !r.window.IsZero() {
		at = cmp.Or(r.window.Until, at.Add(-1))
	}
	r.pipeline.Count(e.counted, at)
}

func (r *nodeReader) finish() {
	r.pipeline.Flush()
	r.count(&edge{r.messages.Stats(), r.inWindow})
	r.Capture, r.Errs = tally.NewCapture(r.messages.Stats(), r.pipeline.Stats()), append(r.Errs, r.messages.errs...)
	if r.first <= r.last {
		r.Start, r.End = time.Unix(0, r.first), time.Unix(0, r.last)
		if covered := r.window.Clip(r.Start, r.End); !covered.Until.Before(covered.Since) {
			r.store.Cover(covered.Since, covered.Until)
		}
	}
	r.snapshot = r.store.Snapshot(store.Question{Detail: r.detail, Last: true}, r.End)
	r.snapshot.Outside = r.outside.NeedingSearch()
	r.pipeline, r.store, r.messages, r.outside = nil, nil, nil, nil
}

func (r *nodeReader) addTo(set *snapshot.Set) {
	snap := r.snapshot
	if since := r.window.Since; !since.IsZero() && r.Start.Sub(since) > snapshot.WindowSlack {
		snap.Remembers = r.Start
	}
	if until := r.window.Until; !until.IsZero() && !r.End.IsZero() && until.Sub(r.End) > snapshot.WindowSlack {
		snap.Stops = r.End
	}
	node := set.Add(snap)
	node.TwoWay = !r.window.IsZero() && r.Capture.Queries > 0 && r.Capture.Responses > 0
	if i := slices.IndexFunc(r.Errs, func(err error) bool { return !errors.Is(err, capture.ErrTruncated) }); i >= 0 {
		node.Err = r.Errs[i].Error()
	}
	r.snapshot = nil
}

// settle moves the clock on while a stream is silent, so that its last lookups show.
func (r *nodeReader) settle(silence time.Duration) {
	const (
		// tcpdump holds packets back for up to a second.
		holdBack = 1500 * time.Millisecond
		// answered is long enough to end a lookup that has its answer, and too short to end a walk.
		answered = 250 * time.Millisecond
	)
	if r.first > r.last {
		return
	}
	latest := time.Unix(0, r.last)
	// Only for a capture that is being made now does our time stand for its time.
	ahead := min(silence, answered)
	if time.Since(latest.Add(silence)).Abs() < time.Minute {
		ahead = max(ahead, silence-holdBack)
	}
	r.pipeline.Advance(latest.Add(ahead))
}
