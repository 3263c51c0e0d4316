package testkit

import (
	"bytes"
	"strings"
	"testing"

	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/recording"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

// Objects reads a cluster's objects from YAML.
func Objects(text string) *workload.Objects {
	return Must(workload.ReadObjects(strings.NewReader(text)))
}

// Directory returns that of some objects in the simulated cluster.
func Directory(objects *workload.Objects) *workload.Directory {
	return workload.NewRecordedDirectory(objects, workload.Defaults{Domain: "cozy.local", NodeSearch: []string{"corp.test"}})
}

// Read analyses a simulated node's packets as a capture file.
func Read(t testing.TB, packets []Packet, cfg recording.Config) *record.Set {
	t.Helper()
	cfg.Paths, cfg.Stdin = []string{"-"}, bytes.NewReader(Pcap(packets))
	set, nodes, err := recording.Read(t.Context(), cfg)
	Equal(t, "error", nil, err)
	Equal(t, "errors", nil, nodes[0].Errs)
	return set
}
