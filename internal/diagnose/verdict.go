package diagnose

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A Verdict says whether DNS is at fault, in up to five lines.
type Verdict struct {
	Status Status `json:"status"`
	// Hop, Since and Until are those of the worst active fault or, if there is none, of the worst past one. Until is null while it lasts.
	Hop   *finding.Hop  `json:"hop" jsonschema:"nullable"`
	Since snapshot.Time `json:"since"`
	Until snapshot.Time `json:"until"`
	Lines []string      `json:"lines"`
}

// A Status is the state of DNS at the end of a period: healthy, degraded, failing or unknown.
type Status string

// The statuses.
const (
	// Healthy allows for waste, for harm under the budget, and for names that fail with no sign that they are needed.
	Healthy Status = "healthy"
	// Degraded is an active warning, and Failing an active critical finding.
	Degraded Status = "degraded"
	Failing  Status = "failing"
	// Unknown is no such finding, where too little was seen to call that health.
	Unknown Status = "unknown"
)

const maxLines, lineWidth = 5, 100

var recentPeriod = phrase.Span(snapshot.RecentPeriod)

// A summary is what a verdict is made from.
type summary struct {
	set *snapshot.Set
	// These are the findings above info, worst first, with those that say the same made one. All but past are active.
	faults, unproven, costs, past []finding.Finding
	// harm is that of the whole period, and recent the errors and delays of its last minutes.
	harm, recent Harm
	latencies    tally.Latencies
}

func review(set *snapshot.Set, findings []finding.Finding, harm Harm) *summary {
	r := &summary{set: set, harm: harm, recent: RecentHarm(set)}
	for _, f := range gather(findings) {
		switch {
		case !f.Active && (f.Hurt > 0 || f.Hop != finding.InWorkload):
			r.past = append(r.past, f)
		case !f.Active:
		case f.OnlyCosts:
			r.costs = append(r.costs, f)
		case f.Unproven && len(set.Clients()) > 1:
			r.unproven = append(r.unproven, f)
		default:
			r.faults = append(r.faults, f)
		}
	}
	for _, w := range set.Recent.Workloads {
		r.latencies.Merge(&w.Latencies)
	}
	return r
}

// gather makes one finding of those that several workloads have alike, and leaves the notes out.
func gather(findings []finding.Finding) (gathered []finding.Finding) {
	type likeness struct {
		summary string
		// bout tells past faults of one kind apart.
		bout timespan.Span
	}
	index := map[likeness]int{}
	for _, f := range findings {
		key := likeness{summary: f.Summary}
		if !f.Active {
			key.bout = f.Seen
		}
		switch i, known := index[key]; {
		case f.Severity == finding.Info:
		case !known:
			f.Affected, f.Harm = slices.Clip(f.Affected), maps.Clone(f.Harm)
			index[key], gathered = len(gathered), append(gathered, f)
		default:
			all := &gathered[i]
			for ref, lookups := range f.Harm {
				all.Blame(ref, lookups)
			}
			if time.Time(f.FirstSeen).Before(time.Time(all.FirstSeen)) {
				all.FirstSeen = f.FirstSeen
			}
			for _, ref := range f.Affected {
				if !slices.Contains(all.Affected, ref) {
					all.Affected = append(all.Affected, ref)
				}
			}
		}
	}
	slices.SortStableFunc(gathered, finding.Compare)
	return gathered
}

func (r *summary) verdict() (v Verdict) {
	switch doubt := r.doubt(); {
	case len(r.faults) > 0:
		v.Status, v.Lines = r.blame()
	case doubt != "":
		headline := fitting("Cannot tell whether DNS is healthy: "+doubt+".", "Cannot tell: "+doubt+".")
		v.Status, v.Lines = Unknown, append([]string{headline, "Next: " + r.remedy() + "."}, r.earlier()...)
	case len(r.past) > 0 && timespan.Of(r.set.Total.Start, r.set.Total.End).ShareIn(r.past[0].Seen) >= 0.5:
		v.Status, v.Lines = Healthy, r.lookBack() // that is what the period was chosen for
	default:
		v.Status, v.Lines = Healthy, r.acquit()
	}
	if v.Lines = v.Lines[:min(len(v.Lines), maxLines-1)]; !r.set.Total.Start.IsZero() {
		v.Lines = append(v.Lines, r.seen())
	}
	if all := slices.Concat(r.faults, r.past); len(all) > 0 {
		if v.Hop, v.Since = &all[0].Hop, all[0].FirstSeen; !all[0].Active {
			v.Until = all[0].LastSeen
		}
	}
	return v
}

// fitting returns the first way to put a line that fits a terminal, with or without what is in brackets. A long name is never cut.
func fitting(ways ...string) string {
	for _, line := range ways {
		for _, line := range []string{line, brackets.ReplaceAllString(line, "")} {
			if utf8.RuneCountInString(line) <= lineWidth {
				return line
			}
		}
	}
	return brackets.ReplaceAllString(ways[len(ways)-1], "")
}

var brackets = regexp.MustCompile(` \([^()]*\)`)

// Opening returns the first words of a verdict that blames a finding, in full and in short.
func Opening(f finding.Finding) (long, short string) {
	switch {
	case f.MayBeDNS:
		return "It may be DNS, or a workload", "It may be DNS"
	case f.Hop == finding.InWorkload:
		return "It is not DNS, but a workload", "It is not DNS"
	}
	short = "DNS is " + string(statusOf(f))
	return short + whereIs(f), short
}

func statusOf(f finding.Finding) Status {
	if f.Severity == finding.Critical {
		return Failing
	}
	return Degraded
}

// Headline returns the first line of a verdict that blames a finding.
func Headline(f finding.Finding) string {
	long, short := Opening(f)
	return fitting(long+": "+f.Summary+".", short+": "+f.Summary+".")
}

func (r *summary) blame() (status Status, lines []string) {
	f := r.faults[0]
	since := "Since " + r.clock(f.FirstSeen)
	if time.Time(f.FirstSeen).Sub(r.set.Total.Start) < 5*time.Second { // a resolver's timeout
		since += " or earlier"
	}
	lines = []string{Headline(f), victims(since, f), next(f)}

	switch others := r.faults[1:]; {
	case len(others) > 1:
		lines = append(lines, fitting(fmt.Sprintf("Also: %s, and %d more.", others[0].Summary, len(others)-1)))
	case len(others) == 1:
		lines = append(lines, also("Also: ", others[0], "."))
	case len(r.past) == 0 && f.Hop == finding.InWorkload && r.doubt() == "":
		lines = append(lines, "Otherwise: "+strings.Replace(r.counts(), "none hurt", "no errors or delays", 1)+".")
	}
	return statusOf(f), append(lines, r.earlier()...)
}

func also(before string, f finding.Finding, after string) string {
	return fitting(before+f.Summary+", for "+Workloads(f.Affected, 3)+after, before+f.Summary+", for "+Workloads(f.Affected, 1)+after, before+f.Summary+after)
}

func next(f finding.Finding) string {
	return fitting("Next: "+f.Next+".", "Next: see the fix for "+string(f.ID)+" below.")
}

func whereIs(f finding.Finding) string {
	switch f.Hop {
	case finding.OnPath:
		return " on the path"
	case finding.AtServer, finding.AtUpstream:
		return " at the " + string(f.Hop)
	}
	return ""
}

// victims ends a line with how many lookups a fault has hurt, and as many of their workloads as fit.
func victims(when string, f finding.Finding) string {
	harm := ", for "
	if hurt := f.HurtAffected(); hurt > 0 {
		harm = ", " + phrase.Count(hurt, "lookup") + " hurt in "
	}
	var ways []string
	for shown := 3; shown >= 0; shown-- {
		ways = append(ways, when+harm+Workloads(f.Affected, shown)+".")
	}
	return fitting(ways...)
}

// Workloads names so many of some, and counts the rest.
func Workloads(refs []workload.Ref, shown int) string {
	var names []string
	for _, ref := range refs[:min(shown, len(refs))] {
		names = append(names, ref.String())
	}
	switch {
	case len(refs) == 0:
		return "clients that are not in this report"
	case shown == 0:
		return phrase.Count(len(refs), "workload")
	case shown < len(refs):
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(refs)-shown)
	}
	return phrase.List(names)
}

// earlier returns a line about the worst fault that is over, if there is one.
func (r *summary) earlier() []string {
	if len(r.past) == 0 {
		return nil
	}
	f := r.past[0]
	when := fmt.Sprintf("%s to %s", r.clock(f.FirstSeen), r.clock(f.LastSeen))
	return []string{fitting(fmt.Sprintf("Earlier, from %s: %s (%s hurt).", when, f.Summary, phrase.Count(f.Hurt, "lookup")), fmt.Sprintf("Earlier, at %s: %s.", r.clock(f.FirstSeen), f.Summary))}
}

func (r *summary) lookBack() []string {
	f := r.past[0]
	opening := "DNS was at fault" + whereIs(f)
	if f.Hop == finding.InWorkload {
		opening = "It was not DNS, but a workload"
	}
	return []string{
		fitting(opening+": "+f.Summary+".", "Earlier: "+f.Summary+"."),
		victims(fmt.Sprintf("From %s to %s", r.clock(f.FirstSeen), r.clock(f.LastSeen)), f), "That is over. In all: " + r.counts() + ".",
	}
}

func (r *summary) acquit() []string {
	opening := "DNS is healthy"
	if slices.ContainsFunc(r.past, func(f finding.Finding) bool { return !f.Seen.Last.Time().Before(r.set.Recent.Start) }) {
		opening += " now" // the counts include a fault that has ended
	}
	lines := append([]string{opening + ": " + r.counts() + "."}, r.earlier()...)
	if len(r.unproven) > 0 {
		lines = append(lines, also("But ", r.unproven[0], "; nothing shows that it is needed."))
	} else if missing := r.missingNames(); missing != nil {
		lines = append(lines, fitting("Not found, with no sign of harm: "+phrase.List(missing)+".", "Not found, with no sign of harm: "+phrase.Count(len(missing), "name")+"; see below."))
	}
	p99, _ := r.latencies.Quantile(0.99)
	var responses tally.Latencies
	for _, server := range r.set.Recent.Servers {
		responses.Merge(&server.Latencies)
	}
	// A whole walk has fewer than ten steps.
	if response, ok := responses.Quantile(0.99); ok && r.recent.Hurt == 0 && p99 >= tally.HurtWait && response*10 < p99 {
		lines = append(lines, "That time passes in the clients: 99% of responses came within "+phrase.Duration(response)+".")
	}
	if len(r.costs) > 0 && len(lines)+2 < maxLines {
		lines = append(lines, "It could be cheaper: "+r.costs[0].Affected[0].String()+" wastes most.", next(r.costs[0]))
	}
	return lines
}

// missingNames lists those of a report's only workload.
func (r *summary) missingNames() (missing []string) {
	if clients := r.set.Clients(); len(clients) == 1 {
		for _, n := range clients[0].Names {
			if n.Outcome == analyze.NotFound && !n.Partial && clients[0].Name(n.Name, analyze.Resolved) == nil {
				missing = append(missing, n.Name)
			}
		}
	}
	slices.Sort(missing)
	return missing
}

func (r *summary) counts() string {
	lookups := phrase.Count(r.recent.Lookups, "lookup")
	if r.set.Recent != r.set.Total {
		lookups += " in " + recentPeriod
	}
	hurt := "none hurt"
	if r.recent.Hurt > 0 {
		hurt = fmt.Sprintf("%s hurt (%.2g%%)", phrase.Number(r.recent.Hurt), min(99, 100*float64(r.recent.Hurt)/float64(r.recent.Lookups)))
	}
	p99, _ := r.latencies.Quantile(0.99)
	return fmt.Sprintf("%s, %s, 99%% within %s", lookups, hurt, phrase.Duration(p99))
}

func (r *summary) clock(t snapshot.Time) string {
	return phrase.Clock(time.Time(t), r.set.Total.Start, r.set.Total.End)
}
