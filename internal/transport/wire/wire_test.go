package wire_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func TestBadEvents(t *testing.T) {
	for line, want := range map[string]string{
		`{"Version": V, "Error": "no room"}`: "no room",
		`{"Version": V, "Lookup": {}}`:       "not dnsprobe's protocol",
		`{"Version": V, "Packed": 1}` + "\n": "not dnsprobe's protocol",
		`OCI runtime exec failed`:            "not dnsprobe's protocol",
		strings.Repeat(" ", 33<<20):          "a line of more than",
	} {
		if _, err := wire.NewReader(strings.NewReader(strings.Replace(line, ": V", fmt.Sprint(": ", wire.Version), 1) + "\n")).Next(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.50s: got %v, want %q", line, err, want)
		}
	}
}

// Whatever the reader accepts can be merged, judged and printed without harm to a terminal.
func FuzzEvent(f *testing.F) {
	l, client := kit.Lookup("a.test", analyze.NXDomain), kit.Client("web\x1b[2J")
	f.Add(kit.Must(json.Marshal(wire.Event{Version: wire.Version, Lookup: &snapshot.Lookup{Client: client, Lookup: l}})))

	f.Fuzz(func(t *testing.T, line []byte) {
		show(t, io.MultiReader(bytes.NewReader(line), strings.NewReader("\n")))
	})
}

// FuzzPackedSnapshot changes what is inside the compression, which a checksum would shield.
func FuzzPackedSnapshot(f *testing.F) {
	hostile, abridged := tally.New(tally.AgentLimits), blockedPod(f)
	for range 8 {
		hostile.Add(kit.Lookup("a.test", analyze.NXDomain), kit.Client("web\x1b[2J"))
	}
	abridged.Abridge()
	for _, snap := range []*snapshot.Snapshot{{Total: hostile}, blockedPod(f), abridged} {
		var sent bytes.Buffer
		kit.Equal(f, "error", nil, wire.Write(&sent, wire.Event{Snapshot: snap}))
		_, packed, _ := bytes.Cut(sent.Bytes(), []byte("\n"))
		f.Add(kit.Must(kit.Must(zstd.NewReader(nil)).DecodeAll(packed, nil)))
	}

	compressor := kit.Must(zstd.NewWriter(nil))
	f.Fuzz(func(t *testing.T, plain []byte) {
		packed := compressor.EncodeAll(plain, nil)
		show(t, bytes.NewReader(slices.Concat(kit.Must(json.Marshal(wire.Event{Version: wire.Version, Packed: len(packed)})), []byte("\n"), packed)))
	})
}

// show prints an agent's event, if it is one, and requires that to be harmless to a terminal.
func show(t *testing.T, sent io.Reader) {
	event, err := wire.NewReader(sent).Next()
	if err != nil {
		return
	}
	var out strings.Builder
	printer, s := text.New(&out), tally.New(tally.ReportLimits)
	if l := event.Lookup; l != nil {
		s.Add(l.Lookup, l.Client)
		printer.Lookup(report.NewLookup(l.Lookup, l.Client))
	}
	set := snapshot.NewSet(&snapshot.Snapshot{Total: s})
	if event.Snapshot != nil {
		set.Add(event.Snapshot)
	}
	printer.Report(report.New(set, diagnose.Diagnose(set, nil, 0)), true)
	if err := printer.Flush(); err != nil || strings.ContainsAny(out.String(), "\x1b\r\a") {
		t.Fatalf("%v, %q", err, out.String())
	}
}

func TestPackingKeepsAll(t *testing.T) {
	snap := blockedPod(t)
	var sent bytes.Buffer
	kit.Equal(t, "error", nil, errors.Join(wire.Write(&sent, wire.Event{Snapshot: snap}), wire.Write(&sent, wire.Event{Error: "next"})))
	events := wire.NewReader(&sent)
	got := kit.Must(events.Next()).Snapshot
	kit.Equal(t, "the snapshot", string(kit.Must(json.Marshal(snap))), string(kit.Must(json.Marshal(got))))
	_, err := events.Next()
	kit.Equal(t, "the line after", "next", err.Error())
}

func TestPackingLosesNoTally(t *testing.T) {
	var sent bytes.Buffer
	full := &snapshot.Snapshot{Total: kit.Filled[tally.Summary]()}
	kit.Equal(t, "error", nil, wire.Write(&sent, wire.Event{Snapshot: full}))
	text := func(s *snapshot.Snapshot) string { return string(kit.Must(json.MarshalIndent(s, "", " "))) }
	kit.Equal(t, "the snapshot", text(full), text(kit.Must(wire.NewReader(&sent).Next()).Snapshot))
}

func TestOnlyATenantsPatternsAreBounded(t *testing.T) {
	for name, request := range map[string]wire.Request{
		"glob":      {Filter: snapshot.Filter{Name: snapshot.Glob(strings.Repeat("*a", 10_000))}},
		"selector":  {Target: workload.Target{Selector: strings.Repeat("a,", 10_000)}},
		"workloads": {Scope: snapshot.Scope{Workloads: make([]workload.Ref, 10_000)}},
	} {
		kit.Equal(t, name+" of an administrator", nil, request.Confine())
		request.Tenant = workload.Tenant{Namespace: "team"}
		kit.Equal(t, name+" of a tenant is refused", true, request.Confine() != nil)
	}
}
