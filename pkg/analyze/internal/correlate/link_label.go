package correlate

import (
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/dnsname"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
)

// A labelGroup stands for one client's open calls whose names begin with the same label, as all steps of a search do.
// Labels that hash alike share one, which costs only time.
//
// Most calls have theirs to themselves. Such a call gets no expected queries, and is found
// here instead, which is quicker.
type labelGroup struct {
	// unindexed is set only while that is the one call, has taken no turn but the usual, and can ask for no name with another label.
	unindexed *call
	// calls counts them all, and unpredicted those that are filed for steps that cannot be predicted.
	calls, unpredicted int32
	// searched is set once one has shown its stem. Until then, none is filed under a longer prefix than the label.
	searched bool
}

// labelOf returns the label of a query's client and name.
func (a *Linker) labelOf(q *exchange.Exchange) *labelGroup {
	return &a.labels[prefixKey(q.Sender().Hash(), a.hasher.Prefix(dnsname.FirstLabel(q.Name)))%uint64(len(a.labels))]
}

// enter takes a call that has just begun. [Linker.search] has given the label's others their expected queries.
func (l *labelGroup) enter(c *call) {
	if l.calls++; l.calls == 1 {
		l.unindexed = c
	}
}

func (l *labelGroup) leave() {
	if l.calls--; l.calls == 0 {
		*l = labelGroup{}
	}
}

func (c *call) unindexed() bool { return c.label.unindexed == c }

// carriedOnBy returns the unindexed call, if q is plainly its twin or its next step.
// Expected queries would have found the same, since no other call is there to compete.
func (l *labelGroup) carriedOnBy(q *exchange.Exchange) (next candidate, ok bool) {
	if c := l.unindexed; c.sender == q.Sender() && (!c.resolved || c.mayGoAnywhere()) {
		next = c.consider(q)
	}
	return next, next.kind == follows || next.kind == pairsLoosely || next.kind == pairs
}

// IndexEveryCall makes each label seem shared, so that a test can show that the shortcut changes nothing.
func (a *Linker) IndexEveryCall() {
	for i := range a.labels {
		a.labels[i].calls, a.labels[i].searched = 1, true
	}
}
