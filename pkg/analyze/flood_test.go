package analyze_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A flood of lone queries is not held, whatever its names, and the same pod's paused walks stay whole.
func TestAFloodOfLoneQueries(t *testing.T) {
	const gap, queries = 400 * time.Microsecond, 20_000
	for _, pattern := range []string{"gone#.example.org.", "gone.example.org.", "gone.n#.example.org."} {
		for _, known := range []bool{true, false} {
			node := testkit.NewNode(1, testkit.Zone(map[string]testkit.Reply{"api.example.com": testkit.Found}))
			pod := node.Pod("10.244.0.5", "shop", testkit.Glibc)
			for i := range queries {
				thread := *pod
				thread.Now, thread.Types = time.Duration(i)*gap, []uint16{dns.TypeA}
				thread.Lookup(strings.ReplaceAll(pattern, "#", fmt.Sprint(i)))
			}
			walker := *pod
			walker.Now, walker.Types, walker.Pause = 7*time.Second, []uint16{dns.TypeA}, func() time.Duration { return 300 * time.Millisecond }
			walker.Lookup("api.example.com")

			var cfg analyze.Config
			if known {
				cfg.Identify = given(settingsOf(pod))
			}
			r, heldBack := newRecorder(cfg), 0
			for _, m := range messagesOf(node.Packets) {
				if since := m.Time.Sub(testkit.Epoch); since < 7*time.Second {
					heldBack = int(since/gap) - len(r.lookups)
				}
				r.Add(m)
			}
			r.Flush()
			counts := map[string]int{}
			for _, l := range r.lookups {
				counts[fmt.Sprint(l.Outcome == analyze.Resolved, " ", l.Queries)]++
			}
			what := fmt.Sprint(pattern, " with settings known: ", known)
			testkit.Equal(t, what, map[string]int{"false 1": queries, "true 5": 1}, counts)
			if heldBack > 250 {
				t.Errorf("%s: %d were open after seven seconds", what, heldBack)
			}
		}
	}
}
