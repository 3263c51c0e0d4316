package text

import (
	"encoding/csv"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/report"
)

// Inventory writes each workload's names. They are meant to be copied, so none is shortened or left out.
func (p *Printer) Inventory(v *report.Inventory) {
	p.paragraph("", v.Answer(), p.bold)
	for rest := v.Names; len(rest) > 0; {
		ref, t := rest[0].Workload, table{layout: "llrll", indent: 2}
		t.add(p.dim, "NAME", "LEADS", "LOOKUPS", "LAST SEEN", "")
		for ; len(rest) > 0 && rest[0].Workload == ref; rest = rest[1:] {
			e, leads := &rest[0], "inside"
			var notes []string
			if e.Outside {
				leads = "outside"
			}
			if e.Folded {
				notes = append(notes, "stands for names that were not kept")
			} else if !slices.Equal(e.Spellings, []string{e.Name}) {
				notes = append(notes, "written "+strings.Join(e.Spellings, ", "))
			}
			if len(e.Aliases) > 0 {
				notes = append(notes, "alias for "+strings.Join(e.Aliases, ", "))
			}
			t.add(p.plain, e.Name, leads, phrase.Number(e.Lookups), v.Period.Clock(e.LastSeen), strings.Join(notes, "; "))
		}
		p.heading(ref.String())
		p.table(&t)
	}
	p.notes(v.Notes(), true)
}

// InventoryCSV writes the same for a spreadsheet.
func InventoryCSV(w io.Writer, v *report.Inventory) error {
	rows := [][]string{{"workload", "name", "spellings", "aliases", "outside", "folded", "lookups", "last_seen"}}
	for _, e := range v.Names {
		rows = append(rows, []string{
			inert(e.Workload.String()), inert(e.Name), inert(e.Spellings...), inert(e.Aliases...),
			strconv.FormatBool(e.Outside), strconv.FormatBool(e.Folded), strconv.FormatUint(e.Lookups, 10), time.Time(e.LastSeen).UTC().Format(time.RFC3339),
		})
	}
	return csv.NewWriter(w).WriteAll(rows)
}

var (
	// active matches a byte that could begin a formula, or a cell in a locale that splits at semicolons, with its backslash if it has one.
	active = regexp.MustCompile(`\\\d{3}|\\.|^-|[^\w.*/:()-]`)
	// convertible matches what a spreadsheet takes for a number, a date or a truth value.
	convertible = regexp.MustCompile(`(?i)^([\d.()-]+(e-?\d+)?|true|false|(\d+-?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*-?\d+)$`)
)

// inert joins names into a cell that stays text. It writes the bytes in question as \DDD, which to DNS is the same name.
func inert(names ...string) string {
	escape := func(bytes string) (escaped string) {
		for _, b := range []byte(bytes) {
			escaped += fmt.Sprintf(`\%03d`, b)
		}
		return escaped
	}
	cells := make([]string, len(names))
	for i, name := range names {
		cells[i] = active.ReplaceAllStringFunc(name, func(match string) string {
			if len(match) == len(`\000`) && match[0] == '\\' {
				return match
			}
			return escape(strings.TrimPrefix(match[:len(match)-1], `\`) + match[len(match)-1:])
		})
		if _, notAnAddress := netip.ParseAddr(name); notAnAddress != nil && convertible.MatchString(cells[i]) {
			cells[i] = escape(cells[i][:1]) + cells[i][1:]
		}
	}
	return strings.Join(cells, " ")
}
