package names

import (
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// inCluster reports whether a name is the cluster domain or under it.
func (s *subject) inCluster(name string) bool {
	return s.domain != "" && tally.IsUnder(name, s.domain)
}

// needsSearch reports whether a name is a cluster name that only a search can complete.
func (s *subject) needsSearch(name string) bool {
	labels := strings.Split(name, ".")
	n := len(labels)
	if n > 2 && labels[n-1] == "svc" {
		return true
	}
	if n != 2 && n != 3 {
		return false
	}
	// Another namespace such as dev or app is a top-level domain too, and then it takes a Service to tell.
	namespace := labels[n-1]
	_, isTLD := publicsuffix.PublicSuffix(namespace)
	return s.cluster.Service(namespace, labels[n-2]) != nil || namespace == s.namespace || s.namespaces[namespace] && !isTLD
}

// namespaces returns those that a summary shows to exist.
func namespaces(s *tally.Summary) map[string]bool {
	found := map[string]bool{"default": true, "kube-system": true}
	for _, w := range s.Workloads {
		own, _ := w.Settings.ClusterDomain()
		found[own], found[w.Ref.Namespace] = true, true
		for _, n := range w.Names {
			if service, _, ok := strings.Cut(n.Name+"."+n.Suffix, ".svc."); ok && n.Outcome == analyze.Resolved {
				found[service[strings.LastIndexByte(service, '.')+1:]] = true
			}
		}
	}
	return found
}
