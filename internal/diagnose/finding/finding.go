// Package finding defines a diagnosis, how it ranks, and when it is over.
package finding

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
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
	// Containers are those of theirs that made the lookups, where the agents can tell.
	Containers []string `json:"containers,omitempty"`
	// Hurt counts the hurt lookups that it explains. No other finding counts them.
	Hurt uint64 `json:"hurt"`

	Hop Hop `json:"hop"`
	// Where is the slice of the traffic that it is confined to, such as a node, a server or a name. Several values are joined with commas.
	Where map[string]string `json:"where,omitempty"`
	// Name is the one that it is mainly about, if any.
	Name string `json:"name,omitempty"`
	// MoreNames would each have a warning like it, but for the limit on those.
	MoreNames []string `json:"more_names,omitempty"`

	// Summary is the fault in a clause, and Next the first thing to do.
	Summary  string `json:"summary"`
	Next     string `json:"next"`
	Evidence string `json:"evidence"`
	Fix      string `json:"fix"`
	// Risk is that of the Fix, or of a tempting one that is wrong.
	Risk string `json:"risk"`
	// Server is set in a finding about a server.
	Server string `json:"server,omitempty"`
	// Spellings, if set, are the ways to write a Service's name.
	Spellings []Spelling `json:"spellings,omitempty"`

	// The rest is for the diagnosis alone.

	// Servers has all that it is about, of which Server is the first.
	Servers []string `json:"-"`
	// Harm divides Hurt among the workloads.
	Harm map[workload.Ref]uint64 `json:"-"`
	// Weight, in queries, orders the findings that hurt equally.
	Weight uint64        `json:"-"`
	Seen   timespan.Span `json:"-"`
	// Recovered is set if its slice has since done too well for luck, or is gone. Lull is the longest that it paused before.
	Recovered bool          `json:"-"`
	Lull      time.Duration `json:"-"`
	// Healed is set if the fault was seen to end, and Interrupted if all was well at some time after it began.
	Healed      bool `json:"-"`
	Interrupted bool `json:"-"`
	// OnlyCosts is set if no lookup goes wrong for it, and Unproven if some do and nothing shows that an application minds.
	OnlyCosts bool `json:"-"`
	Unproven  bool `json:"-"`
	// MayBeDNS is set if it is put down to the workload only because what would show more is not known.
	MayBeDNS bool `json:"-"`
	// Nameless is set if Subject, Summary and Next are known to hold no DNS name.
	Nameless bool `json:"-"`
	// OfWorkloads is set if each workload that suffers lists it as its own.
	OfWorkloads bool `json:"-"`
}

// A Spelling is one way to write a Service's name, and what it would cost a workload.
type Spelling struct {
	Name    string `json:"name"`
	Queries int    `json:"queries"`
	// Resolves is false if this workload would not find the Service so.
	Resolves bool `json:"resolves"`
	// Limit says where the spelling stops working.
	Limit   string `json:"limit"`
	Current bool   `json:"current"`
}

// An ID names a kind of finding.
type ID string

// A Hop is where a fault lies: workload, path, server, upstream or unknown.
type Hop string

// The hops. A rule that names none means [InWorkload].
const (
	InWorkload Hop = "workload"
	OnPath     Hop = "path"
	AtServer   Hop = "server"
	AtUpstream Hop = "upstream"
	Unplaced   Hop = "unknown"
)

// hops orders the findings that hurt equally. The further out, the more workloads can suffer next.
var hops = []Hop{AtUpstream, AtServer, OnPath, Unplaced, InWorkload, ""}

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

// Compare orders findings: active ones first, then faults before doubts, costs and notes, and then by harm.
func Compare(a, b Finding) int {
	rank := func(f *Finding) int {
		rank := slices.Index([]bool{f.Severity == Info, f.OnlyCosts, f.Unproven, true}, true)
		if f.Active {
			return rank + 4
		}
		return rank
	}
	return cmp.Or(cmp.Compare(rank(&b), rank(&a)), cmp.Compare(b.urgency(), a.urgency()),
		cmp.Compare(slices.Index(hops, a.Hop), slices.Index(hops, b.Hop)), cmp.Compare(b.Weight, a.Weight),
		cmp.Compare(a.ID, b.ID), cmp.Compare(a.Evidence, b.Evidence), cmp.Compare(a.Subject, b.Subject))
}

// urgency puts an outage that goes on above any lesser fault, however long that has lasted.
func (f *Finding) urgency() uint64 {
	if f.Active && f.Severity == Critical {
		return f.Hurt + 1<<62
	}
	return f.Hurt
}

// Blame adds some of a workload's hurt lookups to the finding.
func (f *Finding) Blame(ref workload.Ref, lookups uint64) {
	if f.Harm == nil {
		f.Harm = map[workload.Ref]uint64{}
	}
	f.Harm[ref], f.Hurt = f.Harm[ref]+lookups, f.Hurt+lookups
}

// HurtAffected is Hurt without the lookups of a workload that is the cause, and so is not listed as affected.
func (f *Finding) HurtAffected() (lookups uint64) {
	for _, ref := range f.Affected {
		lookups += f.Harm[ref]
	}
	return lookups
}
