// Package testkit holds what the tests of several packages share: checks,
// synthetic packets, scrapes and throwaway network namespaces.
package testkit

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/report"
)

// Equal ends the test unless the values are equal. Empty and nil lists are.
func Equal[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateErrors(),
		cmpopts.EquateComparable(netip.Addr{}, netip.AddrPort{}), cmpopts.IgnoreUnexported(report.Wait{}, report.Comparison{}))
	if diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// Must returns a value, and panics if it came with an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Eventually repeats check until it returns no error.
func Eventually(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(limit); ; time.Sleep(100 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still after %v: %v", limit, err)
		}
	}
}

// Serious returns the active findings above info.
func Serious(findings []finding.Finding) (serious []finding.Finding) {
	for _, f := range findings {
		if f.Active && f.Severity != finding.Info {
			serious = append(serious, f)
		}
	}
	return serious
}

// Unavailable skips a test that the machine cannot run, or fails it if
// DNSPROBE_TEST_ALL is set, as it is where everything has been installed.
func Unavailable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("DNSPROBE_TEST_ALL") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Need requires some programs.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Unavailable(t, "needs "+program+"; see make tools")
		}
	}
}

// A Buffer is a [bytes.Buffer] that one goroutine may read while another writes.
type Buffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// A Dashboard is the part of Grafana's JSON that tests look at.
type Dashboard struct {
	UID        string
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
	Panels []struct {
		Title, Description string
		GridPos            struct{ X, Y, W, H int }
		FieldConfig        struct {
			Defaults  struct{ Unit string }
			Overrides json.RawMessage
		}
		Transformations json.RawMessage
		Targets         []struct{ Expr string }
	}
}

// Dashboards reads the three dashboards in a folder.
func Dashboards(t testing.TB, dir string) []Dashboard {
	t.Helper()
	paths := Must(filepath.Glob(filepath.Join(dir, "*.json")))
	Equal(t, "dashboards", 3, len(paths))
	boards := make([]Dashboard, len(paths))
	for i, path := range paths {
		Equal(t, "error", nil, json.Unmarshal(Must(os.ReadFile(path)), &boards[i]))
	}
	return boards
}

// Bubble is [synctest.Test] on one CPU. In Go 1.26, the race detector can crash when two CPUs fire a bubble's timers at once.
func Bubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, test)
}
