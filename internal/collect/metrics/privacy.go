package metrics

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// Privacy says how much of a name may appear in a label. It is a flag value.
type Privacy string

// The levels of privacy.
const (
	// Authenticated is FullNames for a scrape that authenticates, and NoNames for any other.
	Authenticated Privacy = "authenticated"
	FullNames     Privacy = "full"
	DomainsOnly   Privacy = "domain"
	NoNames       Privacy = "off"
)

// Apply returns what may be shown of a name, or "".
func (p Privacy) Apply(name string) string {
	switch p {
	case NoNames:
		return ""
	case DomainsOnly:
		return tally.Domain(name)
	}
	return name
}

func (p *Privacy) String() string { return string(*p) }

// Type names the values for a command's help.
func (p *Privacy) Type() string { return "authenticated|full|domain|off" }

// Set takes a value from the command line.
func (p *Privacy) Set(value string) error {
	switch v := Privacy(strings.ToLower(value)); v {
	case Authenticated, FullNames, DomainsOnly, NoNames:
		*p = v
		return nil
	}
	return errors.New("use authenticated, full, domain or off")
}

// PrivateNamespaces are those whose names are never shown. They are a flag value.
type PrivateNamespaces []string

// Set adds a list of them. It refuses what no namespace can be called, since that would hide nothing.
func (private *PrivateNamespaces) Set(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.ToLower(strings.TrimSpace(name)); len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("%q cannot be a namespace; give each one's whole name", name)
		}
		*private = append(*private, name)
	}
	return nil
}

func (private *PrivateNamespaces) String() string { return strings.Join(*private, ",") }

// Type names the value for a command's help.
func (private *PrivateNamespaces) Type() string { return "NAMESPACE" }

// Limit returns a workload's privacy. One that is no known pod's may be in any namespace.
func (private *PrivateNamespaces) Limit(usual Privacy, ref workload.Ref) Privacy {
	if len(*private) > 0 && (ref.Reserved() || slices.Contains(*private, ref.Namespace)) {
		return NoNames
	}
	return usual
}
