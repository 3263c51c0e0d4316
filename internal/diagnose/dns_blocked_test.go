package diagnose_test

import (
	"slices"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// When a server is back, some pod has to be the first that it answers. That one is no witness against the others.
func TestAnOutageThatEndsBlocksNoPod(t *testing.T) {
	const from, until, pace = 10 * time.Second, 14 * time.Second, 250 * time.Millisecond
	for name, c := range map[string]struct {
		victims int
		// idleFrom is when the first pod stops asking, and wakes when the last one starts.
		idleFrom, wakes time.Duration
		want            finding.ID
	}{
		"all keep asking":              {3, time.Hour, 0, "server-failing"},
		"one does not ask again":       {3, until, 0, "server-failing"},
		"one asks only afterwards":     {3, time.Hour, until, "server-failing"},
		"one pod is blocked meanwhile": {1, time.Hour, 0, "dns-blocked"},
	} {
		s, down := newScene(), false
		s.when(func(kit.Question) bool { return down }, kit.Refused)
		for at := time.Duration(0); at < 20*time.Second; at += pace {
			for i, pod := range []*kit.Pod{s.web, s.neighbour, s.low} {
				if i == 0 && at >= c.idleFrom || i == 2 && at < c.wakes {
					continue
				}
				pod.Now, down = at+time.Duration(2-i)*50*time.Millisecond, i < c.victims && at >= from && at < until
				pod.Repeat(1, "cart.shop.svc.cozy.local.")
			}
		}
		found := map[finding.ID]bool{}
		for _, f := range s.diagnose(t).Findings() {
			if f.Hop == finding.AtServer || f.Hop == finding.OnPath {
				found[f.ID] = true
			}
		}
		kit.Equal(t, name, map[finding.ID]bool{c.want: true}, found)
	}
}

func TestAPodThatGetsErrorsIsAWitness(t *testing.T) {
	s, reply := newScene(), kit.ServFail
	s.Answer = func(kit.Question) kit.Reply { return reply }
	for at := time.Duration(0); at < 90*time.Second; at += 11 * time.Second {
		reply, s.web.Now = kit.Silent, at
		s.web.Repeat(1, "api.example.com.")
		reply, s.neighbour.Now = kit.ServFail, at+time.Second
		s.neighbour.Repeat(3, "api.example.com.")
	}
	blocked := slices.ContainsFunc(s.diagnose(t).Findings(), func(f finding.Finding) bool { return f.ID == "dns-blocked" })
	kit.Equal(t, "a pod is blocked", true, blocked)
}
