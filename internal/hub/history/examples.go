package history

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/dnsprobe/dnsprobe/internal/hub/archive"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// An Example is a single lookup that was kept.
type Example struct {
	Node string
	snapshot.Lookup
	// These are the client's, whose own JSON leaves them out.
	Controller workload.Ref
	Labels     map[string]string `json:",omitempty"`
}

// An exampleLog keeps lookups at a bounded rate, and shares that among workloads.
type exampleLog struct {
	unwritten []Example
	// hurt and others are the limits for the whole cluster, and kinds those for each workload.
	hurt, others *rate.Limiter
	kinds        map[exampleKind]*rate.Limiter
}

type exampleKind struct {
	workload       workload.Ref
	outcome        analyze.Outcome
	hurt, wasteful bool
}

func newExampleLog() exampleLog {
	return exampleLog{hurt: rate.NewLimiter(1, 500), others: rate.NewLimiter(0.5, 500), kinds: map[exampleKind]*rate.Limiter{}}
}

func (g *exampleLog) add(node string, lookups []snapshot.Lookup, now time.Time) {
	const maxKinds = 1 << 14
	for _, l := range lookups {
		kind := exampleKind{l.Client.Workload, l.Lookup.Outcome, tally.Hurt(l.Lookup), l.Lookup.Wasted > 0}
		all, own := g.others, g.kinds[kind]
		if kind.hurt {
			all = g.hurt
		}
		if all.TokensAt(now) < 1 {
			continue
		}
		if own == nil {
			if len(g.kinds) >= maxKinds {
				clear(g.kinds)
			}
			switch {
			case kind.hurt:
				own = rate.NewLimiter(rate.Every(time.Minute), 10)
			case snapshot.Failed(l.Lookup):
				own = rate.NewLimiter(rate.Every(10*time.Minute), 5)
			default:
				own = rate.NewLimiter(rate.Every(time.Hour), 1)
			}
			g.kinds[kind] = own
		}
		if own.AllowN(now, 1) && all.AllowN(now, 1) {
			g.unwritten = append(g.unwritten, Example{node, l, l.Client.Controller, l.Client.Labels})
		}
	}
}

// write gives the archive the first n.
func (g *exampleLog) write(a *archive.Archive, n int) {
	if n == 0 {
		return
	}
	var span timespan.Span
	for _, e := range g.unwritten[:n] {
		span = span.Union(timespan.Of(e.Lookup.Lookup.Start, e.Lookup.Lookup.Start))
	}
	a.Add(archive.Part{Kind: examples, Span: span}, packJSON(g.unwritten[:n]))
	g.unwritten = slices.Clone(g.unwritten[n:])
}

// Examples returns those of a span, about the latest first. If a namespace is given, it may pass over the others.
func (h *History) Examples(span timespan.Span, namespace string) iter.Seq[Example] {
	h.mu.Lock()
	span.First = max(span.First, h.kept.Expired)
	parts, batch := h.archive.Parts(examples, span), slices.Clone(h.examples.unwritten)
	h.mu.Unlock()
	return func(yield func(Example) bool) {
		for i := len(parts); i >= 0; i-- {
			if i < len(parts) {
				batch = h.readExamples(&parts[i], namespace)
			}
			for _, e := range slices.Backward(batch) {
				if at := timespan.InstantOf(e.Lookup.Lookup.Start); at >= span.First && at <= span.Last && !yield(e) {
					return
				}
			}
		}
	}
}

// readExamples returns none of a part that is damaged. Nothing rests on their being complete.
func (h *History) readExamples(p *archive.Part, namespace string) (batch []Example) {
	_ = unpack(h.archive, p, func(plain []byte) error {
		if !bytes.Contains(plain, []byte(`"namespace":"`+namespace)) {
			return nil
		}
		return json.Unmarshal(plain, &batch)
	})
	batch = slices.DeleteFunc(batch, func(e Example) bool { return !e.Valid() })
	for _, e := range batch {
		e.Client.Controller, e.Client.Labels = e.Controller, e.Labels
	}
	return batch
}
