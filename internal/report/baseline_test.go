package report_test

import (
	"bytes"
	"encoding/json"
	"io"
	"testing"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

func FuzzBaseline(f *testing.F) {
	node := kit.NewNode(1, kit.Zone(nil))
	node.Pod("10.244.0.5", "shop", kit.Glibc).Repeat(3, "db")
	set := kit.Read(f, node.Packets, source.Files{Directory: pods.NewAddressDirectory(pods.Defaults{})})
	f.Add([]byte(`{"totals": {}, "period": {"start": "2026-01-05T10:00:00Z", "end": null}, "findings": [{"id": "server-silent", "server": "10.0.0.1"}],
"workloads": [{"kind": "Address", "name": "10.244.0.5", "lookups": 3, "forecast": {}, "names": [{"name": "db", "outcome": "resolved", "lookups": 3}]}]}`))
	f.Fuzz(func(t *testing.T, file []byte) {
		baseline, err := report.ReadBaseline(bytes.NewReader(file))
		if err != nil {
			return
		}
		d := diagnose.Diagnose(set, nil, 0)
		d.Against(set, baseline.Names())
		r := report.New(set, d)
		r.Compare(baseline, set)
		kit.Equal(t, "error", nil, json.NewEncoder(io.Discard).Encode(r))
		var out bytes.Buffer
		printer := text.New(&out)
		printer.Report(r, true)
		kit.Equal(t, "error", nil, printer.Flush())
		kit.Equal(t, "an escape reaches the terminal", false, bytes.ContainsRune(out.Bytes(), '\x1b'))
	})
}
