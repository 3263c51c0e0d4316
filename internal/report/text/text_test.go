package text_test

import (
	"errors"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func TestAnyNameFitsAndIsHarmless(t *testing.T) {
	for _, name := range []string{strings.Repeat("a-long-label.", 19) + "test", "clear\x1b[2J\r\a\u202e\u009b\xff\n.test"} {
		s, l, client := tally.New(tally.ReportLimits), kit.Lookup(name, analyze.NXDomain), kit.Client(name)
		l.Settings = analyze.Settings{Search: []string{name}, Ndots: 5, Source: name}
		for range 10 {
			s.Add(l, client)
		}
		var whole, entry, notice strings.Builder
		p := text.New(&whole)
		set := snapshot.NewSet(&snapshot.Snapshot{Node: name, Total: s, WatchDown: true})
		set.AddMissing(name, errors.New(name))
		p.Report(report.New(set, diagnose.Diagnose(set, nil, 0)), true)
		kit.Equal(t, "error", nil, p.Flush())
		p = text.New(&entry)
		p.Lookup(report.NewLookup(l, client))
		p.Waiting(report.NewLookup(l, client))
		kit.Equal(t, "error", nil, p.Flush())
		text.NewStatus(&notice).Noticef("%s", name)

		for line := range strings.Lines(whole.String()) {
			if n := utf8.RuneCountInString(line) - 1; n > 100 {
				t.Errorf("%d columns: %s", n, line)
			}
		}
		text := whole.String() + entry.String() + notice.String()
		if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("not safe for a terminal: %q", text)
		}
		kit.Equal(t, "lines of the entries and the notice", 4, strings.Count(entry.String()+notice.String(), "\n"))
	}
}
