package record

import (
	"slices"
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
	hidden := hiddenNames{}
	for _, node := range s.Nodes {
		hidden.note(node.Disputes, node.Timeline)
	}
	hidden.reveal(s.Total)
}

// Confine reveals what the snapshot's own workloads have asked, and leaves no stand-in for the rest:
// a tenant could test guesses against one.
func (s *Snapshot) Confine() {
	hidden := hiddenNames{}
	hidden.note(s.Disputes, s.Timeline)
	hidden.reveal(s.Total)
	for _, places := range hidden {
		for _, place := range places {
			*place = concealed
		}
	}
	s.Disputes = slices.DeleteFunc(s.Disputes, func(d Dispute) bool { return d.Name == concealed })
}

// hiddenNames holds the places at which each stand-in is.
type hiddenNames map[string][]*string

func (h hiddenNames) note(disputes []Dispute, timeline []Slice) {
	note := func(name *string) {
		if Known(*name) != *name {
			h[*name] = append(h[*name], name)
		}
	}
	for i := range disputes {
		note(&disputes[i].Name)
	}
	for _, slice := range timeline {
		for i := range slice.Paths {
			note(&slice.Paths[i].Zone)
		}
	}
}

func (h hiddenNames) reveal(tallies *summary.Summary) {
	reveal := func(name string) {
		for _, place := range h[Conceal(name)] {
			*place = name
		}
		delete(h, Conceal(name))
	}
	for _, w := range tallies.Workloads {
		for _, n := range w.Names {
			if len(h) == 0 {
				return
			}
			for _, name := range w.Expansions(n) {
				reveal(name)
				reveal(summary.Domain(name))
			}
		}
	}
}
