package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dnsprobe/dnsprobe/internal/kube"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report/patch"
)

func (c *reportCommand) printPatch(ctx context.Context, set *snapshot.Set, d diagnose.Diagnosis) error {
	clients := set.Clients()
	if c.target.Kind == "CronJob" { // its runs by hand are Jobs of their own
		clients = slices.DeleteFunc(clients, func(w *tally.Workload) bool { return !c.target.Names(w.Ref) })
	}
	switch n := len(clients); {
	case n == 0:
		return fmt.Errorf("no lookups by %s were seen, so there is nothing to base a patch on", c.target)
	case n > 1:
		return fmt.Errorf("%s matches %d workloads; choose one, with -n if they share a name", c.target, n)
	}
	ref := clients[0].Ref
	if c.local() && c.target.Kind == workload.KindPod && ref.Kind != workload.KindPod && c.input.objects != nil {
		return fmt.Errorf("a patch changes every pod of %s; name that workload", ref)
	}
	single, err := patch.For(ref, d.Forecasts[ref], c.templateOf(ctx))
	if err != nil {
		return err
	}
	if warning := single.Warning(); warning != nil {
		c.status.Noticef("warning: %v", warning)
	}
	document := single.YAML()
	if c.json() {
		document = single.JSON()
	}
	_, err = c.out.Write(document)
	return err
}

// templateOf returns a function that finds a workload's.
func (q *query) templateOf(ctx context.Context) func(workload.Ref) (*workload.Template, error) {
	if q.local() {
		return cmp.Or(q.input.objects, &workload.Objects{}).Template
	}
	return func(ref workload.Ref) (*workload.Template, error) {
		return q.client.Template(context.WithoutCancel(ctx), ref)
	}
}

// templates returns those of the target's workloads, whether or not they are in a set.
func (q *query) templates(ctx context.Context, set *snapshot.Set) (all map[workload.Ref]*workload.Template, err error) {
	if q.local() {
		all = cmp.Or(q.input.objects, &workload.Objects{}).Templates()
	} else if all, err = q.client.Templates(context.WithoutCancel(ctx), q.target.Namespace); err != nil {
		return nil, err
	}
	match, err := kube.Matcher(q.target)
	maps.DeleteFunc(all, func(ref workload.Ref, t *workload.Template) bool {
		return set.Total.Workload(ref) == nil && !match(&workload.Client{Workload: ref, Pod: ref.Name, Labels: t.Labels})
	})
	return all, err
}

// printFleet writes the ndots that all of the target's workloads should have.
func (c *reportCommand) printFleet(cmd *cobra.Command, set *snapshot.Set, d diagnose.Diagnosis) error {
	templates, err := c.templates(cmd.Context(), set)
	if err != nil {
		return err
	}
	fleet := patch.NewFleet(set, &d, templates)
	var file []byte
	var notices []string
	switch {
	case c.output == "kustomize": // even an empty one is a file that an overlay can list
		file, notices = fleet.Component()
	case fleet.Empty():
		err = errors.New("no workload has a safe ndots patch")
	case c.output == "sh":
		file = fleet.Script(kubectlFlags(cmd.Flags()))
	case c.json():
		err = writeJSON(c.out, fleet)
	default:
		file = fleet.YAML()
	}
	_, writeErr := c.out.Write(file)
	for _, notice := range append(notices, fleet.Notices...) {
		c.status.Noticef("%s", notice)
	}
	return cmp.Or(err, writeErr)
}
