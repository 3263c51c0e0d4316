package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/report"
)

// owners returns those of a set's workloads, or nil if none were asked for. The label may be on the pods, the workload or its namespace.
func (c *reportCommand) owners(ctx context.Context, set *snapshot.Set) (*report.Ownership, error) {
	if c.ownerLabel == "" {
		return nil, nil
	}
	templates, err := c.templates(ctx, set)
	if err != nil {
		return nil, fmt.Errorf("--owner-label: %w", err)
	}
	owners, ofNamespace := &report.Ownership{Label: c.ownerLabel}, map[string]string{}
	for _, w := range set.Clients() {
		var owner string
		if t := templates[w.Ref]; t != nil {
			owner = cmp.Or(t.Labels[c.ownerLabel], t.OwnLabels[c.ownerLabel])
		}
		if _, asked := ofNamespace[w.Ref.Namespace]; owner == "" && !asked && !c.local() && !w.Ref.Reserved() {
			ofNamespace[w.Ref.Namespace] = c.client.NamespaceLabels(context.WithoutCancel(ctx), w.Ref.Namespace)[c.ownerLabel]
		}
		owners.Workloads = append(owners.Workloads, report.Owned{Workload: w.Ref, Owner: cmp.Or(owner, ofNamespace[w.Ref.Namespace])})
	}
	if !slices.ContainsFunc(owners.Workloads, func(o report.Owned) bool { return o.Owner != "" }) {
		c.status.Noticef("warning: no workload in the report has the label %s", c.ownerLabel)
	}
	return owners, nil
}
