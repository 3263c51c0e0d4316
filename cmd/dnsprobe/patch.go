package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/forecast"
	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/render"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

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
	if c.local() && c.target.Kind == workload.KindPod && ref.Kind != workload.KindPod && c.input.objects != nil {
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
	if c.local() {
		return cmp.Or(c.input.objects, &workload.Objects{}).DNSConfig(ref)
	}
	return c.client.DNSConfig(context.WithoutCancel(ctx), ref)
}

const patchesHeader = `# These are patches, and no whole manifests.
# List the file under patches: in a kustomization, or hand each to kubectl patch:
# kubectl create --dry-run=client -f patches.yaml -o jsonpath='{@}{"\n"}' |
#   while read -r p; do printf %s "$p" | kubectl patch -f - -p "$p"; done
`

// printPatches writes every safe patch as one stream, and says which wasteful workloads have none.
func (c *reportCommand) printPatches(ctx context.Context, set *record.Set, d diagnose.Diagnosis) error {
	clients := slices.SortedFunc(slices.Values(set.Clients()), func(a, b *summary.Workload) int { return a.Ref.Compare(b.Ref) })
	var patches [][]byte
	header := []byte(patchesHeader)
	for _, w := range clients {
		if w.Wasted == 0 {
			continue
		}
		patch, err := c.namedPatch(ctx, w.Ref, d.Forecasts[w.Ref])
		if err != nil {
			c.status.Noticef("left out: %v", err)
			header = fmt.Appendf(header, "# Left out: %s\n", render.Escape(err.Error()))
			continue
		}
		patches = append(patches, patch)
	}
	if len(patches) == 0 {
		return errors.New("no workload has a safe ndots patch")
	}
	if !c.json() {
		_, err := c.out.Write(append(header, bytes.Join(patches, []byte("---\n"))...))
		return err
	}
	items := make([]json.RawMessage, len(patches))
	for i, patch := range patches {
		var err error
		if items[i], err = yaml.YAMLToJSON(patch); err != nil {
			return err
		}
	}
	return writeJSON(c.out, map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
}

func (c *reportCommand) namedPatch(ctx context.Context, ref workload.Ref, f *forecast.Forecast) ([]byte, error) {
	if err := forecast.Patchable(ref, f); err != nil {
		return nil, err
	}
	config, err := c.dnsConfig(ctx, ref)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	return forecast.NamedPatch(ref, config, f)
}
