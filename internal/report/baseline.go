package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/locate"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/names"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/textfile"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const maxBaselineBytes = 256 << 20

// A Baseline is what a comparison needs of a saved report. It holds no sentences, so that it can be redacted.
type Baseline struct {
	Period    Period
	Workloads []BaselineWorkload
	Findings  []FindingRef
	// Noise is its lookups, and those that were hurt with no alarm. An earlier release saved none.
	Noise locate.Sample
}

// A BaselineWorkload is one of its workloads.
type BaselineWorkload struct {
	Ref     workload.Ref
	Rates   Rates
	Seconds float64
	Counts  tally.Counts
	// Stopped is set if it had ceased to make lookups before the baseline ended.
	Stopped bool
	Names   []names.Past
	// ByNdots holds the queries that its lookups would have taken under each value, from 1 to its own.
	ByNdots []uint64
}

// A FindingRef identifies an active finding. The first release saved no Subject.
type FindingRef struct {
	ID       finding.ID       `json:"id"`
	Severity finding.Severity `json:"severity"`
	Subject  string           `json:"subject,omitempty"`
	// Workload is zero in a finding about a hop, and Server is empty in most others.
	Workload workload.Ref `json:"workload,omitzero"`
	Server   string       `json:"server,omitempty"`
}

// ReadBaseline reads the output of report -o json, of this release or an earlier one.
func ReadBaseline(r io.Reader) (*Baseline, error) {
	const remedy = "save one with dnsprobe report -o json"
	var saved struct {
		Report
		Totals *Totals `json:"totals"`
	}
	switch err := readSaved(r, &saved, "report", remedy); {
	case err != nil:
		return nil, err
	case saved.Totals == nil || saved.Workloads == nil:
		return nil, errors.New("it is JSON, but no report; " + remedy)
	case len(saved.Workloads) == 0:
		return nil, errors.New("its report has no lookups to compare with; save one while the workloads are busy")
	}

	b := &Baseline{Period: saved.Period, Findings: saved.findingRefs()}
	b.Noise = locate.Sample{Bad: float64(saved.Harm.Unexplained), Trials: float64(saved.Harm.Lookups)}
	for _, f := range saved.AllFindings() {
		if f.Severity == finding.Info {
			b.Noise.Bad += float64(f.Hurt)
		}
	}
	for _, w := range saved.Workloads {
		last := time.Time(w.LastSeen)
		stopped := !last.IsZero() && time.Time(saved.Period.End).Sub(last) > snapshot.RecentPeriod
		var byNdots []uint64
		for _, row := range w.Ndots {
			byNdots = append(byNdots, row.Queries)
		}
		b.Workloads = append(b.Workloads, BaselineWorkload{w.Ref, saved.rates(&w), saved.seconds(&w), w.Counts.Counts, stopped, pasts(w.Names), byNdots})
	}
	return b, nil
}

// readSaved reads one JSON document that a command has written.
func readSaved(r io.Reader, into any, what, remedy string) error {
	decoder := json.NewDecoder(textfile.Reader(r, maxBaselineBytes))
	switch err := decoder.Decode(into); {
	case errors.Is(err, io.EOF):
		return errors.New("it is empty; " + remedy)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("it is cut short; " + remedy)
	case err != nil:
		return fmt.Errorf("it is no %s (%w); %s", what, err, remedy)
	case decoder.More():
		return fmt.Errorf("something follows its first %s; save it with >, and not >>", what)
	}
	return nil
}

func pasts(rows []Name) (all []names.Past) {
	index := map[string]int{}
	for _, n := range rows {
		if n.Partial || n.Outcome == analyze.Unknown.String() || strings.HasPrefix(n.Name, "*.") || strings.HasPrefix(n.Name, "(") {
			continue
		}
		if _, ok := index[n.Name]; !ok {
			index[n.Name], all = len(all), append(all, names.Past{Name: n.Name})
		}
		if past := &all[index[n.Name]]; n.Outcome == analyze.Resolved.String() {
			past.Resolved += n.Lookups
		} else {
			past.Failing += n.Lookups
		}
	}
	return all
}

// findingRefs returns the active findings.
func (r *Report) findingRefs() (refs []FindingRef) {
	add := func(findings []finding.Finding, ref workload.Ref) {
		for _, f := range findings {
			if f.Active || r.Verdict.Status == "" { // the first release had no findings that are over
				refs = append(refs, FindingRef{f.ID, f.Severity, f.Subject, ref, f.Server})
			}
			for _, name := range f.MoreNames {
				refs = append(refs, FindingRef{f.ID, finding.Warning, ref.String() + " " + name, ref, ""})
			}
		}
	}
	add(r.Findings, workload.Ref{})
	for _, w := range r.Workloads {
		add(w.Findings, w.Ref)
	}
	return refs
}

// Keep drops the workloads that are outside the present report's scope.
func (b *Baseline) Keep(inScope func(workload.Ref) bool) {
	b.Workloads = slices.DeleteFunc(b.Workloads, func(w BaselineWorkload) bool { return !inScope(w.Ref) })
	b.Findings = slices.DeleteFunc(b.Findings, func(f FindingRef) bool { return f.Workload != workload.Ref{} && !inScope(f.Workload) })
}

// Names returns each workload's.
func (b *Baseline) Names() map[workload.Ref][]names.Past {
	all := map[workload.Ref][]names.Past{}
	for _, w := range b.Workloads {
		all[w.Ref] = w.Names
	}
	return all
}

// seconds returns for how long a workload could have made lookups.
func (r *Report) seconds(w *Workload) float64 {
	observed := w.Coverage.ObservedSeconds
	if w.Forecast != nil {
		observed = cmp.Or(observed, w.Forecast.ObservedSeconds)
	}
	return max(1, cmp.Or(observed, r.Period.Duration().Seconds()))
}

func (r *Report) rates(w *Workload) Rates {
	lookups := float64(max(1, w.Lookups))
	return Rates{float64(w.Queries) / lookups, float64(w.Lookups) / r.seconds(w), float64(w.Failing()) / lookups, w.Latencies}
}

// failedWithoutSubject returns the subjects of the names that were failing, in a baseline whose findings do not say which they are about.
func (b *Baseline) failedWithoutSubject() map[string]bool {
	failed := map[string]bool{}
	if !slices.ContainsFunc(b.Findings, func(f FindingRef) bool { return f.Subject == "" }) {
		return failed
	}
	for _, w := range b.Workloads {
		for _, past := range w.Names {
			failed[w.Ref.String()+" "+past.Name] = past.Failing > past.Resolved
		}
	}
	return failed
}
