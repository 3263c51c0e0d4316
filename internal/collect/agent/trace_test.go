package agent

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

func traceOf(pod string, since time.Duration) wire.Request {
	return wire.Request{Op: wire.Trace, Target: workload.Target{Kind: workload.KindPod, Name: pod}, Window: snapshot.Window{Since: time.Now().Add(-since)}}
}

// replayed returns a trace's first event, and the lookups that it begins with.
func replayed(events *wire.Reader) (hello *wire.Event, lookups []*snapshot.Lookup) {
	hello = kit.Must(events.Next())
	for event := kit.Must(events.Next()); event.Status == nil; event = kit.Must(events.Next()) {
		lookups = append(lookups, event.Lookup)
	}
	return hello, lookups
}

func TestASlowReaderLosesLookupsAndIsTold(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		events := a.dial(t, traceOf("web-1", 0))
		replayed(events)
		const sent = 3 * traceBacklog
		a.lookUp(kit.Client("web"), "a.test", sent) // would never return if it waited for the reader
		a.lookUp(kit.Client("neighbour"), "a.test", 10)

		var got, lost uint64
		for got+lost < sent {
			event := kit.Must(events.Next())
			if event.Lookup != nil {
				got++
			} else {
				lost += event.Status.Lost
			}
		}
		if got+lost != sent || got < traceBacklog || lost == 0 {
			t.Errorf("got %d, lost %d", got, lost)
		}
	})
}

func TestReadersGiveWayWhileCaptureIsBehind(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		busy, quiet := a.dial(t, traceOf("web-1", 0)), a.dial(t, traceOf("neighbour-1", 0))
		replayed(busy)
		replayed(quiet)
		began := time.Now()
		a.pressure.note(began)
		a.lookUp(kit.Client("web"), "a.test", 1000)
		a.lookUp(kit.Client("neighbour"), "a.test", 10)
		count := func(events *wire.Reader, sent uint64) (got uint64) {
			for lost := uint64(0); got+lost < sent; {
				if event := kit.Must(events.Next()); event.Lookup != nil {
					got++
				} else {
					lost += event.Status.Lost
				}
			}
			return got
		}
		kit.Equal(t, "the quiet pod's lookups", 10, count(quiet, 10))
		snap := kit.Must(a.dial(t, wire.Request{Op: wire.Summarize}).Next()).Snapshot
		kit.Equal(t, "the report's wait and its workloads", "2s 2", fmt.Sprint(time.Since(began).Round(time.Second), " ", len(snap.Total.Workloads)))
		kit.Equal(t, "most of the busy pod's are shed", true, count(busy, 1000) < 2*shedBacklog)
	})
}

func TestTracesAreCappedAndAVanishedClientFreesOne(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		for range maxTraces {
			replayed(a.dial(t, traceOf("web-1", 0)))
		}
		if _, err := a.dial(t, traceOf("web-1", 0)).Next(); !strings.Contains(fmt.Sprint(err), "already serves 8 traces") {
			t.Errorf("got %v", err)
		}
		kit.Equal(t, "traces", maxTraces, a.scrape(t).Sum("dnsprobe_traces"))
		time.Sleep(wire.Silence)
		synctest.Wait()
		kit.Equal(t, "traces, after their clients fell silent", 0, a.scrape(t).Sum("dnsprobe_traces"))
	})
}

func TestHistory(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		crashed := kit.Client("crashed")
		a.lookUp(crashed, "old.test", 1)
		time.Sleep(10 * time.Minute)
		a.lookUp(crashed, "db.test", 3)
		const many = 40_000
		long := strings.Repeat(".a-long-label", 18)
		busy := kit.Client("busy")
		for i := range many {
			a.lookUp(busy, fmt.Sprint(i+5, long), 1)
		}
		time.Sleep(time.Minute)

		hello, lookups := replayed(a.dial(t, traceOf("crashed-1", 5*time.Minute)))
		kit.Equal(t, "a quiet pod's lookups, and whether none is missing", "3 true", fmt.Sprint(len(lookups), hello.Gaps.Notable.IsZero()))

		resume := traceOf("crashed-1", time.Hour)
		resume.Start, resume.After = hello.Start, lookups[1].Number
		_, lookups = replayed(a.dial(t, resume))
		kit.Equal(t, "lookups after a reconnection", 1, len(lookups))

		hello, lookups = replayed(a.dial(t, traceOf("busy-1", 5*time.Minute)))
		evicted := a.scrape(t).Sum("dnsprobe_evictions_total", "table", "history")
		kit.Equal(t, "the busy pod's lookups, kept and evicted", many, len(lookups)+int(evicted))
		for _, l := range lookups[:100] {
			name := fmt.Sprint(l.Number, long)
			kit.Equal(t, "the names in a lookup", []string{name, name, name}, []string{l.Lookup.Name, l.Lookup.Spellings[0], l.Lookup.Steps[0].Name})
		}
		kit.Equal(t, "the gap is told", false, hello.Gaps.Notable.IsZero())

		a.store.Tidy(time.Now().Add(snapshot.Retention))
		_, lookups = replayed(a.dial(t, traceOf("crashed-1", time.Hour)))
		kit.Equal(t, "what is left after a day", 0, len(lookups))
	})
}

func TestAnotherProtocolVersion(t *testing.T) {
	if _, err := newAgent().dial(t, wire.Request{Version: 7}).Next(); !strings.Contains(fmt.Sprint(err), fmt.Sprint("the agent speaks protocol ", wire.Version, " and this command speaks 7")) {
		t.Errorf("got %v", err)
	}
}
