package main

import (
	"cmp"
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
	"k8s.io/client-go/rest"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
	"github.com/dnsprobe/dnsprobe/internal/transport/client"
)

// A query is what the commands that ask have in common: a target, in files or on a cluster.
type query struct {
	streams
	inputFlags
	kube           kubeFlags
	allNamespaces  bool
	selector       string
	agentNamespace string
	output         string
	formats        []string
	duration       time.Duration
	bounds         snapshot.Bounds

	// These are set by prepare. client is nil with -r and -i.
	input  input
	target workload.Target
	client *client.Client
	rest   *rest.Config
	// usualNamespace is the kubeconfig's.
	usualNamespace string
}

func (q *query) register(cmd *cobra.Command, formats ...string) {
	q.formats = formats
	q.inputFlags.register(cmd)
	flags := cmd.Flags()
	if formats != nil {
		flags.StringVarP(&q.output, "output", "o", "text", "`"+strings.Join(formats, "|")+"`")
		_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	}
	flags.StringVarP(&q.device, "interface", "i", "", "capture here, with no agent, on the interface with this `NAME`, or any")
	flags.BoolVarP(&q.allNamespaces, "all-namespaces", "A", false, "look in all namespaces")
	flags.StringVarP(&q.selector, "selector", "l", "", "select pods by label, like app=web")
	flags.StringVar(&q.agentNamespace, "agent-namespace", "", "where dnsprobe is installed (found by default)")

	flags.Func("since", "begin at a `TIME`: a duration back from now like 30m (with -r, from the capture's end), 03:00, or RFC 3339", q.bounds.Since.Parse)
	flags.Func("until", "end at a `TIME`, written as for --since", q.bounds.Until.Parse)

	q.kube.register(flags)

	cmd.Args, cmd.ValidArgsFunction = cobra.ArbitraryArgs, q.completePods
}

func (q *query) json() bool { return q.output == "json" }

func (q *query) prepare(cmd *cobra.Command, args []string) (err error) {
	args = q.takeCaptures(args)
	if err := atMost(1)(cmd, args); err != nil {
		return err
	}
	if q.formats != nil && !slices.Contains(q.formats, q.output) {
		return usageError(cmd, fmt.Errorf("-o takes %s, not %q", strings.Join(q.formats, " or "), q.output))
	}
	if q.device != "" && (q.recorded() || !q.bounds.IsZero()) {
		return usageError(cmd, errors.New("-i captures from now on; leave out -r, --since and --until"))
	}
	if q.duration < 0 {
		return usageError(cmd, errors.New("--duration cannot be negative"))
	}
	if q.target, err = workload.ParseTarget(strings.Join(args, ""), q.selector); err != nil {
		return err
	}
	if _, err = kube.Matcher(q.target); err != nil {
		return err
	}
	if given := q.kube.Context.Namespace; given != "" && q.target.Namespace != "" && given != q.target.Namespace && !q.target.Reserved() {
		return usageError(cmd, fmt.Errorf("the target is in namespace %s, but -n says %s", q.target.Namespace, given))
	}
	if !q.recorded() && slices.ContainsFunc([]string{".pcap", ".pcapng", ".pcap.gz", ".pcap.zst"}, func(ext string) bool { return strings.HasSuffix(q.target.Name, ext) }) {
		return fmt.Errorf("to read a capture, give it with -r: %s -r %s", cmd.CommandPath(), args[0])
	}
	if q.input, err = q.load(cmd, q.streams); err != nil {
		return err
	}
	if !q.local() {
		for _, name := range []string{"port", "resolv-conf"} {
			if cmd.Flags().Changed(name) && !cmd.Flags().Changed("ephemeral") {
				q.status.Noticef("warning: without -r or -i, --%s has no effect here; set it on the agents", name)
			}
		}
		if err := q.connect(); err != nil {
			return err
		}
		return q.resolveTarget(cmd.Context())
	}

	if q.recorded() && cmd.Flags().Changed("duration") {
		return usageError(cmd, errors.New("--duration is for a cluster; with -r, choose a time with --since and --until"))
	}
	if q.target.Kind == workload.KindNode {
		return usageError(cmd, errors.New("node/NAME is for a cluster; with -r, give only that node's capture"))
	}
	if !q.allNamespaces {
		q.target.Namespace = cmp.Or(q.target.Namespace, q.kube.Context.Namespace)
	}
	_, notAnAddress := netip.ParseAddr(q.target.Name)
	if q.input.objects == nil && !q.target.Reserved() && (q.target.Namespace != "" || q.selector != "" || q.target.Name != "" && notAnAddress != nil) {
		return errors.New("a capture names no pods; give --objects too, or select a client by its address")
	}
	return q.resolveTarget(cmd.Context())
}

// resolveTarget checks the target's namespace, and turns a Service into its pods.
func (q *query) resolveTarget(ctx context.Context) error {
	switch namespace := q.target.Namespace; {
	case namespace == "" || q.target.Reserved() || q.target.Kind == workload.KindNode:
	case q.client == nil && !q.input.objects.HasNamespace(namespace):
		return fmt.Errorf("namespace %s: not found in --objects; check the name, or save them with -A", namespace)
	case q.client != nil && q.bounds.IsZero(): // one that was deleted can still have a history
		if err := q.client.CheckNamespace(ctx, namespace); err != nil {
			return err
		}
	}
	if q.target.Kind != workload.KindService {
		return nil
	}
	service, err := q.service(ctx, q.target.Namespace, q.target.Name)
	switch {
	case err != nil:
		return err
	case service == nil:
		return fmt.Errorf("%s: not found; check the name with kubectl get, and give the namespace with -n", q.target)
	}
	q.target, err = service.Pods()
	return err
}

func (q *query) service(ctx context.Context, namespace, name string) (*workload.Service, error) {
	if q.client != nil {
		return q.client.Service(ctx, namespace, name)
	}
	return q.input.objects.Service(namespace, name)
}

func (q *query) connect() (err error) {
	if q.rest, q.usualNamespace, err = q.kube.load(); err != nil {
		return err
	}
	if !q.allNamespaces {
		q.target.Namespace = cmp.Or(q.target.Namespace, q.usualNamespace)
	}
	return q.newClient()
}

func (q *query) newClient() (err error) {
	q.client, err = client.New(client.Config{REST: q.rest, Namespace: q.agentNamespace, Notice: q.status.Noticef})
	return err
}

func (q *query) completePods(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []string
	if len(args) == 0 && !q.local() && q.connect() == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
		defer cancel()
		names, _ = q.client.PodNames(ctx, q.target.Namespace) // a shell has no place for errors
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), cobra.ShellCompDirectiveNoFileComp
}

// read analyses the files or the interface, with what cfg adds to the flags.
// It may return a set with an error, if a file was good only in part.
func (q *query) read(ctx context.Context, cfg source.Files) (*snapshot.Set, error) {
	match, err := kube.Matcher(q.target)
	if err != nil {
		return nil, err
	}
	var set *snapshot.Set
	if q.device != "" {
		set, err = q.listen(ctx, source.Live{Match: match, Detail: cfg.Detail, Sinks: cfg.Sinks})
	} else {
		set, err = q.readFiles(ctx, cfg, match)
	}
	if set != nil && q.input.objects != nil {
		set.Expect(slices.DeleteFunc(slices.Clone(q.input.objects.Pods), func(pod *workload.Pod) bool { return !match(&pod.Client) }))
	}
	return set, err
}

func (q *query) readFiles(ctx context.Context, cfg source.Files, match func(*workload.Client) bool) (*snapshot.Set, error) {
	cfg.Paths, cfg.Stdin, cfg.Ports = q.paths, q.in, q.input.ports
	cfg.Directory, cfg.Match, cfg.Bounds = q.input.directory(pods.NewAddressDirectory), match, q.bounds
	// On one terminal, a trace's entries are progress enough.
	if cfg.Lookup == nil || !text.IsTerminal(q.out) {
		cfg.Progress = func(done, total int64) { q.status.Progress("Reading", done>>20, total>>20, "MiB") }
	}
	set, nodes, err := source.ReadFiles(ctx, cfg)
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
	return set, source.Review(nodes, q.status.Noticef)
}

func (q *query) listen(ctx context.Context, cfg source.Live) (*snapshot.Set, error) {
	q.input.defaults = new(q.input.ownDefaults())
	cfg.Interface, cfg.Ports, cfg.Duration, cfg.Directory = q.device, q.input.ports, q.duration, q.input.directory(pods.NewHostDirectory)
	cfg.Started = func() {
		if q.duration > 0 {
			q.status.Noticef("Capturing on %s for %v.", q.device, q.duration)
		} else {
			q.status.Noticef("Capturing on %s until Ctrl-C.", q.device)
		}
	}
	return source.Capture(ctx, cfg)
}

// objects returns those that findings about a set can use, or nil.
func (q *query) objects(ctx context.Context, set *snapshot.Set) *workload.Objects {
	if set.Past = q.bounds.EndsEarly(); q.client == nil {
		return q.input.objects
	}
	if set.Hub != nil && set.Hub.Past {
		set.Past = false // they are those of its time
		return set.Hub.Objects
	}
	ctx = context.WithoutCancel(ctx) // Ctrl-C is how a trace ends
	objects := q.client.Objects(ctx, q.target.Namespace)
	if set.Hub != nil && set.Hub.Objects != nil {
		objects.Pods = set.Hub.Objects.Pods
	}
	q.client.AddPods(ctx, objects, set)
	return objects
}

func writeJSON(w io.Writer, document any) error {
	encoder := newEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}
