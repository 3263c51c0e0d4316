package agent

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dnsprobe/dnsprobe/internal/collect/metrics"
	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
)

const (
	// connectTimeout is how long such an agent waits for the command that started it.
	connectTimeout = time.Minute
	// An ephemeral container can have no limit of its own, and its memory counts against the pod's. So such an agent
	// follows an eighth as many queries as an agent, collects garbage early, and ends before it passes ephemeralMemory.
	ephemeralQueries = 4096
	ephemeralMemory  = 32 << 20
)

// RunEphemeral is the agent of one pod, in an ephemeral container. It ends when the first connection to it does.
func RunEphemeral(ctx context.Context, directory *pods.Directory, packets pipeline.Source, listener net.Listener) error {
	debug.SetGCPercent(gcPercent)
	debug.SetMemoryLimit(ephemeralMemory * 3 / 4)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	a := New(Config{
		Directory: directory, MaxQueries: ephemeralQueries,
		MaxSeries: metrics.MinSeries, Names: metrics.NoNames, Log: slog.New(slog.DiscardHandler),
	})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return a.Capture(ctx, packets) })
	group.Go(func() error { return keepWithin(ctx, ephemeralMemory) })
	group.Go(func() error {
		return a.ServeSocket(ctx, &leasedListener{Listener: listener, waiting: time.AfterFunc(connectTimeout, stop), end: stop})
	})
	return group.Wait()
}

// keepWithin returns an error if the runtime comes to hold more than limit bytes before ctx ends.
func keepWithin(ctx context.Context, limit uint64) error {
	samples := []runtimemetrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for tick := time.Tick(100 * time.Millisecond); ; {
		if runtimemetrics.Read(samples); samples[0].Value.Uint64()-samples[1].Value.Uint64() > limit {
			return fmt.Errorf("ended at %d MiB, to spare the pod's memory; use the agents for this much traffic", limit>>20)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
	}
}

// A leasedListener calls end when its first connection is closed.
type leasedListener struct {
	net.Listener
	waiting *time.Timer
	end     func()
	first   sync.Once
}

func (l *leasedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.first.Do(func() {
			l.waiting.Stop()
			conn = lease{conn, l.end}
		})
	}
	return conn, err
}

type lease struct {
	net.Conn
	end func()
}

func (l lease) Close() error {
	defer l.end()
	return l.Conn.Close()
}
