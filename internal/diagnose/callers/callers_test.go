package callers_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/callers"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/report"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

func traffic(t *testing.T, more func(*kit.Node)) *snapshot.Set {
	node := kit.NewNode(1, kit.Zone(map[string]kit.Reply{
		"legacy.shop.svc.cozy.local":      kit.Found,
		"db-0.legacy.shop.svc.cozy.local": kit.Found,
		"legacy.blog.svc.cozy.local":      kit.Found,
		"old.blog.svc.cozy.local":         {Alias: "legacy.shop.svc.cozy.local", Addr: "192.0.2.1"},
		"pay.shop.svc.cozy.local":         {Alias: "api.vendor.com", Addr: "192.0.2.2"},
		"*.vendor.com":                    kit.Found,
	}))
	node.Pod("10.244.0.1", "shop", kit.Glibc).Repeat(3, "legacy").Repeat(2, "legacy.shop.svc").Repeat(1, "pay")
	node.Pod("10.244.0.2", "blog", kit.Musl).Repeat(2, "example.org").Repeat(4, "old").Repeat(2, "legacy")
	node.Pod("10.244.0.3", "blog", kit.Go).Repeat(2, "db-0.legacy.shop").Repeat(2, "eu.vendor.com")
	node.Pod("10.244.0.4", "blog", kit.Glibc).Repeat(5, "db-9.legacy.shop")
	more(node)
	set := kit.Read(t, node.Packets, source.Files{Directory: pods.NewAddressDirectory(pods.Defaults{})})
	set.Total.CompleteSearchLists()
	return set
}

func describe(list []callers.Caller) map[string]string {
	found := map[string]string{}
	for _, c := range list {
		found[c.Workload.Name] = fmt.Sprint(c.Lookups, c.Spellings, c.ThroughAlias)
	}
	return found
}

func TestAnySpellingOrAliasCounts(t *testing.T) {
	set := traffic(t, func(*kit.Node) {})
	resolved, failed := callers.Find(set, callers.Query{Namespace: "shop", Service: "legacy"})
	kit.Equal(t, "of the Service", map[string]string{
		"10.244.0.1": "5 [legacy legacy.shop.svc] false", "10.244.0.2": "4 [old] true", "10.244.0.3": "2 [db-0.legacy.shop] false",
	}, describe(resolved))
	kit.Equal(t, "in vain", map[string]string{"10.244.0.4": "5 [db-9.legacy.shop] false"}, describe(failed))

	resolved, failed = callers.Find(set, callers.Query{Pattern: "*.vendor.com"})
	kit.Equal(t, "of the vendor", map[string]string{"10.244.0.1": "1 [pay] true", "10.244.0.3": "2 [eu.vendor.com] false"}, describe(resolved))
	kit.Equal(t, "in vain", nil, failed)
}

func TestNobodyNeedsAWholeView(t *testing.T) {
	nobody := func(set *snapshot.Set) bool {
		return strings.HasPrefix(report.NewCallers(set, callers.Query{Pattern: "unused.example.com"}).Answer(), "Nobody")
	}
	set := traffic(t, func(*kit.Node) {})
	kit.Equal(t, "with all seen", true, nobody(set))

	late := traffic(t, func(*kit.Node) {})
	late.Total.Start = late.Total.Start.Add(-time.Hour)
	kit.Equal(t, "an hour that a node did not see is said", true, strings.Contains(report.NewCallers(late, callers.Query{Pattern: "cart"}).Notes()[0].Text, "with gaps the 1h"))

	set.Nodes = append(set.Nodes, &snapshot.Node{Name: "node2", Err: "no ready agent"})
	kit.Equal(t, "with a node missed", false, nobody(set))

	kit.Equal(t, "with names folded", false, nobody(traffic(t, func(node *kit.Node) {
		pod := node.Pod("10.244.0.5", "shop", kit.Glibc)
		for i := range tally.ReportLimits.Names + 100 {
			pod.Lookup(fmt.Sprintf("n%d.example.com.", i))
		}
	})))
	kit.Equal(t, "with no traffic", false, nobody(traffic(t, func(node *kit.Node) { node.Packets = nil })))
}
