package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/dnsprobe/dnsprobe/internal/agent"
	"github.com/dnsprobe/dnsprobe/internal/live"
	"github.com/dnsprobe/dnsprobe/internal/metrics"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

const (
	// guestPatience is how long a guest waits for the command that started it.
	guestPatience = time.Minute
	// An ephemeral container can have no limit of its own, and its memory counts against the pod's. So a guest
	// follows an eighth as many queries as an agent, collects garbage early, and ends before it passes guestMemory.
	guestQueries = 4096
	guestMemory  = 32 << 20
)

type guestCommand struct {
	streams
	inputFlags
	socket string
	client workload.Client
}

// newGuestCommand returns what trace --ephemeral runs in a pod.
func newGuestCommand(s streams) *cobra.Command {
	c := &guestCommand{streams: s}
	cmd := &cobra.Command{
		Use:     "guest",
		Short:   "Serve one pod's lookups from inside it, until the first connection ends",
		Example: "  dnsprobe guest --socket /dev/shm/dnsprobe.sock --namespace shop --pod web-1 --kind Pod --workload web-1",
		Hidden:  true,
		Args:    atMost(0),
		RunE:    c.run,
	}
	flags := cmd.Flags()
	flags.UintSliceVar(&c.ports, "port", []uint{53}, "DNS port `N`")
	flags.StringVar(&c.socket, "socket", "", "where to listen")
	flags.StringVar(&c.client.Workload.Namespace, "namespace", "", "the pod's namespace")
	flags.StringVar(&c.client.Pod, "pod", "", "its name")
	flags.StringVar(&c.client.Workload.Kind, "kind", "", "its workload's kind")
	flags.StringVar(&c.client.Workload.Name, "workload", "", "its workload's name")
	return cmd
}

func (c *guestCommand) run(cmd *cobra.Command, _ []string) error {
	in, err := c.load(cmd, c.streams)
	if err != nil {
		return err
	}
	conf, err := readFile(resolvConfPath, workload.ReadResolvConf)
	if err != nil {
		return err
	}
	source, err := live.Listen(in.ports)
	if err != nil {
		return err
	}
	defer source.Close()
	listener, err := agent.ListenSocket(cmd.Context(), c.socket)
	if err != nil {
		return fmt.Errorf("%w; the pod needs a /dev/shm that can be written", err)
	}

	debug.SetGCPercent(gcPercent)
	debug.SetMemoryLimit(guestMemory * 3 / 4)
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	a := agent.New(agent.Config{
		Directory: workload.NewPodDirectory(&c.client, conf), MaxQueries: guestQueries,
		MaxSeries: metrics.MinSeries, Names: metrics.NoNames, Log: slog.New(slog.DiscardHandler),
	})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return a.Capture(ctx, source) })
	group.Go(func() error { return keepWithin(ctx, guestMemory) })
	group.Go(func() error {
		return a.ServeSocket(ctx, &leasedListener{Listener: listener, waiting: time.AfterFunc(guestPatience, stop), end: stop})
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
