package text

import (
	"strings"
	"unicode/utf8"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// A table is rows under a header, with columns as wide as they need to be.
type table struct {
	// layout has a letter for each column: l for left, r for right, s for left and shortened
	// in the middle if the table would be too wide, and t for a target, which is shortened only after those.
	layout string
	indent int
	rows   [][]cell
}

type cell struct {
	text  string
	style style
}

// add appends a row in one style, and returns it so that single cells can be restyled.
func (t *table) add(s style, texts ...string) []cell {
	row := make([]cell, len(texts))
	for i, text := range texts {
		row[i] = cell{Escape(text), s}
	}
	t.rows = append(t.rows, row)
	return row
}

func (p *Printer) table(t *table) {
	const gap, narrowest = 2, 10
	widths, total := make([]int, len(t.layout)), t.indent+gap*(len(t.layout)-1)
	for i := range widths {
		for _, row := range t.rows {
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i].text))
		}
		total += widths[i]
	}
	for _, kind := range []byte{'s', 't'} {
		for ; total > p.width; total-- {
			widest := -1
			for i, w := range widths {
				if t.layout[i] == kind && w > narrowest && (widest < 0 || w > widths[widest]) {
					widest = i
				}
			}
			if widest < 0 {
				break
			}
			widths[widest]--
		}
	}

	for _, row := range t.rows {
		parts := []string{strings.Repeat(" ", t.indent)}
		for i, c := range row {
			text := phrase.Shorten(c.text, widths[i])
			padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(text))
			if text != "" {
				text = c.style(text)
			}
			if t.layout[i] == 'r' {
				text, padding = padding, text
			}
			parts = append(parts, text, padding, strings.Repeat(" ", gap))
		}
		p.line(parts...)
	}
}
