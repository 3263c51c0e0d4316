package tally

import (
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// PacketStats lets [Capture] embed two types of one name. If it were not exported, gob would leave it out.
type PacketStats = capture.Stats

// MessageStats is the other of the two.
type MessageStats = analyze.Stats

// Capture says what was read, and what was lost on the way to the tallies.
type Capture struct {
	PacketStats
	MessageStats
	// EvictedNames counts names folded into their domain, and EvictedWorkloads
	// how often a workload was counted as (other).
	EvictedNames     uint64 `json:"evicted_names"`
	EvictedWorkloads uint64 `json:"evicted_workloads"`
	// EvictedPaths counts the troubled queries whose pod, zone or workload was not kept,
	// and EvictedHistory the lookups that can no longer be replayed.
	EvictedPaths   uint64 `json:"evicted_paths"`
	EvictedHistory uint64 `json:"evicted_history"`
}

// NewCapture joins the counts of a source and its analyzer.
func NewCapture(packets capture.Stats, messages analyze.Stats) Capture {
	return Capture{PacketStats: packets, MessageStats: messages}
}

func (c *Capture) counts() []*uint64 {
	return []*uint64{
		&c.Packets, &c.Queries, &c.Responses, &c.NXDomain, &c.Malformed, &c.CutShort, &c.Unsupported,
		&c.Dropped, &c.Unlabelled, &c.EvictedStreams, &c.EvictedFragments,
		&c.Duplicates, &c.Remote, &c.Unsolicited, &c.Rejected, &c.Unanswered, &c.EvictedLookups, &c.ShedClients, &c.EvictedPeers,
		&c.EvictedAnswers, &c.CrowdedQueries,
		&c.EvictedNames, &c.EvictedWorkloads, &c.EvictedPaths, &c.EvictedHistory,
	}
}

// Add adds the counts of o.
func (c *Capture) Add(o Capture) {
	from := o.counts()
	for i, count := range c.counts() {
		*count += *from[i]
	}
}

// Since returns the growth of the counts since an earlier reading.
func (c Capture) Since(before Capture) Capture {
	from := before.counts()
	for i, count := range c.counts() {
		*count -= min(*count, *from[i])
	}
	return c
}
