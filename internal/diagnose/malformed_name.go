package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

const (
	maxLabelLen = 63
	maxNameLen  = 253
)

func malformedName(s *subject, n *tally.Name) *Finding {
	_, written, hasDomain := strings.Cut(n.Name, ".svc.")
	skipped := slices.DeleteFunc(slices.Clone(s.Settings.Search), func(suffix string) bool {
		return len(n.Name)+1+len(suffix) <= maxNameLen
	})
	var cause string
	switch {
	case strings.ContainsAny(n.Name, "${}%<>"):
		cause = "It holds what looks like a variable that was not expanded."
	case strings.ContainsAny(n.Name, `:/\,=`):
		cause = "It holds characters that no host name has, as if a scheme, port, space or quote were left in."
	case len(skipped) > 0:
		cause = fmt.Sprintf("At %d bytes, it would pass the limit of %d under %s, so resolvers skip that, and glibc the rest of the list too.",
			len(n.Name), maxNameLen, phrase.List(skipped))
	case slices.ContainsFunc(strings.Split(n.Name, "."), func(label string) bool { return len(label) == maxLabelLen }):
		cause = fmt.Sprintf("It has a label of exactly %d bytes, the limit: consistent with a generated name that was cut to fit.", maxLabelLen)
	case hasDomain && s.domain != "" && nearMiss(written, s.domain):
		cause = fmt.Sprintf("It ends in %s, a near miss of the cluster domain %s.", written, s.domain)
	default:
		return nil
	}
	return &Finding{
		ID:       "malformed-name",
		Evidence: " " + cause,
		Fix:      "Correct the template that builds the name, and check lengths at install time.",
		Risk:     "Cutting names silently to fit can make two of them collide.",
	}
}

// nearMiss reports whether written is domain with one slip of the keys, with its end missing, or twice over.
func nearMiss(written, domain string) bool {
	if written == domain {
		return false
	}
	if strings.HasPrefix(domain, written) || strings.HasPrefix(written, domain+".") {
		return true
	}
	for written != "" && domain != "" && written[0] == domain[0] {
		written, domain = written[1:], domain[1:]
	}
	for written != "" && domain != "" && written[len(written)-1] == domain[len(domain)-1] {
		written, domain = written[:len(written)-1], domain[:len(domain)-1]
	}
	swapped := len(written) == 2 && len(domain) == 2 && written[0] == domain[1] && written[1] == domain[0]
	return max(len(written), len(domain)) == 1 || swapped
}
