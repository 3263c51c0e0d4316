package store

import (
	"encoding/binary"
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

const (
	chunkBytes = 8 << 10
	// chunkOverhead is a generous figure for a chunk's own fields, and its share of its client's.
	chunkOverhead = 400
	// usualLookupBytes is room for a lookup of a long name in ten queries.
	usualLookupBytes = 256
)

// A chunk is some lookups of one client under one set of settings, packed into
// about a tenth of their size. Times are kept to the microsecond.
//
// Its slices are only appended to, so a copy of it can be read while it grows.
type chunk struct {
	client   *workload.Client
	settings analyze.Settings
	// addrs are those that its lookups refer to by position.
	addrs []netip.Addr
	data  []byte

	count                   int
	firstNumber, lastNumber uint64
	firstStart              record.Instant
	lastStart               time.Time
}

// newChunk returns an empty chunk for a lookup and its successors. If busy, it is likely to be filled.
func newChunk(number uint64, l *analyze.Lookup, client *workload.Client, busy bool) *chunk {
	c := &chunk{client: client, settings: l.Settings, firstNumber: number, firstStart: record.InstantOf(l.Start)}
	if busy {
		c.data = make([]byte, 0, chunkBytes)
	}
	return c
}

func (c *chunk) size() int { return chunkOverhead + cap(c.data) + 24*cap(c.addrs) }

// takes reports whether the chunk has room for a lookup, and says the same about its client.
func (c *chunk) takes(l *analyze.Lookup, client *workload.Client) bool {
	const maxAddrs = 64
	a, b := &c.settings, &l.Settings
	sameSettings := a.Ndots == b.Ndots && a.Timeout == b.Timeout && a.Attempts == b.Attempts &&
		a.Namespace == b.Namespace && a.Source == b.Source && slices.Equal(a.Search, b.Search)
	return len(c.data) <= chunkBytes-usualLookupBytes && len(c.addrs) < maxAddrs && c.client == client && sameSettings
}

// The bits of a query's first byte, above its result.
const (
	resultBits = 3
	overTCP    = 1 << (resultBits + iota - 1)
	truncated
	// samePort and sameRoute leave out what is as in the query before.
	samePort
	sameRoute
	// The rest make a second byte, which few queries need.
	stuck
	fateShift = resultBits + iota - 1
)

// A packer appends to a chunk.
type packer struct {
	*chunk
	name string
}

func (p packer) uint(n uint64)            { p.data = binary.AppendUvarint(p.data, n) }
func (p packer) duration(d time.Duration) { p.uint(uint64(max(0, d.Microseconds()))) }

func (p packer) text(s string) {
	p.uint(uint64(len(s)))
	p.data = append(p.data, s...)
}

func (p packer) flags(set ...bool) {
	var bits uint64
	for i, on := range set {
		if on {
			bits |= 1 << i
		}
	}
	p.uint(bits)
}

func (p packer) addr(addr netip.Addr) {
	i := slices.Index(p.addrs, addr)
	if i < 0 {
		i, p.addrs = len(p.addrs), append(p.addrs, addr)
	}
	p.uint(uint64(i))
}

// The codes for a name. Higher ones are the lookup's name under a suffix of the search list.
const (
	spelledOut = iota
	asWritten
	firstSuffix
)

func (p packer) expansion(name string) {
	if name == p.name {
		p.uint(asWritten)
		return
	}
	if n := len(p.name); len(name) > n && name[n] == '.' && name[:n] == p.name {
		if i := slices.Index(p.settings.Search, name[n+1:]); i >= 0 {
			p.uint(uint64(firstSuffix + i))
			return
		}
	}
	p.uint(spelledOut)
	p.text(name)
}

func (c *chunk) add(number uint64, l *analyze.Lookup) {
	p := packer{c, l.Name}
	c.count++
	c.lastNumber, c.lastStart = number, maxTime(c.lastStart, l.Start)
	p.uint(number - c.firstNumber)
	c.data = binary.AppendVarint(c.data, int64(record.InstantOf(l.Start)-c.firstStart))

	p.text(l.Name)
	p.duration(l.Duration)
	p.addr(l.Client)
	p.flags(l.StoppedEarly, l.Cached, l.Partial, l.Answer.Found, l.Garbled)
	p.uint(uint64(l.Outcome))
	p.uint(uint64(l.Wasted))
	p.expansion(l.ResolvedAs)
	p.uint(uint64(len(l.Spellings)))
	for _, spelling := range l.Spellings {
		p.expansion(spelling)
	}
	p.uint(uint64(l.Answer.TTL))
	p.text(string(l.Answer.Addr.AsSlice()))
	p.text(l.Answer.Alias)
	p.text(l.Answer.Canonical)
	p.text(l.Dangling)
	p.records(&l.Records, &l.Answer)

	previous := &analyze.Query{}
	p.uint(uint64(len(l.Steps)))
	for i := range l.Steps {
		step := &l.Steps[i]
		p.expansion(step.Name)
		p.uint(uint64(len(step.Queries))<<resultBits | uint64(step.Result))
		p.duration(step.Offset)
		p.duration(step.Duration)
		for j := range step.Queries {
			p.query(&step.Queries[j], previous, step.Offset)
			previous = &step.Queries[j]
		}
	}
}

// records writes one byte for the usual kind, which say no more than the answer does.
func (p packer) records(r *capture.Records, answer *capture.Answer) {
	if len(r.Addrs) == 1 && r.Addrs[0] == answer.Addr && len(r.Aliases)+r.Omitted == 0 {
		p.uint(0)
		return
	}
	p.uint(1 + uint64(len(r.Addrs)))
	for _, addr := range r.Addrs {
		p.text(string(addr.AsSlice()))
	}
	p.uint(uint64(len(r.Aliases)))
	for _, alias := range r.Aliases {
		p.text(alias)
	}
	p.uint(uint64(r.Omitted))
}

func (p packer) query(q, previous *analyze.Query, stepOffset time.Duration) {
	head := uint64(q.Result) | uint64(q.Fate)<<fateShift
	for bit, set := range [...]bool{q.TCP, q.Truncated, q.Port == previous.Port, q.Asked == previous.Asked && q.Server == previous.Server, !q.Passed} {
		if set {
			head |= overTCP << bit
		}
	}
	p.uint(head)
	p.uint(uint64(q.Type))
	if head&samePort == 0 {
		p.data = binary.BigEndian.AppendUint16(p.data, q.Port)
	}
	if head&sameRoute == 0 {
		p.addr(q.Asked)
		p.addr(q.Server)
	}
	p.duration(q.Offset.Truncate(time.Microsecond) - stepOffset.Truncate(time.Microsecond))
	p.duration(q.Latency)
}

// packed is one lookup in a chunk.
type packed struct {
	chunk  *chunk
	number uint64
	start  record.Instant
	offset int
}

func (c *chunk) all() iter.Seq[packed] {
	return func(yield func(packed) bool) {
		for u := (&unpacker{chunk: c}); u.offset < len(c.data); u.lookup() {
			number := c.firstNumber + u.uint()
			since, n := binary.Varint(c.data[u.offset:])
			u.offset += n
			if !yield(packed{c, number, c.firstStart + record.Instant(since), u.offset}) {
				return
			}
		}
	}
}

func (p packed) unpack() *record.Lookup {
	l := (&unpacker{chunk: p.chunk, offset: p.offset}).lookup()
	l.Start = p.start.Time()
	return &record.Lookup{Number: p.number, Client: p.chunk.client, Lookup: l}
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
	u.flags(&l.StoppedEarly, &l.Cached, &l.Partial, &l.Answer.Found, &l.Garbled)
	l.Outcome, l.Wasted, l.ResolvedAs = analyze.Outcome(u.uint()), int(u.uint()), u.expansion()
	for range u.uint() {
		l.Spellings = append(l.Spellings, u.expansion())
	}
	l.Answer.TTL = uint32(u.uint())
	l.Answer.Addr, _ = netip.AddrFromSlice([]byte(u.text()))
	l.Answer.Alias, l.Answer.Canonical, l.Dangling = u.text(), u.text(), u.text()
	l.Records = u.records(&l.Answer)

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
		Passed: head&stuck == 0, Fate: analyze.Fate(head >> fateShift),
		Type: uint16(u.uint()), Port: previous.Port, Asked: previous.Asked, Server: previous.Server,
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
