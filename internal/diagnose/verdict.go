package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/coverage"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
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

const maxLines, lineWidth = 5, 100

var recentPeriod = phrase.Span(snapshot.RecentPeriod)

func verdictOn(set *snapshot.Set, findings []Finding) Verdict {
	h := hear(set, findings)
	var v Verdict
	switch doubt := h.doubt(); {
	case len(h.faults) > 0:
		v = h.blame()
	case doubt != "":
		v = Verdict{Unknown, []string{"Cannot tell whether DNS is healthy: " + doubt + ".", "Next: " + h.remedy()}}
		v.Lines = append(v.Lines, h.earlier()...)
	case h.mostlyOver():
		v = h.lookBack()
	default:
		v = h.acquit()
	}
	if v.Lines = v.Lines[:min(len(v.Lines), maxLines-1)]; !set.Total.Start.IsZero() {
		v.Lines = append(v.Lines, h.coverage())
	}
	for i, line := range v.Lines {
		v.Lines[i] = phrase.Shorten(line, lineWidth)
	}
	return v
}

func (h *hearing) remedy() string {
	switch {
	case slices.ContainsFunc(h.set.Nodes, func(n *snapshot.Node) bool { return n.Err != "" && !n.PastOnly }):
		return "see what is missing below, and ask again."
	case h.lookups == 0 && coverage.Forgotten(h.set) != "":
		return "an agent remembers a day, and nothing from before its start. Look in Prometheus."
	case slices.ContainsFunc(h.set.Nodes, func(n *snapshot.Node) bool { return n.Live }):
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
	if opening += whereIs(f); f.mayBeDNS {
		opening = "It may be DNS, or a workload"
	} else if f.Hop == InWorkload {
		opening = "It is not DNS, but a workload"
	}
	since := "Since " + h.clock(f.FirstSeen)
	if time.Time(f.FirstSeen).Sub(h.set.Total.Start) < resolverTimeout {
		since += " or earlier"
	}
	v.Lines = []string{opening + ": " + f.Summary + ".", since + ", for " + victims(f.Affected, lineWidth-len(since)-7) + ".", next(f)}

	if f.Hop == InWorkload {
		v.Lines = append(v.Lines, h.earlier()...) // which is what DNS may be blamed for
	}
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
	if f.Hop != InWorkload {
		v.Lines = append(v.Lines, h.earlier()...)
	} else if h.doubt() == "" && len(h.over) == 0 {
		v.Lines = append(v.Lines, "Otherwise: "+h.counts()+".")
	}
	return v
}

func whereIs(f Finding) string {
	switch f.Hop {
	case OnPath:
		return " on the path"
	case AtServer, AtUpstream:
		return " at the " + string(f.Hop)
	}
	return ""
}

// earlier returns a line about the latest fault that is over, if there is one.
func (h *hearing) earlier() []string {
	if len(h.over) == 0 {
		return nil
	}
	f := h.over[0]
	return []string{fmt.Sprintf("Earlier, from %s to %s: %s.", h.clock(f.FirstSeen), h.clock(f.LastSeen), f.Summary)}
}

func (h *hearing) lookBack() Verdict {
	f := h.over[0]
	from := fmt.Sprintf("From %s to %s, for ", h.clock(f.FirstSeen), h.clock(f.LastSeen))
	return Verdict{Healthy, []string{
		"DNS was at fault" + whereIs(f) + ": " + f.Summary + ".", from + victims(f.Affected, lineWidth-len(from)-1) + ".", "That is over. In all: " + h.counts() + ".",
	}}
}

func (h *hearing) acquit() Verdict {
	opening := "DNS is healthy"
	if slices.ContainsFunc(h.over, func(f Finding) bool { return !f.seen.Last.Time().Before(h.set.Recent.Start) }) {
		opening += " now" // the counts include a fault that has ended
	}
	v := Verdict{Healthy, append([]string{opening + ": " + h.counts() + "."}, h.earlier()...)}
	p99, _ := h.latencies.Quantile(0.99)
	var responses tally.Latencies
	var lost uint64
	for _, server := range h.set.Recent.Servers {
		responses.Merge(&server.Latencies)
		lost += server.Results[analyze.Timeout]
	}
	// A whole walk has fewer than ten steps.
	if response, ok := responses.Quantile(0.99); ok && lost+h.outcomes[analyze.Failed] == 0 && p99 >= snapshot.SlowOutside && response*10 < p99 {
		v.Lines = append(v.Lines, "That time passes in the clients: 99% of responses came within "+phrase.Duration(response)+".")
	}
	if len(h.costs) > 0 && len(v.Lines)+2 < maxLines {
		f := h.costs[0]
		v.Lines = append(v.Lines, "It could be cheaper: "+victims(f.Affected, lineWidth)+" wastes most.", next(f))
	}
	return v
}

func (h *hearing) counts() string {
	lookups := phrase.Count(h.lookups, "lookup")
	if h.set.Recent != h.set.Total {
		lookups += " in " + recentPeriod
	}
	p99, _ := h.latencies.Quantile(0.99)
	return fmt.Sprintf("%s, %s with errors or timeouts, 99%% within %s", lookups, phrase.Number(h.outcomes[analyze.Failed]), phrase.Duration(p99))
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
	view := nodes + ", with nothing missed"
	switch spots := coverage.BlindSpots(h.set); {
	case len(spots) > 0:
		view = nodes + ", with " + phrase.Count(len(spots), "blind spot") + " (-v lists them)"
	case h.set.PresentOnly:
		view = "the " + nodes + " with an agent now"
	}
	return fmt.Sprintf("Seen: %s from %s, on %s.", phrase.Duration(s.End.Sub(s.Start)), s.Start.Local().Format("2006-01-02 15:04:05 MST"), view)
}

func (h *hearing) clock(t snapshot.Time) string {
	return phrase.Clock(time.Time(t), h.set.Total.Start, h.set.Total.End)
}
