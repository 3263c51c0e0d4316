package forecast

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

// Patch returns a patch that sets a workload's recommended ndots, given its pods' DNS config, which may be nil.
func Patch(ref workload.Ref, config *corev1.PodDNSConfig, f *Forecast) ([]byte, error) {
	switch {
	case f == nil:
		return nil, fmt.Errorf("no whole lookups of %s were seen, so there is nothing to base a patch on", ref)
	case f.Recommended == 0 && len(f.Rewrite) > 0:
		return nil, fmt.Errorf("a lower ndots would put names of %s at risk; first write in full: %s", ref, phrase.List(f.Rewrite))
	case f.Recommended == 0:
		return nil, fmt.Errorf("no lower ndots would save queries for %s; its report says what would", ref)
	case !f.Safe:
		return nil, fmt.Errorf("ndots:%d may suit %s, but %s; measure again, with --since or --duration", f.Recommended, ref, phrase.List(f.Caveats))
	}
	path := workload.TemplatePath(ref.Kind)
	if path == nil {
		return nil, fmt.Errorf("%s has no pod template that a patch could change; set the dnsConfig option ndots to %d where its pods are defined", ref, f.Recommended)
	}

	// A patch replaces this list as a whole, so it has to repeat the other options.
	var options []corev1.PodDNSConfigOption
	if config != nil {
		options = slices.DeleteFunc(slices.Clone(config.Options), func(o corev1.PodDNSConfigOption) bool { return o.Name == "ndots" })
	}
	options = append(options, corev1.PodDNSConfigOption{Name: "ndots", Value: new(strconv.Itoa(f.Recommended))})

	patch := map[string]any{"dnsConfig": corev1.PodDNSConfig{Options: options}}
	for _, field := range slices.Backward(path) {
		patch = map[string]any{field: patch}
	}
	body, err := yaml.Marshal(patch)
	return append(fmt.Appendf(nil, "# %s\n# %s\n", f.Saving(), f.Risk()), body...), err
}
