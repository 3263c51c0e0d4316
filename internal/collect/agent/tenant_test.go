package agent

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func podIn(namespace, name string) *workload.Client {
	client := kit.Client(name)
	client.Workload.Namespace, client.Key.ID, client.Started = namespace, fmt.Sprint(namespace, name, time.Now().Unix()), time.Now()
	return client
}

// told returns all that a tenant gets by asking for everything, in each way that there is.
func (a *Agent) told(t *testing.T, tenant workload.Tenant) string {
	ever := snapshot.Window{Since: time.Now().Add(-snapshot.Retention)}
	_, lookups := replayed(a.dial(t, wire.Request{Op: wire.Trace, Tenant: tenant, Window: ever}))
	all := []any{lookups}
	for _, window := range []snapshot.Window{{}, ever} {
		all = append(all, kit.Must(a.dial(t, wire.Request{Op: wire.Summarize, Tenant: tenant, Window: window, Detail: true}).Next()).Snapshot)
	}
	return string(kit.Must(json.Marshal(all)))
}

func TestATenantIsToldNothingOfOthers(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		_, err := a.dial(t, wire.Request{Op: wire.Trace, Tenant: workload.Tenant{Namespace: "shop"}}).Next()
		kit.Equal(t, "refused without --tenants", true, strings.Contains(fmt.Sprint(err), "--tenants"))
		a.cfg.Directory = pods.NewStrictDirectory(pods.Defaults{})

		lose := func(client *workload.Client, name string) {
			for range 10 {
				l := kit.Lookup(name, analyze.Timeout)
				l.Start = time.Now()
				a.store.AddLookups(snapshot.Lookup{Lookup: l, Client: client})
				a.store.AddForwarded(&analyze.ForwardedQuery{
					Sent: l.Start, Name: name, Result: analyze.Timeout, Server: netip.MustParseAddr("192.0.2.53"),
				}, podIn("kube-system", "zebra-dns"))
			}
			a.lookUp(client, name, 3)
			time.Sleep(3 * time.Minute)
			a.store.Tidy(time.Now())
		}
		// An earlier namespace of her name had a workload and a pod of the same names as hers.
		lose(podIn("shop", "web"), "earlier.zebra.com")
		time.Sleep(time.Minute)
		tenant := workload.Tenant{Namespace: "shop", Since: time.Now()}
		lose(podIn("shop", "web"), "own.example.com")
		lose(podIn("zebras", "zebra-api"), "other.zebra.com")
		lose(&workload.Client{Workload: workload.Host}, "host.zebra.com")

		told := a.told(t, tenant)
		for word, want := range map[string]bool{"own.example.com": true, "192.0.2.53": true, "zebra": false, snapshot.Hash("zebra.com"): false} {
			kit.Equal(t, word+" is told", want, strings.Contains(told, word))
		}
		told = a.told(t, workload.Tenant{})
		for _, name := range []string{"earlier.zebra.com", "other.zebra.com", "host.zebra.com"} {
			kit.Equal(t, name+" is told to an administrator", true, strings.Contains(told, name))
		}

		_, err = a.dial(t, wire.Request{Op: wire.Trace, Tenant: tenant, Target: workload.Target{Namespace: "zebras"}}).Next()
		kit.Equal(t, "error", "the target is outside namespace shop", fmt.Sprint(err))
	})
}

func TestTenantsLeaveTracesToOthers(t *testing.T) {
	bubble(t, func(t *testing.T, a *Agent) {
		a.cfg.Directory = pods.NewStrictDirectory(pods.Defaults{})
		served := map[string]int{}
		for tenant := range strings.SplitSeq("a a a b b c c d   ", " ") {
			if _, err := a.dial(t, wire.Request{Op: wire.Trace, Tenant: workload.Tenant{Namespace: tenant}}).Next(); err == nil {
				served[tenant]++
			}
		}
		kit.Equal(t, "traces", map[string]int{"a": 2, "b": 2, "c": 2, "": 2}, served)
	})
}
