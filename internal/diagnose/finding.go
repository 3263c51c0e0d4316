package diagnose

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// A Finding is one diagnosis, in the user's own names and numbers.
type Finding struct {
	ID       ID       `json:"id"`
	Severity Severity `json:"severity"`
	// Subject is what it is about. With the ID, it identifies the finding from one report to the next.
	Subject string `json:"subject"`
	// Active is false for a fault that was seen to end, or has not shown for ten minutes.
	Active    bool          `json:"active"`
	FirstSeen snapshot.Time `json:"first_seen"`
	LastSeen  snapshot.Time `json:"last_seen"`
	// Affected lists the workloads that suffer.
	Affected []workload.Ref `json:"affected"`

	Hop Hop `json:"hop"`
	// Name is the one that it is mainly about, if any.
	Name string `json:"name,omitempty"`
	// MoreNames would each have a warning like it, but for the limit on those.
	MoreNames []string `json:"more_names,omitempty"`

	// Summary is the fault in a clause, for the verdict.
	Summary  string `json:"summary"`
	Evidence string `json:"evidence"`
	Fix      string `json:"fix"`
	Risk     string `json:"risk"`
	// Server is set in a finding about a server.
	Server string `json:"server,omitempty"`
	// Spellings, if set, are the ways to write a Service's name.
	Spellings []Spelling `json:"spellings,omitempty"`

	// weight, in queries, orders findings of equal severity.
	weight uint64
	seen   snapshot.Span
	// healed is set if the fault was seen to end, and interrupted if all was well at some time after it began.
	healed, interrupted bool
	// onlyCosts is set if no lookup goes wrong for it.
	onlyCosts bool
	// mayBeDNS is set if it is put down to the workload only because what would show more is not known.
	mayBeDNS bool
	// momentary is set if the harm is over within seconds, though its cause remains.
	momentary bool
}

// An ID names a kind of finding.
type ID string

// A Hop is where a fault lies.
type Hop string

// The hops. A rule that names none means [InWorkload].
const (
	InWorkload Hop = "workload"
	OnPath     Hop = "path"
	AtServer   Hop = "server"
	AtUpstream Hop = "upstream"
	Unplaced   Hop = "unknown"
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Info     Severity = "info"
	Warning  Severity = "warning"
	Critical Severity = "critical"
)

var severities = []Severity{Critical, Warning, Info}

// AtLeast reports whether s is as bad as o, or worse.
func (s Severity) AtLeast(o Severity) bool {
	return slices.Index(severities, s) <= slices.Index(severities, o)
}

// Set reads one from a command line.
func (s *Severity) Set(text string) error {
	if *s = Severity(strings.ToLower(text)); !slices.Contains(severities, *s) {
		return errors.New("give info, warning or critical")
	}
	return nil
}

func (s *Severity) String() string { return string(*s) }

// Type names the value for a command's help.
func (s *Severity) Type() string { return "SEVERITY" }

// Compare orders findings: active ones first, and then the worst.
func Compare(a, b Finding) int {
	rank := func(f *Finding) int {
		// A fault in DNS matters more than one in a workload's own settings, and that more than a cost.
		kind := slices.Index([]bool{f.Hop != InWorkload && f.Hop != "", !f.onlyCosts, true}, true)
		rank := 3*slices.Index(severities, f.Severity) + kind
		if !f.Active {
			return rank + 9
		}
		return rank
	}
	return cmp.Or(cmp.Compare(rank(&a), rank(&b)), cmp.Compare(b.weight, a.weight), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Evidence, b.Evidence), cmp.Compare(a.Subject, b.Subject))
}

// heal marks a fault as ended, and adds what shows that to its evidence.
func (f *Finding) heal(proof string) {
	f.healed, f.Severity = true, Info
	f.Evidence += proof
}

// asOf dates a finding, in a period that ends at some time. One that has merely
// not shown of late keeps its severity, since nothing says that it was fixed.
func (f Finding) asOf(end time.Time) Finding {
	f.FirstSeen, f.LastSeen = snapshot.Time(f.seen.First.Time()), snapshot.Time(f.seen.Last.Time())
	f.Hop = cmp.Or(f.Hop, InWorkload)
	f.Active = !f.healed && end.Sub(f.seen.Last.Time()) < snapshot.RecentPeriod
	return f
}

// withHistory dates a workload's recent findings back to their beginning, and adds
// those from the whole period that mattered and are over.
func withHistory(recent, whole []Finding) []Finding {
	findings := slices.Clone(recent)
	for _, f := range whole {
		same := slices.IndexFunc(recent, func(r Finding) bool { return r.ID == f.ID && r.Subject == f.Subject && r.Active == f.Active })
		switch {
		case same >= 0 && !f.interrupted:
			findings[same].FirstSeen = f.FirstSeen
		case same < 0 && !f.Active && (f.Severity != Info || f.healed && f.weight >= persistent):
			findings = append(findings, f)
		}
	}
	return findings
}
