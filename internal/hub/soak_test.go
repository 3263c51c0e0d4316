package hub_test

import (
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/hub/history"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// BenchmarkSoak goes on, by a simulated clock, where an hour on the lab has to stop: until the volume is full, and the day
// that a report covers has passed. A new Job runs each minute, and every third minute has a flood of new names.
func BenchmarkSoak(b *testing.B) {
	const hours, settled, volume = 42, 30, 16 << 20
	dir := b.TempDir()
	w := newWorldIn(b, dir, 2)
	w.Config.Limits.Bytes, w.every, w.pace = history.RoomOn(volume), 10*time.Second, 20*time.Second
	w.Restart(func() {})
	flood, names := w.addPod("node2", "abuse", "flood"), 0
	w.alter = func(p *pod, l *analyze.Lookup) {
		if names++; p == flood {
			start := l.Start
			*l = *kit.Walk(fmt.Sprintf("n%d.flood.test", names), w.random, func(netip.Addr) bool { return false })
			l.Start = start
		}
	}

	var heap, disk []float64
	for hour := range hours {
		for minute := range 60 {
			job := w.addPod("node1", "batch", fmt.Sprint("job", 60*hour+minute))
			for i := 0; minute%3 == 0 && i < 3000; i++ {
				w.lookUp(flood, w.Now.Add(time.Duration(i)*time.Millisecond))
			}
			w.pass(time.Minute)
			w.removePod(job)
		}
		kit.Equal(b, "diagnosing", nil, w.Judge(b.Context()))
		kit.Equal(b, "faults", nil, faults(w.report(wire.Request{})))
		w.made = nil
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		heap, disk = append(heap, float64(stats.HeapAlloc)/(1<<20)), append(disk, sizeOf(os.DirFS(dir))/(1<<20))
	}
	b.Logf("the heap, with the agents', in MiB: %.0f", heap)
	b.Logf("the files, in MiB: %.1f", disk)
	kit.Equal(b, "the heap has levelled off", true, slices.Max(heap[settled:]) <= 1.1*slices.Max(heap[:settled]))
	kit.Equal(b, "the files have outgrown the room for parts", true, slices.Max(disk) > float64(history.RoomOn(volume)>>20))
	kit.Equal(b, "they fit the volume", true, slices.Max(disk) <= volume>>20)
	b.ReportMetric(slices.Max(heap), "heap-MiB")
	b.ReportMetric(slices.Max(disk), "files-MiB")
	b.ReportMetric(0, "ns/op")
}

func sizeOf(dir fs.FS) (bytes float64) {
	for _, file := range kit.Must(fs.ReadDir(dir, ".")) {
		bytes += float64(kit.Must(file.Info()).Size())
	}
	return bytes
}
