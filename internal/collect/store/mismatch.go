package store

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const (
	// watchedNames is how many names' answers are compared. A new name takes the place of another, unless the answers to that differ.
	watchedNames  = 1024
	maxOpinions   = 8
	maxMismatches = 64
	// leastSaid is how often a server must have repeated itself for its change of mind to be worth remembering.
	leastSaid = 3
)

// mismatches compares what servers say about the names that some server knows.
// Their places depend on no secret seed, so that a capture gives the same report each time.
type mismatches struct {
	watched [watchedNames]snapshot.AnswerMismatch
	// marks holds a part of each one's hash, by which a denial of another name is passed over without reading it.
	marks [watchedNames]uint16
	// settled holds the latest that have ended, oldest first.
	settled []snapshot.AnswerMismatch
}

// Compares reports whether a store has any use for a response. Replicas are compared on A alone, which halves the work. An upstream is asked too seldom for that.
func Compares(r *analyze.Response) bool {
	return r.Result.Conclusive() && (r.Type == dns.TypeA || r.Type == dns.TypeAAAA && r.Forwarder.IsValid())
}

// locate returns where a response belongs, and whether it can matter. Only the writer calls it, and so needs no lock.
func (ds *mismatches) locate(r *analyze.Response) (hash uint64, matters bool) {
	if !Compares(r) {
		return 0, false
	}
	if hash = xxhash.Sum64String(r.Name); r.Forwarder.IsValid() {
		return hash + 1, true
	}
	return hash, r.Result != analyze.NXDomain || ds.marks[hash%watchedNames] == uint16(hash>>48)
}

func (ds *mismatches) add(r *analyze.Response, hash uint64) {
	slot, upstream := hash%watchedNames, r.Forwarder.IsValid()
	d, at := &ds.watched[slot], timespan.InstantOf(r.At)
	claim := snapshot.Claim{Denied: r.Result == analyze.NXDomain}
	if d.Name != r.Name || d.Upstream != upstream {
		if claim.Denied && !upstream || differs(d) && at.Sub(d.Said().Last) < snapshot.RecentPeriod {
			return // most denials are steps of a search
		}
		ds.settle(d)
		*d = snapshot.AnswerMismatch{Name: r.Name, Upstream: upstream, Opinions: d.Opinions[:0]}
		ds.marks[slot] = uint16(hash >> 48)
	}
	if !upstream && r.Answer.Alias == "" && strings.Contains(r.Name, ".svc.") {
		claim.Addr = r.Answer.Addr
	}

	i := slices.IndexFunc(d.Opinions, func(o snapshot.Opinion) bool { return o.Server == r.Server })
	switch fresh := (snapshot.Opinion{Asked: r.Asked, Server: r.Server, Claim: claim}); {
	case i < 0:
		if len(d.Opinions) == maxOpinions {
			d.Opinions = slices.Delete(d.Opinions, 0, 1) // most likely a replica that is gone
		}
		i, d.Opinions = len(d.Opinions), append(d.Opinions, fresh)
	case d.Opinions[i].Claim != claim:
		if d.Opinions[i].Count >= leastSaid {
			ds.settle(d)
		}
		fresh.Changed = true
		d.Opinions[i] = fresh
	}
	o, ttl := &d.Opinions[i], time.Duration(r.Answer.TTL)*time.Second
	if o.Count++; r.Asked != r.Server {
		o.Asked = r.Asked // another node's queries do not show the Service
	}
	o.Said, d.TTL = o.Said.Union(timespan.Span{First: at, Last: at}), max(d.TTL, ttl)
	// A cache counts down in whole seconds, so the same entry seems to expire up to one later.
	if expires := at.Add(ttl); expires.Sub(o.Expires) > 1500*time.Millisecond || expires < o.Expires {
		o.Expires = expires
	}
}

func differs(d *snapshot.AnswerMismatch) bool {
	return slices.ContainsFunc(d.Opinions, func(o snapshot.Opinion) bool {
		return o.Claim != d.Opinions[0].Claim
	})
}

// settle keeps a mismatch that is about to end, if it has outlasted every cache.
func (ds *mismatches) settle(d *snapshot.AnswerMismatch) {
	if !differs(d) {
		return
	}
	began := slices.MaxFunc(d.Opinions, func(a, b snapshot.Opinion) int { return int(a.Said.First - b.Said.First) }).Said.First
	if d.Said().Last.Sub(began) > 2*d.TTL {
		ended := *d
		ended.Opinions, ended.Settled = slices.Clone(d.Opinions), true
		ds.settled = append(ds.settled[max(0, len(ds.settled)+1-maxMismatches):], ended)
	}
}

// all returns copies of the mismatches.
func (ds *mismatches) all() []snapshot.AnswerMismatch {
	found := slices.Clone(ds.settled)
	for i := range ds.watched {
		if d := ds.watched[i]; differs(&d) {
			d.Opinions = slices.Clone(d.Opinions)
			found = append(found, d)
		}
	}
	return found
}

// publishMismatches returns the mismatches in a question's window that were heard most.
func publishMismatches(all []snapshot.AnswerMismatch, q Question) []snapshot.AnswerMismatch {
	all = slices.DeleteFunc(all, func(d snapshot.AnswerMismatch) bool {
		said := d.Said()
		return !q.Window.Overlaps(said.First.Time(), said.Last.Time())
	})
	heard := func(d *snapshot.AnswerMismatch) int {
		return int(slices.MinFunc(d.Opinions, func(a, b snapshot.Opinion) int { return int(a.Count) - int(b.Count) }).Count)
	}
	slices.SortFunc(all, func(a, b snapshot.AnswerMismatch) int {
		return cmp.Or(heard(&b)-heard(&a), strings.Compare(a.Name, b.Name))
	})
	all = all[:min(len(all), maxMismatches)]
	if !q.Scope.IsAll() {
		for i := range all {
			all[i].Name = snapshot.Hash(all[i].Name)
		}
	}
	return all
}
