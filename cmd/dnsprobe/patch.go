package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"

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
	config, err := c.dnsConfigs(ctx)(ref)
	if err != nil {
		return err
	}
	document, err := patch.For(ref, config, d.Forecasts[ref])
	if err != nil {
		return err
	}
	if c.json() {
		if document, err = yaml.YAMLToJSON(document); err != nil {
			return err
		}
		document = append(document, '\n')
	}
	_, err = c.out.Write(document)
	return err
}

// dnsConfigs returns a function that finds a workload's.
func (q *query) dnsConfigs(ctx context.Context) func(workload.Ref) (*workload.DNSConfig, error) {
	if q.local() {
		return cmp.Or(q.input.objects, &workload.Objects{}).DNSConfig
	}
	return func(ref workload.Ref) (*workload.DNSConfig, error) {
		return q.client.DNSConfig(context.WithoutCancel(ctx), ref)
	}
}

// printPatches writes every safe patch as one stream, and says which wasteful workloads have none.
func (c *reportCommand) printPatches(ctx context.Context, set *snapshot.Set, d diagnose.Diagnosis) error {
	stream := patch.NewStream(set, d.Forecasts, c.dnsConfigs(ctx))
	for _, err := range stream.LeftOut {
		c.status.Noticef("left out: %v", err)
	}
	switch {
	case stream.Empty():
		return errors.New("no workload has a safe ndots patch")
	case c.json():
		return writeJSON(c.out, stream)
	}
	_, err := c.out.Write(stream.YAML())
	return err
}
