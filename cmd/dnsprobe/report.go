package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/dnsprobe/dnsprobe/internal/cluster"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/forecast"
	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/render"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

type reportCommand struct {
	query
	patch       bool
	nodeTimeout time.Duration
}

func newReportCommand(s streams) *cobra.Command {
	c := &reportCommand{query: query{streams: s}}
	cmd := &cobra.Command{
		Use:   "report [TYPE/NAME]",
		Short: "Rank workloads by waste, explain, and say what to change",
		Long: `Rank workloads by wasted queries, list the names that fail, and say which fix is safe.

Counts run from each agent's start, or over the whole capture, unless --since or --until
chooses a time. Agents remember a day. Findings that are over are listed apart.`,
		Example: `  dnsprobe report -r dns.pcap                  # a tcpdump file
  dnsprobe report -n shop                      # one namespace of a cluster
  dnsprobe report -A --duration 60s            # the next minute, everywhere
  dnsprobe report --since 03:00 --until 03:30  # what happened in the night
  dnsprobe report deploy/web --patch > p.yaml  # the ndots that is safe, for kubectl patch --patch-file`,
		RunE: c.run,
	}
	c.register(cmd)
	cmd.Flags().DurationVar(&c.duration, "duration", 0, "measure a fresh window of this length")
	cmd.Flags().DurationVar(&c.nodeTimeout, "node-timeout", 15*time.Second, "how long each node's agent has to answer")
	cmd.Flags().BoolVar(&c.patch, "patch", false, "print a patch that gives one workload the recommended ndots, and change nothing")
	return cmd
}

func (c *reportCommand) run(cmd *cobra.Command, args []string) error {
	if args = c.takeCaptures(args); c.patch && len(args) == 0 {
		return usageError(cmd, errors.New("--patch needs a workload, like deploy/web"))
	}
	if c.duration > 0 && !c.bounds.IsZero() {
		return usageError(cmd, errors.New("--duration measures from now on; give that, or --since and --until"))
	}
	if c.nodeTimeout <= 0 {
		return usageError(cmd, errors.New("--node-timeout must be positive"))
	}
	if err := c.prepare(cmd, args); err != nil {
		return err
	}
	ctx := cmd.Context()
	set, err := c.gather(ctx)
	if set == nil {
		return err
	}
	diagnosis := c.diagnose(ctx, set)
	if c.patch {
		return cmp.Or(err, c.printPatch(ctx, set, diagnosis))
	}
	r := report.New(set, diagnosis)
	if c.json() {
		encoder := newEncoder(c.out)
		encoder.SetIndent("", "  ")
		return errors.Join(err, encoder.Encode(r))
	}
	printer := render.New(c.out)
	printer.Report(r)
	return errors.Join(err, printer.Flush())
}

func (c *reportCommand) gather(ctx context.Context) (*record.Set, error) {
	if c.recorded() {
		return c.read(ctx, nil, nil)
	}
	defer c.status.Clear()
	return c.client.Gather(ctx, cluster.GatherOptions{Target: c.target, Bounds: c.bounds, Duration: c.duration, Timeout: c.nodeTimeout, Progress: c.status.Progress})
}

func (c *reportCommand) printPatch(ctx context.Context, set *record.Set, d diagnose.Diagnosis) error {
	clients := set.Clients()
	if c.target.Kind == "CronJob" { // its runs by hand are Jobs of their own
		clients = slices.DeleteFunc(clients, func(w *summary.Workload) bool { return !c.target.Names(w.Ref) })
	}
	switch n := len(clients); {
	case n == 0:
		return fmt.Errorf("no lookups by %s were seen, so there is nothing to base a patch on", c.target)
	case n > 1:
		return fmt.Errorf("%s matches %d workloads; choose one, with -n if they share a name", c.target, n)
	}
	ref := clients[0].Ref
	if c.recorded() && c.target.Kind == workload.KindPod && ref.Kind != workload.KindPod && c.input.objects != nil {
		return fmt.Errorf("a patch changes every pod of %s; name that workload", ref)
	}
	config, err := c.dnsConfig(ctx, ref)
	if err != nil {
		return err
	}
	patch, err := forecast.Patch(ref, config, d.Forecasts[ref])
	if err != nil {
		return err
	}
	if c.json() {
		if patch, err = yaml.YAMLToJSON(patch); err != nil {
			return err
		}
		patch = append(patch, '\n')
	}
	_, err = c.out.Write(patch)
	return err
}

func (c *reportCommand) dnsConfig(ctx context.Context, ref workload.Ref) (*corev1.PodDNSConfig, error) {
	if c.recorded() {
		return cmp.Or(c.input.objects, &workload.Objects{}).DNSConfig(ref)
	}
	return c.client.DNSConfig(context.WithoutCancel(ctx), ref)
}
