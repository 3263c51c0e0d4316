package wire_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/render"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/wire"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func TestBadEvents(t *testing.T) {
	for line, want := range map[string]string{
		`{"Version": 3, "Lookup": "a new shape"}`:                      "this command needs an upgrade: the agent speaks protocol 3 and this command speaks 2",
		`{"Version": 1, "Error": "another protocol"}`:                  "the agent needs an upgrade",
		`{"Version": 2, "Error": "no room"}`:                           "no room",
		`{"Version": 2, "Lookup": {}}`:                                 "not dnsprobe's protocol",
		`{"Version": 2, "Snapshot": {"Total": {"Workloads": [null]}}}`: "not dnsprobe's protocol",
		`OCI runtime exec failed`:                                      "not dnsprobe's protocol",
		strings.Repeat(" ", 33<<20):                                    "a line of more than",
	} {
		if _, err := wire.NewReader(strings.NewReader(line + "\n")).Next(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.50s: got %v, want %q", line, err, want)
		}
	}
}

// Whatever the reader accepts can be merged, judged and printed without harm to a terminal.
func FuzzEvent(f *testing.F) {
	l, client := kit.Lookup("a.test", analyze.NXDomain), kit.Client("web\x1b[2J")
	tallies := summary.New(summary.AgentLimits)
	for range 8 {
		tallies.Add(l, client)
	}
	f.Add(kit.Must(json.Marshal(wire.Event{Version: wire.Version, Lookup: &record.Lookup{Client: client, Lookup: l}})))
	f.Add(kit.Must(json.Marshal(wire.Event{Version: wire.Version, Snapshot: &record.Snapshot{Total: tallies}})))
	f.Add(kit.Must(os.ReadFile("testdata/v2/snapshot.json")))

	f.Fuzz(func(t *testing.T, line []byte) {
		event, err := wire.NewReader(io.MultiReader(bytes.NewReader(line), strings.NewReader("\n"))).Next()
		if err != nil {
			return
		}
		var text strings.Builder
		printer, s := render.New(&text), summary.New(summary.ReportLimits)
		if l := event.Lookup; l != nil {
			s.Add(l.Lookup, l.Client)
			printer.Lookup(report.NewLookup(l.Lookup, l.Client))
		}
		set := record.NewSet(&record.Snapshot{Total: s})
		if event.Snapshot != nil {
			set.Add(event.Snapshot)
		}
		printer.Report(report.New(set, diagnose.Diagnose(set, nil)), true)
		if err := printer.Flush(); err != nil || strings.ContainsAny(text.String(), "\x1b\r\a") {
			t.Fatalf("%v, %q", err, text.String())
		}
	})
}
