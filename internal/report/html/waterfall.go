package html

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A waterfall is one lookup that shows a finding, with a bar for each step.
type waterfall struct {
	Caption string
	Bars    []bar
}

type bar struct {
	Name, Result, Class string
	Left, Width         float64
}

// waterfallFor returns nil if none of the samples is typical of the finding.
func waterfallFor(f finding.Finding, samples []snapshot.Lookup, period report.Period) *waterfall {
	var best *snapshot.Lookup
	var most int
	for i := range samples {
		if n := typical(f, &samples[i]); n > most {
			best, most = &samples[i], n
		}
	}
	if best == nil {
		return nil
	}

	return newWaterfall(best, period)
}

func newWaterfall(sample *snapshot.Lookup, period report.Period) *waterfall {
	l, outcome := sample.Lookup, report.Outcome(sample.Lookup.Outcome.String())
	if l.Outcome == analyze.Unknown {
		outcome = "not ended"
	}
	w := &waterfall{Caption: fmt.Sprintf("One lookup of %s by %s at %s: %s after %s.",
		l.Name, sample.Client, period.Clock(report.Time(l.Start)), outcome, phrase.Seconds(l.Duration.Seconds()))}
	// Walks of one name that overlap can swap a retry, so a step may reach outside its lookup.
	percent := func(d time.Duration) float64 {
		return math.Round(990*float64(min(max(d, 0), l.Duration))/float64(max(1, l.Duration))) / 10
	}
	for i, step := range report.NewLookup(l, sample.Client).Steps {
		begin, end := percent(l.Steps[i].Offset), percent(l.Steps[i].Offset+l.Steps[i].Duration)
		b := bar{
			Name: step.Name, Result: fmt.Sprintf("%s from %s, %s", cmp.Or(step.Fate, resultWords[step.Result], strings.ToUpper(step.Result)), step.Server, phrase.Seconds(step.DurationSeconds)),
			Left: begin, Width: max(1, math.Round(end-begin)), Class: "main",
		}
		switch result := l.Steps[i].Result; {
		case !result.Conclusive():
			b.Class = "critical"
		case step.Wasted:
			b.Class = "info"
		case result != analyze.Answer:
			b.Class = "warning"
		}
		w.Bars = append(w.Bars, b)
	}
	return w
}

// typical scores how well a lookup shows a finding. Zero is not at all.
func typical(f finding.Finding, sample *snapshot.Lookup) int {
	l := sample.Lookup
	named := f.Name != "" && (l.Name == f.Name || l.Steps[0].Name == f.Name)
	during := timespan.Of(time.Time(f.FirstSeen), time.Time(f.LastSeen)).Widen(10 * time.Second).Overlaps(timespan.Of(l.Start, l.Start))
	shows := f.Hop == finding.InWorkload && f.Name == "" || named || f.Hop != finding.InWorkload && snapshot.Troubled(l) && during
	if !shows || !slices.Contains(f.Affected, sample.Client.Workload) {
		return 0
	}
	score := 1
	for _, merit := range []bool{named, during, snapshot.Failed(l) != f.OnlyCosts, snapshot.Troubled(l) == (f.Hop != finding.InWorkload), l.Wasted > 0} {
		score *= 2
		if merit {
			score++
		}
	}
	return score
}

// resultWords are for the results that are no response code.
var resultWords = map[string]string{"answer": "an answer", "timeout": "nothing", "other": "nothing usable"}
