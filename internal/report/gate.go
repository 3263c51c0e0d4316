package report

import (
	"fmt"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/coverage"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// A GateError is the findings that fail a gate.
type GateError struct{ Findings []string }

func (e *GateError) Error() string { return "the gate fails on " + phrase.List(e.Findings) }

// Gate returns a [GateError] if an active finding is so severe, and new if there is a comparison.
// It returns another error if too little was seen to pass.
func (r *Report) Gate(threshold finding.Severity, set *snapshot.Set) error {
	findings := r.findingRefs()
	if r.Comparison != nil {
		findings = r.Comparison.Findings.New
	}
	var failed GateError
	for _, f := range findings {
		if f.Severity.AtLeast(threshold) {
			failed.Findings = append(failed.Findings, fmt.Sprintf("%s (%s)", f.ID, f.Subject))
		}
	}
	if len(failed.Findings) > 0 {
		return &failed
	}
	if doubt := r.doubt(set); doubt != "" {
		return fmt.Errorf("the gate cannot judge: %s; measure again", doubt)
	}
	return nil
}

// doubt is stricter than the verdict, since nobody reads the report of a gate that passes.
func (r *Report) doubt(set *snapshot.Set) string {
	if doubt := diagnose.Doubt(set); doubt != "" {
		return doubt
	}
	if dropped := set.Recent.Capture.Dropped; dropped > 0 {
		return "the capture dropped " + phrase.Count(dropped, "packet")
	}
	if holes := coverage.Shared(set); len(holes) > 0 {
		return holes[0]
	}
	if gaps := coverage.Gaps(set); len(gaps) > 0 && set.Hub.Chosen {
		return gaps[0]
	}
	if set.Uncaptured > 0 {
		return "pods run on " + phrase.Count(set.Uncaptured, "node") + " without a capture"
	}
	for _, node := range r.Nodes {
		switch {
		case node.WatchDown:
			return "pods cannot be watched from " + node.Name
		case node.OnlyRemote:
			return "only other nodes' queries were seen on " + node.Name
		}
	}
	for _, w := range r.Workloads {
		if w.Partial {
			return w.String() + " has clients on a node that was not captured"
		}
	}
	if c := r.Comparison; c != nil && len(c.silent) > 0 {
		return "no lookups were seen from " + phrase.List(c.silent) + ", unlike in the baseline"
	}
	return ""
}
