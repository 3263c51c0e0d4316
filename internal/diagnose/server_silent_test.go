package diagnose_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/store"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

func TestOnePodAloneCannotConvictAServer(t *testing.T) {
	for name, c := range map[string]struct {
		clients []*workload.Client
		want    diagnose.Hop
	}{
		"one pod":          {[]*workload.Client{kit.Client("web")}, diagnose.Unplaced},
		"two pods":         {[]*workload.Client{kit.Client("web"), kit.Client("api")}, diagnose.AtServer},
		"the host network": {[]*workload.Client{{Workload: workload.Host}}, diagnose.AtServer},
	} {
		end := kit.Epoch.Add(10 * time.Second)
		slice := record.Slice{Start: record.InstantOf(kit.Epoch), End: record.InstantOf(end)}
		for i, client := range c.clients {
			for _, replica := range []string{"10.244.1.2", "10.244.2.2"} {
				slice.Paths = append(slice.Paths, record.Path{
					Number: i + 1, Client: client, Route: record.Route{Asked: kit.Service, Server: netip.MustParseAddr(replica)},
					Flow: record.Flow{Lost: 20, Lookups: 5, Retried: 10, Losses: record.SpanOf(kit.Epoch, end)},
				})
			}
		}
		snapshot := store.New("node1", kit.Epoch).Snapshot(store.Question{}, end)
		snapshot.Timeline = []record.Slice{slice}
		var hops []diagnose.Hop
		d := diagnose.Diagnose(record.NewSet(snapshot), nil, 0)
		for _, f := range d.Servers {
			hops = append(hops, f.Hop)
		}
		kit.Equal(t, name, []diagnose.Hop{c.want, c.want}, hops)
		kit.Equal(t, name+": the verdict is of an outage", c.want == diagnose.AtServer,
			strings.HasSuffix(d.Verdict.Lines[0], "no replica of 10.96.0.10 answers (10.244.1.2 and 10.244.2.2)."))
		kit.Equal(t, name+": and of no second fault", false, strings.HasPrefix(d.Verdict.Lines[3], "Also:"))
	}
}
