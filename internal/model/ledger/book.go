package ledger

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// Limits bound a ledger. An entry takes about 250 bytes with its index, and a run 32.
type Limits struct {
	Entries, Zones int
	// Runs is the room for good events. Trouble has as much again.
	Runs int
}

var (
	// AgentLimits keep an agent's day under 2 MiB.
	AgentLimits = Limits{Entries: 2048, Zones: 64, Runs: 8192}
	// FileLimits suit a command, which may read many nodes' files.
	FileLimits = Limits{Entries: 8192, Zones: 256, Runs: 32768}
	// BriefLimits suit one of thousands of nodes in a report.
	BriefLimits = Limits{Entries: 1024, Zones: 16, Runs: 128}
)

// A Book is a ledger that is being written. It is not safe for concurrent use.
type Book struct {
	limits   Limits
	entries  Ledger
	index    map[Key]int32
	lastUsed [BySecond + 1]int32
	senders  senders
	// clients and forwarders spare most uses of senders.
	clients    map[*workload.Client]*Sender
	forwarders map[netip.Addr]*Sender
	zones      map[string]string

	// runs counts them all. It may grow to room before the book is tidied.
	runs, room int
	// latest is the time of the latest event, and tidied what that was at the last tidying.
	latest, tidied timespan.Instant
	// Folded counts the troubles that lost a part of their key for want of room.
	Folded uint64
}

// NewBook returns one that goes on from a ledger, which it takes over. That may be nil.
func NewBook(limits Limits, entries Ledger) *Book {
	b := &Book{limits: limits}
	b.open(entries)
	return b
}

func (b *Book) open(entries Ledger) {
	b.entries, b.index, b.runs = entries, make(map[Key]int32, len(entries)), 0
	b.senders, b.zones = senders{}, map[string]string{}
	b.clients, b.forwarders = map[*workload.Client]*Sender{}, map[netip.Addr]*Sender{}
	for i, e := range entries {
		b.index[e.Key], b.runs, b.zones[e.Zone] = int32(i), b.runs+len(e.Runs), e.Zone
		b.senders.intern(e.Sender)
	}
	b.room = b.runs + b.limits.Runs/2
}

// Copy returns the ledger as it stands.
func (b *Book) Copy() Ledger {
	entries, runs := slices.Clone(b.entries), make([]Run, 0, b.runs)
	for i := range entries {
		n := len(runs)
		runs = append(runs, entries[i].Runs...)
		entries[i].Runs = slices.Clip(runs[n:])
	}
	return entries
}

// Tidy forgets what is outside a span, and brings the rest within the limits.
func (b *Book) Tidy(keep timespan.Span) {
	// A pod that has been idle for so long has most likely gone. Until then its trouble may be yet to come.
	const podMemory = 90 * time.Second
	entries := b.entries.Within(keep)
	b.latest = entries.latest()
	entries, folded := entries.WithoutQuietPods(b.latest.Add(-podMemory)).Fit(b.limits)
	b.tidied, b.Folded = b.latest, b.Folded+folded
	b.open(entries)
}

// makeRoom precedes each event. Senders and zones that were interned before it are void.
func (b *Book) makeRoom() {
	// A flood of new keys must not cost a tidying each.
	const pause = 10 * time.Second
	full := len(b.entries) >= b.limits.Entries || len(b.zones) >= b.limits.Zones || len(b.clients) >= b.limits.Entries
	if b.runs > b.room || full && b.latest.Sub(b.tidied) >= pause {
		b.Tidy(timespan.All)
	}
}

// add counts one event.
func (b *Book) add(key *Key, at timespan.Instant, wait time.Duration) {
	// The steps of a walk mostly have the same keys, and comparing one costs a fraction of hashing it.
	i := b.lastUsed[key.Margin]
	if int(i) >= len(b.entries) || b.entries[i].Key != *key {
		var known bool
		if i, known = b.index[*key]; !known {
			i = b.enter(*key)
		}
		b.lastUsed[key.Margin] = i
	}
	b.latest = max(b.latest, at)
	event, runs := Run{timespan.Span{First: at, Last: at}, 1, wait}, b.entries[i].Runs
	// Events come as their lookups end, and so a little out of order.
	n := len(runs)
	for n > 0 && runs[n-1].First.Second() > at.Second() {
		n--
	}
	if n > 0 && runs[n-1].Last.Second() >= at.Second() {
		runs[n-1] = runs[n-1].plus(event)
		return
	}
	b.entries[i].Runs = slices.Insert(runs, n, event)
	b.runs++
}

// enter returns the place for a key that has none, which is that of a plainer key if there is no room.
func (b *Book) enter(key Key) int32 {
	room := b.limits.Entries
	if key.Symptom != None {
		room += room / 8 // so that good traffic cannot keep trouble out
	}
	if len(b.entries) >= room && key.Symptom != None {
		b.Folded++
	}
	for len(b.entries) >= room && key.fold() {
		key.Sender = b.senders.intern(key.Sender)
		if i, known := b.index[key]; known {
			return i
		}
	}
	b.index[key], b.entries = int32(len(b.entries)), append(b.entries, Entry{Key: key})
	return b.index[key]
}

func (b *Book) sender(c *workload.Client) *Sender {
	s := b.clients[c]
	if s == nil {
		s = &Sender{Workload: c.Workload, Pod: c.Pod, Started: timespan.InstantOf(c.Started)}
		if len(b.clients) < b.limits.Entries {
			s = b.senders.intern(s)
			b.clients[c] = s
		} else {
			s = b.senders.intern(&Sender{Workload: workload.Other})
		}
	}
	return s
}

func (b *Book) forwarder(addr netip.Addr) *Sender {
	s := b.forwarders[addr]
	if s == nil && len(b.forwarders) >= b.limits.Entries {
		return b.senders.intern(&Sender{})
	} else if s == nil {
		s = b.senders.intern(&Sender{Forwarder: addr})
		b.forwarders[addr] = s
	}
	return s
}

// zone returns the zone of an outside name, or "" if there is no room for it.
func (b *Book) zone(name string, troubled bool) string {
	zone := ZoneOf(name)
	if known, ok := b.zones[zone]; ok {
		return known
	}
	if room := b.limits.Zones; len(b.zones) >= room && (!troubled || len(b.zones) >= room+room/2) {
		return ""
	}
	zone = strings.Clone(zone)
	b.zones[zone] = zone
	return zone
}

// senders makes equal ones one pointer.
type senders map[Sender]*Sender

func (all senders) intern(s *Sender) *Sender {
	if s == nil {
		return nil
	}
	if known := all[*s]; known != nil {
		return known
	}
	all[*s] = s
	return s
}
