package tally_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func TestFoldingKeepsTotalsAndNeighbours(t *testing.T) {
	s, flood, quiet := tally.New(tally.Limits{Workloads: 8, Names: 100, Servers: 8}), testkit.Client("flood"), testkit.Client("quiet")
	for i := range 20 {
		s.Add(testkit.Lookup(fmt.Sprint("rare", i, ".test"), analyze.NXDomain), quiet)
	}
	for i := range 20_000 {
		s.Add(testkit.Lookup([]string{fmt.Sprint("n", i, ".example.co.uk"), fmt.Sprint("a.d", i, ".com"), "hot.test"}[i%3], analyze.NXDomain), flood)
	}

	w := s.Workload(flood.Workload)
	var rows tally.Counts
	for _, n := range w.Names {
		rows.Add(n.Counts)
	}
	testkit.Equal(t, "the sum of the rows", w.Counts, rows)
	testkit.Equal(t, "the frequent name", 6666, w.Name("hot.test", analyze.NotFound).Lookups)
	if n := w.Name("*.example.co.uk", analyze.NotFound); len(w.Names) > 150 || w.Evicted == 0 || n == nil || n.Lookups < 6500 {
		t.Errorf("%d names, %d evicted, domain %+v", len(w.Names), w.Evicted, n)
	}
	testkit.Equal(t, "the neighbour's names and evictions", "20 0", fmt.Sprint(len(s.Workload(quiet.Workload).Names), s.Workload(quiet.Workload).Evicted))
}

func TestAFloodDoesNotFillAHistory(t *testing.T) {
	sum, flood := tally.New(tally.HistoryLimits), testkit.Client("flood")
	for delta := range 40 {
		part := tally.New(tally.AgentLimits)
		for i := range 1000 {
			part.Add(testkit.Lookup([]string{fmt.Sprint("n", delta, "-", i, ".example.com"), "hot.test"}[i%2], analyze.NXDomain), flood)
		}
		sum.Merge(part)
	}
	w := sum.Workload(flood.Workload)
	testkit.Equal(t, "the frequent name", 20_000, w.Name("hot.test", analyze.NotFound).Lookups)
	testkit.Equal(t, "the others, kept or counted as evicted", 20_000, uint64(len(w.Names)-2)+sum.Capture.EvictedNames)
	testkit.Equal(t, "rows, and whether they fit", fmt.Sprint(1+len(w.Names), true), fmt.Sprint(sum.Rows(), len(w.Names) <= tally.HistoryLimits.NamesEach))
}

func TestMergingEqualsCountingTogether(t *testing.T) {
	whole, merged := tally.New(tally.ReportLimits), tally.New(tally.ReportLimits)
	for node := range 3 {
		part := tally.New(tally.AgentLimits)
		for i := range 50 {
			l := testkit.Lookup(fmt.Sprint("n", i%7), analyze.Result(1+i%7))
			l.Start = l.Start.Add(time.Duration(node*50+i) * time.Hour)
			part.Add(l, testkit.Client(fmt.Sprint("w", i%3)))
			whole.Add(l, testkit.Client(fmt.Sprint("w", i%3)))
		}
		var sent tally.Summary
		testkit.Equal(t, "error", nil, json.Unmarshal(testkit.Must(json.Marshal(part)), &sent))
		merged.Merge(&sent)
	}
	testkit.Equal(t, "summary", string(testkit.Must(json.MarshalIndent(whole, "", ""))), string(testkit.Must(json.MarshalIndent(merged, "", ""))))
}

func TestOldWorkloadsAndServersMakeRoom(t *testing.T) {
	s := tally.New(tally.Limits{Workloads: 8, Names: 100, Servers: 8})
	for i := range 100 {
		l := testkit.Lookup("a.test", analyze.Answer)
		l.Start, l.Steps[0].Queries[0].Server = l.Start.Add(time.Duration(i)*time.Second), netip.AddrFrom4([4]byte{10, 0, 0, byte(i)})
		s.MakeRoom()
		s.Add(l, testkit.Client(fmt.Sprint("job", i)))
	}
	var queries, served uint64
	for _, w := range s.Workloads {
		queries += w.Queries
	}
	for _, server := range s.Servers {
		served += server.Results.Total()
	}
	testkit.Equal(t, "totals", "100 100", fmt.Sprint(queries, served))
	if len(s.Workloads) > 9 || len(s.Servers) > 9 || s.Workload(testkit.Client("job99").Workload) == nil || s.Workload(workload.Other) == nil {
		t.Errorf("%d workloads, %d servers", len(s.Workloads), len(s.Servers))
	}
}

func TestLatencyIsWithinSevenPercent(t *testing.T) {
	for latency := 20 * time.Microsecond; latency < 30*time.Second; latency += latency / 10 {
		s, l := tally.New(tally.AgentLimits), testkit.Lookup("a.test", analyze.Answer)
		l.Steps[0].Queries[0].Latency = latency
		s.Add(l, testkit.Client("web"))
		if got, _ := s.Servers[0].Latencies.Quantile(0.5); (got - latency).Abs() > latency*7/100 {
			t.Errorf("%v reads as %v", latency, got)
		}
	}
}

func TestAFloodOfParentsIsFoldedIntoItsOwnDomain(t *testing.T) {
	var f tally.Folder
	for i := range 3000 {
		testkit.Equal(t, "the flood", "*.example.co.uk", f.Fold(fmt.Sprint("api.n", i, ".example.co.uk")))
	}
	testkit.Equal(t, "one that ends alike", "*.myexample.co.uk", f.Fold("api.n1.myexample.co.uk"))
	testkit.Equal(t, "one with no domain", tally.OtherName, f.Fold("db.local"))
}

func TestTheSameLookupsKeepTheSameNames(t *testing.T) {
	kept := func() string {
		s := tally.New(tally.Limits{Workloads: 8, Names: 100, Servers: 8})
		for i := range 3000 {
			s.Add(testkit.Lookup(fmt.Sprint("n", i%300, ".example.com"), analyze.NXDomain), testkit.Client("web"))
		}
		return string(testkit.Must(json.Marshal(s)))
	}
	first := kept()
	tally.Reseed(t)
	testkit.Equal(t, "the summary", first, kept())
}

func TestADomainEndsAtALabel(t *testing.T) {
	for name, external := range map[string]bool{"cluster.local": false, "db.prod.svc.cluster.local": false, "db.mycluster.local": true, "local": true} {
		testkit.Equal(t, name, external, tally.IsExternal(name, "cluster.local"))
	}
}
