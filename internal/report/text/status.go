package text

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// A Status writes notices, and on a terminal a line of progress. It is safe for concurrent use.
type Status struct {
	w        io.Writer
	terminal bool

	mu      sync.Mutex
	next    time.Time // when progress may be drawn
	showing bool
}

// NewStatus returns a status for w, which is standard error. Quick work shows no progress.
func NewStatus(w io.Writer) *Status {
	return &Status{w: w, terminal: IsTerminal(w), next: time.Now().Add(500 * time.Millisecond)}
}

// IsTerminal reports whether a stream is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Noticef writes one line.
func (s *Status) Noticef(format string, args ...any) {
	s.Clear()
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = fmt.Fprintln(s.w, Escape(strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "; ")))
}

// Progress shows how much of some work is done, of a total that is zero if unknown.
func (s *Status) Progress(what string, done, total int64, unit string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.terminal || time.Now().Before(s.next) {
		return
	}
	s.next, s.showing = time.Now().Add(100*time.Millisecond), true
	_, _ = io.WriteString(s.w, "\r\x1b[K"+phrase.Progress(what, done, total, unit))
}

// Clear removes the line of progress.
func (s *Status) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.showing {
		_, _ = io.WriteString(s.w, "\r\x1b[K")
	}
	s.showing = false
}
