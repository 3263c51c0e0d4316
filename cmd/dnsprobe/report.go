package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/forecast"
	"github.com/dnsprobe/dnsprobe/internal/page"
	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/redact"
	"github.com/dnsprobe/dnsprobe/internal/render"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

type reportCommand struct {
	gatherer
	patch, verbose, redact bool
}

func newReportCommand(s streams) *cobra.Command {
	c := &reportCommand{gatherer: gatherer{query: query{streams: s}}}
	cmd := &cobra.Command{
		Use:   "report [TYPE/NAME]",
		Short: "Say whether DNS is at fault, at which hop, and what is safe to do",
		Long: `Say whether DNS is at fault, at which hop, since when, and what is safe to do. Then rank workloads by waste.

Counts run from each agent's start, or over the whole capture, unless --since or --until
chooses a time. Agents remember a day. Findings that are over are listed apart.`,
		Example: `  dnsprobe report -r dns.pcap                  # a tcpdump file
  dnsprobe report -n shop                      # one namespace of a cluster
  dnsprobe report -A --duration 60s            # the next minute, everywhere
  dnsprobe report --since 03:00 --until 03:30  # what happened in the night
  dnsprobe report -A -o html > dns.html        # a page for the ticket
  dnsprobe report deploy/web --patch > p.yaml  # the ndots that is safe, for kubectl patch --patch-file`,
		RunE: c.run,
	}
	c.register(cmd, "text", "json", "markdown", "html")
	cmd.Flags().BoolVarP(&c.verbose, "verbose", "v", false, "show every table and finding")
	cmd.Flags().BoolVar(&c.redact, "redact", false, "replace names and addresses with made-up ones of the same shape")
	cmd.Flags().BoolVar(&c.patch, "patch", false, "print a patch that gives one workload the recommended ndots, and change nothing")
	return cmd
}

func (c *reportCommand) run(cmd *cobra.Command, args []string) error {
	switch args = c.takeCaptures(args); {
	case !c.patch:
	case len(args) == 0:
		return usageError(cmd, errors.New("--patch needs a workload, like deploy/web"))
	case c.redact || c.output == "html" || c.output == "markdown":
		return usageError(cmd, errors.New("a patch is YAML or JSON with the real names; leave out --redact and -o"))
	}
	if err := c.prepare(cmd, args); err != nil {
		return err
	}
	ctx := cmd.Context()
	set, incomplete := c.gather(ctx, c.output == "html")
	if set == nil {
		return incomplete
	}
	if c.patch {
		return cmp.Or(incomplete, c.printPatch(ctx, set, judge(set, nil)))
	}
	objects := c.objects(ctx, set)
	if c.redact {
		var err error
		if set, err = redact.All(set, objects); err != nil {
			return err
		}
	}
	return errors.Join(incomplete, c.print(set, judge(set, objects)))
}

func (c *reportCommand) print(set *record.Set, d diagnose.Diagnosis) error {
	r, printer := report.New(set, d), render.New(c.out)
	switch c.output {
	case "json":
		return writeJSON(c.out, r)
	case "html":
		return page.Write(c.out, r, set, d)
	case "markdown":
		printer.Markdown(r, c.verbose)
	default:
		printer.Report(r, c.verbose)
	}
	return printer.Flush()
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
