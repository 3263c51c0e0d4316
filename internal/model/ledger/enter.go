package ledger

import (
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/publicsuffix"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// This file turns what an analyzer reports into entries.

// ZoneOf returns the last two labels of a name, or three under a public suffix such as co.uk.
func ZoneOf(name string) string {
	tld := strings.LastIndexByte(name, '.')
	start := strings.LastIndexByte(name[:max(0, tld)], '.')
	if len(name)-tld == len(".uk") && start > 0 {
		if suffix, icann := publicsuffix.PublicSuffix(name); icann && suffix == name[start+1:] {
			start = strings.LastIndexByte(name[:start], '.')
		}
	}
	return name[start+1:]
}

// AddLookup enters a lookup's good steps, and its worst trouble.
func (b *Book) AddLookup(l *analyze.Lookup, client *workload.Client) {
	b.makeRoom()
	b.addLookup(l, b.sender(client))
}

// AddNeighbour does the same for a client that is to have no name in the ledger.
func (b *Book) AddNeighbour(l *analyze.Lookup, client *workload.Client) {
	b.makeRoom()
	b.addLookup(l, b.senders.intern(&Sender{Neighbour: int(crc32.ChecksumIEEE([]byte(client.Key.ID))>>1) + 1}))
}

func (b *Book) addLookup(l *analyze.Lookup, sender *Sender) {
	if l.Partial {
		return
	}
	_, domain := l.Settings.ClusterDomain()
	start := timespan.InstantOf(l.Start)
	var worst trouble
	for i := range l.Steps {
		step := &l.Steps[i]
		outside := tally.IsExternal(step.Name, domain)
		t := troubleIn(step, outside)
		if t.symptom != None && (worst.symptom == None || t.cost(l) > worst.cost(l)) {
			worst = t
		}
		good := slices.IndexFunc(step.Queries, func(q analyze.Query) bool { return q.Result.Conclusive() })
		if good < 0 || t.symptom != None && !t.needless {
			continue
		}
		q, at := &step.Queries[good], start.Add(step.Offset)
		b.add(&Key{Margin: ByRoute, Asked: q.Asked, Server: q.Server, Outside: outside, Clues: Passed.If(q.Passed)}, at, q.Latency)
		b.add(&Key{Margin: BySender, Sender: sender, Asked: q.Asked, Outside: outside}, at, 0)
		if outside {
			b.add(&Key{Margin: ByZone, Zone: b.zone(step.Name, false), Outside: true}, at, 0)
		}
	}
	if last := &l.Steps[len(l.Steps)-1]; l.Garbled {
		worst = trouble{step: last, query: &last.Queries[0], symptom: Garbled}
	}
	if worst.symptom == None || worst.symptom == Truncated && l.Outcome == analyze.Unknown {
		return
	}

	q := worst.query
	key := Key{Sender: sender, Asked: q.Asked, Server: q.Server, Outside: worst.outside, Symptom: worst.symptom, Rcode: rcodeOf(q.Result, q.Fate, q.Rcode)}
	if key.Outside {
		key.Zone = b.zone(worst.step.Name, true)
	}
	key.Clues = Passed.If(q.Passed) | SecondOfPair.If(worst.secondOfPair()) | GaveUp.If(key.Symptom == Late && worst.step.Result == analyze.Timeout) |
		Retried.If(worst.retried()) | Recovered.If(worst.step.Result.Conclusive()) | ByName.If(l.StoppedEarly || l.Garbled || l.Dangling != "")
	switch {
	case l.Outcome == analyze.Failed:
		key.Effect = Failed
	case tally.Hurt(l):
		key.Effect = Delayed
	case key.Symptom == Truncated:
		key.Effect = Presumed // the client has some of the records, or none
	}
	b.add(&key, start.Add(q.Offset), q.Latency)
}

// If returns the clue if it holds, and none otherwise.
func (c Clue) If(holds bool) Clue {
	if holds {
		return c
	}
	return 0
}

// A trouble is the query that cost a step most.
type trouble struct {
	step    *analyze.Step
	query   *analyze.Query
	symptom Symptom
	outside bool
	// needless is set if another server was asked at the same time, and answered.
	needless bool
}

func troubleIn(step *analyze.Step, outside bool) (worst trouble) {
	for i := range step.Queries {
		q := &step.Queries[i]
		t := trouble{step: step, query: q, outside: outside, symptom: symptomOf(q.Result, q.Fate, q.Rcode, q.Latency, outside)}
		switch {
		case q.Result == analyze.Unseen && step.Offset+step.Duration-q.Offset >= tally.HurtWait:
			t.symptom = Silence // whatever the capture missed, the client has waited
		case q.Truncated && !slices.ContainsFunc(step.Queries, func(o analyze.Query) bool { return o.TCP && o.Result > analyze.Timeout }):
			t.symptom = Truncated
		case t.symptom == None:
			continue
		}
		t.needless = slices.ContainsFunc(step.Queries, func(o analyze.Query) bool {
			return o.Type == q.Type && o.Asked != q.Asked && o.Result.Conclusive() && (o.Offset-q.Offset).Abs() < LateInside && (t.symptom != Late || o.Latency < q.Latency)
		})
		if t.rank() > worst.rank() {
			worst = t
		}
	}
	return worst
}

// rank puts the first query that came to nothing above all others, and then the slowest.
func (t trouble) rank() time.Duration {
	switch {
	case t.symptom == None:
		return 0
	case t.needless:
		return 1
	case t.symptom == Late:
		return t.query.Latency
	}
	return time.Hour
}

// cost ranks a lookup's steps: the first that made it fail, and then the one that it waited for longest.
func (t trouble) cost(l *analyze.Lookup) time.Duration {
	switch {
	case t.needless:
		return 0
	case l.Outcome == analyze.Failed && !t.step.Result.Conclusive():
		return time.Hour
	case t.symptom == Late:
		return t.step.Waited()
	}
	// Waits for one timeout differ by a moment, and the first of them began the trouble.
	return max(1, t.step.Waited().Round(time.Second))
}

func (t trouble) retried() bool {
	const minTimeout = 200 * time.Millisecond // c-ares waits for 250 ms at least
	return slices.ContainsFunc(t.step.Queries, func(o analyze.Query) bool {
		return o.Type == t.query.Type && o.Port == t.query.Port && o.Offset-t.query.Offset >= minTimeout
	})
}

func (t trouble) secondOfPair() bool {
	first := &t.step.Queries[0]
	return len(t.step.Queries) > 1 && t.query == &t.step.Queries[1] && first.Type != t.query.Type && first.Port == t.query.Port && first.Result.Conclusive()
}

func symptomOf(result analyze.Result, fate analyze.Fate, rcode uint8, latency time.Duration, outside bool) Symptom {
	switch {
	case fate != analyze.Ordinary:
		return symptomOfFate[fate]
	case result == analyze.Timeout:
		return Silence
	case rcodeOf(result, fate, rcode) != dns.RcodeSuccess:
		return Error
	case IsLate(latency, outside):
		return Late
	}
	return None
}

var symptomOfFate = map[analyze.Fate]Symptom{
	analyze.Rejected: Rejected, analyze.Filtered: Filtered, analyze.Unreachable: Unreachable,
	analyze.Misaddressed: Misaddressed, analyze.Unassembled: Unassembled, analyze.DroppedOnNode: DroppedOnNode,
}

// rcodeOf returns the code of a response that was an error, or zero.
func rcodeOf(result analyze.Result, fate analyze.Fate, other uint8) uint8 {
	switch {
	case fate != analyze.Ordinary:
		return dns.RcodeSuccess
	case result == analyze.ServFail:
		return dns.RcodeServerFailure
	case result == analyze.Refused:
		return dns.RcodeRefused
	}
	return other
}

// AddServed enters a query that came to a server on the node.
func (b *Book) AddServed(q *analyze.ServedQuery, domain string) {
	if q.Result == analyze.Unseen {
		return
	}
	b.makeRoom()
	own := q.Latency - q.Upstream
	key := Key{Leg: ServerLeg, Asked: q.Server, Server: q.Server, Outside: tally.IsExternal(q.Name, domain), Rcode: rcodeOf(q.Result, q.Fate, q.Rcode)}
	key.Symptom = symptomOf(q.Result, q.Fate, q.Rcode, q.Latency, key.Outside || q.Forwarded)
	key.Clues = Passed.If(q.Passed) | Remote.If(q.Remote)
	if key.Symptom != None {
		key.Clues |= Relayed.If(q.Forwarded && (key.Symptom != Late || own < q.Upstream))
		if key.Symptom != Late || q.Latency >= tally.HurtWait {
			key.Effect = Presumed
		}
	}
	if key.Outside {
		key.Zone = b.zone(q.Name, key.Symptom != None)
	}
	b.add(&key, timespan.InstantOf(q.Arrived), own)
}

// AddForwarded enters a query that a server on the node sent upstream.
func (b *Book) AddForwarded(q *analyze.ForwardedQuery, domain string) {
	if q.Result == analyze.Unseen {
		return
	}
	b.makeRoom()
	key := Key{Leg: UpstreamLeg, Sender: b.forwarder(q.Forwarder), Asked: q.Upstream, Server: q.Server, Outside: tally.IsExternal(q.Name, domain)}
	key.Clues = Passed.If(q.Passed) | AAAA.If(q.Type == dns.TypeAAAA) | Probe.If(q.Probe)
	// Any response passes a server's health check.
	if !q.Probe || q.Result == analyze.Timeout || q.Fate != analyze.Ordinary {
		key.Symptom, key.Rcode = symptomOf(q.Result, q.Fate, q.Rcode, q.Latency, key.Outside), rcodeOf(q.Result, q.Fate, q.Rcode)
	}
	if key.Outside && !q.Probe {
		key.Zone = b.zone(q.Name, key.Symptom != None)
	}
	at := timespan.InstantOf(q.Sent)
	if b.add(&key, at, q.Latency); q.Result > analyze.Timeout && key.Outside {
		b.add(&Key{Leg: UpstreamLeg, Margin: BySecond, Server: q.Server}, at, 0)
	}
}

// AddFailedConnection enters one of a client or, if that is nil, of a server that forwards.
func (b *Book) AddFailedConnection(c *analyze.FailedConnection, client *workload.Client) {
	b.makeRoom()
	key := Key{Asked: c.Asked, Server: c.Server, Symptom: Unconnected, Clues: Passed}
	if client != nil {
		key.Sender, key.Effect = b.sender(client), Presumed
	} else {
		key.Sender, key.Leg, key.Outside = b.forwarder(c.Forwarder), UpstreamLeg, true
	}
	b.add(&key, timespan.InstantOf(c.Sent), 0)
}
