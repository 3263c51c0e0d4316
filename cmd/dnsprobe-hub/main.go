// Command dnsprobe-hub keeps the agents' history, and diagnoses the cluster at all times.
// It is a binary of its own so that SQLite stays out of the agent's memory.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/exporter-toolkit/web"
	"github.com/spf13/pflag"
	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/resource"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/dnsprobe/dnsprobe/internal/collect/exporter"
	"github.com/dnsprobe/dnsprobe/internal/collect/metrics"
	"github.com/dnsprobe/dnsprobe/internal/collect/scrapetoken"
	"github.com/dnsprobe/dnsprobe/internal/hub"
	"github.com/dnsprobe/dnsprobe/internal/hub/cluster"
	"github.com/dnsprobe/dnsprobe/internal/hub/history"
	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/transport/push"
	"github.com/dnsprobe/dnsprobe/internal/transport/relay"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// Set with -ldflags by the Makefile.
var version, commit string

// The ports, on the pod's address.
const metricsPort, probePort, pushPort = 19053, 19054, 19055

// These are where the manifests mount the volume and the Secret.
const dataDir, tokenFile = "/var/lib/dnsprobe", "/etc/dnsprobe/scrape/token"

type options struct {
	hub.Config
	webConfig string
}

func main() {
	log := slog.New(slog.NewJSONHandler(os.Stdout, nil))
	klog.SetSlogLogger(log)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	o, err := parse(os.Args[1:], log)
	if err == nil {
		err = run(ctx, o)
	}
	if stop(); err != nil {
		log.Error("cannot serve", "error", err)
		os.Exit(1)
	}
}

func parse(args []string, log *slog.Logger) (o options, err error) {
	o.Dir, o.Log, o.Now, o.Alarms.Log, o.Alarms.Names = dataDir, log, time.Now, log, metrics.Authenticated
	flags := pflag.NewFlagSet("dnsprobe-hub", pflag.ExitOnError)
	retention := flags.String("retention", "14d", "how long history is kept")
	size := flags.String("volume-size", "5Gi", "the room for its files, of which history takes four fifths at most")
	flags.Var(&o.Alarms.Names, "metric-names", "how much of a DNS name may appear in metrics, the log and Events")
	flags.Var(&o.Alarms.Private, "private-namespace", "keep the names that this `NAMESPACE` looks up out of those; repeat it for several")
	flags.StringVar(&o.webConfig, "web.config.file", "", "a `FILE` that sets TLS and authentication, as for Prometheus's exporters")
	_ = flags.Parse(args) // it exits on an error
	if o.Limits.Retention, err = snapshot.ParseDuration(*retention); err != nil || o.Limits.Retention < time.Hour {
		return o, errors.New("--retention takes an hour or more, like 36h or 14d")
	}
	room, err := resource.ParseQuantity(*size)
	if err != nil || room.Value() < 16<<20 {
		return o, errors.New("--volume-size takes 16Mi or more, like 5Gi")
	}
	o.Limits.Bytes = history.RoomOn(room.Value())
	return o, web.Validate(o.webConfig)
}

func run(ctx context.Context, o options) error {
	namespace := os.Getenv("POD_NAMESPACE")
	address, err := netip.ParseAddr(os.Getenv("POD_IP"))
	if err != nil || namespace == "" {
		return errors.New("POD_IP and POD_NAMESPACE are not set; use this release's manifests")
	}
	// The collector has to work harder before the container's limit is near.
	if limit, err := strconv.ParseInt(os.Getenv("MEMORY_LIMIT"), 10, 64); err == nil && os.Getenv("GOMEMLIMIT") == "" {
		const outsideGo = 100 << 20 // the program itself, and SQLite
		debug.SetMemoryLimit(max(limit/2, limit-max(outsideGo, limit/10)))
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	config.QPS, config.Burst = 200, 400 // after a restart, each agent's token is reviewed
	names, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	config.ContentType = apiruntime.ContentTypeProtobuf
	client, err := kube.NewClient(config)
	if err != nil {
		return err
	}

	listeners := map[int]net.Listener{}
	for _, port := range []int{metricsPort, probePort, pushPort} {
		if listeners[port], err = new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint(":", port)); err != nil {
			return err
		}
	}
	socket, err := wire.Listen(ctx, relay.Socket)
	if err != nil {
		return err
	}

	events := cluster.NewEvents(client, names, o.Log)
	o.Alarms.Announce = events.Announce
	h := hub.Open(o.Config)
	receiver := push.NewReceiver(h, cluster.NewTokens(client.Core, namespace, "dnsprobe").Node, o.Log)
	server := &exporter.Server{
		Authenticated: h.Collector(true, receiver.Refused), Anonymous: h.Collector(false, receiver.Refused), Ready: h.Ready,
		Token: &scrapetoken.Token{File: tokenFile}, WebConfig: o.webConfig, Log: o.Log,
		Build: prometheus.GaugeOpts{
			Name: "dnsprobe_hub_build_info", Help: "1, with the hub's version in its labels.",
			ConstLabels: prometheus.Labels{"version": version, "commit": commit, "goversion": runtime.Version()},
		},
	}

	group, ctx := errgroup.WithContext(ctx)
	for _, task := range []func(){
		func() { h.Run(ctx) },
		func() { cluster.Watch(ctx, client, h) },
		func() { events.Run(ctx) },
		func() {
			server.Token.Provide(ctx, client, types.NamespacedName{Namespace: namespace, Name: "dnsprobe-scrape-token"}, o.Log)
		},
	} {
		group.Go(func() error { task(); return nil })
	}
	group.Go(func() error { return server.ServeMetrics(ctx, listeners[metricsPort]) })
	group.Go(func() error { return server.ServeProbes(ctx, listeners[probePort]) })
	group.Go(func() error { return wire.Serve(ctx, netutil.LimitListener(socket, 32), h.Answer) })
	group.Go(func() error {
		pair, err := cluster.Certificate(ctx, client, namespace, o.Log)
		if err != nil {
			return nil //nolint:nilerr // it fails only when ctx ends
		}
		go cluster.Publish(ctx, client, namespace, netip.AddrPortFrom(address, pushPort), pair, o.Log)
		return receiver.Serve(ctx, listeners[pushPort], pair)
	})
	o.Log.Info("started", "version", version)
	if err := group.Wait(); err != nil {
		return errors.Join(err, h.Close())
	}
	if err := h.Close(); err != nil {
		o.Log.Error("what had come since the last checkpoint is left to the agents", "error", err)
	}
	return nil
}
