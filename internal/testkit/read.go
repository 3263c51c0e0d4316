package testkit

import (
	"bytes"
	"strings"
	"testing"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// Objects reads a cluster's objects from YAML.
func Objects(text string) *workload.Objects {
	return Must(kube.ReadObjects(strings.NewReader(text)))
}

// Directory returns that of some objects in the simulated cluster.
func Directory(objects *workload.Objects) *pods.Directory {
	return pods.NewRecordedDirectory(objects, pods.Defaults{Domain: "cozy.local", NodeSearch: []string{"corp.test"}})
}

// Read analyses a simulated node's packets as a capture file.
func Read(t testing.TB, packets []Packet, cfg source.Files) *snapshot.Set {
	t.Helper()
	cfg.Paths, cfg.Stdin = []string{"-"}, bytes.NewReader(Pcap(packets))
	set, nodes, err := source.ReadFiles(t.Context(), cfg)
	Equal(t, "error", nil, err)
	Equal(t, "errors", nil, nodes[0].Errs)
	return set
}
