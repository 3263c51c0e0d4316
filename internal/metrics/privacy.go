package metrics

import (
	"errors"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

// Privacy says how much of a name may appear in a label. It is a flag value.
type Privacy string

// The levels of privacy.
const (
	FullNames   Privacy = "full"
	DomainsOnly Privacy = "domain"
	NoNames     Privacy = "off"
)

// Apply returns what may be shown of a name, or "".
func (p Privacy) Apply(name string) string {
	switch p {
	case NoNames:
		return ""
	case DomainsOnly:
		return summary.Domain(name)
	}
	return name
}

func (p *Privacy) String() string { return string(*p) }

// Type names the values for a command's help.
func (p *Privacy) Type() string { return "full|domain|off" }

// Set takes a value from the command line.
func (p *Privacy) Set(value string) error {
	switch v := Privacy(value); v {
	case FullNames, DomainsOnly, NoNames:
		*p = v
		return nil
	}
	return errors.New("use full, domain or off")
}

// PrivateNamespaces are those whose names are never shown.
type PrivateNamespaces []string

// Limit returns a workload's privacy. One that is no known pod's may be in any namespace.
func (private PrivateNamespaces) Limit(usual Privacy, ref workload.Ref) Privacy {
	if len(private) > 0 && (ref.Reserved() || slices.Contains(private, ref.Namespace)) {
		return NoNames
	}
	return usual
}
