package diagnose_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// until ends a capture at some time.
func until(end time.Duration, packets []kit.Packet) []kit.Packet {
	return slices.DeleteFunc(packets, func(p kit.Packet) bool { return p.At > end })
}

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		play func(*world)
		want string
	}{
		"a fault that has ended": {
			when(func(t *trip) bool { return outside(t) && t.at < 10*time.Second }, replying(kit.ServFail)),
			`^DNS is healthy now: 362 lookups, 60 hurt.*\nEarlier, from .*: the upstream 192.168.0.53 answers SERVFAIL .60 lookups hurt..\nSeen: `,
		},
		"a name that nothing shows to be needed": {
			func(w *world) {
				when(func(t *trip) bool { return t.name == "gone.test" }, replying(kit.NXDomain))(w)
				w.ask("gone.test", 1, 30*time.Second)
			},
			`^DNS is healthy: 422 lookups, none hurt.*\nBut gone.test does not resolve, for shop/pod/api and shop/pod/web; nothing shows`,
		},
		"a period that is about a fault that has ended": {
			func(w *world) {
				when(func(t *trip) bool { return outside(t) && t.at < 20*time.Second }, replying(kit.ServFail))(w)
				w.lookUp(east, 36*time.Second, cart)
				w.lookUp(west, 36*time.Second, cart)
			},
			`^DNS was at fault at the upstream: .*192.168.0.53 answers SERVFAIL.\nFrom .*, 120 lookups hurt in shop/pod/api and shop/pod/web.\nThat is over`,
		},
		"a rollout, a moment ago": {leaving(3 * time.Second), `^DNS is degraded at the server: queries were lost as a replica left`},
		"a rollout, three minutes ago": {
			func(w *world) {
				leaving(3 * time.Second)(w)
				w.lookUp(east, 3*time.Minute, cart)
				w.lookUp(west, 3*time.Minute, cart)
			},
			`^DNS is healthy now: .*\nEarlier, .*: queries were lost as a replica left`,
		},
		"a Service that is denied, and no objects to say why": {
			func(w *world) {
				when(func(t *trip) bool { return t.name == cart && t.at > 10*time.Second }, replying(kit.NXDomain))(w)
				w.objects.Services = nil
			},
			`^It may be DNS, or a workload: .*\n.*\nNext: check that the Service still exists`,
		},
		"a period in which nothing was answered": {
			func(w *world) {
				when(later, stopAt(droppedByReplica))(w)
				w.packets[east], w.packets[west] = until(30*time.Second, w.packets[east]), until(30*time.Second, w.packets[west])
				kit.Must(0, w.bounds.Since.Parse("8s"))
			},
			`^DNS is failing at the server`,
		},
		"too few forwarded queries to convict, and none to acquit": {
			func(w *world) {
				w.fault = func(t *trip) {
					if outside(t) {
						t.stop = droppedByUpstream
					}
				}
				w.ask(cart, 3, 30*time.Second)
				w.ask("www.example.com", 1, time.Second)
			},
			`^Cannot tell whether DNS is healthy: no upstream answered any of 4 forwarded queries`,
		},
		"a name that was removed": {
			func(w *world) {
				when(func(t *trip) bool { return t.name == cart && t.at > 10*time.Second }, replying(kit.NXDomain))(w)
				w.objects.Services = w.objects.Services[:2]
			},
			`^It is not DNS, but a workload: .*\n.*\nNext: restore the Service cart.shop`,
		},
	} {
		w := newWorld(1)
		c.play(w)
		if got := strings.Join(w.diagnose(t).Verdict.Lines, "\n"); !regexp.MustCompile(c.want).MatchString(got) {
			t.Errorf("%s: want %q, got:\n%s", name, c.want, got)
		}
	}
}

func TestAnErrorAtASuffixIsNotTheWorkloadsFault(t *testing.T) {
	for _, c := range []struct {
		zone  string
		reply kit.Reply
		want  string
	}{
		{"*.corp.test", kit.Reply{}, "It is not DNS, but a workload: "},
		{"*.corp.test", kit.ServFail, "DNS is degraded: "},
		{"*.com.shop.svc.cozy.local", kit.Refused, "DNS is degraded at the server: "},
	} {
		s := newScene()
		s.zone[c.zone] = c.reply
		for range 4 {
			s.using(kit.Musl).Repeat(1, "example.com").Repeat(1, "cart")
		}
		if got := s.diagnose(t).Verdict.Lines[0]; !strings.HasPrefix(got, c.want+"the search for") {
			t.Errorf("want %q, got %q", c.want, got)
		}
	}
}

func TestFoldedNamesDoNotCondemnTheirDomain(t *testing.T) {
	tallies := tally.New(tally.Limits{Workloads: 1, Names: 16, Servers: 1})
	for i := range 200 {
		tallies.Add(kit.Lookup(fmt.Sprint("tenant-", i, ".example.com"), analyze.NXDomain), kit.Client("web"))
		tallies.Add(kit.Lookup("www.example.com", analyze.Answer), kit.Client("web"))
	}
	verdict := diagnose.Diagnose(snapshot.NewSet(&snapshot.Snapshot{Total: tallies}), nil, 0).Verdict
	kit.Equal(t, "verdict", "It is not DNS, but a workload: some names under example.com do not resolve.", verdict.Lines[0])
}

func TestWasteLeavesRoomForAFaultThatHasEnded(t *testing.T) {
	s := newScene()
	s.when(func(q kit.Question) bool { return q.Client == s.web.Addr && s.web.Now < 110*time.Second }, kit.Silent)
	s.web.Repeat(6, "cart")
	s.web.Now += 2 * time.Minute
	s.web.Repeat(400, "api.example.com")
	got := strings.Join(s.diagnose(t).Verdict.Lines, "\n")
	if !regexp.MustCompile(`^DNS is healthy now: .*\nEarlier, .*\nIt could be cheaper: .*\nNext: .*\nSeen: .*$`).MatchString(got) {
		t.Error(got)
	}
}
