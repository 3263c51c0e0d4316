package analyze_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A server that was stalled answers all that has queued up, whether or not its clients still wait.
func TestAResponseCountsOnlyWhileItsClientWaits(t *testing.T) {
	for name, c := range map[string]struct{ script, want string }{
		"it has gone on to the bare name": {`
			0 1 1 A db~1 ok +12s
			5000 1 1 A db~1 ok +7s
			10000 2 2 A db nx +2s`, "db failed after 12s, with 0 addresses"},
		"it has given up": {`
			0 1 1 A a.test ok +13s
			5000 1 1 A a.test ok +8s`, "a.test failed after 10s, with 0 addresses"},
		"its second attempt still waits": {`
			0 1 1 A db~1 ok +9s
			5000 1 1 A db~1 ok +4s`, "db resolved after 9s, with 1 addresses"},
		"c-ares doubles its timeout": {`
			0 1 1 A a.test ok edns +5500ms
			2000 1 1 A a.test ok edns +3500ms`, "a.test resolved after 6s, with 1 addresses"},
		"its first still does": {`
			0 1 1 A db~1 ok +4s`, "db resolved after 4s, with 1 addresses"},
		"one type was answered in time": {`
			0 1 1 A a.test ok
			0 1 2 AAAA a.test nodata +13s
			5000 1 1 A a.test ok
			5000 1 2 AAAA a.test nodata +8s`, "a.test resolved after 10s, with 1 addresses"},
	} {
		t.Run(name, func(t *testing.T) {
			packets := exchanges(c.script)
			end := packets[len(packets)-1].At
			var got []string
			for _, l := range newRecorder(analyze.Config{Recorded: true, Identify: given(kubelets)}).add(packets).wait(end, end+time.Minute).lookups {
				got = append(got, fmt.Sprintf("%s %s after %s, with %d addresses", l.Name, l.Outcome, l.Duration.Round(time.Second), len(l.Records.Addrs)))
			}
			testkit.Equal(t, "lookups", []string{c.want}, got)
		})
	}
}
