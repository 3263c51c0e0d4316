package names

import (
	"regexp"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// This file knows the names that programs ask for in case they exist, and go on without.

// optional are those of proxy discovery, of NAT64 discovery (RFC 7050), of Docker Desktop, and of the clouds' metadata servers,
// which their SDKs try on any machine. A name counts with any suffix.
var optional = []string{"wpad", "isatap", "ipv4only.arpa", "host.docker.internal", "metadata", "instance-data", "localhost"}

// isExpectedType reports whether a lookup is for no address. SRV, TXT, MX, PTR, CAA and HTTPS records all have a fallback.
func isExpectedType(n *tally.Name) bool {
	return n.Type != dns.TypeA && n.Type != dns.TypeAAAA || tally.IsReverse(n.Name) || strings.HasPrefix(n.Name, "_")
}

// expected says why programs usually go on without a name, or returns "".
func (s *subject) expected(n *tally.Name) string {
	switch {
	case tally.IsReverse(n.Name):
		return "a reverse lookup"
	case isExpectedType(n):
		return "an optional record"
	case s.cluster.ServiceNamed(n.Name) == nil && slices.ContainsFunc(optional, func(name string) bool { return strings.HasPrefix(n.Name+".", name+".") }):
		return "a name that is tried in case it exists"
	case blockListQuery.MatchString(n.Name):
		return "a block list's query, which is denied for whatever is not listed"
	case s.isOwnName(n.Name):
		return "the machine's own name"
	}
	return ""
}

// blockListQuery matches an address in reverse before a domain, as in RFC 5782, or a domain before one of the lists that go by that.
var blockListQuery = regexp.MustCompile(`^(\d{1,3}\.){4}\D|^([0-9a-f]\.){32}|\.(dbl|uribl|surbl|rhsbl|dnsbl|rbl)\.`)

func (s *subject) isOwnName(name string) bool {
	if s.onHost() || s.Ref.Kind == workload.KindAddress {
		named := func(node string) bool { return node == name || strings.HasPrefix(node, name+".") }
		return slices.ContainsFunc(s.cluster.Nodes, named) || slices.ContainsFunc(s.set.Nodes, func(n *snapshot.Node) bool { return n.Live && named(n.Name) })
	}
	// A controller names its pods after itself, and ends that with a number or five characters that are no vowels.
	suffix, own := strings.CutPrefix(name, s.Ref.Name)
	return own && (s.Ref.Kind == workload.KindPod && suffix == "" || podSuffix.MatchString(suffix))
}

var podSuffix = regexp.MustCompile(`^(-\d+|(-[0-9a-z]+)?-[2-9bcdfghj-np-tv-xz]{5})$`)
