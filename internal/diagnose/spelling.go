package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/summary"
)

// A Spelling is one way to write a Service's name, and what it would cost a workload.
type Spelling struct {
	Name    string `json:"name"`
	Queries int    `json:"queries"`
	// Resolves is false if this workload would not find the Service so.
	Resolves bool `json:"resolves"`
	// Limit says where the spelling stops working.
	Limit   string `json:"limit"`
	Current bool   `json:"current"`
}

// spellings returns the ways to write a name that resolved to a Service or one of its pods, or nil.
func (s *subject) spellings(n *summary.Name) []Spelling {
	target := strings.TrimSuffix(n.Name+"."+n.Suffix, ".")
	part, ok := strings.CutSuffix(target, ".svc."+s.domain)
	dot := strings.LastIndexByte(part, '.')
	if !ok || dot < 0 || n.Folded {
		return nil
	}
	searched := func(name string) string {
		return fmt.Sprintf("on musl with ndots below %d", strings.Count(name, ".")+1)
	}
	spellings := []Spelling{
		{Name: part[:dot], Limit: "outside namespace " + part[dot+1:]},
		{Name: part, Limit: searched(part)},
		{Name: part + ".svc", Limit: searched(part + ".svc")},
		{Name: target, Limit: "under another cluster domain"},
		{Name: target + ".", Limit: "also in TLS, Host and NO_PROXY matching"},
	}
	for i := range spellings {
		sp := &spellings[i]
		steps, found := s.Settings.Steps(sp.Name, target)
		sp.Queries, sp.Resolves, sp.Current = steps*int(n.Types), found, sp.Name == n.Name
		if found && n.Signs[summary.PastAnswer] > 0 && !strings.HasSuffix(sp.Name, ".") {
			sp.Queries = steps + len(s.Settings.Search) + 1 // the other family tries every name
		}
	}
	return spellings
}

// cheapest returns the shortest of the spellings that resolve in the fewest queries. The one with a final dot always resolves.
func cheapest(spellings []Spelling) string {
	resolving := slices.DeleteFunc(slices.Clone(spellings), func(s Spelling) bool { return !s.Resolves })
	return slices.MinFunc(resolving, func(a, b Spelling) int { return a.Queries - b.Queries }).Name
}
