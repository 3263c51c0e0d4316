package testkit

import (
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
