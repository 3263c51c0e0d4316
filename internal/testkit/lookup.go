package testkit

import (
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// Client returns a pod of a Deployment in the namespace shop.
func Client(name string) *workload.Client {
	return &workload.Client{Key: workload.ClientKey{ID: name}, Pod: name + "-1", Workload: workload.Ref{Namespace: "shop", Kind: "Deployment", Name: name}}
}

// Lookup returns a lookup of one query.
func Lookup(name string, result analyze.Result) *analyze.Lookup {
	l := &analyze.Lookup{
		Start: Epoch, Name: name, Spellings: []string{name}, Queries: 1, Outcome: analyze.Failed,
		Steps: []analyze.Step{{Name: name, Result: result, Queries: []analyze.Query{{Type: 1, Asked: Service, Server: Replicas[0], Result: result}}}},
	}
	if result == analyze.Answer {
		l.Outcome, l.ResolvedAs = analyze.Resolved, name
	} else if result.Conclusive() {
		l.Outcome = analyze.NotFound
	}
	return l
}

// Replica returns the address of one of a large cluster's ten.
func Replica(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 245, 0, byte(n)}) }

// Walk returns a lookup of an outside name under kubelet's settings.
func Walk(name string, random *rand.Rand, loses func(server netip.Addr) bool) *analyze.Lookup {
	l := &analyze.Lookup{Name: name, ResolvedAs: name, Spellings: []string{name}, Queries: 8, Wasted: 6}
	l.Settings = analyze.Settings{Search: analyze.ClusterSearch("shop", "cluster.local"), Ndots: 5, Source: "pod spec"}
	l.Answer.Addr, l.Answer.TTL = netip.AddrFrom4([4]byte{192, 0, 2, byte(random.IntN(256))}), uint32(random.IntN(30))
	for i := range 4 {
		step := analyze.Step{Name: name, Result: analyze.Answer, Offset: l.Duration, Duration: time.Duration(200_000 + random.IntN(2_000_000))}
		if i < 3 {
			step.Name, step.Result = name+"."+l.Settings.Search[i], analyze.NXDomain
		}
		server := Replica(random.IntN(10))
		for _, typ := range []uint16{1, 28} {
			q := analyze.Query{Type: typ, Asked: Service, Server: server, Result: step.Result, Offset: step.Offset, Latency: step.Duration % time.Second, Passed: true}
			if loses(server) {
				lost := q
				lost.Result, lost.Latency = analyze.Timeout, 0
				step.Queries, l.Queries = append(step.Queries, lost), l.Queries+1
				q.Server, q.Offset = Replica(1), q.Offset+time.Second
				step.Duration = time.Second + q.Latency
			}
			step.Queries = append(step.Queries, q)
		}
		l.Steps, l.Duration = append(l.Steps, step), l.Duration+step.Duration
	}
	return l
}
