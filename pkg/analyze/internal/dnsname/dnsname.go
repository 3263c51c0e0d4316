// Package dnsname cuts names into a stem and a search suffix. Names are in lower case, with no final dot.
//
//	CutStem("db.prod.svc.cluster.local", "db.prod")  // "svc.cluster.local", true
//
// It knows kubelet's suffixes by their form, NAMESPACE.svc.DOMAIN, and so takes an outside name with a label svc for one of the cluster's.
package dnsname

import (
	"slices"
	"strings"
)

// MaxNameLen is the length of the longest name, without its final dot.
const MaxNameLen = 253

// Dots counts what a resolver compares with ndots.
func Dots(name string) int { return strings.Count(name, ".") }

// FirstLabel returns a name up to its first dot.
func FirstLabel(name string) string {
	// For so few bytes, a loop is faster than strings.Cut.
	for i := range len(name) {
		if name[i] == '.' {
			return name[:i]
		}
	}
	return name
}

// CutSuffix returns name without the labels of suffix, and whether it ends in them.
func CutSuffix(name, suffix string) (string, bool) {
	n := len(name) - len(suffix) - 1
	if n <= 0 || name[n] != '.' || name[n+1:] != suffix {
		return name, false
	}
	return name[:n], true
}

// CutStem returns the suffix that expands stem to name, which is "" for stem itself, and whether there is one.
func CutStem(name, stem string) (string, bool) {
	switch {
	case name == stem:
		return "", true
	case len(name) > len(stem) && name[len(stem)] == '.' && name[:len(stem)] == stem:
		return name[len(stem)+1:], true
	}
	return "", false
}

// Expands reports whether name is stem with suffix, which may be "".
func Expands(name, stem, suffix string) bool {
	tail, ok := CutStem(name, stem)
	return ok && tail == suffix
}

// CommonStem returns the labels with which both names begin.
func CommonStem(a, b string) string {
	end := 0
	for i := 0; ; i++ {
		endA, endB := i == len(a) || a[i] == '.', i == len(b) || b[i] == '.'
		if endA && endB {
			end = i
		}
		if i == len(a) || i == len(b) || a[i] != b[i] {
			return a[:end]
		}
	}
}

// SplitClusterSuffix takes NAMESPACE.svc.DOMAIN apart. Any other suffix gives two empty strings.
func SplitClusterSuffix(suffix string) (namespace, domain string) {
	namespace = FirstLabel(suffix)
	if domain, ok := strings.CutPrefix(suffix[len(namespace):], ".svc."); ok {
		return namespace, domain
	}
	return "", ""
}

// ClusterSteps recognises the first two steps of a pod's walk, stem.NS.svc.DOMAIN
// and stem.svc.DOMAIN, and returns the first one's suffix, or "".
func ClusterSteps(first, second string) string {
	if len(first) <= len(second) {
		return ""
	}
	suffix, _ := CutStem(first, CommonStem(first, second))
	if namespace, _ := SplitClusterSuffix(suffix); namespace != "" &&
		Expands(second, first[:len(first)-len(suffix)-1], suffix[len(namespace)+1:]) {
		return suffix
	}
	return ""
}

// CutClusterSuffix takes a name of the form stem.NS.svc.DOMAIN. It returns the stem, and
// the suffix svc.DOMAIN that kubelet's list has next, or "".
func CutClusterSuffix(name string) (stem, second string) {
	svc := lastService(name)
	if svc < 0 {
		return "", ""
	}
	namespace := strings.LastIndexByte(name[:svc], '.')
	if namespace < 0 {
		return "", ""
	}
	return name[:namespace], name[svc+1:]
}

// lastService returns the place of the last ".svc." in a name, or -1.
func lastService(name string) int {
	if !strings.Contains(name, ".svc.") { // which is several times as fast
		return -1
	}
	return strings.LastIndex(name, ".svc.")
}

// SameCluster reports whether both names end in the same NS.svc.DOMAIN.
func SameCluster(a, b string) bool {
	i := lastService(a)
	return i >= 0 && strings.HasSuffix(b, a[strings.LastIndexByte(a[:i], '.')+1:])
}

// FitsEverySuffix reports whether name is short enough for the whole list.
func FitsEverySuffix(name string, search []string) bool {
	return !slices.ContainsFunc(search, func(suffix string) bool { return len(name)+1+len(suffix) > MaxNameLen })
}

// FitsAnySuffix reports whether name is short enough for the suffixes that we do not know, too.
func FitsAnySuffix(name string) bool {
	const longestSuffix = 100 // a namespace's 63 bytes, ".svc." and a long cluster domain
	return len(name)+longestSuffix < MaxNameLen
}
