package live

import (
	"fmt"
	"slices"
	"sync"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// A Status takes what a command would write to standard error. It is safe for concurrent use.
type Status struct {
	mu      sync.Mutex
	notices []string
	latest  Progress
}

// Progress is how much of some work is done, of a total that is zero if unknown.
type Progress struct {
	What, Unit  string
	Done, Total int64
}

func (p Progress) String() string {
	if p.What == "" {
		return ""
	}
	return phrase.Progress(p.What, p.Done, p.Total, p.Unit)
}

// Noticef keeps a line, among the latest few.
func (s *Status) Noticef(format string, args ...any) {
	const maxNotices = 8
	line := fmt.Sprintf(format, args...)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notices = append(slices.DeleteFunc(s.notices, func(known string) bool { return known == line }), line)
	s.notices = s.notices[max(0, len(s.notices)-maxNotices):]
}

// Notices returns those, oldest first.
func (s *Status) Notices() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.notices)
}

// Progress notes some.
func (s *Status) Progress(what string, done, total int64, unit string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest = Progress{what, unit, done, total}
}

// Clear forgets the progress.
func (s *Status) Clear() { s.Progress("", 0, 0, "") }

func (s *Status) progress() Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}
