package tally

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// A Load is the queries to one address that one node saw, second by second, since a mean hides the peaks at which servers and limits give way.
// It keeps the busiest seconds, and the latest, which may still grow. The others count only in their band.
type Load struct {
	LoadKey
	timespan.Span
	Queries uint64
	// Seconds are in order.
	Seconds []Second
	// Bands are by [bandOf] a second's queries.
	Bands []Band `json:",omitempty"`
}

// A LoadKey says whose it is.
type LoadKey struct {
	Addr netip.Addr
	Node string
	Role Role
}

// A Role is that of the node in a load.
type Role uint8

// The roles.
const (
	// Serves: the address is that of a server on the node.
	Serves Role = iota
	// Forwards: the node's servers ask there. Asks: its clients do, and the address [MayBeCloudResolver].
	Forwards
	Asks
)

// A Second is the queries that arrived in one.
type Second struct {
	// At is its Unix time.
	At      int64
	Queries uint32
	// Wait is the time that a server itself took for those that it answered, together.
	Wait time.Duration
}

// SlowSecond is the mean wait from which a server is no longer prompt. It answers from memory, in well under a millisecond.
const SlowSecond = 10 * time.Millisecond

// A Band is the seconds that had about the same number of queries.
type Band struct {
	// Slow counts those of its Seconds that had a mean wait of [SlowSecond] or more.
	Seconds, Slow, Queries uint64
}

// keptSeconds of each kind outlast the wait for a response, and the time between two deltas.
const keptSeconds = 32

// bandOf gives two bands for each doubling.
func bandOf(queries uint32) int { return int(2 * math.Log2(float64(max(1, queries)))) }

const maxBands = 64

func (l *Load) add(s Second) {
	i := len(l.Seconds)
	for i > 0 && l.Seconds[i-1].At > s.At {
		i--
	}
	if i > 0 && l.Seconds[i-1].At == s.At {
		l.Seconds[i-1].Queries += s.Queries
		l.Seconds[i-1].Wait += s.Wait
		return
	}
	if l.Seconds = slices.Insert(l.Seconds, i, s); len(l.Seconds) > 2*keptSeconds {
		older := l.Seconds[:len(l.Seconds)-keptSeconds]
		least := slices.Index(older, slices.MinFunc(older, bySize))
		l.Bands = withSecond(l.Bands, older[least])
		l.Seconds = slices.Delete(l.Seconds, least, least+1)
	}
}

func bySize(a, b Second) int { return cmp.Compare(a.Queries, b.Queries) }

func withSecond(bands []Band, s Second) []Band {
	b := Band{Seconds: 1, Queries: uint64(s.Queries)}
	if s.Wait >= SlowSecond*time.Duration(s.Queries) {
		b.Slow = 1
	}
	return withBand(bands, bandOf(s.Queries), b)
}

func withBand(bands []Band, i int, b Band) []Band {
	bands = append(bands, make([]Band, max(0, i+1-len(bands)))...)
	bands[i] = Band{bands[i].Seconds + b.Seconds, bands[i].Slow + b.Slow, bands[i].Queries + b.Queries}
	return bands
}

func (l *Load) merge(o *Load) {
	l.Span, l.Queries = l.Union(o.Span), l.Queries+o.Queries
	for _, s := range o.Seconds {
		l.add(s)
	}
	for i, b := range o.Bands[:min(len(o.Bands), maxBands)] {
		l.Bands = withBand(l.Bands, i, b)
	}
}

// Peak returns the busiest second.
func (l *Load) Peak() (peak Second) {
	if len(l.Seconds) > 0 {
		peak = slices.MaxFunc(l.Seconds, bySize)
	}
	return peak
}

// Curve returns the bands of all seconds, from the quietest to the busiest.
func (l *Load) Curve() []Band {
	bands := slices.Clone(l.Bands)
	for _, s := range l.Seconds {
		bands = withSecond(bands, s)
	}
	return slices.DeleteFunc(bands, func(b Band) bool { return b.Seconds == 0 })
}

// AddLoad counts a query, and the time that its server took.
func (s *Summary) AddLoad(key LoadKey, at time.Time, wait time.Duration) {
	l, instant := s.load(key), timespan.InstantOf(at)
	l.Span, l.Queries = l.Union(timespan.Span{First: instant, Last: instant}), l.Queries+1
	l.add(Second{instant.Second(), 1, wait})
}

// load has no index. A node has few, and only a cluster with a cache on each node has many.
func (s *Summary) load(key LoadKey) *Load {
	const maxLoads = 256
	for _, l := range s.Loads {
		if l.LoadKey == key {
			return l
		}
	}
	if len(s.Loads) >= maxLoads {
		slices.SortStableFunc(s.Loads, func(a, b *Load) int { return bySize(b.Peak(), a.Peak()) })
		s.EvictedLoads += uint64(len(s.Loads) - maxLoads/2)
		s.Loads = slices.Delete(s.Loads, maxLoads/2, len(s.Loads))
	}
	s.Loads = append(s.Loads, &Load{LoadKey: key})
	return s.Loads[len(s.Loads)-1]
}

// The resolvers that clouds give every machine.
var (
	AmazonResolvers = []netip.Addr{netip.MustParseAddr("169.254.169.253"), netip.MustParseAddr("fd00:ec2::253")}
	AzureResolver   = netip.MustParseAddr("168.63.129.16")
)

// MayBeCloudResolver reports whether an address is one of those, or may be Amazon's third: a VPC's first address plus two. The smallest VPC is a /28.
func MayBeCloudResolver(addr netip.Addr) bool {
	return addr.Is4() && addr.IsPrivate() && addr.As4()[3]%16 == 2 || addr == AzureResolver || slices.Contains(AmazonResolvers, addr)
}
