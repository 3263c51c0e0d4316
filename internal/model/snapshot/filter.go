package snapshot

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// A Filter selects lookups. The zero value takes all.
type Filter struct {
	Failed, Wasteful bool          `json:",omitempty"`
	Slow             time.Duration `json:",omitempty"`
	Name             Glob          `json:",omitempty"`
	Container        string        `json:",omitempty"`
}

// IsZero reports whether it takes all.
func (f Filter) IsZero() bool { return f == Filter{} }

// Takes reports whether a lookup passes. One that is still waiting may yet fail or be slow, so only its name and container count.
func (f Filter) Takes(r Lookup, waiting bool) bool {
	l := r.Lookup
	named := f.Name == "" || slices.ContainsFunc(l.Spellings, f.Name.Matches) ||
		f.Name.Matches(l.ResolvedAs) || slices.ContainsFunc(l.Records.Aliases, f.Name.Matches)
	return named && (f.Container == "" || f.Container == r.Client.Container) && (waiting || (!f.Failed || Failed(l)) && (!f.Wasteful || l.Wasted > 0) && l.Duration >= f.Slow)
}

// A Glob is a pattern for names, as a shell has for files.
type Glob string

// Parse takes a pattern in any case, with or without a final dot.
func (g *Glob) Parse(pattern string) error {
	*g = Glob(strings.ToLower(cmp.Or(strings.TrimSuffix(pattern, "."), pattern)))
	if _, err := path.Match(string(*g), ""); err != nil {
		return fmt.Errorf("%q is no glob: check its brackets and backslashes", pattern)
	}
	return nil
}

// Matches reports whether a name does.
func (g *Glob) Matches(name string) bool {
	// A slash is an ordinary character in a name, but not to path.Match.
	unslash := func(s string) string { return strings.ReplaceAll(s, "/", "\x00") }
	matched, _ := path.Match(unslash(string(*g)), unslash(name)) // a bad pattern matches nothing
	return matched && name != ""
}
