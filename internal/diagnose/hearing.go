package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/coverage"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A hearing is what a verdict is made from.
type hearing struct {
	set *snapshot.Set
	// faults and costs are active and above info. over holds the others that once mattered, latest first.
	faults, costs, over []Finding
	outcomes            [analyze.Unknown + 1]uint64
	lookups             uint64
	latencies           tally.Latencies
}

func hear(set *snapshot.Set, findings []Finding) *hearing {
	h := &hearing{set: set}
	for _, f := range findings {
		switch {
		case !f.Active && f.Hop != InWorkload, f.momentary && set.Total.End.Sub(f.seen.Last.Time()) > time.Minute:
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
func Doubt(set *snapshot.Set) string { return hear(set, nil).doubt() }

func (h *hearing) doubt() string {
	var missing []string
	for _, node := range h.set.Nodes {
		if node.Err != "" && !node.PastOnly {
			missing = append(missing, node.Name)
		}
	}
	capture, forwarded, judged := &h.set.Recent.Capture, &h.set.Recent.Forwarded, h.latencies.Count(0)
	switch {
	case len(missing) > 0:
		return phrase.List(missing) + " did not give a whole answer"
	case h.lookups == 0 && coverage.Forgotten(h.set) != "":
		return coverage.Forgotten(h.set)
	case h.lookups == 0 && h.set.Recent != h.set.Total:
		return "no lookups were seen in the last " + recentPeriod
	case h.lookups == 0:
		return "no lookups were seen"
	case capture.Dropped > 0:
		return "the capture dropped " + phrase.Count(capture.Dropped, "packet")
	case capture.Queries > 0 && capture.Responses == 0:
		return "no response was seen"
	case forwarded[analyze.Timeout] >= noticeable && forwarded.Responses() == 0:
		return fmt.Sprintf("no upstream answered any of %s", phrase.Count(forwarded[analyze.Timeout], "forwarded query"))
	case judged*2 < h.lookups:
		return fmt.Sprintf("only %s of %s were seen to end", phrase.Number(judged), phrase.Count(h.lookups, "lookup"))
	case h.outcomes[analyze.Failed]*2 > judged && len(h.over) == 0:
		return fmt.Sprintf("%s of %s failed, which is too few to say why", phrase.Number(h.outcomes[analyze.Failed]), phrase.Count(judged, "lookup"))
	}
	return ""
}

// mostlyOver reports whether a fault that is over took half of the period. Then that is what the period was chosen for.
func (h *hearing) mostlyOver() bool {
	return len(h.over) > 0 && snapshot.SpanOf(h.set.Total.Start, h.set.Total.End).ShareIn(h.over[0].seen) >= 0.5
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
