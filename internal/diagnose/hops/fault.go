package hops

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/locate"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// The thresholds by which harm is judged. Those by which it is located are in package locate.
const (
	// Budget is the share of lookups that may be hurt without an alarm, as under an objective of 99%.
	Budget = 0.01
	// minHurt lookups make an alarm: one full queue hurts a few calls at once. Fewer will do while nothing at all gets through.
	minHurt = 5
	// outageShare of a slice's trials make a fault critical: then both attempts of every ninth lookup fail.
	outageShare = 1.0 / 3
	// blip is the longest fault that is weighed against all lookups and not only its slice's: shorter than any retry.
	blip = 2 * time.Second
	// recovery is the evidence from which a slice has done too well for its fault to go on, once in a thousand times.
	recovery = 7
)

// A fault is one that has been located.
type fault struct {
	locate.Fault
	*Account
	leg *leg
	// external is set if it is on the upstream leg, and beyond cluster DNS.
	external bool
	// rows are its troubles on that leg, and victims those of clients.
	rows, victims rows
	*label
}

// A label is a finding as far as a rule decides it. It may set a severity, to cap that of the harm.
type label struct {
	finding.Finding
	// places are its subject. They are in order. Faults of one ID and time that share half of them are one finding.
	places []string
	// culprit, if set, is a workload that causes it, and so no victim.
	culprit workload.Ref
}

// name labels a fault, and reports whether it is this package's to tell.
func (f *fault) name() bool {
	// Each packet that a capture dropped can make one good query look lost. An agent knows when that was, and a file does not.
	var dropped uint64
	for _, n := range ranked(f.rows, func(r row) *node { return r.node }) {
		if !n.Live {
			dropped += n.Capture.Dropped
		}
	}
	if f.rows.mostly(showing(ledger.Silence)) && dropped*2 >= f.rows.count() {
		return false
	}
	for _, rule := range labels {
		if f.label = rule(f); f.label != nil {
			break
		}
	}
	if f.label != nil {
		f.places = slices.Sorted(slices.Values(f.places))
	}
	return f.label != nil
}

// merge makes one fault of those that have one cause: two symptoms of it, or two bouts.
func merge(faults []*fault) (merged []*fault) {
	slices.SortStableFunc(faults, func(a, b *fault) int { return cmp.Compare(a.Span.First, b.Span.First) })
	for _, f := range faults {
		i := slices.IndexFunc(merged, func(o *fault) bool {
			shared := slices.DeleteFunc(slices.Clone(f.places), func(place string) bool { _, ok := slices.BinarySearch(o.places, place); return !ok })
			return o.ID == f.ID && len(shared)*2 >= max(1, len(f.places), len(o.places)) && f.Span.First.Sub(o.Span.Last) < snapshot.RecentPeriod && o.alarming() == f.alarming()
		})
		if i < 0 {
			merged = append(merged, f)
		} else {
			merged[i] = merged[i].with(f)
		}
	}
	// One that has grown may now be like another.
	if len(merged) < len(faults) {
		return merge(merged)
	}
	return merged
}

// with returns the greater of two faults, grown by the other.
func (f *fault) with(o *fault) *fault {
	if o.victims.count() > f.victims.count() {
		f, o = o, f
	}
	both := *f
	both.Span, both.victims = f.Span.Union(o.Span), slices.Concat(f.victims, o.victims)
	if o.Span.Last > f.Span.Last.Add(slack) {
		both.During, both.After = o.During, o.After
	}
	if relabelled := both; f.leg == o.leg {
		if relabelled.rows = slices.Concat(f.rows, o.rows); relabelled.name() && relabelled.ID == f.ID {
			return &relabelled
		}
	}
	return &both
}

// alarming reports whether a fault has hurt enough of its own slice's lookups.
func (f *fault) alarming() bool {
	harmed := float64(f.victims.where(row.harms).count())
	blocked := f.During.Rate() > 0.9 && f.After.Trials == f.After.Bad
	return (harmed >= minHurt || harmed >= locate.MinBad && blocked) && harmed >= Budget*f.lookups()
}

// lookups estimates those that the fault could have hurt, in a minute at least.
func (f *fault) lookups() float64 {
	around := f.Span.Widen(max(0, time.Minute-f.Span.Duration()) / 2)
	steps := f.Around.Trials
	switch {
	case f.Span.Duration() < blip && f.After.Trials > f.After.Bad:
		steps = f.clients.good.in(around)
	case f.Slice.By(dimZone) && f.rows.mostly(row.outside):
		own := f.zones.where(among(ranked(f.rows, row.zone), row.zone))
		if f.leg == f.clients && f.Slice.By(dimNode) {
			own = own.where(among(f.nodes(), row.nodeName))
		}
		return own.in(around) + float64(f.victims.count())
	case f.external:
		return f.clients.good.where(row.outside, among(ranked(f.victims, row.server), row.server)).in(around) + float64(f.victims.count())
	}
	var walked, lookups uint64
	for _, ref := range ranked(f.victims, row.workload) {
		if w := f.set.Total.Workload(ref); w != nil && !f.Slice.By(dimOutside, dimZone) {
			walked, lookups = walked+w.Waits.Inside.Steps+w.Waits.Outside.Steps, lookups+w.Lookups
		}
	}
	return steps / max(1, float64(walked)/float64(max(1, lookups)))
}

// conclude weighs a fault. One that hurt nobody matters only while it lasts, and not at all if it is another workload's.
func (f *fault) conclude() (out finding.Finding, matters bool) {
	out = f.Finding
	harmed := f.victims.where(row.harms)
	out.Affected = ranked(harmed.where(row.named), row.workload)
	for _, r := range harmed.where(row.hurts) {
		out.Blame(r.Sender.Workload, r.Count)
	}
	alarm := f.alarming() && (len(out.Affected) > 0 || !f.set.Scoped)
	switch {
	case !alarm:
		out.Severity = finding.Info
		out.Evidence += phrase.Either(out.Hurt == 0, " No lookup in this report was hurt by it.", " It hurt too few lookups for an alarm.")
	case out.Severity != "":
	case f.During.Rate() >= outageShare && !harmed.mostly(row.late):
		out.Severity = finding.Critical
	default:
		out.Severity = finding.Warning
	}

	out.Subject, out.Where = cmp.Or(out.Subject, strings.Join(f.places, " ")), f.where()
	out.Nameless = !slices.ContainsFunc(ranked(f.rows, row.zone), func(zone string) bool {
		return zone != "" && strings.Contains(strings.Join([]string{out.Subject, out.Summary, cmp.Or(out.Next, out.Fix)}, " "), zone)
	})
	out.Seen, out.Weight, out.Lull = f.Span, f.rows.count(), max(out.Lull, f.rows.lull())
	out.Recovered = out.Recovered || f.During.StandsOut(f.After) >= recovery && f.After.Excess(locate.Floor) < 1 || f.sendersAreGone()
	out = out.AsOf(f.rows.end())
	if len(out.Affected) > 1 {
		out.Affected = slices.DeleteFunc(out.Affected, func(ref workload.Ref) bool { return ref == f.culprit })
	}
	return out, alarm || out.Active && (f.victims.where(row.named) != nil || !f.bySender() && !out.OfWorkloads)
}

// byName reports whether the harm comes from how resolvers take an error for one name.
func (f *fault) byName() bool { return f.victims.where(row.harms).mostly(having(ledger.ByName)) }

func (f *fault) bySender() bool { return f.Slice.By(dimNamespace, dimWorkload, dimPod) }

// sendersAreGone reports whether a fault was that of some pods, which no longer run.
func (f *fault) sendersAreGone() bool {
	return f.bySender() && !slices.ContainsFunc(f.rows, func(r row) bool { return !f.gone(r) })
}

func (a *Account) gone(r row) bool {
	if !r.named() || r.Sender.Pod == "" {
		return false
	}
	pod := a.cluster.Pod(r.Sender.Workload.Namespace, r.Sender.Pod)
	return r.Sender.Gone && !a.set.Past || pod != nil && !pod.Finished.IsZero() && pod.Finished.Before(r.node.end)
}

// since returns the time from an instant on.
func since(at timespan.Instant) timespan.Span {
	return timespan.Span{First: at, Last: timespan.Forever}
}

// share says, in brackets, how much of a fault's slice had its symptom. It is empty for nearly all.
func (f *fault) share() string {
	if f.During.Rate() > 0.9 {
		return ""
	}
	return " (" + phrase.Percent(f.During.Bad, f.During.Trials) + phrase.Either(f.leg == f.clients && !f.rows[0].node.standsIn, " of steps)", " of queries)")
}

// events counts a fault's troubles, in the unit of its leg.
func (f *fault) events() string {
	if f.leg == f.clients && !f.rows[0].node.standsIn {
		return "queries of " + phrase.Count(f.rows.count(), "lookup")
	}
	return phrase.Count(f.rows.count(), phrase.Either(f.leg == f.clients, "query", "forwarded query"))
}

func (f *fault) nodes() []string { return chiefNames(f.rows, row.nodeName) }

func (a *Account) describeAll(addrs []netip.Addr) string {
	return phrase.List(texts(addrs, a.cluster.Describe))
}

// briefly names one address with its pod, or several without.
func (a *Account) briefly(addrs []netip.Addr) string {
	if len(addrs) == 1 {
		return a.cluster.Brief(addrs[0])
	}
	return phrase.List(plain(addrs))
}

func plain(addrs []netip.Addr) []string { return texts(addrs, netip.Addr.String) }

func texts[T any](values []T, text func(T) string) (all []string) {
	for _, v := range values {
		all = append(all, text(v))
	}
	return all
}

// about returns a label for a finding about some servers.
func about(servers []netip.Addr, f finding.Finding) *label {
	f.Servers = plain(servers)
	return &label{Finding: f, places: f.Servers}
}

// whom names the clients of a fault: their namespace if it is that, and otherwise their workloads.
func (f *fault) whom() (text string, places []string) {
	own := f.victims.where(row.named)
	places = chiefNames(own, func(r row) string { return r.Sender.Workload.String() })
	if spaces := chiefNames(own, func(r row) string { return r.Sender.Workload.Namespace }); len(places) > 1 && len(spaces) == 1 {
		return fmt.Sprint("the namespace ", spaces[0]), places
	}
	return cmp.Or(phrase.List(places), "other clients"), places
}
