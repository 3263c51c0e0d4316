package snapshot

import (
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
)

// No name on the wire begins with a space, which would be escaped.
const concealed = " "

// Hash returns a stand-in for a name that may be another namespace's. Only who has the name can tell that it is the same.
func Hash(name string) string {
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
	for _, node := range s.Places() {
		hidden.note(node.Mismatches, node.Ledger)
	}
	hidden.reveal(s.Total)
}

// Confine reveals what the snapshot's own workloads have asked, and leaves no stand-in for the rest:
// a tenant could test guesses against one.
func (s *Snapshot) Confine() {
	hidden := hiddenNames{}
	hidden.note(s.Mismatches, s.Ledger)
	hidden.confine(s.Total)
	s.Mismatches = withoutConcealed(s.Mismatches)
}

func withoutConcealed(mismatches []AnswerMismatch) []AnswerMismatch {
	return slices.DeleteFunc(mismatches, func(d AnswerMismatch) bool { return d.Name == concealed })
}

// Conceal hashes a ledger's zones, and takes out the names of the clients that are not in view.
// Those that have had trouble get a number, and the rest are counted together. It uses the ledger up.
func Conceal(entries ledger.Ledger, inView func(*ledger.Sender) bool) ledger.Ledger {
	numbers := map[*ledger.Sender]int{}
	for _, e := range entries {
		if e.Symptom != ledger.None && numbers[e.Sender] == 0 {
			numbers[e.Sender] = len(numbers) + 1
		}
	}
	return entries.Rekey(func(e *ledger.Entry) {
		if e.Zone != "" {
			e.Zone = Hash(e.Zone)
		}
		if s := e.Sender; e.Leg == ledger.ClientLeg && s != nil && !inView(s) {
			e.Sender = &ledger.Sender{Neighbour: 1 + numbers[s]}
		}
	})
}

// hiddenNames holds the places at which each stand-in is.
type hiddenNames map[string][]*string

func (h hiddenNames) note(mismatches []AnswerMismatch, entries ledger.Ledger) {
	note := func(name *string) {
		if Known(*name) != *name {
			h[*name] = append(h[*name], name)
		}
	}
	for i := range mismatches {
		note(&mismatches[i].Name)
	}
	for i := range entries {
		note(&entries[i].Zone)
	}
}

func (h hiddenNames) confine(tallies *tally.Summary) {
	h.reveal(tallies)
	for _, places := range h {
		for _, place := range places {
			*place = concealed
		}
	}
}

func (h hiddenNames) reveal(tallies *tally.Summary) {
	reveal := func(name string) {
		for _, place := range h[Hash(name)] {
			*place = name
		}
		delete(h, Hash(name))
	}
	for _, w := range tallies.Workloads {
		for _, n := range w.Names {
			if len(h) == 0 {
				return
			}
			for _, name := range w.Expansions(n) {
				reveal(name)
				reveal(ledger.ZoneOf(name))
			}
		}
	}
}
