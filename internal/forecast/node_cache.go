package forecast

import (
	"hash/maphash"
	"maps"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// These are from the Corefile in Kubernetes's nodelocaldns.yaml, but for shortestLife, which is the cache plugin's default.
const (
	shortestLife, longestLife = 5 * time.Second, 30 * time.Second
	clusterDenialLife         = 5 * time.Second
	cacheCapacity             = 2 * 9984
)

// A NodeCache replays one node's queries through NodeLocal DNSCache as it ships. The zero value is empty.
type NodeCache struct {
	entries map[uint64]cacheEntry
	swept   record.Instant
}

// A cacheEntry is the latest miss for a name and a type.
type cacheEntry struct {
	// Between asked and ready, more queries miss too: the cache does not hold them back.
	asked, ready, until record.Instant
	// earlier is when the entry before it expired.
	earlier record.Instant
}

var cacheSeed = maphash.MakeSeed()

// Replay takes a lookup in a cluster whose domain may be unknown.
func (c *NodeCache) Replay(l *analyze.Lookup, domain string) (replay summary.CacheReplay) {
	if l.Partial || !summary.AsksCluster(l) {
		return replay
	}
	start := record.InstantOf(l.Start)
	for i := range l.Steps {
		step := &l.Steps[i]
		name, external := maphash.String(cacheSeed, step.Name), summary.IsExternal(step.Name, domain)
		misses := &replay.Misses
		if external && !strings.HasSuffix(step.Name, ".arpa") {
			misses = &replay.Bypassing
		}
		for j := range step.Queries {
			q := &step.Queries[j]
			hit, room := c.ask(name+uint64(q.Type), start.Add(q.Offset), q.Latency, life(l, q, external))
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

func (c *NodeCache) ask(key uint64, at record.Instant, latency, life time.Duration) (hit, room bool) {
	e, known := c.entries[key]
	switch {
	case known && at < e.asked:
		// Lookups arrive as they end. This one was served by an earlier entry, or would have made the latest.
		return at < e.earlier || e.asked.Sub(at) < life, true
	case known && at < e.until:
		return at >= e.ready, true
	case life == 0:
		return false, true
	case !known && !c.makeRoom(at):
		return false, false
	}
	c.entries[key] = cacheEntry{asked: at, ready: at.Add(latency), until: at.Add(latency + life), earlier: e.until}
	return false, true
}

// makeRoom sweeps seldom, so that a flood of names costs no more than other traffic.
func (c *NodeCache) makeRoom(now record.Instant) bool {
	if c.entries == nil {
		c.entries = map[uint64]cacheEntry{}
	}
	if idle := now.Sub(c.swept).Abs(); idle >= time.Minute || idle >= shortestLife && len(c.entries) >= cacheCapacity {
		c.swept = now
		maps.DeleteFunc(c.entries, func(_ uint64, e cacheEntry) bool { return e.until < now || e.asked > now.Add(time.Minute) })
	}
	return len(c.entries) < cacheCapacity
}
