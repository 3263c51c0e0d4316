package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"

	"github.com/dnsprobe/dnsprobe/internal/cluster"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/recording"
	"github.com/dnsprobe/dnsprobe/internal/render"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

// A query is what trace and report have in common: a target, in files or on a cluster.
type query struct {
	streams
	inputFlags
	kube           *genericclioptions.ConfigFlags
	allNamespaces  bool
	selector       string
	agentNamespace string
	output         string
	duration       time.Duration
	bounds         record.Bounds

	// These are set by prepare. client is nil with -r.
	input  input
	target workload.Target
	client *cluster.Client
}

func (q *query) register(cmd *cobra.Command) {
	q.inputFlags.register(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&q.output, "output", "o", "text", "`text|json`")
	flags.BoolVarP(&q.allNamespaces, "all-namespaces", "A", false, "look in all namespaces")
	flags.StringVarP(&q.selector, "selector", "l", "", "select pods by label, like app=web")
	flags.StringVar(&q.agentNamespace, "agent-namespace", "", "where dnsprobe is installed (found by default)")

	flags.Var(&q.bounds.Since, "since", "begin at a `TIME`: a duration back from now like 30m (with -r, from the capture's end), 03:00, or RFC 3339")
	flags.Var(&q.bounds.Until, "until", "end at a `TIME`, written as for --since")

	// All of kubectl's connection flags work, but only the usual ones are listed.
	q.kube = genericclioptions.NewConfigFlags(false)
	kube := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	q.kube.AddFlags(kube)
	kube.VisitAll(func(f *pflag.Flag) {
		f.Hidden = !slices.Contains([]string{"namespace", "context", "kubeconfig"}, f.Name)
	})
	flags.AddFlagSet(kube)

	cmd.Args, cmd.ValidArgsFunction = cobra.ArbitraryArgs, q.completePods
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
}

func (q *query) json() bool { return q.output == "json" }

func (q *query) prepare(cmd *cobra.Command, args []string) (err error) {
	args = q.takeCaptures(args)
	if err := atMost(1)(cmd, args); err != nil {
		return err
	}
	if q.output != "text" && q.output != "json" {
		return usageError(cmd, fmt.Errorf("-o takes text or json, not %q", q.output))
	}
	if q.duration < 0 {
		return usageError(cmd, errors.New("--duration cannot be negative"))
	}
	if q.target, err = workload.ParseTarget(strings.Join(args, ""), q.selector); err != nil {
		return err
	}
	if !q.recorded() && slices.ContainsFunc([]string{".pcap", ".pcapng", ".pcap.gz"}, func(ext string) bool { return strings.HasSuffix(q.target.Name, ext) }) {
		return fmt.Errorf("to read a capture, give it with -r: %s -r %s", cmd.CommandPath(), args[0])
	}
	if q.input, err = q.load(cmd, q.streams); err != nil {
		return err
	}
	if !q.recorded() {
		for _, name := range []string{"port", "resolv-conf"} {
			if cmd.Flags().Changed(name) {
				q.status.Noticef("warning: without -r, --%s has no effect here; set it on the agents", name)
			}
		}
		return q.connect()
	}

	if cmd.Flags().Changed("duration") {
		return usageError(cmd, errors.New("--duration is for a cluster; with -r, choose a time with --since and --until"))
	}
	if q.target.Kind == workload.KindNode {
		return usageError(cmd, errors.New("node/NAME is for a cluster; with -r, give only that node's capture"))
	}
	if !q.allNamespaces {
		q.target.Namespace = *q.kube.Namespace
	}
	_, notAnAddress := netip.ParseAddr(q.target.Name)
	if q.input.objects == nil && (q.target.Namespace != "" || q.selector != "" || q.target.Name != "" && notAnAddress != nil) {
		return errors.New("a capture names no pods; give --objects too, or select a client by its address")
	}
	return nil
}

func (q *query) connect() error {
	loader := q.kube.ToRawKubeConfigLoader()
	raw, err := loader.RawConfig()
	if err != nil {
		return fmt.Errorf("cannot read the kubeconfig (%w); check --kubeconfig and KUBECONFIG", err)
	}
	// Without one, the loader would fall back on localhost:8080.
	if _, notInPod := rest.InClusterConfig(); len(raw.Clusters) == 0 && *q.kube.APIServer == "" && notInPod != nil {
		return errors.New("no kubeconfig; set KUBECONFIG or --kubeconfig, or read a capture with -r FILE")
	}
	if len(raw.Clusters) > 0 && raw.CurrentContext+*q.kube.Context+*q.kube.ClusterName+*q.kube.APIServer == "" {
		return errors.New("the kubeconfig has no current context; choose one with --context")
	}
	config, err := loader.ClientConfig()
	if err == nil && !q.allNamespaces {
		q.target.Namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return fmt.Errorf("cannot use the kubeconfig (%w); check --context", err)
	}
	q.client, err = cluster.New(cluster.Config{REST: config, Namespace: q.agentNamespace, Notice: q.status.Noticef})
	return err
}

func (q *query) completePods(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []string
	if len(args) == 0 && !q.recorded() && q.connect() == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		names, _ = q.client.PodNames(ctx, q.target.Namespace) // a shell has no place for errors
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), cobra.ShellCompDirectiveNoFileComp
}

// read analyses the files, and passes the target's lookups to each if that is not nil.
// It may return a set with an error, if a file was good only in part.
func (q *query) read(ctx context.Context, each func(record.Lookup), idle func()) (*record.Set, error) {
	match, err := q.target.Matcher()
	if err != nil {
		return nil, err
	}
	cfg := recording.Config{
		Paths: q.paths, Stdin: q.in, Ports: q.input.ports, Directory: q.input.directory(workload.NewAddressDirectory),
		Match: match, Bounds: q.bounds, Sinks: pipeline.Sinks{Lookup: each}, Idle: idle,
	}
	// On one terminal, a trace's entries are progress enough.
	if each == nil || !render.IsTerminal(q.out) {
		cfg.Progress = func(done, total int64) { q.status.Progress("Reading", done>>20, total>>20, "MiB") }
	}
	set, nodes, err := recording.Read(ctx, cfg)
	if q.status.Clear(); err != nil {
		return nil, err
	}
	switch first := nodes[0]; {
	case set.Total.Start.IsZero() && !first.Start.IsZero():
		q.status.Noticef("warning: nothing was captured in that time; %s runs from %s to %s",
			first.Name, first.Start.Local().Format(time.RFC3339), first.End.Local().Format(time.RFC3339))
	case len(set.Clients()) == 0 && set.Total.Capture.Queries > 0 && q.target != (workload.Target{}):
		q.status.Noticef("warning: no lookups by %s in the capture", q.target)
	}
	return set, review(nodes, q.status.Noticef)
}

// diagnose judges a set.
func (q *query) diagnose(ctx context.Context, set *record.Set) diagnose.Diagnosis {
	set.Total.CompleteSearchLists()
	set.Recent.CompleteSearchLists()
	objects := q.input.objects
	if q.client != nil {
		ctx = context.WithoutCancel(ctx) // Ctrl-C is how a trace ends
		if objects = q.client.Objects(ctx, q.target.Namespace); set.Total.Workload(workload.Host) != nil {
			q.client.AddHostNetworkPods(ctx, objects)
		}
	}
	return diagnose.Diagnose(set, objects)
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}
