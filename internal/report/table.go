package report

import (
	"fmt"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// A Table is a part of a report as people see it, in any format.
type Table struct {
	Title   string
	Columns []Column
	Rows    [][]Cell
	// Note goes below it.
	Note string
	// Top is how many rows a short report shows. With none, it leaves the table out.
	Top int
}

// A Column is a heading, and what is under it.
type Column struct {
	Name string
	Kind ColumnKind
}

// A ColumnKind says how a column's cells are set.
type ColumnKind string

// The kinds.
const (
	Words   ColumnKind = "words"
	Numbers ColumnKind = "numbers"
	// Names may be shortened to fit. Targets are meant to be pasted into a command, so they are only as a last resort.
	Names   ColumnKind = "names"
	Targets ColumnKind = "targets"
)

// A Cell is some text, and the value by which it sorts if it is a number.
type Cell struct {
	Text  string
	Value float64
	// Bad asks for attention.
	Bad bool
	// One of these is set if the cell stands for such a thing, to which a live view can lead.
	Workload     workload.Ref
	Server, Name string
}

func workloadCell(ref workload.Ref) Cell { return Cell{Text: ref.String(), Workload: ref} }

func nameCell(name string) Cell { return Cell{Text: name, Name: name} }

func text(s string) Cell  { return Cell{Text: s} }
func count(n uint64) Cell { return Cell{Text: phrase.Number(n), Value: float64(n)} }

func (c Cell) badIf(bad bool) Cell {
	c.Bad = bad
	return c
}

func optional(value *float64, format func(float64) string) Cell {
	if value == nil {
		return Cell{Text: "-", Value: -1}
	}
	return Cell{Text: format(*value), Value: *value}
}

func seconds(value *float64) Cell { return optional(value, phrase.Seconds) }

func times(value *float64) Cell {
	return optional(value, func(v float64) string { return fmt.Sprintf("%.1f×", v) })
}

// Percent returns the cell of a share, which may be nil.
func Percent(share *float64) Cell {
	return optional(share, func(v float64) string { return fmt.Sprintf("%.1f%%", 100*v) })
}

// Rate returns the cell of so many a second.
func Rate(perSecond float64) Cell {
	if perSecond > 0 && perSecond < 10 {
		return Cell{Text: fmt.Sprintf("%.2f", perSecond), Value: perSecond}
	}
	return Cell{Text: phrase.Number(uint64(perSecond + 0.5)), Value: perSecond}
}

func (t *Table) add(cells ...Cell) { t.Rows = append(t.Rows, cells) }
