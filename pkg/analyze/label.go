package analyze

// A label stands for one client's open calls whose names begin with the same label, as all steps of a search do.
// Labels that hash alike share one, which costs only time.
//
// Most calls have theirs to themselves. Such a call gets no tickets, and is found
// here instead, which saves a ninth of the time for ordinary traffic.
type label struct {
	// ticketless is set only while that is the one call, has taken no turn but the usual, and can ask for no name with another label.
	ticketless *call
	// calls counts them all, and unpredicted those that are filed for steps that cannot be predicted.
	calls, unpredicted int32
	// searched is set once one has shown its stem. Until then, none is filed under a longer prefix than the label.
	searched bool
}

// labelOf returns the label of a query's client and name.
func (a *Analyzer) labelOf(q *exchange) *label {
	return &a.labels[prefixKey(hashAddr(q.sender()), a.hasher.prefix(firstLabel(q.name)))%uint64(len(a.labels))]
}

// enter takes a call that has just begun. [Analyzer.search] has given the label's others their tickets.
func (l *label) enter(c *call) {
	if l.calls++; l.calls == 1 {
		l.ticketless = c
	}
}

func (l *label) leave() {
	if l.calls--; l.calls == 0 {
		*l = label{}
	}
}

func (c *call) ticketless() bool { return c.label.ticketless == c }

// carriedOnBy returns the ticketless call, if q is plainly its twin or its next step.
// Tickets would have found the same, since no other call is there to compete.
func (l *label) carriedOnBy(q *exchange) (next candidate, ok bool) {
	if c := l.ticketless; c.sender == q.sender() && (!c.resolved || c.mayGoAnywhere()) {
		next = c.consider(q)
	}
	return next, next.bond == follows || next.bond == pairsLoosely || next.bond == pairs
}
