package diagnose_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

func TestAFaultEndsButNotInALull(t *testing.T) {
	const s = time.Second
	faults := map[string]struct {
		id    finding.ID
		fault func(*trip)
	}{
		"stranded replies": {"replies-undelivered", func(t *trip) { t.stranded = true }},
		"the wrong source": {"replies-undelivered", func(t *trip) { t.wrongSource = true }},
		"errors":           {"lookups-failing", replying(kit.ServFail)},
		"delay":            {"server-overloaded", func(t *trip) { t.serverDelay = 1100 * time.Millisecond }},
	}
	timings := map[string]struct {
		holds  func(at time.Duration) bool
		length time.Duration
		active bool
	}{
		"it goes on":                      {func(at time.Duration) bool { return at > 10*s }, 60 * s, true},
		"it has ended":                    {func(at time.Duration) bool { return at > 10*s && at < 35*s }, 60 * s, false},
		"it has only just ended":          {func(at time.Duration) bool { return at > 10*s && at < 50*s }, 60 * s, true},
		"it is between two bouts":         {func(at time.Duration) bool { return at%(40*s) < 20*s }, 119 * s, true},
		"it has ended after several such": {func(at time.Duration) bool { return at%(40*s) < 20*s && at < 80*s }, 110 * s, false},
	}
	for name, f := range faults {
		for when, timing := range timings {
			t.Run(name+"/"+when, func(t *testing.T) {
				w := newWorld(1)
				w.fault = func(t *trip) {
					if t.upstream = (netip.Addr{}); t.from == east && timing.holds(t.at) {
						f.fault(t)
					}
				}
				w.ask("n#.example.com", 2, timing.length)
				d := w.diagnose(t)
				i := slices.IndexFunc(d.Findings(), func(o finding.Finding) bool { return o.ID == f.id })
				if i < 0 {
					t.Fatalf("no %s in %+v", f.id, d.Findings())
				}
				kit.Equal(t, "active", timing.active, d.Findings()[i].Active)
				kit.Equal(t, "healthy", !timing.active, d.Verdict.Status == diagnose.Healthy)
			})
		}
	}
}

func TestAPodThatHasStoppedAskingHasNotRecovered(t *testing.T) {
	w := newWorld(1)
	w.fault = func(t *trip) { t.stranded = t.from == east && t.at > 10*time.Second }
	w.ask(cart, 2, 30*time.Second)
	for at := 30 * time.Second; at < 90*time.Second; at += time.Second {
		w.lookUp(west, at, cart)
	}
	kit.Equal(t, "the verdict", diagnose.Failing, w.diagnose(t).Verdict.Status)
}

func TestRandomLossThatGoesOnDoesNotEnd(t *testing.T) {
	for seed := range uint64(4 * *seeds) {
		w := newWorld(seed)
		w.fault = func(t *trip) { t.stranded = t.from == east && w.chance(0.1) }
		w.ask(cart, 1, 3*time.Minute)
		for _, f := range w.diagnose(t).Findings() {
			if !f.Active {
				t.Errorf("seed %d: %s is over", seed, f.ID)
			}
		}
	}
}
