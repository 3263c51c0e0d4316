package tally

import (
	"strings"

	"golang.org/x/net/publicsuffix"
)

// This file tells kinds of name apart.

// IsComplete reports whether a name ends in a public suffix, and is not as likely a host and a site, like db.eu.
func IsComplete(name string) bool {
	suffix, icann := publicsuffix.PublicSuffix(name)
	return icann && (strings.Count(name, ".") >= 2 || suffix == "com" || suffix == "net" || suffix == "org") ||
		!icann && strings.Contains(suffix, ".") // under a provider's domain, such as s3.amazonaws.com
}

// IsExternal reports whether cluster DNS has to forward a name, given the cluster's domain if that is known.
func IsExternal(name, domain string) bool {
	if domain == "" {
		return !strings.Contains(name, ".svc.") && !strings.HasSuffix(name, ".local")
	}
	return !IsUnder(name, domain)
}

// IsUnder reports whether a name is a domain, or ends in its labels.
func IsUnder(name, domain string) bool {
	rest, ok := strings.CutSuffix(name, domain)
	return ok && (rest == "" || rest[len(rest)-1] == '.')
}

// IsReverse reports whether a name stands for an address.
func IsReverse(name string) bool {
	return strings.HasSuffix(name, ".in-addr.arpa") || strings.HasSuffix(name, ".ip6.arpa")
}
