package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
	"github.com/dnsprobe/dnsprobe/internal/transport/client"
)

type traceCommand struct {
	query
	filter                    snapshot.Filter
	brief, verbose, ephemeral bool
	image                     string

	// Entries go to one of these.
	text  *text.Printer
	lines *bufio.Writer
}

func newTraceCommand(s streams) *cobra.Command {
	c := &traceCommand{query: query{streams: s}}
	cmd := &cobra.Command{
		Use:   "trace POD|TYPE/NAME",
		Short: "Show each lookup as it happens",
		Long: `Show each lookup of a pod, a workload, a Service's pods or a capture, with every step of its search.

A trace ends with Ctrl-C, --duration, --until or the end of its pod, and then prints a summary.
node/NAME traces a node's own processes and, without identity.enabled, its host-network pods.`,
		Example: `  dnsprobe trace web-6d5f7-x2k -n shop          # one pod
  dnsprobe trace deploy/web --failed            # a workload's failures, on every node
  dnsprobe trace -l app=web --since 5m          # begin with what the agents remember
  dnsprobe trace -A --slow 500ms --brief        # whatever is slow, in the whole cluster
  sudo dnsprobe trace -i any                    # this machine, with nothing installed
  dnsprobe trace -r dns.pcap                    # a capture; - reads one as it is made`,
		RunE: c.run,
	}
	c.register(cmd, "text", "json")
	flags := cmd.Flags()
	flags.Var((*duration)(&c.duration), "duration", "end after this long")
	flags.BoolVar(&c.filter.Failed, "failed", false, "show only lookups that were not found or failed")
	flags.BoolVar(&c.filter.Wasteful, "wasteful", false, "show only lookups that wasted queries")
	flags.Var((*duration)(&c.filter.Slow), "slow", "show only lookups that took this long, like 100ms")
	flags.Func("name", "show only lookups with a spelling or an answer that matches a `GLOB`, like '*.example.com'", c.filter.Name.Parse)
	flags.StringVarP(&c.filter.Container, "container", "c", "", "show only the lookups of the container with this `NAME`; the agents need identity.enabled")
	flags.BoolVar(&c.brief, "brief", false, "show each lookup on one line")
	flags.BoolVarP(&c.verbose, "verbose", "v", false, "show every table and finding in the summary")
	flags.BoolVar(&c.ephemeral, "ephemeral", false, "capture from an ephemeral container in the pod, with no agent")
	flags.StringVar(&c.image, "image", "", "dnsprobe's image `REF`, for --ephemeral")
	return cmd
}

func (c *traceCommand) run(cmd *cobra.Command, args []string) error {
	if c.filter.Slow < 0 {
		return usageError(cmd, errors.New("--slow cannot be negative"))
	}
	if len(args) == 0 && c.selector == "" && !c.local() && c.filter.IsZero() {
		return usageError(cmd, errors.New("name a pod or a workload, or give -l, -r or -i; a namespace or -A needs a filter, like --failed"))
	}
	if c.filter.Container != "" && (c.local() || c.ephemeral) {
		return usageError(cmd, errors.New("packets do not show the container; -c needs agents with identity.enabled"))
	}
	if c.ephemeral != (c.image != "") {
		return usageError(cmd, errors.New("--ephemeral and --image go together"))
	}
	if c.ephemeral && (c.local() || !c.bounds.IsZero() || c.allNamespaces) {
		return usageError(cmd, errors.New("--ephemeral captures in one pod from now on; leave out -r, -i, -A, --since and --until"))
	}
	if err := c.prepare(cmd, args); err != nil {
		return err
	}
	if c.ephemeral {
		release, err := c.inject(cmd)
		if err != nil {
			return err
		}
		defer release()
	}
	c.text, c.lines = text.New(c.out), bufio.NewWriter(c.out)

	set, err := c.stream(cmd.Context())
	if set != nil && c.filter.Container != "" {
		c.checkContainer(set)
	}
	if set != nil && !c.json() && (err == nil || len(set.Clients()) > 0) {
		c.text.Summary(report.New(set, diagnose.Diagnose(set, c.objects(cmd.Context(), set), forecast.DefaultMinObservation)), c.verbose)
	}
	return cmp.Or(c.flush(), err)
}

// checkContainer says why -c has hidden all lookups, if it has.
func (c *traceCommand) checkContainer(set *snapshot.Set) {
	var seen []string
	for _, w := range set.Clients() {
		for _, container := range w.Containers {
			seen = append(seen, container.Name)
		}
	}
	switch {
	case len(set.Clients()) == 0 || slices.Contains(seen, c.filter.Container):
	case seen == nil:
		c.status.Noticef("warning: no lookup had a container; -c needs agents with identity.enabled")
	default:
		c.status.Noticef("warning: no lookups by the container %s, only by %s", c.filter.Container, phrase.List(slices.Compact(slices.Sorted(slices.Values(seen)))))
	}
}

// meshPort is where the proxies of Istio and Kuma answer inside a pod.
const meshPort = 15053

func (c *traceCommand) inject(cmd *cobra.Command) (release func(), err error) {
	if c.target.Kind != workload.KindPod || c.target.Reserved() {
		return nil, usageError(cmd, errors.New("--ephemeral needs one pod's name"))
	}
	if !slices.Contains(c.input.ports, meshPort) {
		c.input.ports = append(c.input.ports, meshPort)
	}
	return c.client.Inject(cmd.Context(), c.target, c.image, c.input.ports)
}

func (c *traceCommand) stream(ctx context.Context) (*snapshot.Set, error) {
	show := func(l *snapshot.Lookup) error {
		if l.Number != 0 {
			c.print(*l)
		} else if !c.json() && c.filter.Takes(*l, true) {
			c.text.Waiting(report.NewLookup(l.Lookup, l.Client))
		}
		return c.flush()
	}
	if c.device != "" {
		// The last flush reports any error.
		return c.read(ctx, source.Files{Sinks: pipeline.Sinks{
			Lookup: func(l snapshot.Lookup) {
				c.print(l)
				_ = c.flush()
			},
			Waiting: func(l snapshot.Lookup) { _ = show(&l) },
		}})
	}
	if c.recorded() {
		return c.read(ctx, source.Files{Sinks: pipeline.Sinks{Lookup: c.print}, Idle: func() { _ = c.flush() }}) // the last flush reports any error
	}
	return c.client.Trace(ctx, client.TraceOptions{Target: c.target, Bounds: c.bounds, Duration: c.duration, Filter: c.filter, Lookup: show})
}

func (c *traceCommand) print(r snapshot.Lookup) {
	switch l, client := r.Lookup, r.Client; {
	case !c.filter.Takes(r, false):
	case c.json():
		_ = newEncoder(c.lines).Encode(report.NewLookup(l, client)) // flush reports any error
	case c.brief:
		c.text.Brief(report.NewLookup(l, client))
	default:
		c.text.Lookup(report.NewLookup(l, client))
	}
}

func (c *traceCommand) flush() error { return cmp.Or(c.text.Flush(), c.lines.Flush()) }
