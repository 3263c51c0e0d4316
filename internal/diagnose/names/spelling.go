package names

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// spellings returns the ways to write a name that resolved to a Service or one of its pods, or nil.
func (s *subject) spellings(n *tally.Name) []finding.Spelling {
	target := n.ResolvedAs()
	part, ok := strings.CutSuffix(target, ".svc."+s.domain)
	dot := strings.LastIndexByte(part, '.')
	if !ok || dot < 0 || n.Folded {
		return nil
	}
	searched := func(name string) string {
		return fmt.Sprintf("on musl with ndots below %d", strings.Count(name, ".")+1)
	}
	spellings := []finding.Spelling{
		{Name: part[:dot], Limit: "outside namespace " + part[dot+1:]},
		{Name: part, Limit: searched(part)},
		{Name: part + ".svc", Limit: searched(part + ".svc")},
		{Name: target, Limit: "under another cluster domain"},
		{Name: target + ".", Limit: "also in TLS, Host and NO_PROXY matching"},
	}
	for i := range spellings {
		spellings[i] = s.replay(n, spellings[i])
	}
	return spellings
}

// cheaperSpelling returns the shortest way to write a name that reaches the same answer in the fewest queries, or "" if none takes fewer than today.
func (s *subject) cheaperSpelling(n *tally.Name) string {
	if n.Folded {
		return "" // its names may have resolved under any suffix
	}
	spellings := s.spellings(n)
	if spellings == nil {
		spellings = []finding.Spelling{s.replay(n, finding.Spelling{Name: n.Name}), s.replay(n, finding.Spelling{Name: n.ResolvedAs() + "."})}
	}
	today := s.replay(n, finding.Spelling{Name: n.Name}).Queries
	spellings = slices.DeleteFunc(spellings, func(sp finding.Spelling) bool { return !sp.Resolves || sp.Queries >= today })
	if len(spellings) == 0 {
		return ""
	}
	// One without a final dot is better if it saves anything.
	if plain := slices.DeleteFunc(slices.Clone(spellings), func(sp finding.Spelling) bool { return strings.HasSuffix(sp.Name, ".") }); len(plain) > 0 {
		spellings = plain
	}
	return slices.MinFunc(spellings, func(a, b finding.Spelling) int { return a.Queries - b.Queries }).Name
}

// replay fills in what a spelling of a name would come to under the workload's settings.
func (s *subject) replay(n *tally.Name, sp finding.Spelling) finding.Spelling {
	steps, found := s.Settings.Steps(sp.Name, n.ResolvedAs())
	sp.Queries, sp.Resolves, sp.Current = steps*int(n.Types), found, sp.Name == n.Name
	if found && s.walksPastAnswer(n) && !strings.HasSuffix(sp.Name, ".") {
		sp.Queries = steps + len(s.Settings.Search) + 1 // the other family tries every name
	}
	return sp
}

// rewrites says how to write the names that stand in the way of a lower ndots: as what answered, which needs no suffix.
func (s *subject) rewrites(fc *forecast.Forecast) string {
	var all []string
	for _, name := range fc.Rewrite {
		if n := s.Name(name, analyze.Resolved); n != nil && n.ResolvedAs() != name {
			all = append(all, name+" as "+n.ResolvedAs())
		} else {
			all = append(all, name+" in full")
		}
	}
	return phrase.List(all)
}
