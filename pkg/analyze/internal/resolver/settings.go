package resolver

import (
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/dnsname"
)

// Settings are the parts of a resolv.conf that shape a lookup.
type Settings struct {
	// Search holds the suffixes in lower case, with no final dot.
	Search []string
	Ndots  int
	// Timeout and Attempts are zero if they are not known.
	Timeout  time.Duration
	Attempts int
	// Namespace, if Search is empty, says that the list is kubelet's for a pod in
	// this namespace, in a cluster whose domain is not known.
	Namespace string
	// Source says, for people, where the settings come from. The analyzer sets it
	// to [SourceTraffic] when it had to complete or correct them.
	Source string
}

// SourceTraffic is the [Settings.Source] of settings that were inferred.
const SourceTraffic = "traffic"

// ClusterSearch returns the suffixes that kubelet gives a pod in a namespace, before the node's own.
func ClusterSearch(namespace, domain string) []string {
	return []string{namespace + ".svc." + domain, "svc." + domain, domain}
}

// ClusterDomain returns the namespace and cluster domain that the search list
// shows, or "" if it does not begin as kubelet's do.
func (s *Settings) ClusterDomain() (namespace, domain string) {
	if len(s.Search) == 0 {
		return "", ""
	}
	return dnsname.SplitClusterSuffix(s.Search[0])
}

// Steps returns how many names glibc would try for a spelling, which may have a
// final dot, if target is the only name that exists, and whether it finds it.
func (s *Settings) Steps(spelling, target string) (steps int, found bool) {
	if absolute, ok := strings.CutSuffix(spelling, "."); ok {
		return 1, absolute == target
	}
	glibc.Walk(spelling, s.Search, s.Ndots, func(suffix string) (Result, bool) {
		steps++
		if found = dnsname.Expands(target, spelling, suffix); found {
			return Answer, true
		}
		return NXDomain, true
	})
	return steps, found
}
