// Package text writes reports and traces as text for people. A report fits
// 100 columns. Colour is used only on a terminal, and not if NO_COLOR is set.
package text

import (
	"bufio"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/lipgloss"
	"github.com/muesli/termenv"
)

// usualWidth is that of a report.
const usualWidth = 100

// A Printer writes to one stream, through a buffer. Errors show at [Printer.Flush].
type Printer struct {
	out                        *bufio.Writer
	width                      int
	plain                      style
	bold, dim, bad, warn, good style
}

// A style decorates text that is safe already.
type style func(string) string

// New returns a printer for w.
func New(w io.Writer) *Printer {
	renderer := lipgloss.NewRenderer(w)
	from := func(s lipgloss.Style) style {
		if renderer.ColorProfile() == termenv.Ascii {
			return func(text string) string { return text }
		}
		return func(text string) string { return s.Render(text) }
	}
	base := renderer.NewStyle()
	return &Printer{
		out: bufio.NewWriter(w), width: usualWidth, plain: func(text string) string { return text },
		bold: from(base.Bold(true)), dim: from(base.Faint(true)),
		bad: from(base.Foreground(lipgloss.Color("1"))), good: from(base.Foreground(lipgloss.Color("2"))),
		warn: from(base.Foreground(lipgloss.Color("3"))),
	}
}

// Flush writes what is buffered, and returns the first error so far.
func (p *Printer) Flush() error { return p.out.Flush() }

func (p *Printer) line(parts ...string) {
	_, _ = p.out.WriteString(strings.TrimRight(strings.Join(parts, ""), " ") + "\n")
}

// paragraph wraps text after a lead, and indents the following lines to match.
func (p *Printer) paragraph(lead, text string, s style) {
	indent := lipgloss.Width(lead)
	var line []rune
	flush := func() {
		p.line(lead, s(string(line)))
		lead, line = strings.Repeat(" ", indent), nil
	}
	// Names are broken only if they are longer than a line, so that they can be copied.
	for field := range strings.FieldsSeq(Escape(text)) {
		word := []rune(field)
		if len(line) > 0 && indent+len(line)+1+len(word) > p.width {
			flush()
		}
		for room := p.width - indent; len(word) > room; word = word[room:] {
			line = word[:room]
			flush()
		}
		if len(line) > 0 {
			line = append(line, ' ')
		}
		line = append(line, word...)
	}
	flush()
}

// Escape makes text safe for a terminal: control and formatting characters, and invalid UTF-8, are spelled out.
func Escape(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return text
	}
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}
