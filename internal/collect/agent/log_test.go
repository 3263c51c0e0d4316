package agent

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/metrics"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/report"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// logged returns the log of a node with a prompt, a slow and a missing name.
func logged(t *testing.T, selection string, names metrics.Privacy, private ...string) (text string) {
	bubble(t, func(t *testing.T, a *Agent) {
		var log kit.Buffer
		kit.Equal(t, "error", nil, a.cfg.LogLookups.Set(selection))
		a.cfg.LookupLog, a.cfg.Names, a.cfg.Private = &log, names, private
		a.log = newLookupLog(&a.cfg)
		node := kit.NewNode(1, func(q kit.Question) kit.Reply {
			if q.Name == "slow.example.com" && q.Attempt == 0 {
				return kit.Silent
			}
			return kit.Zone(map[string]kit.Reply{"*.example.com": kit.Found})(q)
		})
		node.Pod("10.244.0.5", "shop", kit.Glibc).Repeat(1, "prompt.example.com").Repeat(1, "slow.example.com").Repeat(1, "secret.example.org")
		a.play(t, node, player{})
		time.Sleep(time.Minute)
		text = log.String()
	})
	return text
}

func TestTheLogHasWhatWasSelected(t *testing.T) {
	for selection, want := range map[string][]string{
		"": nil, "failed": {"secret.example.org"}, "slow": {"slow.example.com"}, "Failed, slow": {"secret.example.org", "slow.example.com"},
	} {
		var names []string
		for line := range strings.Lines(logged(t, selection, metrics.FullNames)) {
			var l report.Lookup
			kit.Equal(t, "error", nil, json.Unmarshal([]byte(line), &l))
			names = append(names, l.Name)
		}
		slices.Sort(names)
		kit.Equal(t, selection, want, names)
	}
	kit.Equal(t, "a word that is neither", "use failed, slow, or both with a comma between", fmt.Sprint(new(Selection).Set("all")))
}

func TestTheLogKeepsNamesAsPrivateAsMetrics(t *testing.T) {
	for privacy, want := range map[metrics.Privacy]string{metrics.DomainsOnly: `"name":"example.org"`, metrics.NoNames: `"name":"(other)"`} {
		text := logged(t, "failed,slow", privacy)
		if !strings.Contains(text, want) || strings.Contains(text, "secret") || strings.Contains(text, "slow") || privacy == metrics.NoNames && strings.Contains(text, "example") {
			t.Errorf("%s: %s", privacy, text)
		}
	}
}

// The pod is not known to this agent, so it may be in a private namespace.
func TestTheLogHasNoNameThatMayBePrivate(t *testing.T) {
	if text := logged(t, "failed,slow", metrics.FullNames, "bank"); strings.Count(text, "\n") != 2 || strings.Contains(text, "example") {
		t.Error(text)
	}
}

func TestTheLogKeepsToItsRate(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		var log kit.Buffer
		a.cfg.LogLookups, a.cfg.LookupLog = Selection{Failed: true}, &log
		a.log = newLookupLog(&a.cfg)
		defer a.log.start()()
		for range 10 {
			a.lookUp(kit.Client("web"), "gone.test", 1000)
			time.Sleep(snapshot.SlowLookup)
		}
		synctest.Wait()
		const lines = lineBurst + 9*linesPerSecond
		kit.Equal(t, "lines, and lookups left out", fmt.Sprint(lines, 10_000-lines), fmt.Sprint(strings.Count(log.String(), "\n"), a.scrape(t).Sum("dnsprobe_unlogged_lookups_total")))
	})
}
