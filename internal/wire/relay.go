package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// Relay connects a client's streams to the agent's socket. It returns when
// either end closes or the client falls silent, so that none is left behind.
func Relay(ctx context.Context, socket string, in io.Reader, out io.Writer) error {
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
