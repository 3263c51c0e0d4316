package ledger

import (
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// A Sum adds ledgers up: one node's of several times, or many nodes' of one time. The zero value is empty.
type Sum struct {
	entries Ledger
	index   map[Key]int
	senders senders
}

// Add takes a ledger as it is. It neither changes nor keeps it.
func (s *Sum) Add(l Ledger) {
	for i := range l {
		e := s.entry(l[i].Key)
		e.Runs = append(e.Runs, l[i].Runs...)
	}
}

// Pool takes the ledger of one of many nodes, for a short time. It keeps no pods, and one run for each key.
func (s *Sum) Pool(l Ledger) {
	for i := range l {
		key := l[i].Key
		if key.Margin == BySecond || len(l[i].Runs) == 0 {
			continue // a rate limit is for each node
		}
		if key.Sender != nil && key.Sender.Pod != "" {
			key.Sender = s.sender(Sender{Workload: key.Sender.Workload})
		}
		if e := s.entry(key); e.Runs == nil {
			e.Runs = []Run{l[i].Total()}
		} else {
			e.Runs[0] = e.Runs[0].plus(l[i].Total())
		}
	}
}

func (s *Sum) sender(sender Sender) *Sender {
	known := s.senders[sender]
	if known == nil {
		if s.senders == nil {
			s.senders = senders{}
		}
		known = new(sender)
		s.senders[sender] = known
	}
	return known
}

func (s *Sum) entry(key Key) *Entry {
	if key.Sender != nil {
		key.Sender = s.sender(*key.Sender)
	}
	i, known := s.index[key]
	if !known {
		if s.index == nil {
			s.index = map[Key]int{}
		}
		i, s.entries = len(s.entries), append(s.entries, Entry{Key: key})
		s.index[key] = i
	}
	return &s.entries[i]
}

// Ledger returns the sum, and uses it up.
func (s *Sum) Ledger() Ledger {
	for i := range s.entries {
		runs := s.entries[i].Runs
		sortRuns(runs)
		// A second may have been parted between two ledgers.
		whole := runs[:0]
		for _, r := range runs {
			if n := len(whole); n > 0 && whole[n-1].First.Second() == r.Last.Second() {
				whole[n-1] = whole[n-1].plus(r)
			} else {
				whole = append(whole, r)
			}
		}
		s.entries[i].Runs = whole
	}
	return slices.DeleteFunc(s.entries, func(e Entry) bool { return len(e.Runs) == 0 })
}

// Shift puts a ledger on a clock that is some time ahead, and uses it up.
func (l Ledger) Shift(d time.Duration) Ledger {
	return l.Rekey(func(e *Entry) {
		for i := range e.Runs {
			e.Runs[i].Span = e.Runs[i].Shift(d)
		}
		if e.Sender != nil && e.Sender.Started != 0 {
			shifted := *e.Sender
			shifted.Started, e.Sender = shifted.Started.Add(d), &shifted
		}
	})
}

// MarkGone marks the pods that are known to run no more, and uses the ledger up.
func (l Ledger) MarkGone(isGone func(*Sender) bool) Ledger {
	return l.Rekey(func(e *Entry) {
		if e.Sender != nil && e.Sender.Pod != "" && isGone(e.Sender) {
			gone := *e.Sender
			gone.Gone, e.Sender = true, &gone
		}
	})
}

func sortRuns(runs []Run) {
	slices.SortFunc(runs, func(a, b Run) int { return timespan.Compare(a.Span, b.Span) })
}
