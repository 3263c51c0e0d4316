package agent

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/report"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

const twoPods = `
- {kind: Pod, metadata: {name: web, namespace: shop}, status: {podIP: 10.244.0.5}}
- {kind: Pod, metadata: {name: api, namespace: shop}, status: {podIP: 10.244.0.6}}
`

// A day is a node on which two pods look a name up at a steady pace, and whose faults come and go.
type day struct {
	*kit.Node
	web, api *kit.Pod
	// lost says which queries get no response, for the lookups that are made next.
	lost func(kit.Question) bool
}

func newDay(a *Agent) *day {
	a.cfg.Directory = kit.Directory(kit.Objects(twoPods))
	d := &day{}
	d.Node = kit.NewNode(1, func(q kit.Question) kit.Reply {
		if d.lost != nil && d.lost(q) {
			return kit.Silent
		}
		return kit.Found
	})
	d.web, d.api = d.Pod("10.244.0.5", "shop", kit.Go), d.Pod("10.244.0.6", "shop", kit.Go)
	return d
}

// pass lets some time go by, with a lookup from each pod every two seconds.
func (d *day) pass(length time.Duration, lost func(kit.Question) bool) {
	d.lost = lost
	for end := d.web.Now + length; d.web.Now < end; {
		for i, pod := range []*kit.Pod{d.web, d.api} {
			thread := *pod
			thread.Lookup(fmt.Sprint("n", i, "-", int(pod.Now.Seconds())%14, ".example.com."))
			pod.Now += 2 * time.Second
		}
	}
}

func firstReplica(q kit.Question) bool { return q.Server == kit.Replicas[0] }

// report asks the agent as the command does.
func (a *Agent) report(t *testing.T, window snapshot.Window) *report.Report {
	set := snapshot.NewSet(kit.Must(a.dial(t, wire.Request{Op: wire.Summarize, Window: window}).Next()).Snapshot)
	return report.New(set, diagnose.Diagnose(set, nil, 0))
}

// losses lists the findings about loss as "ID SUBJECT", with "over" for those that are.
func losses(r *report.Report) (found []string) {
	all := slices.Clone(r.Findings)
	for _, w := range r.Workloads {
		all = append(all, w.Findings...)
	}
	for _, f := range all {
		if f.ID == "server-silent" || f.ID == "dns-blocked" || f.Active && f.Severity != finding.Info {
			found = append(found, strings.TrimSpace(fmt.Sprint(f.ID, " ", f.Subject, map[bool]string{false: " over"}[f.Active])))
		}
	}
	return found
}

func TestEachFaultHasItsOwnTime(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		d, began := newDay(a), time.Now()
		d.pass(20*time.Minute, nil)
		d.pass(3*time.Minute, firstReplica)
		d.pass(30*time.Minute, nil)
		d.pass(3*time.Minute, func(q kit.Question) bool { return q.Client == d.web.Addr })
		a.play(t, d.Node, player{})
		time.Sleep(56 * time.Minute)

		minutes := func(from, to time.Duration) snapshot.Window {
			return snapshot.Window{Since: began.Add(from * time.Minute), Until: began.Add(to * time.Minute)}
		}
		all := a.report(t, snapshot.Window{})
		kit.Equal(t, "now", []string{"server-silent 10.244.8.2 over", "dns-blocked shop/pod/web"}, losses(all))
		kit.Equal(t, "before the first", nil, losses(a.report(t, minutes(0, 15))))
		kit.Equal(t, "around the first", []string{"server-silent 10.244.8.2 over"}, losses(a.report(t, minutes(15, 30))))
		kit.Equal(t, "between them", nil, losses(a.report(t, minutes(30, 50))))
		kit.Equal(t, "during the second", []string{"dns-blocked shop/pod/web"}, losses(a.report(t, minutes(53, 60))))

		first, last := time.Time(all.Findings[0].FirstSeen).Sub(began), time.Time(all.Findings[0].LastSeen).Sub(began)
		kit.Equal(t, "the first one's minutes", []time.Duration{20 * time.Minute, 23 * time.Minute}, []time.Duration{first.Round(time.Minute), last.Round(time.Minute)})
		active := a.scrape(t).Select("dnsprobe_finding", "severity", "critical")
		kit.Equal(t, "the metric", "1 dns-blocked", fmt.Sprint(len(active), " ", active[0].Labels["id"]))

		// The buckets of that age are five minutes wide.
		period := a.report(t, minutes(16, 17)).Period
		kit.Equal(t, "the period that was really covered", minutes(15, 20), snapshot.Window{Since: time.Time(period.Start), Until: time.Time(period.End)})
	})
}

func TestLossIsThatOfThePresent(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		d := newDay(a)
		d.pass(2*time.Hour, nil)
		d.pass(time.Minute, firstReplica)
		a.play(t, d.Node, player{})
		time.Sleep(2*time.Hour + time.Minute + 15*time.Second)
		servers := a.report(t, snapshot.Window{}).Servers
		kit.Equal(t, "the dead replica's loss, and the other's", "10.244.8.2 1 0", fmt.Sprint(servers[0].Address, " ", *servers[0].Loss, *servers[1].Loss))
	})
}

func TestATotalOutageStaysActive(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		d := newDay(a)
		d.pass(time.Minute, nil)
		d.pass(40*time.Minute, func(kit.Question) bool { return true })
		a.play(t, d.Node, player{})
		for minute := 10; minute <= 40; minute += 10 {
			time.Sleep(10 * time.Minute)
			if a.scrape(t).Sum("dnsprobe_finding", "id", "server-silent", "severity", "critical") == 0 {
				t.Errorf("nothing pages after %d minutes", minute)
			}
		}
	})
}

func TestRareLossIsNeverInflated(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		d, queries := newDay(a), 0
		d.pass(time.Hour, func(kit.Question) bool { queries++; return queries%1997 == 0 })
		a.play(t, d.Node, player{})
		for range 30 {
			time.Sleep(2 * time.Minute)
			kit.Equal(t, "findings", nil, losses(a.report(t, snapshot.Window{})))
		}
	})
}
