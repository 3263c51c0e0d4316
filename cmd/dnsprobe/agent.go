package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/dnsprobe/dnsprobe/internal/collect/agent"
	"github.com/dnsprobe/dnsprobe/internal/collect/identity"
	"github.com/dnsprobe/dnsprobe/internal/collect/metrics"
	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/scrapetoken"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/transport/push"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

type agentCommand struct {
	streams
	inputFlags
	listen, socket, kubeconfig string
	probeListen                string
	tokenFile, tokenSecret     string
	hub, hubTokenFile          string
	cgroups                    string
	tenants                    bool
	config                     agent.Config
}

func newAgentCommand(s streams) *cobra.Command {
	c := &agentCommand{streams: s, config: agent.Config{Names: metrics.Authenticated}}
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Capture on this node, and serve /metrics, /healthz and /readyz",
		Long: `Capture DNS on every interface of this Linux host, and serve metrics about its lookups.

The agent only listens. It needs CAP_NET_RAW. In a pod, it also watches its node's pods.`,
		Example: `  sudo dnsprobe agent                                  # any Linux host
  sudo dnsprobe agent --port 53 --port 5353            # cluster DNS whose pods listen on 5353
  dnsprobe agent -r dns.pcap --listen 127.0.0.1:19053  # the metrics of a capture`,
		Args: cobra.ArbitraryArgs,
		RunE: c.run,
	}
	c.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&c.listen, "listen", ":19053", "the `ADDR` of the HTTP server")
	flags.StringVar(&c.socket, "socket", "", "serve trace and report on a Unix socket at this `PATH`")
	flags.StringVar(&c.config.Node, "node", "", "this node's `NAME` (default $NODE_NAME, or else the host name)")
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "watch pods with this kubeconfig `FILE`, when not in a pod")
	flags.IntVar(&c.config.MaxSeries, "max-series", metrics.DefaultSeries, "the most series that /metrics may have")
	flags.Var(&c.config.Names, "metric-names", "how much of a DNS name may appear in metrics and in logged lookups")
	flags.Var(&c.config.Private, "private-namespace", "keep the names that this `NAMESPACE` looks up out of metrics and logs; repeat it for several")
	flags.StringVar(&c.tokenFile, "scrape-token-file", "", "a `FILE` with the bearer token by which a scrape authenticates")
	flags.StringVar(&c.tokenSecret, "scrape-token-secret", "", "while that file is empty, put a random token into the Secret behind it, given as `NAMESPACE/NAME`")
	flags.StringVar(&c.config.WebConfig, "web.config.file", "", "a `FILE` that sets TLS and authentication, as for Prometheus's exporters")
	flags.StringVar(&c.probeListen, "probe-listen", "", "also serve /healthz and /readyz, without those, at this `ADDR`")
	flags.StringVar(&c.hub, "hub", "", "push to the hub that publishes its address in this ConfigMap, given as `NAMESPACE/NAME`")
	flags.StringVar(&c.hubTokenFile, "hub-token-file", "", "a `FILE` with a projected token for the audience "+push.Name)
	flags.StringVar(&c.cgroups, "identity", "", "label each query with its container and process, by a BPF program on the pods under this cgroup `FOLDER`")
	flags.BoolVar(&c.tenants, "tenants", false, "serve the gateway's tenants, and so attribute no lookup that is in doubt")
	flags.Var(&c.config.LogLookups, "log-lookups", "write such lookups to standard output, as trace -o json does")
	return cmd
}

func (c *agentCommand) run(cmd *cobra.Command, args []string) error {
	if err := atMost(0)(cmd, c.takeCaptures(args)); err != nil {
		return err
	}
	if c.config.MaxSeries < metrics.MinSeries {
		return usageError(cmd, fmt.Errorf("--max-series must be at least %d", metrics.MinSeries))
	}
	if err := web.Validate(c.config.WebConfig); err != nil {
		return fmt.Errorf("--web.config.file: %w", err)
	}
	if err := c.checkToken(cmd); err != nil {
		return err
	}
	if namespace, name, _ := strings.Cut(c.hub, "/"); c.hub != "" && (namespace == "" || name == "" || c.hubTokenFile == "" || c.recorded()) {
		return usageError(cmd, errors.New("--hub takes NAMESPACE/NAME, and goes with --hub-token-file and without -r"))
	}
	if c.cgroups != "" && c.recorded() {
		return usageError(cmd, errors.New("--identity is for live capture; leave out -r"))
	}
	// Go ends a program that writes to a closed standard output, but the metrics must outlive the log's reader.
	signal.Ignore(syscall.SIGPIPE)
	in, err := c.load(cmd, c.streams)
	if err != nil {
		return err
	}
	hostname, _ := os.Hostname()
	c.config.Node = strings.ToValidUTF8(cmp.Or(c.config.Node, os.Getenv("NODE_NAME"), strings.ToLower(hostname), "unknown"), "?")
	c.config.Version, c.config.Commit = buildVersion()
	c.config.Log, c.config.LookupLog = slog.New(slog.NewTextHandler(c.err, nil)), c.out
	if c.recorded() {
		return c.replay(cmd.Context(), in)
	}
	return c.capture(cmd.Context(), in)
}

func (c *agentCommand) checkToken(cmd *cobra.Command) error {
	namespace, name, _ := strings.Cut(c.tokenSecret, "/")
	if c.tokenSecret != "" && (namespace == "" || name == "" || c.tokenFile == "") {
		return usageError(cmd, errors.New("--scrape-token-secret takes NAMESPACE/NAME, and goes with --scrape-token-file"))
	}
	if c.tokenFile == "" {
		return nil
	}
	c.config.Token = &scrapetoken.Token{File: c.tokenFile}
	switch token, err := c.config.Token.Read(); {
	case c.tokenSecret != "":
	case err != nil:
		return fmt.Errorf("--scrape-token-file: %w", err)
	case len(token) == 0:
		return fmt.Errorf("--scrape-token-file: %s is empty; put a long random word in it", c.tokenFile)
	}
	return nil
}

func (c *agentCommand) replay(ctx context.Context, in input) error {
	c.config.Directory = in.directory(pods.NewDirectory)
	a := agent.New(c.config)
	return c.serve(ctx, a, func(ctx context.Context, started func()) error {
		nodes, err := a.Replay(ctx, source.Files{Paths: c.paths, Stdin: c.in, Ports: in.ports})
		if errors.Is(ctx.Err(), context.Canceled) {
			return nil // told to stop
		}
		if err = cmp.Or(err, source.Review(nodes, c.status.Noticef)); err == nil {
			started()
		}
		return err
	})
}

func (c *agentCommand) capture(ctx context.Context, in input) error {
	agent.TuneGC()
	packets, err := source.Listen(in.ports)
	if err != nil {
		return err
	}
	defer packets.Close()

	newDirectory := pods.NewDirectory
	if c.tenants {
		newDirectory = pods.NewStrictDirectory
	}
	c.config.Directory = newDirectory(in.ownDefaults())
	messages, detach := c.label(packets, in.ports)
	defer detach()
	config, err := c.credentials()
	if err != nil {
		return err
	}
	var core *kube.Client
	if config != nil {
		if core, err = kube.NewClient(config); err == nil {
			c.config.Watch, err = pods.NewWatch(c.config.Directory, config, c.config.Node, c.config.Log)
		}
		if err != nil {
			return fmt.Errorf("cannot use the Kubernetes credentials: %w", err)
		}
	}
	if c.hub != "" {
		c.config.Pusher = push.NewPusher(c.hubTokenFile, time.Now, c.config.Log)
	}
	a := agent.New(c.config)
	serve := func(ctx context.Context) error {
		return c.serve(ctx, a, func(ctx context.Context, started func()) error {
			var providing sync.WaitGroup
			defer providing.Wait()
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			if c.tokenSecret != "" && core != nil {
				providing.Go(func() { c.config.Token.Provide(ctx, core, namespaced(c.tokenSecret), c.config.Log) })
			}
			started()
			return a.Capture(ctx, messages)
		})
	}
	if c.hub == "" {
		return serve(ctx)
	}
	if core == nil {
		c.config.Log.Warn("no Kubernetes credentials, so the hub's address cannot be read and it gets nothing from this node")
	} else {
		go c.config.Pusher.Discover(context.WithoutCancel(ctx), core, namespaced(c.hub)) // the hub may move while this agent leaves
	}
	return c.push(ctx, a, serve)
}

// label returns the packets with their labels, if those are wanted and can be had.
func (c *agentCommand) label(packets pipeline.Source, ports []uint16) (_ pipeline.Source, detach func()) {
	if c.cgroups == "" {
		return packets, func() {}
	}
	labelled, err := identity.Attach(packets, identity.Config{Cgroups: c.cgroups, Ports: ports, Log: c.config.Log})
	if dropped := identity.DropCapabilities(); dropped != nil {
		c.config.Log.Warn("cannot drop the capabilities that loading took", "error", dropped)
	}
	if err != nil {
		c.config.Log.Error("going on without containers and processes", "error", err)
		c.config.Labels.Failure = err.Error()
		return packets, func() {}
	}
	c.config.Labels.On = true
	c.config.Directory.ExpectLabels()
	return labelled, func() { _ = labelled.Close() }
}

// push lets the pusher say when serving ends, which is as soon after ctx as the hub can take the last delta.
func (c *agentCommand) push(ctx context.Context, a *agent.Agent, serve func(context.Context) error) (err error) {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	ctx, leave := context.WithCancel(ctx)
	var served sync.WaitGroup
	served.Go(func() {
		defer leave()
		err = serve(serving)
	})
	c.config.Pusher.Run(ctx, a.Delta, func() {
		stop()
		served.Wait()
	})
	return err
}

func namespaced(flag string) types.NamespacedName {
	namespace, name, _ := strings.Cut(flag, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// credentials returns nil where there is no Kubernetes.
func (c *agentCommand) credentials() (*rest.Config, error) {
	config, err := rest.InClusterConfig()
	switch {
	case c.kubeconfig != "":
		if config, err = clientcmd.BuildConfigFromFlags("", c.kubeconfig); err != nil {
			return nil, fmt.Errorf("cannot use --kubeconfig (%w); check the file", err)
		}
	case errors.Is(err, rest.ErrNotInCluster):
		return nil, nil
	case err != nil:
		c.config.Log.Warn("no service account token, so pods count as (unknown)", "error", err)
		return nil, nil
	}
	return config, nil
}

// serve runs the agent's servers beside its work, until ctx ends or one of them fails.
func (c *agentCommand) serve(ctx context.Context, a *agent.Agent, work func(ctx context.Context, started func()) error) error {
	listener, err := listenTCP(ctx, "--listen", c.listen)
	if err != nil {
		return err
	}
	defer listener.Close()

	group, ctx := errgroup.WithContext(ctx)
	if c.probeListen != "" {
		probes, err := listenTCP(ctx, "--probe-listen", c.probeListen)
		if err != nil {
			return err
		}
		group.Go(func() error { return a.Exporter().ServeProbes(ctx, probes) })
	}
	if c.socket != "" {
		socket, err := wire.Listen(ctx, c.socket)
		if err != nil {
			return fmt.Errorf("%w; give --socket a free path in a writable directory", err)
		}
		group.Go(func() error { return a.ServeSocket(ctx, socket) })
	}
	group.Go(func() error { return a.Exporter().ServeMetrics(ctx, listener) })
	if watch := c.config.Watch; watch != nil {
		group.Go(func() error { watch.Run(ctx); return nil })
	}
	group.Go(func() error {
		return work(ctx, func() {
			c.config.Log.Info("started", "version", c.config.Version, "node", c.config.Node, "listen", listener.Addr().String())
		})
	})
	if err := group.Wait(); err != nil {
		return err
	}
	c.config.Log.Info("stopped")
	return nil
}

func listenTCP(ctx context.Context, flag, address string) (net.Listener, error) {
	// A variable that was not set leaves no port, and Go would choose one, on every address.
	if _, port, _ := net.SplitHostPort(address); port == "" {
		return nil, fmt.Errorf("%s %q has no port; give one, like 127.0.0.1:19053", flag, address)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is already in use; stop what listens there, or choose another port with %s", address, flag)
	} else if err != nil {
		return nil, fmt.Errorf("%w; give %s an address of this host, like :19053", err, flag)
	}
	return listener, nil
}
