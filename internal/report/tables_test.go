package report_test

import (
	"testing"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/report"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func TestManyUnfinishedLookupsAreNoted(t *testing.T) {
	for unfinished, want := range map[int]string{3: "", 30: "30 lookups were not seen to end. Those that had waited a second count as hurt, and not as failing."} {
		tallies := tally.New(tally.ReportLimits)
		for i := range 100 {
			l := kit.Lookup("api.example.com", analyze.Answer)
			if i < unfinished {
				l.Outcome = analyze.Unknown
			}
			tallies.Add(l, kit.Client([]string{"web", "api"}[i%2]))
		}
		set := snapshot.NewSet(&snapshot.Snapshot{Total: tallies})
		kit.Equal(t, "note", want, report.New(set, diagnose.Diagnose(set, nil, 0)).Tables()[0].Note)
	}
}
