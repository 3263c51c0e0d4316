package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

var (
	errHungUp = errors.New("the agent hung up")
	errSilent = errors.New("the agent did not answer in time")
)

// converse sends a request, and hands each event to receive until that returns
// false. It gives up on an agent that says nothing for patience.
func converse(ctx context.Context, dial Dialer, agent Agent, request wire.Request, patience time.Duration, receive func(*wire.Event) bool) error {
	if !agent.Ready {
		return agent.notReady()
	}
	var writing sync.WaitGroup
	defer writing.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(patience, func() { cancel(errSilent) })
	defer watchdog.Stop()

	stream, err := dial(ctx, agent)
	if err != nil {
		return explainEnd(ctx, err)
	}
	context.AfterFunc(ctx, func() { _ = stream.Close() })
	if request.Version = wire.Version; !request.Now.IsZero() {
		request.Now = time.Now() // dialling took a while
	}
	writing.Go(func() { speak(ctx, stream, request) })

	for events := wire.NewReader(stream); ; watchdog.Reset(patience) {
		event, err := events.Next()
		if err != nil {
			return explainEnd(ctx, err)
		}
		// The time that a slow reader takes is not the agent's.
		if watchdog.Stop(); !receive(event) {
			return nil
		}
	}
}

// speak sends the request and then keeps the stream alive. A failure shows on the reading side.
func speak(ctx context.Context, w io.Writer, request wire.Request) {
	ticker := time.NewTicker(wire.KeepAlive)
	defer ticker.Stop()
	for err := json.NewEncoder(w).Encode(request); err == nil; _, err = io.WriteString(w, "\n") {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func explainEnd(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errHungUp
	}
	return err
}

// fatal reports whether an error would come again from any agent, at any time.
func fatal(err error) bool {
	var denied *PermissionError
	var refused *refusedError
	return errors.As(err, &denied) || errors.As(err, &refused)
}

// windowed returns a request for the time between some bounds, as of now. If those
// count back from the present, they are meant on each agent's own clock.
func windowed(bounds *snapshot.Bounds, now time.Time) (request wire.Request, err error) {
	if request.Window, err = bounds.Window(now); bounds.OnlyDurations() {
		request.Now = now
	}
	return request, err
}
