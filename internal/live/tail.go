package live

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/report"
)

const (
	// TailLength is how many lookups of a trace are kept.
	TailLength = 300
	// maxTraces leaves half of an agent's to others.
	maxTraces = 4
)

// Waiting stands for the outcome of a lookup that hangs.
const Waiting = "waiting"

// A Tail is the latest lookups of a trace. It is safe for concurrent use.
type Tail struct {
	status Status

	mu      sync.Mutex
	untaken []*report.Lookup
	// seen counts all lookups, and skipped those that were not taken in time.
	seen, skipped int
	ended         bool
	err           error
}

// Follow traces what a question is about, until ctx ends.
func (v *Views) Follow(ctx context.Context, q Question) *Tail {
	t := &Tail{}
	select {
	case v.tracing <- struct{}{}:
	default:
		t.ended, t.err = true, fmt.Errorf("%d traces are open already; close one, and come back", maxTraces)
		return t
	}
	go func() {
		err := v.Trace(ctx, q, &t.status, t.add)
		<-v.tracing
		t.mu.Lock()
		defer t.mu.Unlock()
		t.ended, t.err = true, err
	}()
	return t
}

func (t *Tail) add(from snapshot.Lookup, waiting bool) {
	l := report.NewLookup(from.Lookup, from.Client)
	t.mu.Lock()
	defer t.mu.Unlock()
	if waiting {
		l.Outcome = Waiting
	} else {
		t.seen++
	}
	if t.untaken = append(t.untaken, l); len(t.untaken) > TailLength {
		t.untaken, t.skipped = t.untaken[1:], t.skipped+1
	}
}

// Take returns the lookups since its last call, and the trace's state in words.
func (t *Tail) Take() (lookups []*report.Lookup, state string, ended bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	lookups, t.untaken = t.untaken, nil
	words := []string{phrase.Count(t.seen, "lookup") + " so far."}
	switch notices := t.status.Notices(); {
	case t.err != nil:
		words = []string{fmt.Sprintf("The trace has failed: %v.", t.err)}
	case t.ended:
		words = []string{phrase.Count(t.seen, "lookup") + " in all."}
	case notices != nil:
		words = append(words, notices[len(notices)-1])
	}
	if t.skipped > 0 {
		words = append(words, phrase.Number(uint64(t.skipped))+" came too fast to be shown; dnsprobe trace shows all.")
	}
	return lookups, strings.Join(words, " "), t.ended
}
