package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A Verdict says whether DNS is at fault, in up to five lines that each fit a terminal.
type Verdict struct {
	Status Status   `json:"status"`
	Lines  []string `json:"lines"`
}

// A Status is the state of DNS at the end of a period.
type Status string

// The statuses.
const (
	// Healthy allows for waste, since no lookup goes wrong for that.
	Healthy Status = "healthy"
	// Degraded is an active warning, and Failing an active critical finding.
	Degraded Status = "degraded"
	Failing  Status = "failing"
	// Unknown is no such finding, where too little was seen to call that health.
	Unknown Status = "unknown"
)

const lineWidth = 100

var recentPeriod = strings.TrimSuffix(record.RecentPeriod.String(), "0s")

// A hearing is what a verdict is made from.
type hearing struct {
	set *record.Set
	// faults and costs are active and above info. over holds the others that once mattered, latest first.
	faults, costs, over []Finding
	outcomes            [analyze.Unknown + 1]uint64
	lookups             uint64
	latencies           summary.Latencies
}

func verdictOn(set *record.Set, findings []Finding) Verdict {
	h := hear(set, findings)
	var v Verdict
	switch doubt := h.doubt(); {
	case len(h.faults) > 0:
		v = h.blame()
	case doubt != "":
		v = Verdict{Unknown, []string{"Cannot tell whether DNS is healthy: " + doubt + ".", "Next: " + h.remedy()}}
	default:
		v = h.acquit()
	}
	if len(h.over) > 0 && len(v.Lines) < 4 {
		f := h.over[0]
		v.Lines = append(v.Lines, fmt.Sprintf("Earlier, from %s to %s: %s.", h.clock(f.FirstSeen), h.clock(f.LastSeen), f.Summary))
	}
	if v.Status == Healthy && len(h.costs) > 0 && len(v.Lines) < 3 {
		f := h.costs[0]
		v.Lines = append(v.Lines, "It could be cheaper: "+victims(f.Affected, lineWidth)+" wastes most.", next(f))
	}
	if !set.Total.Start.IsZero() {
		v.Lines = append(v.Lines, h.coverage())
	}
	for i, line := range v.Lines {
		v.Lines[i] = phrase.Shorten(line, lineWidth)
	}
	return v
}

func hear(set *record.Set, findings []Finding) *hearing {
	h := &hearing{set: set}
	for _, f := range findings {
		switch {
		case !f.Active && f.Hop != InWorkload:
			h.over = append(h.over, f)
		case !f.Active || f.Severity == Info:
		case f.onlyCosts:
			h.costs = append(h.costs, f)
		default:
			h.faults = append(h.faults, f)
		}
	}
	slices.SortStableFunc(h.over, func(a, b Finding) int { return int(b.seen.Last - a.seen.Last) })
	for _, w := range set.Recent.Workloads {
		h.lookups += w.Lookups - w.Partial
		h.latencies.Merge(&w.Latencies)
		for outcome, n := range w.Outcomes {
			h.outcomes[outcome] += n
		}
	}
	return h
}

// Doubt says why a set is too thin to show that nothing is wrong, or returns "".
func Doubt(set *record.Set) string { return hear(set, nil).doubt() }

func (h *hearing) doubt() string {
	var missing []string
	for _, node := range h.set.Nodes {
		if node.Err != "" {
			missing = append(missing, node.Name)
		}
	}
	capture, judged := &h.set.Recent.Capture, h.latencies.Count(0)
	switch {
	case len(missing) > 0:
		return phrase.List(missing) + " did not give a whole answer"
	case h.lookups == 0 && h.set.Recent != h.set.Total:
		return "no lookups were seen in the last " + recentPeriod
	case h.lookups == 0:
		return "no lookups were seen"
	case capture.Dropped > 0:
		return "the capture dropped " + phrase.Count(capture.Dropped, "packet")
	case capture.Queries > 0 && capture.Responses == 0:
		return "no response was seen"
	case judged*2 < h.lookups:
		return fmt.Sprintf("only %s of %s were seen to end", phrase.Number(judged), phrase.Count(h.lookups, "lookup"))
	case h.outcomes[analyze.Failed]*2 > judged && len(h.over) == 0:
		return fmt.Sprintf("%s of %s failed, which is too few to say why", phrase.Number(h.outcomes[analyze.Failed]), phrase.Count(judged, "lookup"))
	}
	return ""
}

func (h *hearing) remedy() string {
	switch {
	case h.set.Incomplete():
		return "see what is missing below, and ask again."
	case slices.ContainsFunc(h.set.Nodes, func(n *record.Node) bool { return n.Live }):
		return "measure again with --duration while the workload is busy, or look further back with --since."
	}
	return "capture for longer on the client's node, with tcpdump -i any."
}

func (h *hearing) blame() Verdict {
	f, others := gather(h.faults)
	v, opening := Verdict{Status: Degraded}, "DNS is degraded"
	if f.Severity == Critical {
		v.Status, opening = Failing, "DNS is failing"
	}
	switch f.Hop {
	case InWorkload:
		opening = "It is not DNS, but a workload"
	case OnPath:
		opening += " on the path"
	case AtServer, AtUpstream:
		opening += " at the " + string(f.Hop)
	}
	since := "Since " + h.clock(f.FirstSeen)
	if time.Time(f.FirstSeen).Sub(h.set.Total.Start) < resolverTimeout {
		since += " or earlier"
	}
	v.Lines = []string{opening + ": " + f.Summary + ".", since + ", for " + victims(f.Affected, lineWidth-len(since)-7) + ".", next(f)}

	if len(others) > 0 {
		second, rest := gather(others)
		also := "Also: " + second.Summary
		if len(rest) > 0 {
			also += fmt.Sprintf(", and %d more", len(rest))
		} else if whom := ", for " + victims(second.Affected, lineWidth); len(also+whom) < lineWidth {
			also += whom
		}
		v.Lines = append(v.Lines, also+".")
	}
	return v
}

// gather returns the first finding, with the victims and the beginning of all that say the same, and the others.
func gather(findings []Finding) (first Finding, others []Finding) {
	first = findings[0]
	first.Affected = slices.Clone(first.Affected)
	for _, f := range findings[1:] {
		if f.ID != first.ID || f.Summary != first.Summary {
			others = append(others, f)
			continue
		}
		first.Affected = append(first.Affected, f.Affected...)
		if time.Time(f.FirstSeen).Before(time.Time(first.FirstSeen)) {
			first.FirstSeen = f.FirstSeen
		}
	}
	listed := map[workload.Ref]bool{}
	first.Affected = slices.DeleteFunc(first.Affected, func(ref workload.Ref) (again bool) {
		again, listed[ref] = listed[ref], true
		return again
	})
	return first, others
}

func (h *hearing) acquit() Verdict {
	p99, _ := h.latencies.Quantile(0.99)
	opening, lookups := "DNS is healthy", phrase.Count(h.lookups, "lookup")
	if slices.ContainsFunc(h.over, func(f Finding) bool { return !f.seen.Last.Time().Before(h.set.Recent.Start) }) {
		opening += " now" // the counts include a fault that has ended
	}
	if h.set.Recent != h.set.Total {
		lookups += " in " + recentPeriod
	}
	line := fmt.Sprintf("%s: %s, %s with errors or timeouts, 99%% within %s.", opening, lookups, phrase.Number(h.outcomes[analyze.Failed]), phrase.Duration(p99))
	v := Verdict{Healthy, []string{line}}
	var responses summary.Latencies
	var lost uint64
	for _, server := range h.set.Recent.Servers {
		responses.Merge(&server.Latencies)
		lost += server.Results[analyze.Timeout]
	}
	// A whole walk has fewer than ten steps.
	if response, ok := responses.Quantile(0.99); ok && lost+h.outcomes[analyze.Failed] == 0 && p99 >= record.SlowOutside && response*10 < p99 {
		v.Lines = append(v.Lines, "That time passes in the clients: 99% of responses came within "+phrase.Duration(response)+".")
	}
	return v
}

// victims names as many workloads as fit.
func victims(refs []workload.Ref, room int) string {
	if len(refs) == 0 {
		return "clients that are not in this report"
	}
	for shown := min(len(refs), 3); shown > 0; shown-- {
		var names []string
		for _, ref := range refs[:shown] {
			names = append(names, ref.String())
		}
		text := phrase.List(names)
		if shown < len(refs) {
			text = fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(refs)-shown)
		}
		if len(text) <= room {
			return text
		}
	}
	return phrase.Count(len(refs), "workload")
}

// next returns the first sentence of a finding's fix. To fit, it loses its details, and then its alternatives.
func next(f Finding) string {
	sentence, _, _ := strings.Cut(f.Fix, ". ")
	line := "Next: " + strings.ToLower(sentence[:1]) + strings.TrimSuffix(sentence[1:], ".")
	for _, start := range []string{": ", " (", ", then ", ", so ", ", or ", ", and "} {
		if end := strings.LastIndex(line, start); len(line) >= lineWidth && end > len("Next") {
			line = line[:end]
		}
	}
	if len(line) >= lineWidth {
		return "Next: see the fix for " + string(f.ID) + " below."
	}
	return line + "."
}

func (h *hearing) coverage() string {
	s, seen := h.set.Total, 0
	for _, node := range h.set.Nodes {
		if !node.Start.IsZero() {
			seen++
		}
	}
	nodes := phrase.Count(seen, "node")
	if seen < len(h.set.Nodes) {
		nodes = fmt.Sprintf("%d of %d nodes", seen, len(h.set.Nodes))
	}
	view := "nothing missed"
	if holes := h.set.Holes(); len(holes) > 0 {
		view = phrase.Count(len(holes), "blind spot") + " (-v lists them)"
	}
	return fmt.Sprintf("Seen: %s from %s, on %s, with %s.", phrase.Duration(s.End.Sub(s.Start)), s.Start.Local().Format("2006-01-02 15:04:05 MST"), nodes, view)
}

func (h *hearing) clock(t record.Time) string {
	return phrase.Clock(time.Time(t), h.set.Total.Start, h.set.Total.End)
}
