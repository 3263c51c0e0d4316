package agent

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/wire"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

func traceOf(pod string, since time.Duration) wire.Request {
	return wire.Request{Op: wire.Trace, Target: workload.Target{Kind: workload.KindPod, Name: pod}, Since: since}
}

// replayed returns a trace's first event, and the lookups that it begins with.
func replayed(events *wire.Reader) (hello *wire.Event, lookups []*wire.Lookup) {
	hello = kit.Must(events.Next())
	for event := kit.Must(events.Next()); event.Node == nil; event = kit.Must(events.Next()) {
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
			if lost += event.Lost; event.Lookup != nil {
				got++
			}
		}
		if got+lost != sent || got < traceBacklog || lost == 0 {
			t.Errorf("got %d, lost %d", got, lost)
		}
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
		busy := kit.Client("busy")
		for i := range 20_000 {
			a.lookUp(busy, fmt.Sprint(i+5, ".test"), 1)
		}
		time.Sleep(time.Minute)

		hello, lookups := replayed(a.dial(t, traceOf("crashed-1", 5*time.Minute)))
		kit.Equal(t, "a quiet pod's lookups, and whether none is missing", "3 true", fmt.Sprint(len(lookups), hello.Forgotten.IsZero()))

		resume := traceOf("crashed-1", time.Hour)
		resume.Start, resume.After = hello.Start, lookups[1].Number
		_, lookups = replayed(a.dial(t, resume))
		kit.Equal(t, "lookups after a reconnection", 1, len(lookups))

		hello, lookups = replayed(a.dial(t, traceOf("busy-1", 5*time.Minute)))
		evicted := a.scrape(t).Sum("dnsprobe_evictions_total", "table", "history")
		kit.Equal(t, "the busy pod's lookups, kept and evicted", 20_000, len(lookups)+int(evicted))
		for _, l := range lookups {
			name := fmt.Sprint(l.Number, ".test")
			kit.Equal(t, "the names in a lookup", []string{name, name, name}, []string{l.Name, l.Spellings[0], l.Steps[0].Name})
		}
		kit.Equal(t, "the gap is told", false, hello.Forgotten.IsZero())

		a.tidy(time.Now().Add(wire.History))
		kit.Equal(t, "what is left after an hour", "0 0", fmt.Sprint(len(a.history.clients), a.history.bytes))
	})
}

func TestAnotherProtocolVersion(t *testing.T) {
	if _, err := newAgent().dial(t, wire.Request{Version: 7}).Next(); !strings.Contains(fmt.Sprint(err), "the agent speaks protocol 1 and this command speaks 7") {
		t.Errorf("got %v", err)
	}
}
