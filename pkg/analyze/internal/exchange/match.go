package exchange

import (
	"slices"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/index"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

func (x *Matcher) addQuery(m *capture.Message, at Instant) {
	nameHash, seen := x.Hasher.Name(m.Name), observationOf(m, at)
	key, known := exchangeKey(nameHash, m.ID), false
	for q := range x.exchanges.Scan(key, index.NewestFirst) {
		if known = true; q.asks(m) && q.merge(m, seen) {
			x.stats.Duplicates++
			if x.roles.asked(q); !q.Ended && q.upstream.began != 0 {
				x.untie(q)
			}
			return
		}
	}

	x.consumer.MakeRoom()
	q := x.spare.Get()
	*q = Exchange{}
	q.Name, q.NameHash, q.ID, q.Type, q.TCP, q.EDNS = m.Name, nameHash, m.ID, m.Type, m.TCP, m.EDNS
	q.Ended, q.Result, q.Query = isArrival(m.Point), resolver.Timeout, seen
	q.Client, q.Asked, q.Server = m.Src, m.Dst.Addr(), m.Dst.Addr()
	q.Process, q.inside = m.Process, m.Origin == capture.InsidePod
	x.exchanges.Insert(&q.entry, q, key)
	x.roles.classify(q, x.originOf(m), x)

	switch {
	case x.cfg.Observe != nil:
		x.pass(q)
	case q.Remote && !x.cfg.Recorded, x.cfg.Elsewhere != nil && x.cfg.Elsewhere(q.Client.Addr()):
		x.stats.Remote++
		q.forwarded = false
		x.pass(q)
	case q.forwarded:
		x.pass(q)
	case known:
		x.consumer.Link(q, x.namesake(q))
	default:
		x.consumer.Link(q, nil)
	}
}

// untie is for a query that has gone on, after one of the node's was taken for its forwarding. That
// came between two of its copies, from another CPU, and is a lookup's after all.
func (x *Matcher) untie(cause *Exchange) {
	for i := len(x.passing) - 1; i >= 0 && x.passing[i].Query.At >= cause.upstream.began; i-- {
		q := x.passing[i]
		if q.trigger != cause || q.triggerSent != cause.Query.At || !q.Host || q.Answered() {
			continue
		}
		x.passing = slices.Delete(x.passing, i, i+1)
		x.roles.untie(q, cause)
		q.Host = !x.isLocalPod(q.Client.Addr())
		x.consumer.Link(q, nil)
		return
	}
}

// exchangeKey leaves addresses out, because the node rewrites them between copies.
func exchangeKey(nameHash uint64, id uint16) uint64 { return index.Mix(nameHash, uint64(id)) }

// namesake returns the latest query in an open call that has q's client, ID and question, or nil.
func (x *Matcher) namesake(q *Exchange) *Exchange {
	for p := range x.exchanges.Scan(q.entry.Hash, index.NewestFirst) {
		if p.Holder != nil && p.ID == q.ID && p.Type == q.Type && p.Name == q.Name && p.Sender() == q.Sender() {
			return p
		}
	}
	return nil
}

func (x *Matcher) addResponse(m *capture.Message, at Instant) {
	key, seen := exchangeKey(x.Hasher.Name(m.Name), m.ID), observationOf(m, at)
	var match *Exchange
	repeated := false
	for q := range x.exchanges.Scan(key, index.NewestFirst) {
		switch {
		case !q.asks(m) || !q.isFrom(m.Dst):
		case !q.open() && q.Response.copiedBy(seen):
			x.stats.Duplicates++
			x.weighDelivery(q, m)
			return
		case !q.open():
			repeated = true
		case match == nil || !match.wentTo(m.Src.Addr()) && q.wentTo(m.Src.Addr()):
			match = q
		}
	}
	if m.Name == "" {
		// Some servers leave the question out of a refusal.
		match = x.roles.recent.find(Never, func(q *Exchange) bool { return q.ID == m.ID && q.open() && q.isFrom(m.Dst) })
	}
	switch {
	case match != nil:
		match.receive(m, seen)
		x.roles.answered(match)
		x.weighDelivery(match, m)
		if match.Holder != nil {
			x.consumer.NoteResponse(match)
		}
		if x.cfg.Response != nil && !match.inside { // a pod's own proxy may answer as it likes
			x.reportResponse(match)
		}
	case repeated:
		x.stats.Duplicates++
	default:
		x.stats.Unsolicited++
	}
}

// Release forgets an exchange, to which nothing may point afterwards.
func (x *Matcher) Release(q *Exchange) {
	if q.servedHere && x.cfg.Served != nil {
		x.reportServed(q)
	}
	x.exchanges.Remove(&q.entry)
	x.spare.Put(q)
}

// pass keeps a query that is part of no lookup until its copies and its response have gone by.
func (x *Matcher) pass(q *Exchange) {
	if limit := max(1, x.cfg.MaxQueries/2); len(x.passing) >= limit {
		oldest := (limit + 1) / 2
		for _, p := range x.passing[:oldest] {
			if p.forwarded && !p.Answered() {
				x.stats.Evicted++
			}
			x.finishPassing(p, true)
		}
		x.passing = slices.Delete(x.passing, 0, oldest)
	}
	x.passing = append(x.passing, q)
}

func (x *Matcher) finishPassing(q *Exchange, cut bool) {
	switch {
	case x.cfg.Observe != nil:
		x.cfg.Observe(q)
	case q.forwarded:
		x.reportForwarded(q, cut)
	}
	x.Release(q)
}
