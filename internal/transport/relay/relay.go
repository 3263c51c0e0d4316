// Package relay connects standard input and output to an agent's socket, so that pods/exec can reach that.
//
// It must import only the standard library; see init.
package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

const (
	// Socket is where the manifests have the agent listen.
	Socket = "/run/dnsprobe/agent.sock"
	// Silence is how long a client may say nothing before it is given up.
	Silence = 30 * time.Second
)

// A dozen relays can run within the agent's memory limit. Each takes 5 MiB by the time that Kubernetes's
// libraries are initialised, and a third of that here: packages are initialised in the order of their paths,
// as soon as their imports have been. So plain `dnsprobe relay` does not wait for main.
func init() {
	if len(os.Args) != 2 || os.Args[1] != "relay" {
		return
	}
	if err := Run(context.Background(), Socket, os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "dnsprobe:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Run connects a client's streams to the agent's socket. It returns when
// either end closes or the client falls silent, so that none is left behind.
func Run(ctx context.Context, socket string, in io.Reader, out io.Writer) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return fmt.Errorf("the agent is not listening (it needs --socket): %w", err)
	}
	defer conn.Close()

	// The copies may be stuck in a read or write that nothing can interrupt.
	// The process exits after this, which ends them.
	done, watchdog := make(chan error, 2), time.NewTimer(Silence)
	go func() {
		_, err := io.Copy(out, conn)
		done <- err
	}()
	go func() {
		// A failed write means that the agent has closed, and its last words are still to be copied.
		if _, err := io.Copy(conn, heartbeat{in, watchdog}); err == nil {
			done <- nil
		}
	}()
	select {
	case err := <-done:
		return err
	case <-watchdog.C:
		return errors.New("the client has fallen silent")
	case <-ctx.Done():
		return nil
	}
}

// A heartbeat resets a timer whenever something is read.
type heartbeat struct {
	r     io.Reader
	timer *time.Timer
}

func (h heartbeat) Read(p []byte) (int, error) {
	n, err := h.r.Read(p)
	h.timer.Reset(Silence)
	return n, err
}
