package store

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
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
	firstStart              timespan.Instant
	lastStart               time.Time
}

// newChunk returns an empty chunk for a lookup and its successors. If busy, it is likely to be filled.
func newChunk(number uint64, l *analyze.Lookup, client *workload.Client, busy bool) *chunk {
	c := &chunk{client: client, settings: l.Settings, firstNumber: number, firstStart: timespan.InstantOf(l.Start)}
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

const outcomeBits = 2

// The bits of a query's first byte, above its result.
const (
	resultBits = 3
	// samePort and sameRoute leave out what is as in the query before, and typeA and typeAAAA the type.
	samePort = 1 << (resultBits + iota - 1)
	sameRoute
	typeA
	typeAAAA
	// The rest make a second byte, which few queries need.
	overTCP
	truncated
	stuck
	fateShift  = resultBits + iota - 1
	fateBits   = 3
	rcodeShift = fateShift + fateBits
)

// A packer appends to a chunk.
type packer struct {
	*chunk
	name string
}

// uint is [binary.AppendUvarint] in place, which spares the collector's write barrier.
func (p packer) uint(n uint64) {
	for ; n >= 0x80; n >>= 7 {
		p.data = append(p.data, byte(n)|0x80)
	}
	p.data = append(p.data, byte(n))
}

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
	c.data = binary.AppendVarint(c.data, int64(timespan.InstantOf(l.Start)-c.firstStart))

	p.text(l.Name)
	p.duration(l.Duration)
	p.addr(l.Client)
	answered := l.ResolvedAs != "" || l.Answer.Addr.IsValid() || len(l.Records.Addrs)+len(l.Records.Aliases)+l.Records.Omitted > 0
	aliased, ambiguous := l.Answer.Alias != "" || l.Answer.Canonical != "" || l.Dangling != "", len(l.Spellings) != 1 || l.Spellings[0] != l.Name
	p.flags(answered, aliased, ambiguous, l.Answer.Found, l.StoppedEarly, l.Cached, l.Partial, l.Garbled, l.Process != "")
	if l.Process != "" {
		p.text(l.Process)
	}
	p.uint(uint64(l.Wasted)<<outcomeBits | uint64(l.Outcome))
	p.uint(uint64(l.Answer.TTL))
	if answered {
		p.expansion(l.ResolvedAs)
		p.text(string(l.Answer.Addr.AsSlice()))
		p.records(&l.Records, &l.Answer)
	}
	if aliased {
		p.text(l.Answer.Alias)
		p.text(l.Answer.Canonical)
		p.text(l.Dangling)
	}
	if ambiguous {
		p.uint(uint64(len(l.Spellings)))
		for _, spelling := range l.Spellings {
			p.expansion(spelling)
		}
	}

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
	head := uint64(q.Result) | uint64(q.Fate)<<fateShift | uint64(q.Rcode)<<rcodeShift
	for bit, set := range [...]bool{
		q.Port == previous.Port, q.Asked == previous.Asked && q.Server == previous.Server,
		q.Type == dns.TypeA, q.Type == dns.TypeAAAA, q.TCP, q.Truncated, !q.Passed,
	} {
		if set {
			head |= samePort << bit
		}
	}
	p.uint(head)
	if head&(typeA|typeAAAA) == 0 {
		p.uint(uint64(q.Type))
	}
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
