package screen

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// A Terminal is a pseudo-terminal of 80 by 24 with a program in it, and an emulator that keeps its screen.
type Terminal struct {
	testing.TB
	master   *os.File
	emulator *vt.SafeEmulator
	// Wait returns when the program has ended.
	Wait func() error
}

// Start runs a command in one. Its context has to end with the test.
func Start(t testing.TB, cmd *exec.Cmd) Terminal {
	cmd.Env = append(cmd.Environ(), "TERM=xterm-256color")
	term := Terminal{t, kit.Must(pty.StartWithSize(cmd, &pty.Winsize{Cols: 80, Rows: 24})), vt.NewSafeEmulator(80, 24), sync.OnceValue(cmd.Wait)}
	t.Cleanup(func() { _, _ = term.Wait(), term.master.Close() })
	go io.Copy(term.emulator, term.master) //nolint:errcheck // it ends with the program
	go io.Copy(term.master, term.emulator) //nolint:errcheck // the answers to its queries
	return term
}

// Screen returns the text that is shown.
func (t Terminal) Screen() string { return ansi.Strip(t.emulator.Render()) }

// Restored reports whether the shell's own screen is shown.
func (t Terminal) Restored() bool { return !t.emulator.IsAltScreen() }

// Press types some keys.
func (t Terminal) Press(keys string) { kit.Must(t.master.WriteString(keys)) }

// Resize changes the window.
func (t Terminal) Resize(columns, rows uint16) {
	t.emulator.Resize(int(columns), int(rows))
	kit.Must(0, pty.Setsize(t.master, &pty.Winsize{Cols: columns, Rows: rows}))
}

// Await returns the screen once it matches some regular expressions.
func (t Terminal) Await(patterns ...string) (shown string) {
	t.Helper()
	kit.Eventually(t, patience, func() error {
		shown = t.Screen()
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(shown) {
				return fmt.Errorf("no %q on the screen:\n%s", pattern, shown)
			}
		}
		return nil
	})
	if *screenshots != "" {
		t.Log("\n" + shown)
	}
	return shown
}
