package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/dnsprobe/dnsprobe/internal/agent"
	"github.com/dnsprobe/dnsprobe/internal/live"
	"github.com/dnsprobe/dnsprobe/internal/metrics"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

// guestPatience is how long a guest waits for the command that started it.
const guestPatience = time.Minute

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

	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	a := agent.New(agent.Config{
		Directory: workload.NewPodDirectory(&c.client, conf), MaxSeries: metrics.MinSeries, Names: metrics.NoNames, Log: slog.New(slog.DiscardHandler),
	})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return a.Capture(ctx, source) })
	group.Go(func() error {
		return a.ServeSocket(ctx, &leasedListener{Listener: listener, waiting: time.AfterFunc(guestPatience, stop), end: stop})
	})
	return group.Wait()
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
