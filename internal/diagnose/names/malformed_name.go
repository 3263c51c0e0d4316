package names

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

const (
	maxLabelLen = 63
	maxNameLen  = 253
)

func malformedName(s *subject, n *tally.Name) *finding.Finding {
	_, written, hasDomain := strings.Cut(n.Name, ".svc.")
	skipped := slices.DeleteFunc(slices.Clone(s.Settings.Search), func(suffix string) bool {
		return len(n.Name)+1+len(suffix) <= maxNameLen
	})
	var cause string
	f := &finding.Finding{
		ID: "malformed-name", Summary: s.typed(n) + " is no valid name",
		Fix:  "Correct the template that builds the name, and check lengths at install time.",
		Risk: "Cutting names silently to fit can make two of them collide.",
	}
	switch {
	case strings.ContainsAny(n.Name, "${}%<>"):
		cause = "It holds what looks like a variable that was not expanded."
		f.Summary = s.typed(n) + " is a variable that was not expanded"
		f.Fix = "Define that variable in the container's env, before any that uses it. Kubernetes expands only $(NAME), and leaves one that it does not know as it is."
		f.Risk = "A Service or a record of that name cannot exist, and cluster DNS is not at fault."
	case strings.ContainsAny(n.Name, `:/\,=`):
		cause = "It holds characters that no host name has, as if a scheme, port, space or quote were left in."
	case len(skipped) > 0:
		f.Summary = ""
		cause = fmt.Sprintf("At %d bytes, it would pass the limit of %d under %s, so resolvers skip that, and glibc the rest of the list too.",
			len(n.Name), maxNameLen, phrase.List(skipped))
	case slices.ContainsFunc(strings.Split(n.Name, "."), func(label string) bool { return len(label) == maxLabelLen }):
		f.Summary = ""
		cause = fmt.Sprintf("It has a label of exactly %d bytes, the limit: consistent with a generated name that was cut to fit.", maxLabelLen)
	case hasDomain && s.domain != "" && misspeltDomain(written, s.domain):
		f.Summary = ""
		cause = fmt.Sprintf("It ends in %s, a near miss of the cluster domain %s.", written, s.domain)
	default:
		return nil
	}
	f.Evidence = " " + cause
	return f
}

// misspeltDomain reports whether written is domain with one slip of the keys, with its end missing, or twice over.
func misspeltDomain(written, domain string) bool {
	return written != domain && (strings.HasPrefix(domain, written) || strings.HasPrefix(written, domain+".") || oneSlip(written, domain))
}

// oneSlip reports whether two texts differ by one character, or by two that have changed places.
// A digit makes another name of a series, and so is no slip.
func oneSlip(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	swapped := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
	return (max(len(a), len(b)) == 1 || swapped) && !strings.ContainsAny(a+b, "0123456789")
}
