package store

import (
	"encoding/binary"
	"iter"
	"net/netip"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// packed is one lookup in a chunk.
type packed struct {
	chunk  *chunk
	number uint64
	start  timespan.Instant
	offset int
}

func (c *chunk) all() iter.Seq[packed] {
	return func(yield func(packed) bool) {
		for u := (&unpacker{chunk: c}); u.offset < len(c.data); u.lookup() {
			number := c.firstNumber + u.uint()
			since, n := binary.Varint(c.data[u.offset:])
			u.offset += n
			if !yield(packed{c, number, c.firstStart + timespan.Instant(since), u.offset}) {
				return
			}
		}
	}
}

func (p packed) unpack() *snapshot.Lookup {
	l := (&unpacker{chunk: p.chunk, offset: p.offset}).lookup()
	l.Start = p.start.Time()
	return &snapshot.Lookup{Number: p.number, Client: p.chunk.client, Lookup: l}
}

// An unpacker reads what a packer wrote, with a method for each of its methods.
type unpacker struct {
	*chunk
	offset int
	name   string
}

func (u *unpacker) uint() uint64 {
	value, n := binary.Uvarint(u.data[u.offset:])
	u.offset += n
	return value
}

func (u *unpacker) duration() time.Duration { return time.Duration(u.uint()) * time.Microsecond }
func (u *unpacker) addr() netip.Addr        { return u.addrs[u.uint()] }

func (u *unpacker) bytes(n int) []byte {
	u.offset += n
	return u.data[u.offset-n : u.offset]
}

func (u *unpacker) text() string { return string(u.bytes(int(u.uint()))) }

func (u *unpacker) flags(set ...*bool) {
	bits := u.uint()
	for i, on := range set {
		*on = bits&(1<<i) != 0
	}
}

func (u *unpacker) expansion() string {
	switch code := u.uint(); code {
	case spelledOut:
		return u.text()
	case asWritten:
		return u.name
	default:
		return u.name + "." + u.settings.Search[code-firstSuffix]
	}
}

func (u *unpacker) lookup() *analyze.Lookup {
	u.name = u.text()
	l := &analyze.Lookup{Name: u.name, Settings: u.settings, Duration: u.duration(), Client: u.addr()}
	var answered, aliased, ambiguous, labelled bool
	u.flags(&answered, &aliased, &ambiguous, &l.Answer.Found, &l.StoppedEarly, &l.Cached, &l.Partial, &l.Garbled, &labelled)
	if labelled {
		l.Process = u.text()
	}
	head := u.uint()
	l.Outcome, l.Wasted, l.Answer.TTL = analyze.Outcome(head%(1<<outcomeBits)), int(head>>outcomeBits), uint32(u.uint())
	if answered {
		l.ResolvedAs = u.expansion()
		l.Answer.Addr, _ = netip.AddrFromSlice([]byte(u.text()))
		l.Records = u.records(&l.Answer)
	}
	if aliased {
		l.Answer.Alias, l.Answer.Canonical, l.Dangling = u.text(), u.text(), u.text()
	}
	if !ambiguous {
		l.Spellings = []string{l.Name}
	} else {
		for range u.uint() {
			l.Spellings = append(l.Spellings, u.expansion())
		}
	}

	var previous analyze.Query
	l.Steps = make([]analyze.Step, u.uint())
	for i := range l.Steps {
		step := &l.Steps[i]
		step.Name = u.expansion()
		head := u.uint()
		step.Result, step.Offset, step.Duration = analyze.Result(head%(1<<resultBits)), u.duration(), u.duration()
		step.Queries = make([]analyze.Query, head>>resultBits)
		for j := range step.Queries {
			previous = u.query(previous, step.Offset)
			step.Queries[j] = previous
		}
		l.Queries += len(step.Queries)
	}
	return l
}

func (u *unpacker) records(answer *capture.Answer) (r capture.Records) {
	n := u.uint()
	if n == 0 {
		return capture.Records{Addrs: []netip.Addr{answer.Addr}}
	}
	for range n - 1 {
		addr, _ := netip.AddrFromSlice([]byte(u.text()))
		r.Addrs = append(r.Addrs, addr)
	}
	for range u.uint() {
		r.Aliases = append(r.Aliases, u.text())
	}
	r.Omitted = int(u.uint())
	return r
}

func (u *unpacker) query(previous analyze.Query, stepOffset time.Duration) analyze.Query {
	head := u.uint()
	q := analyze.Query{
		Result: analyze.Result(head % (1 << resultBits)), TCP: head&overTCP != 0, Truncated: head&truncated != 0,
		Passed: head&stuck == 0, Fate: analyze.Fate(head >> fateShift % (1 << fateBits)), Rcode: uint8(head >> rcodeShift),
		Port: previous.Port, Asked: previous.Asked, Server: previous.Server,
	}
	switch {
	case head&typeA != 0:
		q.Type = dns.TypeA
	case head&typeAAAA != 0:
		q.Type = dns.TypeAAAA
	default:
		q.Type = uint16(u.uint())
	}
	if head&samePort == 0 {
		q.Port = binary.BigEndian.Uint16(u.bytes(2))
	}
	if head&sameRoute == 0 {
		q.Asked, q.Server = u.addr(), u.addr()
	}
	q.Offset, q.Latency = stepOffset+u.duration(), u.duration()
	return q
}
