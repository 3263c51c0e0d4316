package ledger

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// This file makes a ledger smaller. Each method uses up its receiver, and keeps the totals exact unless it says otherwise.

// Within returns the events in a span. A run that reaches past it is cut in proportion.
func (l Ledger) Within(span timespan.Span) Ledger {
	for i := range l {
		for j, r := range l[i].Runs {
			if share := r.ShareIn(span); share < 1 {
				l[i].Runs[j] = Run{r.Clip(span), uint64(math.Round(float64(r.Count) * share)), time.Duration(float64(r.Wait) * share)}
			}
		}
		l[i].Runs = slices.DeleteFunc(l[i].Runs, func(r Run) bool { return r.Count == 0 })
	}
	return slices.DeleteFunc(l, func(e Entry) bool { return len(e.Runs) == 0 })
}

// Rekey lets change alter each key, and merges the entries that are then alike. It must replace a sender, and not write to it.
func (l Ledger) Rekey(change func(*Entry)) Ledger {
	index, all, merged := make(map[Key]int, len(l)), senders{}, l[:0]
	grown := map[int]bool{}
	for _, e := range l {
		change(&e)
		e.Sender = all.intern(e.Sender)
		if i, known := index[e.Key]; known {
			merged[i].Runs, grown[i] = append(merged[i].Runs, e.Runs...), true
		} else {
			index[e.Key], merged = len(merged), append(merged, e)
		}
	}
	for i := range grown {
		sortRuns(merged[i].Runs)
	}
	clear(l[len(merged):])
	return merged
}

// WithoutQuietPods counts under their workloads the pods that have had no trouble, and made no lookup since some time.
func (l Ledger) WithoutQuietPods(since timespan.Instant) Ledger {
	kept := map[*Sender]bool{}
	for _, e := range l {
		kept[e.Sender] = kept[e.Sender] || e.Symptom != None || e.Total().Last >= since
	}
	return l.Rekey(func(e *Entry) {
		if e.Margin == BySender && e.Sender.Pod != "" && !kept[e.Sender] {
			e.Sender = &Sender{Workload: e.Sender.Workload}
		}
	})
}

// Fit brings a ledger well within some limits, and counts the troubles that lose a part of their key for that.
func (l Ledger) Fit(limits Limits) (fitted Ledger, folded uint64) {
	now := l.latest()
	l = l.withBusiestZones(limits.Zones, now)
	for room := limits.Entries * 3 / 4; len(l) > room; {
		// The least of them lose one part of their key at a time, and some then merge.
		var worths []float64
		mayFold := l.foldable(room)
		for _, e := range l {
			if mayFold(e.Key) {
				worths = append(worths, e.worth(now))
			}
		}
		if len(worths) == 0 {
			break
		}
		slices.Sort(worths)
		bar := worths[min(len(worths)-1, len(l)-room+room/8)]
		l = l.Rekey(func(e *Entry) {
			if e.worth(now) <= bar && mayFold(e.Key) && e.fold() && e.Symptom != None {
				folded += e.Total().Count
			}
		})
	}
	l.joinRuns(now, limits.Runs, false)
	l.joinRuns(now, limits.Runs, true)
	return slices.DeleteFunc(l, func(e Entry) bool { return len(e.Runs) == 0 }), folded
}

// foldable returns a test of whether a key may lose a part. Good steps keep a sender or a server for as long as any trouble
// has it, which would otherwise seem to fail wholly. Trouble keeps its server while clients are what fills the room.
func (l Ledger) foldable(room int) func(Key) bool {
	senders, servers := map[Sender]bool{}, map[netip.Addr]bool{}
	for _, e := range l {
		if e.Symptom == None {
			continue
		}
		if servers[e.Server] = e.Server.IsValid(); e.Leg == ClientLeg && e.Sender != nil {
			senders[*e.Sender], senders[Sender{Workload: e.Sender.Workload}] = true, true
		}
	}
	clientsFill := len(senders) > max(len(servers), room/8)
	return func(k Key) bool {
		plainer := k
		switch {
		case !plainer.fold():
			return false
		case plainer.Server != k.Server:
			return k.Symptom == None && !servers[k.Server] || k.Symptom != None && !clientsFill
		}
		return k.Symptom != None || k.Leg != ClientLeg || plainer.Sender == k.Sender || !senders[*k.Sender]
	}
}

func (l Ledger) latest() (latest timespan.Instant) {
	for i := range l {
		latest = max(latest, l[i].Total().Last)
	}
	return latest
}

// worth ranks entries for keeping: trouble above good events, and the recent above the old.
func (e *Entry) worth(now timespan.Instant) (worth float64) {
	const troubleWeight, halfLife = 100, 10 * time.Minute
	for _, r := range e.Runs {
		worth += float64(r.Count) / (1 + float64(now.Sub(r.Last))/float64(halfLife))
	}
	if e.Symptom != None {
		return worth * troubleWeight
	}
	return worth
}

// fold takes away the part of a key that says least about a fault, and reports whether there was one.
func (k *Key) fold() bool {
	client := k.Leg == ClientLeg && k.Sender != nil
	switch {
	case client && k.Sender.Pod != "":
		k.Sender = &Sender{Workload: k.Sender.Workload}
	case k.Zone != "" && k.Margin != ByZone: // those are few, and without its good steps a zone would seem to fail wholly
		k.Zone, k.Clues = "", k.Clues|Unzoned
	case client && k.Sender.Neighbour > 1:
		k.Sender = &Sender{Neighbour: 1}
	case client && k.Sender.Neighbour == 0 && k.Sender.Workload != workload.Other:
		k.Sender = &Sender{Workload: workload.Other}
	case k.Asked.IsValid() || k.Server.IsValid():
		k.Asked, k.Server = netip.Addr{}, netip.Addr{}
	case !client && k.Sender != nil && k.Sender.Forwarder.IsValid():
		k.Sender = &Sender{}
	default:
		return false
	}
	return true
}

// withBusiestZones leaves a quarter of their room free, once that is full.
func (l Ledger) withBusiestZones(room int, now timespan.Instant) Ledger {
	worths := map[string]float64{}
	for i := range l {
		worths[l[i].Zone] += l[i].worth(now)
	}
	if len(worths) < room {
		return l
	}
	ranked := slices.SortedFunc(maps.Keys(worths), func(a, b string) int { return cmp.Or(cmp.Compare(worths[b], worths[a]), cmp.Compare(a, b)) })
	for _, zone := range ranked[room*3/4:] {
		delete(worths, zone)
	}
	return l.Rekey(func(e *Entry) {
		if _, kept := worths[e.Zone]; !kept {
			e.Zone = ""
		}
	})
}

// joinRuns joins those of trouble, or the others, until they fit into some room. The older they are, the wider a gap it closes.
func (l Ledger) joinRuns(now timespan.Instant, room int, trouble bool) {
	const (
		// paceMemory is how long the margin BySecond is kept.
		paceMemory = 2 * time.Minute
		// The first blur closes a gap of about a second after an hour. The last closes any.
		firstBlur, lastBlur = 1.0 / 4096, 1 << 20
	)
	for blur := firstBlur; ; blur *= 2 {
		spare := 0 // each entry needs one
		for i := range l {
			switch e := &l[i]; {
			case (e.Symptom != None) != trouble:
			case e.Margin == BySecond:
				e.Runs = slices.DeleteFunc(e.Runs, func(r Run) bool { return now.Sub(r.Last) > paceMemory })
			default:
				e.join(now, blur)
				spare += len(e.Runs) - 1
			}
		}
		if spare <= room || blur >= lastBlur {
			return
		}
	}
}

func (e *Entry) join(now timespan.Instant, blur float64) {
	joined := e.Runs[:1]
	for _, r := range e.Runs[1:] {
		last := &joined[len(joined)-1]
		slack := max(1, blur*(now.Sub(r.First).Seconds()+1))
		if gap := r.First.Sub(last.Last).Seconds(); gap <= slack && (last.Union(r.Span).Duration().Seconds() <= 2*slack || sameRate(*last, r)) {
			*last = last.plus(r)
		} else {
			joined = append(joined, r)
		}
	}
	if e.Runs = joined; cap(joined) > 2*len(joined)+4 {
		e.Runs = slices.Clone(joined)
	}
}

// sameRate reports whether two runs in a row differ by no more than chance and a third.
func sameRate(a, b Run) bool {
	both := a.plus(b)
	due := both.In(timespan.Span{First: a.First, Last: max(a.Last, a.Last+(b.First-a.Last)/2)})
	smaller := min(due, float64(both.Count)-due)
	return math.Abs(float64(a.Count)-due) <= 3*math.Sqrt(smaller+1)+smaller/3
}

// JoinSenders makes one run of each sender's good steps, in a ledger of a short time. The routes keep their runs, and so does trouble.
func (l Ledger) JoinSenders() Ledger {
	for i := range l {
		if l[i].Margin == BySender {
			l[i].Runs = []Run{l[i].Total()}
		}
	}
	return l
}
