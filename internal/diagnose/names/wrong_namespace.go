package names

import (
	"fmt"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

func wrongNamespace(s *subject, n *tally.Name) *finding.Finding {
	services := s.cluster.Services(n.Name)
	if len(services) == 0 || s.namespace == "" || s.cluster.Service(s.namespace, n.Name) != nil {
		return nil
	}
	var names []string
	for _, service := range services {
		names = append(names, service.Name+"."+service.Namespace)
	}
	names = sortedSet(names)
	evidence := fmt.Sprintf(" Namespace %s has no such Service, but %s does: it is probably the one meant.", s.namespace, services[0].Namespace)
	fix := "Use " + names[0] + "."
	if len(names) > 1 {
		evidence = fmt.Sprintf(" Namespace %s has no such Service, but %d others do.", s.namespace, len(names))
		fix = "Use the one that was meant, of " + phrase.List(names) + "."
	}
	return &finding.Finding{
		ID:       "wrong-namespace",
		Evidence: evidence,
		Fix:      fix,
		Risk:     "A Service of the same name may belong to another environment. Adding its namespace to the search list would slow every lookup.",
	}
}
