// Package patch writes the patches that set a workload's ndots. It applies none.
package patch

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"sigs.k8s.io/yaml"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// patchable says why a workload has no safe patch, or returns nil.
func patchable(ref workload.Ref, f *forecast.Forecast) error {
	switch {
	case f == nil:
		return fmt.Errorf("no whole lookups of %s were seen, so there is nothing to base a patch on", ref)
	case f.Recommended == 0 && len(f.Rewrite) > 0:
		return fmt.Errorf("a lower ndots would put names of %s at risk; first write in full: %s", ref, phrase.List(f.Rewrite))
	case f.Recommended == 0:
		return fmt.Errorf("no lower ndots would save queries for %s; its report says what would", ref)
	case f.Wanted > 0:
		return fmt.Errorf("ndots:%d may suit %s, but %s; ask again when it has been watched that long", f.Recommended, ref, phrase.List(f.Caveats))
	case !f.Safe:
		return fmt.Errorf("ndots:%d may suit %s, but %s; measure again, with --since or --duration", f.Recommended, ref, phrase.List(f.Caveats))
	case workload.TemplatePath(ref.Kind) == nil:
		return fmt.Errorf("%s has no pod template that a patch could change; set the dnsConfig option ndots to %d where its pods are defined", ref, f.Recommended)
	}
	return nil
}

// For returns a patch that sets a workload's recommended ndots, given its pods' DNS config, which may be nil.
func For(ref workload.Ref, config *workload.DNSConfig, f *forecast.Forecast) ([]byte, error) {
	return writePatch(ref, config, f, nil)
}

// apiVersions holds those of the kinds that a stream can patch. A Rollout's pod template
// may be a reference to a Deployment's.
var apiVersions = map[string]string{
	"Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "ReplicaSet": "apps/v1",
	"CronJob": "batch/v1", "ReplicationController": "v1",
}

// notAManifest is a field that no kind has. In a patch, null removes it, which does nothing. Server-side apply refuses
// it, and would otherwise take the patch for all that its field manager wants, and delete the rest of the workload.
const notAManifest = "thisIsAPatchForKubectlPatchOrKustomize"

// named is like [For], and names its workload, so that it can be one of a stream.
func named(ref workload.Ref, config *workload.DNSConfig, f *forecast.Forecast) ([]byte, error) {
	if apiVersions[ref.Kind] == "" {
		return nil, fmt.Errorf("%s is of no built-in kind; ask for its patch alone", ref)
	}
	return writePatch(ref, config, f, map[string]any{
		"apiVersion": apiVersions[ref.Kind], "kind": ref.Kind, "metadata": map[string]string{"namespace": ref.Namespace, "name": ref.Name},
		notAManifest: nil,
	})
}

func writePatch(ref workload.Ref, config *workload.DNSConfig, f *forecast.Forecast, head map[string]any) ([]byte, error) {
	if err := patchable(ref, f); err != nil {
		return nil, err
	}
	// A patch replaces this list as a whole, so it has to repeat the other options.
	var options []workload.DNSOption
	if config != nil {
		options = slices.DeleteFunc(slices.Clone(config.Options), func(o workload.DNSOption) bool { return o.Name == "ndots" })
	}
	options = append(options, workload.DNSOption{Name: "ndots", Value: new(strconv.Itoa(f.Recommended))})

	patch := map[string]any{"dnsConfig": workload.DNSConfig{Options: options}}
	for _, field := range slices.Backward(workload.TemplatePath(ref.Kind)) {
		patch = map[string]any{field: patch}
	}
	maps.Copy(patch, head)
	body, err := yaml.Marshal(patch)
	return append(fmt.Appendf(nil, "# %s\n# %s\n", f.Saving(), f.Risk()), body...), err
}

// Command returns one for a POSIX shell that applies a workload's patch. config is asked only if there is one.
func Command(ref workload.Ref, f *forecast.Forecast, config func(workload.Ref) (*workload.DNSConfig, error)) (string, error) {
	if err := patchable(ref, f); err != nil {
		return "", err
	}
	present, err := config(ref)
	if err != nil {
		return "", err
	}
	document, err := For(ref, present, f)
	if err == nil {
		document, err = yaml.YAMLToJSON(document)
	}
	// A custom resource takes no strategic patch, and this one needs none.
	return phrase.Command("kubectl", "patch", "-n", ref.Namespace, ref.Target(), "--type=merge", "-p", string(document)), err
}
