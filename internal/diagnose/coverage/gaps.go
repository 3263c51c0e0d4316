package coverage

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// Gaps describes the times in which a hub did not hear a node that ran pods, the longest first.
// It leaves out those that go on, which are their nodes' errors.
func Gaps(s *snapshot.Set) (gaps []string) {
	const shown = 5
	if s.Hub == nil {
		return nil
	}
	missing := map[string]bool{}
	for _, node := range s.Nodes {
		missing[node.Name] = node.Err != ""
	}
	ended := slices.DeleteFunc(slices.Clone(s.Hub.Gaps), func(g snapshot.Gap) bool {
		return g.Cause != snapshot.Unheard || missing[g.Node] && !g.Last.Time().Before(s.Total.End.Truncate(time.Microsecond))
	})
	slices.SortStableFunc(ended, func(a, b snapshot.Gap) int { return cmp.Compare(b.Duration(), a.Duration()) })
	for i := range ended[:min(len(ended), shown)] {
		gaps = append(gaps, describe(s, &ended[i]))
	}
	if len(ended) > shown {
		gaps = append(gaps, "there are "+phrase.Count(len(ended)-shown, "shorter gap"))
	}
	return gaps
}

// Unbroken returns for how long no pod has gone unwatched, at the end of a set's period.
func Unbroken(s *snapshot.Set) time.Duration {
	unbroken := s.Total.End.Sub(s.Total.Start)
	switch {
	case s.Hub == nil:
		for _, node := range s.Nodes {
			if !node.Start.IsZero() {
				unbroken = min(unbroken, node.End.Sub(node.Start))
			}
		}
	case !s.Hub.Chosen:
		for _, g := range s.Hub.Gaps {
			unbroken = min(unbroken, max(0, s.Total.End.Sub(g.Last.Time())))
		}
	}
	return unbroken
}

func describe(s *snapshot.Set, g *snapshot.Gap) string {
	when := fmt.Sprintf("%s from %s", phrase.Duration(g.Duration()), phrase.Clock(g.First.Time(), s.Total.Start, s.Total.End))
	switch g.Cause {
	case snapshot.Damaged:
		return "the hub has lost some of the " + when
	case snapshot.Pooled:
		return "in a cluster of this size, the hub counts " + g.Node + " apart only while it is in trouble or runs a DNS server"
	default:
		return g.Node + " was not watched for " + when
	}
}
