package analyze

import (
	"slices"
	"strings"
)

// maxNameLen is the length of the longest name, without its final dot.
const maxNameLen = 253

func dots(name string) int { return strings.Count(name, ".") }

func firstLabel(name string) string {
	// For so few bytes, a loop is faster than strings.Cut.
	for i := range len(name) {
		if name[i] == '.' {
			return name[:i]
		}
	}
	return name
}

// cutSuffix returns name without the labels of suffix, and whether it ends in them.
func cutSuffix(name, suffix string) (string, bool) {
	n := len(name) - len(suffix) - 1
	if n <= 0 || name[n] != '.' || name[n+1:] != suffix {
		return name, false
	}
	return name[:n], true
}

// cutStem returns the suffix that expands stem to name, which is "" for stem itself, and whether there is one.
func cutStem(name, stem string) (string, bool) {
	switch {
	case name == stem:
		return "", true
	case len(name) > len(stem) && name[len(stem)] == '.' && name[:len(stem)] == stem:
		return name[len(stem)+1:], true
	}
	return "", false
}

// expands reports whether name is stem with suffix, which may be "".
func expands(name, stem, suffix string) bool {
	tail, ok := cutStem(name, stem)
	return ok && tail == suffix
}

// commonStem returns the labels with which both names begin.
func commonStem(a, b string) string {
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
	return splitClusterSuffix(s.Search[0])
}

func splitClusterSuffix(suffix string) (namespace, domain string) {
	namespace = firstLabel(suffix)
	if domain, ok := strings.CutPrefix(suffix[len(namespace):], ".svc."); ok {
		return namespace, domain
	}
	return "", ""
}

// clusterSteps recognises the first two steps of a pod's walk, stem.NS.svc.DOMAIN
// and stem.svc.DOMAIN, and returns the first one's suffix, or "".
func clusterSteps(first, second string) string {
	if len(first) <= len(second) {
		return ""
	}
	suffix, _ := cutStem(first, commonStem(first, second))
	if namespace, _ := splitClusterSuffix(suffix); namespace != "" &&
		expands(second, first[:len(first)-len(suffix)-1], suffix[len(namespace)+1:]) {
		return suffix
	}
	return ""
}

// cutClusterSuffix takes a name of the form stem.NS.svc.DOMAIN. It returns the stem, and
// the suffix svc.DOMAIN that kubelet's list has next, or "".
func cutClusterSuffix(name string) (stem, second string) {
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

// sameCluster reports whether both names end in the same NS.svc.DOMAIN.
func sameCluster(a, b string) bool {
	i := lastService(a)
	return i >= 0 && strings.HasSuffix(b, a[strings.LastIndexByte(a[:i], '.')+1:])
}

// fitsEverySuffix reports whether name is short enough for the whole list.
func fitsEverySuffix(name string, search []string) bool {
	return !slices.ContainsFunc(search, func(suffix string) bool { return len(name)+1+len(suffix) > maxNameLen })
}

// fitsAnySuffix reports whether name is short enough for the suffixes that we do not know, too.
func fitsAnySuffix(name string) bool {
	const longestSuffix = 100 // a namespace's 63 bytes, ".svc." and a long cluster domain
	return len(name)+longestSuffix < maxNameLen
}
