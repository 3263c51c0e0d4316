package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// A Netns is the path of a network namespace.
type Netns string

// NewNetns returns a namespace with loopback and nothing else, which is gone when the test ends.
func NewNetns(t testing.TB) Netns {
	t.Helper()
	Need(t, "ip")
	var file *os.File
	err := onSpareThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			file, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	})
	if err != nil {
		Unavailable(t, "needs root, to make a network namespace: "+err.Error())
	}
	t.Cleanup(func() { _ = file.Close() })
	ns := Netns(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd()))
	ns.IP(t, "link set lo up")
	return ns
}

// Enter calls f in the namespace. The sockets that it opens and the processes that it starts stay there.
func (ns Netns) Enter(f func() error) error {
	return onSpareThread(func() error {
		file, err := os.Open(string(ns))
		if err != nil {
			return err
		}
		defer file.Close()
		if err := unix.Setns(int(file.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return f()
	})
}

// Do is Enter for something that must succeed.
func (ns Netns) Do(t testing.TB, f func() error) {
	t.Helper()
	if err := ns.Enter(f); err != nil {
		t.Fatal(err)
	}
}

// Run runs a command in the namespace.
func (ns Netns) Run(t testing.TB, stdin string, command ...string) {
	t.Helper()
	ns.Do(t, func() error {
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		cmd.Stdin = strings.NewReader(stdin)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w: %s", command, err, out)
		}
		return nil
	})
}

// IP runs commands of ip(8) in the namespace.
func (ns Netns) IP(t testing.TB, commands ...string) {
	t.Helper()
	ns.Run(t, strings.Join(commands, "\n"), "ip", "-batch", "-")
}

// onSpareThread runs f on a thread that ends with it, so that it may change the thread for good.
func onSpareThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// The main thread never ends, and stands for the process. Holding it makes the next one another.
			defer runtime.UnlockOSThread()
			done <- onSpareThread(f)
			return
		}
		done <- f()
	}()
	return <-done
}
