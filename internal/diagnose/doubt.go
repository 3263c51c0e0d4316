package diagnose

import (
	"fmt"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/coverage"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/hops"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/locate"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// Doubt says why a set is too thin to show that nothing is wrong, or returns "".
func Doubt(set *snapshot.Set) string { return review(set, nil, Harm{}).doubt() }

func (r *summary) doubt() string {
	var missing []string
	for _, node := range r.set.Nodes {
		if node.Err != "" && !node.PastOnly {
			missing = append(missing, node.Name)
		}
	}
	capture, forwarded, judged := &r.set.Recent.Capture, &r.set.Recent.Forwarded, r.latencies.Count()
	// Of the recent harm, a finding may explain some.
	unexplained := locate.Sample{Bad: float64(min(r.recent.Hurt, r.harm.Unexplained)), Trials: float64(r.recent.Lookups)}
	const beyondChance = 3
	switch {
	case len(missing) > 0:
		return phrase.List(missing) + " did not give a whole answer"
	case r.recent.Lookups == 0 && coverage.Forgotten(r.set) != "":
		return coverage.Forgotten(r.set)
	case r.recent.Lookups == 0 && r.set.Recent != r.set.Total:
		return "no lookups were seen in the last " + recentPeriod
	case r.recent.Lookups == 0:
		return "no lookups were seen"
	case float64(capture.Dropped) >= hops.Budget*float64(r.recent.Lookups): // each can hide a lookup
		return "the capture dropped " + phrase.Count(capture.Dropped, "packet")
	case capture.Queries > 0 && capture.Responses == 0:
		return "no response was seen"
	case forwarded[analyze.Timeout] >= locate.MinBad && forwarded.Responses() == 0:
		return "no upstream answered any of " + phrase.Count(forwarded[analyze.Timeout], "forwarded query")
	case judged*2 < r.recent.Lookups:
		return fmt.Sprintf("only %s of %s were seen to end", phrase.Number(judged), phrase.Count(r.recent.Lookups, "lookup"))
	case unexplained.Excess(hops.Budget) >= beyondChance && (unexplained.Bad >= locate.MinBad || unexplained.Rate() > 0.5):
		return fmt.Sprintf("%.0f of %s were hurt, too few to say why", unexplained.Bad, phrase.Count(r.recent.Lookups, "lookup"))
	}
	return ""
}

func (r *summary) remedy() string {
	switch {
	case slices.ContainsFunc(r.set.Nodes, func(n *snapshot.Node) bool { return n.Err != "" && !n.PastOnly }):
		return "see what is missing below, and ask again"
	case r.recent.Lookups == 0 && coverage.Forgotten(r.set) != "" && r.set.Hub != nil:
		return "look in Prometheus; hub.retention says how long the hub keeps its history"
	case r.recent.Lookups == 0 && coverage.Forgotten(r.set) != "":
		return "an agent remembers a day, and nothing from before its start. Look in Prometheus"
	case slices.ContainsFunc(r.set.Nodes, func(n *snapshot.Node) bool { return n.Live }):
		return "measure again with --duration while the workload is busy, or look further back with --since"
	}
	return "capture for longer on the client's node, with tcpdump -i any"
}

// seen says what the verdict rests on.
func (r *summary) seen() string {
	s, seen := r.set.Total, 0
	for _, node := range r.set.Nodes {
		if !node.Start.IsZero() {
			seen++
		}
	}
	nodes := phrase.Count(seen, "node")
	if seen < len(r.set.Nodes) {
		nodes = fmt.Sprintf("%d of %d nodes", seen, len(r.set.Nodes))
	}
	view := nodes + ", with nothing missed"
	switch spots := coverage.BlindSpots(r.set); {
	case len(spots) > 0:
		view = nodes + ", with " + phrase.Count(len(spots), "blind spot") + " (-v lists them)"
	case r.set.PresentOnly:
		view = "the " + nodes + " with an agent now"
	}
	return fmt.Sprintf("Seen: %s from %s, on %s.", phrase.Duration(s.End.Sub(s.Start)), s.Start.Local().Format("2006-01-02 15:04:05 MST"), view)
}
