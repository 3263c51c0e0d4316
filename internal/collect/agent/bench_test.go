package agent

import (
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// BenchmarkDeniedQuery is all that follows decoding, for 10,000 lone queries a second. It is
// the quick way to profile what BenchmarkBesideTshark measures on a node.
func BenchmarkDeniedQuery(b *testing.B) {
	pod := capture.Message{Src: netip.MustParseAddrPort("10.244.0.5:4000"), Origin: capture.FromLocalPod, Point: capture.Point{Interface: 5, Direction: capture.Incoming}}
	host := capture.Message{Src: netip.MustParseAddrPort("192.168.0.5:4000"), Origin: capture.FromHost, Point: capture.Point{Interface: 2, Direction: capture.Outgoing}}
	for _, shape := range []struct {
		name, pattern string
		query         capture.Message
	}{
		{"different-names", "api#.example.com", pod},
		{"one-name", "api.example.com", pod},
		{"one-name-from-the-host", "api.example.com", host},
		{"one-first-label", "api.n#.example.com", pod},
	} {
		b.Run(shape.name, func(b *testing.B) {
			names := make([]string, 5000)
			for i := range names {
				names[i] = strings.ReplaceAll(shape.pattern, "#", strconv.Itoa(i))
			}
			a := newAgent()
			a.store.KeepJournal()
			a.cfg.Directory = kit.Directory(kit.Objects(`{kind: Pod, metadata: {name: web, namespace: shop}, status: {podIP: 10.244.0.5}}`))
			p := pipeline.New(pipeline.Config{Directory: a.cfg.Directory, Store: a.store, Sinks: a.sinks()})
			q := shape.query
			q.Time, q.Dst, q.Type, q.HopLimit = time.Now(), netip.AddrPortFrom(kit.Service, 53), dns.TypeA, 64
			sent := 0
			for ; b.Loop(); sent++ {
				q.Time, q.Name, q.ID, q.Tag = q.Time.Add(100*time.Microsecond), names[sent%len(names)], uint16(sent), uint32(sent+1)
				p.Add(&q)
				r := q
				r.Src, r.Dst, r.Response, r.Rcode, r.Time = q.Dst, q.Src, true, dns.RcodeNameError, q.Time.Add(50*time.Microsecond)
				if p.Add(&r); sent%100_000 == 0 {
					a.store.Tidy(q.Time)
					a.store.Delta(q.Time, nil)
				}
			}
			p.Flush()
			kit.Equal(b, "lookups", uint64(sent), a.store.Snapshot(store.Question{}, q.Time).Total.Workloads[0].Lookups)
		})
	}
}
