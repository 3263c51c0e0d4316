package analyze_test

import (
	"fmt"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

func heapMiB() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

func TestFloodLeavesAQuietPodExact(t *testing.T) {
	const floodSize, interval = 150_000, 20 * time.Microsecond // 50,000 a second
	forged := func(i int) netip.Addr { return netip.AddrFrom4([4]byte{11, byte(i >> 16), byte(i >> 8), byte(i)}) }
	for name, c := range map[string]struct {
		shape   func(m *capture.Message, i int)
		queries int
	}{
		"new names":       {func(*capture.Message, int) {}, floodSize},
		"one question":    {func(m *capture.Message, _ int) { m.Name, m.ID = "api.example.com", 1 }, floodSize},
		"forged sources":  {func(m *capture.Message, i int) { m.Src = netip.AddrPortFrom(forged(i), 1) }, floodSize},
		"scanned servers": {func(m *capture.Message, i int) { m.Dst = netip.AddrPortFrom(forged(i), 53) }, floodSize},
		"forged sources, in a capture without interfaces": {func(m *capture.Message, i int) {
			m.Src, m.Point = netip.AddrPortFrom(forged(i), 1), capture.Point{}
		}, floodSize},
		"responses that nobody asked for": {func(m *capture.Message, i int) { m.Response, m.Dst = true, netip.AddrPortFrom(forged(i), 1) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			node := testkit.NewNode(1, testkit.Zone(map[string]testkit.Reply{"api.example.com": testkit.Found}))
			pod := node.Pod("10.244.0.5", "shop", testkit.Glibc).Repeat(25, "api.example.com")
			quiet, before := messagesOf(node.Packets), heapMiB()

			exact, flooded := 0, 0
			a := analyze.New(analyze.Config{Lookup: func(l *analyze.Lookup) {
				if l.Client != pod.Addr {
					flooded += l.Queries
				} else if l.Outcome == analyze.Resolved && l.Queries == 10 {
					exact++
				}
			}})
			for i := range floodSize {
				m := capture.Message{
					Time: testkit.Epoch.Add(time.Duration(i) * interval), Point: capture.Point{Interface: 99, Direction: capture.Incoming}, HopLimit: 64,
					Src: netip.MustParseAddrPort("10.244.0.6:1"), Dst: netip.AddrPortFrom(testkit.Service, 53),
					Tag: uint32(i + 1), ID: uint16(i), Name: fmt.Sprint("n", i, ".test"), Type: 1,
				}
				c.shape(&m, i)
				for ; len(quiet) > 0 && quiet[0].Time.Before(m.Time); quiet = quiet[1:] {
					a.Add(quiet[0])
				}
				a.Add(&m)
			}
			if grown := heapMiB() - before; grown > 32 || c.queries == 0 && grown > 1 {
				t.Errorf("the flood holds %.1f MiB", grown)
			}
			for at := time.Duration(0); at < time.Minute; at += time.Second {
				a.Advance(testkit.Epoch.Add(floodSize*interval + at))
			}
			if grown := heapMiB() - before; grown > 8 {
				t.Errorf("%.1f MiB are still held after the flood", grown)
			}
			testkit.Equal(t, "exact lookups of the quiet pod", 25, exact)
			testkit.Equal(t, "queries of the flood", c.queries, flooded)
			if stats := a.Stats(); name == "new names" && (stats.ShedClients == 0 || stats.EvictedLookups == 0) {
				t.Errorf("nothing was counted as shed: %+v", stats)
			}
		})
	}
}
