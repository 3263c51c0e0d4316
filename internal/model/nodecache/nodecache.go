// Package nodecache says which queries a cache on the node would have answered.
package nodecache

import (
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// These are from the Corefile in Kubernetes's nodelocaldns.yaml, but for shortestLife, which is the cache plugin's default.
const (
	shortestLife, longestLife = 5 * time.Second, 30 * time.Second
	clusterDenialLife         = 5 * time.Second
	cacheCapacity             = 2 * 9984
)

// A Cache replays one node's queries through NodeLocal DNSCache as it ships. The zero value is empty.
type Cache struct{ *cacheSets }

// cacheSets has room for about as many names as that cache, in sets of eight. Keys and expiry times
// are apart from the entries, so that finding a name, or room for one, reads one line of the CPU's cache.
type cacheSets struct {
	keys    [cacheCapacity / 8][8]cacheKey
	entries [cacheCapacity / 8][8][2]cacheEntry
}

// A cacheKey stands for a name's A and AAAA entries, or for its one entry of another type.
type cacheKey struct {
	hash uint32
	// expires is when the last of them does, in seconds since the Unix epoch.
	expires uint32
}

// A cacheEntry is the latest miss for a name and a type.
type cacheEntry struct {
	// Between asked and ready, more queries miss too: the cache does not hold them back.
	asked, ready, until timespan.Instant
	// earlier is when the entry before it expired.
	earlier timespan.Instant
}

// Replay takes a lookup in a cluster whose domain may be unknown.
func (c *Cache) Replay(l *analyze.Lookup, domain string) (replay tally.CacheReplay) {
	if l.Partial || !tally.AsksCluster(l) {
		return replay
	}
	if c.cacheSets == nil {
		c.cacheSets = new(cacheSets)
	}
	start := timespan.InstantOf(l.Start)
	for i := range l.Steps {
		step := &l.Steps[i]
		name, external := xxhash.Sum64String(step.Name), tally.IsExternal(step.Name, domain)
		misses := &replay.Misses
		if external && !strings.HasSuffix(step.Name, ".arpa") {
			misses = &replay.Bypassing
		}
		for j := range step.Queries {
			q := &step.Queries[j]
			hit, room := c.ask(name, q.Type, start.Add(q.Offset), q.Latency, life(l, q, external))
			if !hit {
				*misses++
			}
			if !room {
				replay.Crowded++
			}
		}
	}
	return replay
}

// life returns for how long a query's response would be kept. A lookup has only its last step's TTL, which stands for the others'.
func life(l *analyze.Lookup, q *analyze.Query, external bool) time.Duration {
	switch {
	case q.Result == analyze.ServFail:
		return shortestLife
	case !q.Result.Conclusive():
		return 0
	case q.Result != analyze.Answer && !external:
		return clusterDenialLife
	}
	return min(max(time.Duration(l.Answer.TTL)*time.Second, shortestLife), longestLife)
}

func (c *Cache) ask(name uint64, typ uint16, at timespan.Instant, latency, life time.Duration) (hit, room bool) {
	family := 0
	if typ == dns.TypeAAAA {
		family = 1
	} else {
		name += uint64(typ-dns.TypeA) << 32
	}
	set, hash := uint32(name)%uint32(len(c.keys)), uint32(name>>32)
	keys := &c.keys[set]
	i := slices.IndexFunc(keys[:], func(k cacheKey) bool { return k.hash == hash })
	if i < 0 {
		if i = vacancy(keys, seconds(at)); life == 0 || i < 0 {
			return false, life == 0
		}
		keys[i], c.entries[set][i] = cacheKey{hash: hash}, [2]cacheEntry{}
	}

	e := &c.entries[set][i][family]
	switch {
	case at < e.asked && e.asked.Sub(at) < maxDelay:
		// Lookups arrive as they end. This one was served by an earlier entry, or would have made the latest.
		return at < e.earlier || e.asked.Sub(at) < life, true
	case at < e.asked:
		*e = cacheEntry{} // the clock was set back
	case at < e.until:
		return at >= e.ready, true
	}
	if life > 0 {
		*e = cacheEntry{asked: at, ready: at.Add(latency), until: at.Add(latency + life), earlier: e.until}
		keys[i].expires = seconds(max(e.until, c.entries[set][i][1-family].until)) + 1
	}
	return false, true
}

// maxDelay is more than a lookup is held before it is counted.
const maxDelay = 2 * time.Minute

func seconds(at timespan.Instant) uint32 { return uint32(at.Sub(0) / time.Second) }

// vacancy returns the place in a set that has been free for longest, or -1.
func vacancy(keys *[8]cacheKey, now uint32) int {
	oldest := 0
	for i, k := range keys {
		if k.expires > now+uint32(maxDelay.Seconds()) {
			return i // from before the clock was set back
		}
		if k.expires < keys[oldest].expires {
			oldest = i
		}
	}
	if keys[oldest].expires > now {
		return -1
	}
	return oldest
}
