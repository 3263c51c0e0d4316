package source_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

const (
	node1 = "../../../examples/cluster/node1.pcap"
	node2 = "../../../examples/cluster/node2.pcap"
)

// shifted returns the path of a copy of a capture whose clock is ahead.
func shifted(t *testing.T, path string, by time.Duration) string {
	t.Helper()
	var out bytes.Buffer
	r, w := kit.Must(pcapgo.NewReader(open(t, path))), pcapgo.NewWriter(&out)
	kit.Equal(t, "error", nil, w.WriteFileHeader(r.Snaplen(), r.LinkType()))
	for data, info, err := r.ReadPacketData(); err == nil; data, info, err = r.ReadPacketData() {
		info.Timestamp = info.Timestamp.Add(by)
		kit.Equal(t, "error", nil, w.WritePacket(info, data))
	}
	path = filepath.Join(t.TempDir(), "shifted.pcap")
	kit.Equal(t, "error", nil, os.WriteFile(path, out.Bytes(), 0o600))
	return path
}

func TestAQueryCountsOnceAcrossFiles(t *testing.T) {
	for name, paths := range map[string][]string{
		"both nodes":        {node1, node2},
		"one from a pipe":   {node2, "-"},
		"an hour apart":     {node1, shifted(t, node2, time.Hour)},
		"a moment apart":    {node1, shifted(t, node2, -1700*time.Millisecond)},
		"a file used twice": {node1, node2, node1},
	} {
		lookups, _ := read(t, source.Files{Paths: paths, Stdin: open(t, node1)})
		queries := 0
		for _, l := range lookups {
			queries += l.Queries
			kit.Equal(t, name+": partial", false, l.Partial)
		}
		kit.Equal(t, name+": queries, as CoreDNS counted them", 994, queries)
	}
}

func TestAllCoresGiveWhatOneDoes(t *testing.T) {
	var window snapshot.Bounds
	kit.Must(0, errors.Join(window.Since.Parse("2s"), window.Until.Parse("1s")))
	for _, cfg := range []source.Files{{Paths: []string{node1}}, {Paths: []string{node1}, Bounds: window}, {Paths: []string{node1, node2}, Detail: true}} {
		encoded := func(sinks pipeline.Sinks) string {
			cfg.Sinks, cfg.Directory = sinks, pods.NewAddressDirectory(pods.Defaults{})
			set, _, err := source.ReadFiles(t.Context(), cfg)
			return string(kit.Must(json.Marshal(kit.Must(set, err))))
		}
		kit.Equal(t, "the set", encoded(pipeline.Sinks{Lookup: func(snapshot.Lookup) {}}), encoded(pipeline.Sinks{}))
	}
}

func TestAStreamShowsLookupsBeforeItEnds(t *testing.T) {
	node := kit.NewNode(1, kit.Zone(map[string]kit.Reply{"api.example.com": kit.Found}))
	node.Pod("10.244.0.5", "shop", kit.Glibc).Lookup("api.example.com")

	kit.Bubble(t, func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		r, w := io.Pipe()
		defer w.Close()
		go func() { _, _ = w.Write(kit.Pcap(node.Packets)) }()
		var names []string
		began := time.Now()
		_, nodes, err := source.ReadFiles(ctx, source.Files{
			Paths: []string{"-"}, Stdin: r, Directory: pods.NewAddressDirectory(pods.Defaults{}),
			Sinks: pipeline.Sinks{Lookup: func(r snapshot.Lookup) { names = append(names, r.Lookup.Name) }},
			Idle: func() {
				if len(names) > 0 || time.Since(began) > time.Minute {
					interrupt()
				}
			},
		})
		kit.Equal(t, "errors", []error{nil}, append(nodes[0].Errs, err))
		kit.Equal(t, "names", []string{"api.example.com"}, names)
		kit.Equal(t, "shown within a second", true, time.Since(began) < time.Second)
	})
}

func TestLossIsNotJudgedIfTheCaptureDroppedAsMuch(t *testing.T) {
	node := kit.NewNode(1, func(kit.Question) kit.Reply { return kit.Silent })
	node.Pod("10.244.0.5", "shop", kit.Musl).Repeat(8, "cart")

	for dropped, silences := range map[int]int{0: 1, 1: 1, 8: 0} {
		var file bytes.Buffer
		w := kit.Must(pcapgo.NewNgWriter(&file, layers.LinkTypeLinuxSLL2))
		r := kit.Must(pcapgo.NewReader(bytes.NewReader(kit.Pcap(node.Packets))))
		for data, info, err := r.ReadPacketData(); err == nil; data, info, err = r.ReadPacketData() {
			kit.Equal(t, "error", nil, w.WritePacket(gopacket.CaptureInfo{Timestamp: info.Timestamp, Length: len(data), CaptureLength: len(data)}, data))
		}
		kit.Equal(t, "errors", []error{nil, nil}, []error{w.WriteInterfaceStats(0, pcapgo.NgInterfaceStatistics{PacketsDropped: uint64(dropped)}), w.Flush()})

		_, set := read(t, source.Files{Paths: []string{"-"}, Stdin: &file})
		kit.Equal(t, "silent replicas", silences, len(diagnose.Diagnose(set, nil, 0).Servers))
	}
}

func TestQueriesAloneProveNoLoss(t *testing.T) {
	for _, scenario := range []string{"truncation", "loss-5s", "servfail"} {
		var file bytes.Buffer
		r, w := kit.Must(pcapgo.NewReader(open(t, "testdata", scenario, "capture.pcap.gz"))), pcapgo.NewWriter(&file)
		kit.Equal(t, "error", nil, w.WriteFileHeader(r.Snaplen(), r.LinkType()))
		for data, info, err := r.ReadPacketData(); err == nil; data, info, err = r.ReadPacketData() {
			if layer := gopacket.NewPacket(data, r.LinkType(), gopacket.Default).TransportLayer(); layer != nil && layer.TransportFlow().Dst().String() == "53" {
				kit.Equal(t, "error", nil, w.WritePacket(info, data))
			}
		}
		lookups, set := read(t, source.Files{Paths: []string{"-"}, Stdin: &file})
		kit.Equal(t, scenario+" has lookups", true, len(lookups) > 0)
		kit.Equal(t, scenario+": silences", nil, diagnose.Diagnose(set, nil, 0).Servers)
	}
}
