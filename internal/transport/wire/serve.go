package wire

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"
)

// Listen listens on a Unix socket that only this user can use. It
// replaces one that an earlier process left when it was killed.
func Listen(ctx context.Context, path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := new(net.Dialer).DialContext(ctx, "unix", path); err == nil {
			return nil, errors.Join(fmt.Errorf("another process is listening on %s", path), conn.Close())
		}
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// A Handler answers a request, which has been confined to its tenant.
type Handler func(context.Context, *Request, Sender) error

// Serve answers the requests that come to a listener, until ctx ends.
func Serve(ctx context.Context, listener net.Listener, answer Handler) error {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil {
			return err
		}
		sessions.Go(func() { ServeConn(ctx, conn, answer) })
	}
}

// A Sender writes one event.
type Sender func(Event) error

// ServeConn answers one request, and closes the connection.
func ServeConn(ctx context.Context, conn net.Conn, answer Handler) {
	var listening sync.WaitGroup
	defer listening.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	_ = conn.SetReadDeadline(time.Now().Add(Silence))
	request, err := ReadRequest(conn)
	listening.Go(func() {
		defer cancel()
		awaitSilence(conn)
	})
	if err == nil {
		err = request.Confine()
	}
	if err == nil {
		err = answer(ctx, request, func(event Event) error { return Write(conn, event) })
	}
	if err != nil {
		_ = Write(conn, Event{Error: err.Error()}) // if the client is still there
	}
}

// awaitSilence returns when the client closes the connection or stops keeping it alive.
func awaitSilence(conn net.Conn) {
	for buffer := make([]byte, 512); conn.SetReadDeadline(time.Now().Add(Silence)) == nil; {
		if _, err := conn.Read(buffer); err != nil {
			return
		}
	}
}
