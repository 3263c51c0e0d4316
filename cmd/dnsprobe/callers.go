package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/callers"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
	"github.com/dnsprobe/dnsprobe/internal/transport/client"
)

// allKept is more than any hub keeps. A caller may be a monthly job.
const allKept = 10 * 365 * 24 * time.Hour

type callersCommand struct{ gatherer }

func newCallersCommand(s streams) *cobra.Command {
	c := &callersCommand{gatherer{query: query{streams: s}, lately: allKept}}
	cmd := &cobra.Command{
		Use:   "callers NAME|svc/NAME",
		Short: "List the workloads that look a name up",
		Long: `List the workloads for which a name resolved, under any spelling or through an alias, and those that tried in vain.

Callers are looked for in all namespaces. -n gives a Service's namespace; with a name or a glob, it narrows the callers to one.
A client that holds a connection or knows an address makes no lookup.`,
		Example: `  dnsprobe callers svc/legacy -n shop       # can I delete this?
  dnsprobe callers '*.stripe.com'           # who talks to that vendor?
  dnsprobe callers db.prod -r dns.pcap      # in a capture`,
		RunE: c.run,
	}
	c.register(cmd, "text", "json")
	c.registerDuration(cmd)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	_ = cmd.Flags().MarkHidden("selector")
	return cmd
}

func (c *callersCommand) run(cmd *cobra.Command, args []string) error {
	if args = c.takeCaptures(args); len(args) != 1 || c.selector != "" {
		return usageError(cmd, errors.New("give one name, a glob like '*.example.com', or svc/NAME"))
	}
	q, err := parseCallers(args[0])
	if err != nil {
		return usageError(cmd, err)
	}

	namespace := c.kube.Context.Namespace
	if q.Service != "" {
		c.kube.Context.Namespace, namespace = "", cmp.Or(q.Namespace, namespace)
	}
	anyNamespace := c.allNamespaces
	c.allNamespaces = c.allNamespaces || c.kube.Context.Namespace == ""
	if err := c.prepare(cmd, nil); err != nil {
		return err
	}
	fallback := cmp.Or(namespace, c.usualNamespace)
	if anyNamespace {
		fallback = ""
	}
	if q.Service != "" {
		q.Namespace = cmp.Or(namespace, fallback)
	}
	set, err := c.gatherCallers(cmd.Context(), &q, fallback, func() (*snapshot.Set, error) { return c.gather(cmd.Context(), false) })
	if set == nil {
		return err
	}
	result := report.NewCallers(set, q)
	if c.json() {
		return errors.Join(err, writeJSON(c.out, result))
	}
	printer := text.New(c.out)
	printer.Callers(result)
	return errors.Join(err, printer.Flush())
}

func parseCallers(arg string) (q callers.Query, err error) {
	if target, err := workload.ParseTarget(arg, ""); err == nil && target.Kind == workload.KindService {
		return callers.Query{Namespace: target.Namespace, Service: strings.ToLower(target.Name)}, nil
	} else if strings.Contains(arg, "/") {
		return q, fmt.Errorf("%q is no DNS name; for a Service, write svc/NAME", arg)
	}
	err = q.Pattern.Parse(arg)
	return q, err
}

// gatherCallers calls gather for the target or, if the user lacks the rights for that, for a fallback namespace. It completes the query to match.
func (g *gatherer) gatherCallers(ctx context.Context, q *callers.Query, fallback string, gather func() (*snapshot.Set, error)) (*snapshot.Set, error) {
	if q.Service != "" {
		g.checkService(ctx, *q)
	}
	set, err := gather()
	if client.NeedsClusterRights(err) && fallback != "" {
		g.target.Namespace = fallback
		set, err = gather()
	}
	if set != nil {
		set.Total.CompleteSearchLists()
	}
	q.Within, q.Unwatched = g.target.Namespace, g.unwatched()
	return set, err
}

// unwatched says where a caller could be that a capture on this machine cannot show.
func (g *gatherer) unwatched() string {
	switch g.device {
	case "":
		return ""
	case source.AnyInterface:
		return "only this machine was watched"
	}
	return "only this machine's interface " + g.device + " was watched"
}

// checkService warns of a slip that would read as "nobody". One that has been deleted can still have callers.
func (g *gatherer) checkService(ctx context.Context, q callers.Query) {
	if g.client == nil && (g.input.objects == nil || len(g.input.objects.Services) == 0) {
		return
	}
	if service, err := g.service(ctx, q.Namespace, q.Service); service == nil && err == nil {
		g.status.Noticef("warning: there is no %s now; check the name, and give its namespace with -n", &q)
	}
}
