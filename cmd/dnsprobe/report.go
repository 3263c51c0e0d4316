package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/spf13/cobra"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/report/html"
	"github.com/dnsprobe/dnsprobe/internal/report/redact"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
)

type reportCommand struct {
	gatherer
	patch, verbose, redact   bool
	baselinePath, ownerLabel string
	failOn                   finding.Severity
}

func newReportCommand(s streams) *cobra.Command {
	c := &reportCommand{gatherer: gatherer{query: query{streams: s}}}
	cmd := &cobra.Command{
		Use:   "report [TYPE/NAME]",
		Short: "Say whether DNS is at fault, at which hop, and what is safe to do",
		Long: `Say whether DNS is at fault, at which hop, since when, and what is safe to do. Then rank workloads by waste.

It covers the last day, or the whole capture, unless --since or --until chooses a time. The hub keeps two weeks.
Without one, counts run from each agent's start. Findings that are over are listed apart.`,
		Example: `  dnsprobe report -r dns.pcap                  # a tcpdump file
  dnsprobe report -n shop                      # one namespace of a cluster
  dnsprobe report -A --duration 60s            # the next minute, everywhere
  dnsprobe report --since 03:00 --until 03:30  # what happened in the night
  dnsprobe report -A -o html > dns.html        # a page for the ticket
  dnsprobe report deploy/web --patch > p.yaml  # the ndots that is safe, for kubectl patch --patch-file
  dnsprobe report -n shop --patch -o sh | sh   # all safe patches; -o kustomize is for Git
  dnsprobe report -n shop --duration 5m --baseline before.json --fail-on warning  # did the deploy break a name?`,
		RunE: c.run,
	}
	c.register(cmd, "text", "json", "markdown", "html", "kustomize", "sh")
	c.registerDuration(cmd)
	cmd.Flags().BoolVarP(&c.verbose, "verbose", "v", false, "show every table and finding")
	cmd.Flags().BoolVar(&c.redact, "redact", false, "replace names and addresses with made-up ones of the same shape")
	cmd.Flags().BoolVar(&c.patch, "patch", false, "print the patches that set the recommended ndots, and change nothing")
	c.registerMinObservation(cmd)
	cmd.Flags().StringVar(&c.baselinePath, "baseline", "", "compare with a `FILE` that report -o json wrote earlier")
	cmd.Flags().StringVar(&c.ownerLabel, "owner-label", "", "show each workload's owner by the label with this `KEY`, such as team, and add up the waste of each")
	cmd.Flags().Var(&c.failOn, "fail-on", "exit with status 2 if an active finding, or with --baseline a new one, is `info|warning|critical` or worse")
	return cmd
}

func (c *reportCommand) run(cmd *cobra.Command, args []string) error {
	switch args = c.takeCaptures(args); {
	case !c.patch && c.forFleet():
		return usageError(cmd, fmt.Errorf("-o %s goes with --patch", c.output))
	case !c.patch:
	case len(args) == 0 && c.kube.Context.Namespace+c.selector == "" && !c.allNamespaces:
		return usageError(cmd, errors.New("--patch needs a workload, like deploy/web, or -n or -A for all that have one"))
	case c.redact || c.output == "html" || c.output == "markdown":
		return usageError(cmd, errors.New("a patch is for kubectl or kustomize, with the real names; leave out --redact and -o"))
	case c.baselinePath != "" || c.failOn != "" || c.ownerLabel != "":
		return usageError(cmd, errors.New("--patch prints no report; leave out --baseline, --fail-on and --owner-label"))
	}
	if problems := validation.IsQualifiedName(c.ownerLabel); c.ownerLabel != "" && problems != nil {
		return usageError(cmd, fmt.Errorf("--owner-label takes the key of a label, like team, and not %q", c.ownerLabel))
	}
	var baseline *report.Baseline
	if c.baselinePath != "" {
		var err error
		if baseline, err = readFile(c.baselinePath, report.ReadBaseline); err != nil {
			return fmt.Errorf("--baseline: %w", err)
		}
	}
	if err := c.prepare(cmd, args); err != nil {
		return err
	}
	ctx := cmd.Context()
	set, incomplete := c.gatherAfter(ctx, baseline)
	switch {
	case set == nil:
		return incomplete
	case c.patch && (len(args) == 0 || c.forFleet()):
		return cmp.Or(incomplete, c.printFleet(cmd, set, diagnose.Diagnose(set, c.objects(ctx, set), c.minObservation)))
	case c.patch:
		return cmp.Or(incomplete, c.printPatch(ctx, set, diagnose.Diagnose(set, nil, c.minObservation)))
	}

	objects := c.objects(ctx, set)
	if baseline != nil {
		baseline.Keep(func(ref workload.Ref) bool { return set.Total.Workload(ref) != nil || c.target.Covers(ref) })
	}
	owners, err := c.owners(ctx, set)
	if err != nil {
		return err
	}
	r, d := c.assess(set, objects, baseline)
	var gate error
	if c.failOn != "" {
		gate = r.Gate(c.failOn, set)
	}
	if c.redact {
		if set, err = redact.All(set, objects, baseline, owners); err != nil {
			return err
		}
		// Findings are matched less exactly once they are redacted, so only the gate's words come from these.
		if r, d = c.assess(set, objects, baseline); gate != nil {
			gate = cmp.Or[error](r.Gate(c.failOn, set), &report.GateError{Findings: []string{"a new finding"}})
		}
	}
	if owners != nil {
		r.Group(owners)
	}
	return cmp.Or(errors.Join(incomplete, c.print(ctx, r, set, d)), gate)
}

// forFleet reports whether the format is one for the patches of any number of workloads.
func (c *reportCommand) forFleet() bool { return c.output == "kustomize" || c.output == "sh" }

// assess makes the report on a set. The objects and the baseline may be nil.
func (c *reportCommand) assess(set *snapshot.Set, objects *workload.Objects, baseline *report.Baseline) (*report.Report, diagnose.Diagnosis) {
	d := diagnose.Diagnose(set, objects, c.minObservation)
	if baseline == nil {
		return report.New(set, d), d
	}
	d.Against(set, baseline.Names())
	r := report.New(set, d)
	r.Compare(baseline, set)
	return r, d
}

// gatherAfter keeps the baseline's own lookups out of what it is compared with, unless a time was chosen. The baseline may be nil.
func (c *reportCommand) gatherAfter(ctx context.Context, baseline *report.Baseline) (*snapshot.Set, error) {
	var end time.Time
	if baseline != nil && !c.local() && c.duration == 0 && c.bounds.IsZero() {
		end = time.Time(baseline.Period.End)
	}
	if end.IsZero() || end.After(time.Now()) {
		return c.gather(ctx, c.output == "html")
	}
	if err := c.bounds.Since.Parse(end.Format(time.RFC3339Nano)); err != nil {
		return nil, err
	}
	set, err := c.gather(ctx, c.output == "html")
	if set != nil {
		for _, node := range set.Nodes {
			node.Remembers = time.Time{} // no one asked for all the time since then
		}
		if set.Hub != nil {
			set.Hub.Remembers, set.Hub.Chosen = time.Time{}, false
		}
	}
	return set, err
}

func (c *reportCommand) print(ctx context.Context, r *report.Report, set *snapshot.Set, d diagnose.Diagnosis) error {
	printer := text.New(c.out)
	switch c.output {
	case "json":
		return writeJSON(c.out, r)
	case "html":
		return html.Write(c.out, &html.Page{Report: r, Set: set, Diagnosis: d, Redacted: c.redact, Template: c.templateOf(ctx), OnCluster: !c.local() && !c.redact})
	case "markdown":
		printer.Markdown(r, c.verbose)
	default:
		printer.Report(r, c.verbose)
	}
	return printer.Flush()
}
