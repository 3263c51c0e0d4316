package finding

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// Steady is how long a fault must have paused before it can be over: a resolver's two attempts of five seconds, and the next call's first.
const Steady = 15 * time.Second

// Heal marks a fault as ended, and adds what shows that to its evidence. One that hurt keeps its severity.
func (f *Finding) Heal(proof string) {
	if f.Healed, f.Evidence = true, f.Evidence+proof; f.Hurt == 0 {
		f.Severity = Info
	}
}

// AsOf completes a finding in a period that ends at some time. Every finding is opened and closed here:
//
//	active ─▶ over   once it has healed,
//	                 or has recovered and been quiet for Steady and for twice its longest lull,
//	                 or has not shown for [snapshot.RecentPeriod]
func (f Finding) AsOf(end time.Time) Finding {
	quiet := end.Sub(f.Seen.Last.Time())
	if f.Recovered && !f.Healed && quiet >= max(Steady, 2*f.Lull) {
		f.Healed, f.Evidence = true, f.Evidence+" It has stopped since."
	}
	f.Active = !f.Healed && quiet < snapshot.RecentPeriod
	f.FirstSeen, f.LastSeen = snapshot.Time(f.Seen.First.Time()), snapshot.Time(f.Seen.Last.Time())
	f.Hop, f.Next = cmp.Or(f.Hop, InWorkload), cmp.Or(f.Next, firstStep(f.Fix))

	// Those that suffer most come first.
	f.Affected = slices.AppendSeq(append([]workload.Ref{}, f.Affected...), maps.Keys(f.Harm))
	slices.SortFunc(f.Affected, func(a, b workload.Ref) int { return cmp.Or(cmp.Compare(f.Harm[b], f.Harm[a]), a.Compare(b)) })
	f.Affected = slices.Compact(f.Affected)
	if f.Server == "" && len(f.Servers) > 0 {
		f.Server = f.Servers[0]
	}
	if strings.Contains(f.Fix, "Corefile") && !strings.HasSuffix(f.Fix, noCorefile) {
		f.Fix += noCorefile
	}
	return f
}

const noCorefile = " If your provider runs cluster DNS and there is no Corefile to edit, send them this report."

// firstStep returns the first sentence of a fix. To fit a line, it loses its details, and then its alternatives.
func firstStep(fix string) string {
	const room = 92
	sentence, _, _ := strings.Cut(fix, ". ")
	step := strings.ToLower(sentence[:1]) + strings.TrimSuffix(sentence[1:], ".")
	for _, start := range []string{": ", " (", ", then ", ", so ", ", or ", ", and "} {
		if end := strings.LastIndex(step, start); len(step) > room && end > 0 {
			step = step[:end]
		}
	}
	return step
}
