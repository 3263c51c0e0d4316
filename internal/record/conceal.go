package record

import (
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/dnsprobe/dnsprobe/internal/summary"
)

// No name on the wire begins with a space, which would be escaped.
const concealed = " "

// Conceal returns a stand-in for a name that may be another namespace's. Only who has the name can tell that it is the same.
func Conceal(name string) string {
	return concealed + strconv.FormatUint(xxhash.Sum64String(name), 36)
}

// Known returns a name, or "" if it is concealed.
func Known(name string) string {
	if strings.HasPrefix(name, concealed) {
		return ""
	}
	return name
}

// Reveal puts back the concealed names and zones that the set's own workloads have asked.
func (s *Set) Reveal() {
	hidden := map[string][]*string{}
	note := func(name *string) {
		if Known(*name) != *name {
			hidden[*name] = append(hidden[*name], name)
		}
	}
	for _, node := range s.Nodes {
		for i := range node.Disputes {
			note(&node.Disputes[i].Name)
		}
		for _, slice := range node.Timeline {
			for i := range slice.Paths {
				note(&slice.Paths[i].Zone)
			}
		}
	}
	reveal := func(name string) {
		for _, place := range hidden[Conceal(name)] {
			*place = name
		}
		delete(hidden, Conceal(name))
	}
	for _, w := range s.Total.Workloads {
		for _, n := range w.Names {
			if len(hidden) == 0 {
				return
			}
			for _, name := range w.Expansions(n) {
				reveal(name)
				reveal(summary.Domain(name))
			}
		}
	}
}
