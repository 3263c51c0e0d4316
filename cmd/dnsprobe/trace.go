package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dnsprobe/dnsprobe/internal/cluster"
	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/render"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

type traceCommand struct {
	query
	failed, wasteful bool
	glob             string

	// Entries go to one of these.
	text  *render.Printer
	lines *bufio.Writer
}

func newTraceCommand(s streams) *cobra.Command {
	c := &traceCommand{query: query{streams: s}}
	cmd := &cobra.Command{
		Use:   "trace POD|TYPE/NAME",
		Short: "Show each lookup as it happens",
		Long: `Show each lookup of a pod, a workload or a capture, with every step of its search.

A trace ends with Ctrl-C, --duration, --until or the end of its pod, and then prints a summary.
node/NAME traces a node's own network namespace, host-network pods included.`,
		Example: `  dnsprobe trace web-6d5f7-x2k -n shop          # one pod
  dnsprobe trace deploy/web --failed            # a workload's failures, on every node
  dnsprobe trace -l app=web --since 5m          # begin with what the agents remember
  tcpdump -U -w - port 53 | dnsprobe trace -r - # a capture, as it is made`,
		RunE: c.run,
	}
	c.register(cmd)
	flags := cmd.Flags()
	flags.DurationVar(&c.duration, "duration", 0, "end after this long")
	flags.BoolVar(&c.failed, "failed", false, "show only lookups that were not found or failed")
	flags.BoolVar(&c.wasteful, "wasteful", false, "show only lookups that wasted queries")
	flags.StringVar(&c.glob, "name", "", "show only names that match a `GLOB`, like '*.example.com'")
	return cmd
}

func (c *traceCommand) run(cmd *cobra.Command, args []string) error {
	c.glob = strings.ToLower(cmp.Or(strings.TrimSuffix(c.glob, "."), c.glob))
	if _, err := path.Match(c.glob, ""); err != nil {
		return usageError(cmd, fmt.Errorf("--name %q is no glob: check its brackets and backslashes", c.glob))
	}
	if len(args) == 0 && c.selector == "" && !c.recorded() {
		return usageError(cmd, errors.New("name a pod or a workload, select pods with -l, or read a capture with -r"))
	}
	if err := c.prepare(cmd, args); err != nil {
		return err
	}
	c.text, c.lines = render.New(c.out), bufio.NewWriter(c.out)

	set, err := c.stream(cmd.Context())
	if set != nil && !c.json() && (err == nil || len(set.Clients()) > 0) {
		c.text.Summary(report.New(set, c.diagnose(cmd.Context(), set)))
	}
	return cmp.Or(c.flush(), err)
}

func (c *traceCommand) stream(ctx context.Context) (*record.Set, error) {
	if c.recorded() {
		return c.read(ctx, c.print, func() { _ = c.flush() }) // the last flush reports any error
	}
	return c.client.Trace(ctx, cluster.TraceOptions{
		Target: c.target, Bounds: c.bounds, Duration: c.duration,
		Lookup: func(l *record.Lookup) error {
			if l.Number != 0 {
				c.print(*l)
			} else if !c.json() && c.matchesName(l.Lookup) {
				c.text.Waiting(report.NewLookup(l.Lookup, l.Client))
			}
			return c.flush()
		},
	})
}

func (c *traceCommand) print(r record.Lookup) {
	switch l, client := r.Lookup, r.Client; {
	case c.failed && !record.Failed(l), c.wasteful && l.Wasted == 0, !c.matchesName(l):
	case c.json():
		_ = newEncoder(c.lines).Encode(report.NewLookup(l, client)) // flush reports any error
	default:
		c.text.Lookup(report.NewLookup(l, client))
	}
}

func (c *traceCommand) matchesName(l *analyze.Lookup) bool {
	// A slash is an ordinary character in a name, but not to path.Match.
	unslash := func(s string) string { return strings.ReplaceAll(s, "/", "\x00") }
	return c.glob == "" || slices.ContainsFunc(l.Spellings, func(name string) bool {
		matched, _ := path.Match(unslash(c.glob), unslash(name)) // the pattern was checked
		return matched
	})
}

func (c *traceCommand) flush() error { return cmp.Or(c.text.Flush(), c.lines.Flush()) }
