package report

import (
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// A Note is a line about how a report was made.
type Note struct {
	Label, Text string
	// Warning is set for those that even a short report shows.
	Warning bool
}

// Notes says what was read, and what was not.
func (r *Report) Notes() []Note {
	const maxMissing = 5
	var names, late, unwatched, doubtful []string
	var missing []Note
	for _, node := range r.Nodes {
		covered := time.Time(node.End).Sub(time.Time(node.Start))
		if !time.Time(node.Start).IsZero() && r.Period.Duration()-covered > max(time.Minute, covered/10) {
			late = append(late, node.Name+" ("+phrase.Duration(covered)+")")
		}
		if node.WatchDown {
			unwatched = append(unwatched, node.Name)
		}
		if node.OnlyRemote {
			doubtful = append(doubtful, node.Name)
		}
		if node.Error != "" {
			missing = append(missing, Note{"Missing", node.Name + ": " + string(node.Error), true})
		}
		if node.Error == "" || !time.Time(node.Start).IsZero() {
			names = append(names, node.Name)
		}
	}

	notes := []Note{{"Read", r.read(phrase.List(names)), false}}
	warn := func(label string, items []string, before, after string) {
		if len(items) > 0 {
			notes = append(notes, Note{label, before + phrase.List(items) + after, true})
		}
	}
	warn("Shorter", late, "less of the period is covered on ", "")
	warn("Blind", unwatched, "pods cannot be watched from ", ", so new ones there count as (unknown)")
	warn("Doubt", doubtful, "only other nodes' queries were seen on ", ": its own pods are idle, or their network hides them")
	if evicted := r.evictions(); evicted != "" {
		notes = append(notes, Note{"No room", evicted, true})
	}
	notes = append(notes, missing[:min(len(missing), maxMissing)]...)
	if len(missing) > maxMissing {
		notes = append(notes, Note{"Missing", "and " + phrase.Count(len(missing)-maxMissing, "more node") + "; -o json lists them", true})
	}
	for _, hole := range r.BlindSpots {
		notes = append(notes, Note{"Not seen", hole, false})
	}
	if r.Comparison != nil {
		notes = append(notes, r.Comparison.Notes()...)
	}
	return append(notes, r.whatIfNotes()...)
}

type counted struct {
	n    uint64
	what string
}

// list leaves out the counts that are zero.
func list(all ...counted) string {
	var parts []string
	for _, c := range all {
		if c.n > 0 {
			parts = append(parts, phrase.Number(c.n)+" "+c.what)
		}
	}
	return strings.Join(parts, "; ")
}

func (r *Report) read(from string) string {
	c := &r.Capture
	if c.Packets == 0 && r.Totals.Queries > 0 {
		return "the history of " + from
	}
	return strings.TrimSuffix(phrase.Count(c.Packets, "packet")+" from "+from+"; "+list(
		counted{c.Duplicates, "duplicates merged"}, counted{r.Totals.Forwarded, "forwarded by servers"}, counted{c.CutShort, "cut short"},
		counted{c.Malformed, "malformed"}, counted{c.Unsupported, "of an unsupported link type"},
		counted{c.Dropped, "dropped by the kernel"}, counted{c.Unanswered, "unanswered at the end"},
	), "; ")
}

func (r *Report) evictions() string {
	c := &r.Capture
	return list(
		counted{c.EvictedLookups, "open lookups"}, counted{c.EvictedNames, "names"}, counted{c.EvictedWorkloads, "workloads"},
		counted{c.EvictedPaths, "details of troubled queries"}, counted{c.EvictedPeers, "clients"}, counted{c.EvictedAnswers, "cached answers"},
		counted{c.CrowdedQueries, "candidate walks"}, counted{c.EvictedStreams, "TCP streams"}, counted{c.EvictedFragments, "fragments"},
	)
}
