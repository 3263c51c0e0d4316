package correlate

import (
	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/dnsname"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/index"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

// A expectedQuery files an open call under a question that it may ask next. A query
// then finds its call in one probe, however many others are open and whatever
// their names. Expected queries only find candidates: [call.consider] decides.
type expectedQuery = index.Entry[call]

// Each question has three queues of expected queries, so that none is buried under those of another kind.
const (
	// ready is for walks that have their response. The one that got it last is the likeliest to ask.
	ready = iota
	// pending is for walks that wait for it. The one that has waited longest times out first.
	pending
	// done is for walks that have had a denial or an answer for this very question, and would ask again only if they missed it.
	done
)

// questionKey returns the key of a question, given the hashes of its client and name. It is never zero.
// The queues of one question are neighbours in the index, since a search looks into all of them.
func questionKey(sender, name uint64, typ uint16, queue int) uint64 {
	return index.Mix(name+sender, uint64(typ)) ^ uint64(queue) | 1<<63
}

// prefixKey returns the key of a client's calls whose names begin with some labels.
func prefixKey(sender, prefix uint64) uint64 { return questionKey(sender, prefix, dns.TypeNone, ready) }

// anySuffix stands for the hash of a stem under a suffix that we do not know yet, given the stem's.
func anySuffix(stem uint64) uint64 { return ^stem }

// fileQuery updates the expected queries after a walk has sent a query.
func (a *Linker) fileQuery(w *walk) {
	c := w.call
	if c.unindexed() {
		return
	}
	// A walk that has asked again goes to the back of its queues, as its timer has started anew.
	if a.unfileWalk(w); !a.putsOff(w) {
		a.fileWalk(w)
	}
	if w.steps == 1 || len(c.walks) == 1 || w.waitedToGoOn() {
		a.fileTwins(c)
	}
	if !c.unpredicted.Filed() || w.steps == 2 {
		a.fileUnpredicted(c)
	}
}

// putsOff reports whether filing a walk can wait. Nearly every query is answered before its call is
// next reviewed, which files it if not. Until then, the call's entry for unpredicted steps finds it.
func (a *Linker) putsOff(w *walk) bool {
	s := w.step()
	return len(s) == 1 && !s[0].Answered() && a.waitPolicy < forLostAnswers
}

// fileResponse updates the expected queries after a walk has had a response.
func (a *Linker) fileResponse(w *walk) {
	c := w.call
	if c.unindexed() && !w.mayChase() {
		return
	}
	a.indexCall(c)
	a.fileWalk(w)
	if c.resolved || w.ended() {
		a.fileUnpredicted(c)
	}
}

// indexCall gives a call those that it has done without, if it has.
func (a *Linker) indexCall(c *call) {
	if !c.unindexed() {
		return
	}
	c.label.unindexed = nil
	for _, w := range c.walks {
		if !a.putsOff(w) {
			a.fileWalk(w)
		}
	}
	a.fileTwins(c)
	a.fileUnpredicted(c)
}

func (a *Linker) fileWalk(w *walk) {
	queue := ready
	if w.step().waiting() {
		queue = pending
	}
	c, last := w.call, w.step().newest()
	var again uint64
	switch {
	case !last.Result.Conclusive() || last.Truncated:
		again = questionKey(c.senderHash, last.NameHash, w.typ, queue)
	case w.mayMissResponse():
		again = questionKey(c.senderHash, last.NameHash, w.typ, done)
	}
	a.expected.Refile(&w.again, c, again)

	var room [len(w.next)]uint64
	names := a.predict(w, room[:0])
	for i, name := range names {
		a.expected.Refile(&w.next[i], c, questionKey(c.senderHash, name, w.typ, queue))
	}
	for i := len(names); i < len(w.next); i++ {
		a.expected.Remove(&w.next[i])
	}
}

func (a *Linker) unfileWalk(w *walk) {
	a.expected.Remove(&w.again)
	for i := range w.next {
		a.expected.Remove(&w.next[i])
	}
}

func (a *Linker) fileTwins(c *call) {
	for i, key := range c.twinKeys() {
		a.expected.Refile(&c.expectedTwins[i], c, key)
	}
}

func (a *Linker) fileUnpredicted(c *call) {
	var key uint64
	if c.mayGoAnywhere() {
		key = prefixKey(c.senderHash, a.hasher.Prefix(c.knownPrefix()))
	}
	a.setUnpredicted(c, key)
}

func (a *Linker) setUnpredicted(c *call, key uint64) {
	if c.unpredicted.Filed() {
		c.label.unpredicted--
	}
	if key != 0 {
		c.label.unpredicted++
	}
	a.expected.Refile(&c.unpredicted, c, key)
}

// unfile withdraws all of a call's expected queries.
func (a *Linker) unfile(c *call) {
	if c.unindexed() {
		return
	}
	for _, w := range c.walks {
		a.unfileWalk(w)
	}
	for i := range c.expectedTwins {
		a.expected.Remove(&c.expectedTwins[i])
	}
	a.setUnpredicted(c, 0)
}

// predict appends the hashes of up to three other names that the walk may ask next.
func (a *Linker) predict(w *walk, names []uint64) []uint64 {
	s := w.step()
	last := s.newest()
	if w.mayChase() {
		names = append(names, a.hasher.Expansion(last.Answer.Canonical, ""))
	}
	if last.Result == resolver.Answer && !w.mayBeAtOnce() {
		return names
	}
	if c := w.call; c.client.learned && c.stem != "" && !w.ended() && w.pastTheList() {
		names = append(names, anySuffix(a.hasher.Prefix(c.stem)))
	}
	var room [2]expansion
	for _, next := range w.nextSteps(room[:0]) {
		names = append(names, a.hasher.Expansion(next.stem, next.suffix))
		// glibc gives up on the list after its second attempt.
		if len(s) > 1 && next.suffix != "" && next.stem != last.Name && len(names) < cap(names)-1 {
			names = append(names, a.hasher.Expansion(next.stem, ""))
		}
	}
	return names
}

// waitedToGoOn reports whether the walk has just left a step at which it waited out a timeout. The other family follows
// at once, but may have had its response so long ago that busier calls have buried its expected query.
func (w *walk) waitedToGoOn() bool {
	n := len(w.queries)
	return len(w.step()) == 1 && n > 1 && w.queries[n-1].Query.At-w.queries[n-2].Query.At >= resolver.MinTimeout
}

// twinKeys returns the keys under which the call's other walks would begin or catch up, and zeros.
func (c *call) twinKeys() (keys [3]uint64) {
	if !asksForHost(c.first.Type) {
		return keys
	}
	key := func(q *exchange.Exchange, typ uint16) uint64 {
		return questionKey(c.senderHash, q.NameHash, typ, ready)
	}
	hasA, hasAAAA := c.walkFor(dns.TypeA) != nil, c.walkFor(dns.TypeAAAA) != nil
	if !hasA && !hasAAAA {
		return [3]uint64{key(c.first, dns.TypeA), key(c.first, dns.TypeAAAA)}
	}
	if hasA != hasAAAA {
		missing := dns.TypeA
		if hasA {
			missing = dns.TypeAAAA
		}
		keys[0] = key(c.first, missing)
		if w := c.walks[0]; w.steps > 1 {
			keys[1] = key(w.step()[0], missing)
		}
	} else if v4, v6 := c.walkFor(dns.TypeA), c.walkFor(dns.TypeAAAA); v4.steps > v6.steps {
		keys[1] = key(v4.step()[0], dns.TypeAAAA)
	} else if v6.steps > v4.steps {
		keys[1] = key(v6.step()[0], dns.TypeA)
	}
	// Go and Netty, which add a CNAME query, both use EDNS.
	if c.first.EDNS && c.walkFor(dns.TypeCNAME) == nil {
		keys[2] = key(c.first, dns.TypeCNAME)
	}
	return keys
}

// mayGoAnywhere reports whether a walk may go on to a name that cannot be
// predicted: past steps that its client has cached, or to a suffix that we do not know.
func (c *call) mayGoAnywhere() bool {
	for _, w := range c.walks {
		result := w.step().result()
		// This is the end of most lookups. Only the walk that passes an answer goes on, and to a known suffix.
		listMayGrow := len(c.client.search) == 0 || c.client.learned && w.steps > 1
		usualNoData := result == resolver.NoData && c.resolved && !listMayGrow
		if result != resolver.Answer && !usualNoData && !w.ended() {
			return true
		}
	}
	return false
}

// knownPrefix returns the labels with which any further step must begin.
func (c *call) knownPrefix() string {
	if c.stem != "" {
		return c.stem
	}
	return dnsname.FirstLabel(c.first.Name)
}
