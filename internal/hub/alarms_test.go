package hub_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/metrics"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// alerts lets some time pass, and returns the labels of each fault that was open in it, with the seconds after which it first was.
func (w *world) alerts(d time.Duration) map[string]int {
	seen := map[string]int{}
	w.judges = true
	for began := w.Now; w.Now.Sub(began) < d; {
		w.pass(w.pace)
		for _, s := range w.scrape(true).Select("dnsprobe_hub_fault") {
			if labels := fmt.Sprint(s.Labels); s.Value == 1 && seen[labels] == 0 {
				seen[labels] = int(w.Now.Sub(began).Seconds())
			}
		}
	}
	return seen
}

// only requires one alert, within so many seconds and with these words.
func only(t *testing.T, alerts map[string]int, within int, words ...string) string {
	t.Helper()
	if len(alerts) != 1 {
		t.Fatalf("the alerts are %v", alerts)
	}
	labels := slices.Collect(maps.Keys(alerts))[0]
	kit.Equal(t, fmt.Sprint(labels, " is in time, after ", alerts[labels]), true, alerts[labels] <= within)
	says(t, labels, words...)
	return labels
}

func TestOneFaultIsOneAlert(t *testing.T) {
	w := newWorld(t, 3)
	kit.Equal(t, "before", map[string]int{}, w.alerts(time.Minute))
	kit.Equal(t, "healthy", 1, w.scrape(false).Sum("dnsprobe_hub_verdict", "status", "healthy"))
	w.loses = silentReplica
	first := only(t, w.alerts(time.Minute), 30, "alert:DnsprobeServerSilent", "severity:critical", "DNS is failing at the server: 10.245.0.3 does not answer.",
		"Since 2026-03-02 00:01:0", "shop/deployment/web", "Run: dnsprobe report -A", "workload_namespace:]")
	kit.Equal(t, "failing", 1, w.scrape(false).Sum("dnsprobe_hub_verdict", "status", "failing"))
	kit.Equal(t, "the finding has hurt", true, w.scrape(false).Sum("dnsprobe_hub_finding_hurt_lookups", "server", "10.245.0.3") > 50)

	w.addPod("node1", "shop", "newcomer")
	w.Restart(func() {})
	kit.Equal(t, "with another victim, and after a restart", first, only(t, w.alerts(2*time.Minute), 5))

	w.loses = nil
	w.alerts(40 * time.Second)
	kit.Equal(t, "when it is over", map[string]int{}, w.alerts(time.Minute))
	var lines, events []string
	for line := range strings.Lines(w.Log.String()) {
		var entry struct{ Msg, ID string }
		if kit.Must(0, json.Unmarshal([]byte(line), &entry)); entry.ID != "" && entry.ID != "search-amplification" {
			lines = append(lines, entry.Msg+" "+entry.ID)
		}
	}
	for _, e := range w.Events {
		if e.Fault {
			events = append(events, fmt.Sprint(e.About, " ", e.Reason))
		}
	}
	kit.Equal(t, "the log", []string{"finding opened server-silent", "finding closed server-silent"}, lines)
	kit.Equal(t, "Events", []string{
		"bank/deployment/api DNSFindingClosed", "bank/deployment/api DNSFindingOpened", "shop/deployment/web DNSFindingClosed", "shop/deployment/web DNSFindingOpened",
	}, slices.Sorted(slices.Values(events)))
}

func TestWhatIsOverNeverPages(t *testing.T) {
	for _, c := range []struct {
		share float64
		busy  bool
	}{{1, true}, {1, false}, {0.1, true}, {0.1, false}} {
		w := newWorld(t, 3)
		w.pace = time.Second
		w.pass(time.Minute)
		w.loses = func(*pod, netip.Addr) bool { return w.random.Float64() < c.share }
		alerts := w.alerts(4 * time.Second)
		if w.loses, w.pace = nil, 5*time.Second; !c.busy {
			w.pods = nil // so that nothing shows the recovery
		}
		maps.Copy(alerts, w.alerts(3*time.Minute))
		kit.Equal(t, fmt.Sprint("alerts for ", c), map[string]int{}, alerts)
	}
}

func TestTwoBlipsDoNotPage(t *testing.T) {
	w, alerts := newWorld(t, 3), map[string]int{}
	w.pace = 2 * time.Second
	w.pass(time.Minute)
	for range 2 {
		w.loses = func(*pod, netip.Addr) bool { return true }
		maps.Copy(alerts, w.alerts(4*time.Second))
		w.loses = nil
		maps.Copy(alerts, w.alerts(40*time.Second))
	}
	kit.Equal(t, "alerts", map[string]int{}, alerts)
}

func TestAFaultDoesNotOutlastItsDiagnoses(t *testing.T) {
	w := newWorld(t, 3)
	w.pass(time.Minute)
	w.loses = silentReplica
	only(t, w.alerts(time.Minute), 30)
	w.judges = false
	w.pass(6 * time.Minute)
	kit.Equal(t, "faults and the time of a diagnosis", 0, w.scrape(false).Sum("dnsprobe_hub_fault")+w.scrape(false).Sum("dnsprobe_hub_diagnosis_seconds"))
}

func TestTwoFaultsAreTwoAlertsAndAWorseOnePages(t *testing.T) {
	w := newWorld(t, 4)
	w.pass(time.Minute)
	share := 0.04
	lossy := func(p *pod, _ netip.Addr) bool { return p.node == "node2" && w.random.Float64() < share }
	w.loses = lossy
	warning := only(t, w.alerts(2*time.Minute), 90, "alert:DnsprobePathLoss", "severity:warning", "node2")
	says(t, w.Events, "node/node2")
	w.loses = func(p *pod, server netip.Addr) bool { return lossy(p, server) || silentReplica(p, server) }
	alerts := w.alerts(2 * time.Minute)
	kit.Equal(t, "the first goes on", 5, alerts[warning])
	delete(alerts, warning)
	only(t, alerts, 30, "alert:DnsprobeServerSilent")

	w.loses, share = lossy, 0.9
	w.alerts(3 * time.Minute)
	only(t, w.alerts(time.Minute), 5, "alert:DnsprobePathLoss", "severity:critical", "node2")
}

func TestNamesInAlertsFollowThePrivacyOfMetrics(t *testing.T) {
	for _, c := range []struct {
		names   metrics.Privacy
		private metrics.PrivateNamespaces
		// These are what is shown of the name: to any scrape, and to one that authenticates, the log and the namespace's Events.
		anyone, known string
	}{
		{metrics.Authenticated, nil, "", "api-0.bank.com"}, {metrics.FullNames, nil, "api-0.bank.com", "api-0.bank.com"},
		{metrics.DomainsOnly, nil, "bank.com", "bank.com"}, {metrics.NoNames, nil, "", ""}, {metrics.FullNames, []string{"bank"}, "", ""},
	} {
		w := newWorld(t, 1)
		w.Restart(func() { w.Config.Alarms.Names, w.Config.Alarms.Private = c.names, c.private })
		w.pass(2 * time.Minute)
		w.alter = func(_ *pod, l *analyze.Lookup) {
			if last := &l.Steps[3]; l.Name == "api-0.bank.com" {
				l.Outcome, l.ResolvedAs, last.Result, last.Queries[0].Result, last.Queries[1].Result = analyze.NotFound, "", analyze.NXDomain, analyze.NXDomain, analyze.NXDomain
			}
		}
		only(t, w.alerts(time.Minute), 60, "alert:DnsprobeNewMissingName", "workload_namespace:bank", "Run: dnsprobe report -n bank deployment/api")
		shown := func(text any) string {
			return regexp.MustCompile(`\d`).ReplaceAllString(regexp.MustCompile(`(api-\d\.)?bank\.com`).FindString(fmt.Sprint(text)), "0")
		}
		kit.Equal(t, fmt.Sprint(c), []string{c.anyone, c.known, c.known, c.known}, []string{shown(w.scrape(false)), shown(w.scrape(true)), shown(w.Log.String()), shown(w.Events)})
	}
}

func TestTheReferenceListsTheHubsSeries(t *testing.T) {
	w := newWorld(t, 2)
	w.loses = silentReplica
	w.alerts(time.Minute)
	exported, documented := map[string][]string{"dnsprobe_hub_build_info": {"commit", "goversion", "version"}}, map[string][]string{}
	for _, s := range w.scrape(true) {
		exported[s.Name] = slices.Sorted(maps.Keys(s.Labels))
	}
	for _, row := range regexp.MustCompile("(?m)^\\| `(dnsprobe_hub_\\w+)` \\| \\w+ \\|(.*?)\\|").FindAllStringSubmatch(string(kit.Must(os.ReadFile("../../docs/metrics.md"))), -1) {
		documented[row[1]] = slices.Sorted(slices.Values(regexp.MustCompile(`\w+`).FindAllString(strings.ReplaceAll(row[2], "*W*", "workload_namespace workload_kind workload"), -1)))
	}
	kit.Equal(t, "series", exported, documented)
}
