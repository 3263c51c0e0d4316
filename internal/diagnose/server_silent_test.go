package diagnose_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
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
		slice := snapshot.Slice{Start: snapshot.InstantOf(kit.Epoch), End: snapshot.InstantOf(end)}
		for i, client := range c.clients {
			for _, replica := range []string{"10.244.1.2", "10.244.2.2"} {
				slice.Paths = append(slice.Paths, snapshot.Path{
					Number: i + 1, Client: client, Route: snapshot.Route{Asked: kit.Service, Server: netip.MustParseAddr(replica)},
					Flow: snapshot.Flow{Lost: 20, Lookups: 5, Retried: 10, Losses: snapshot.SpanOf(kit.Epoch, end)},
				})
			}
		}
		snap := store.New("node1", kit.Epoch).Snapshot(store.Question{}, end)
		snap.Timeline = []snapshot.Slice{slice}
		var hops []diagnose.Hop
		d := diagnose.Diagnose(snapshot.NewSet(snap), nil, 0)
		for _, f := range d.Servers {
			hops = append(hops, f.Hop)
		}
		kit.Equal(t, name, []diagnose.Hop{c.want, c.want}, hops)
		kit.Equal(t, name+": the verdict is of an outage", c.want == diagnose.AtServer,
			strings.HasSuffix(d.Verdict.Lines[0], "no replica of 10.96.0.10 answers (10.244.1.2 and 10.244.2.2)."))
		kit.Equal(t, name+": and of no second fault", false, strings.HasPrefix(d.Verdict.Lines[3], "Also:"))
	}
}
