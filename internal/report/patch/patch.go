// Package patch writes the patches that set a workload's ndots. It applies none.
package patch

import (
	"encoding/json"
	"fmt"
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
	}
	return nil
}

// A change gives a workload some ndots.
type change struct {
	*workload.Template
	ndots int
}

// dnsConfig has the pods' other options too, since a patch replaces that list as a whole.
func (c change) dnsConfig() workload.DNSConfig {
	var options []workload.DNSOption
	if c.DNSConfig != nil {
		options = slices.DeleteFunc(slices.Clone(c.DNSConfig.Options), func(o workload.DNSOption) bool { return o.Name == "ndots" })
	}
	return workload.DNSConfig{Options: append(options, workload.DNSOption{Name: "ndots", Value: new(strconv.Itoa(c.ndots))})}
}

// patch is a strategic one and a JSON merge patch alike.
func (c change) patch() map[string]any {
	patch := map[string]any{"dnsConfig": c.dnsConfig()}
	for _, field := range slices.Backward(workload.TemplatePath(c.Kind)) {
		patch = map[string]any{field: patch}
	}
	return patch
}

// command returns one for a POSIX shell. A custom resource takes no strategic patch.
func (c change) command(kubectlFlags ...string) string {
	return phrase.Command(slices.Concat([]string{"kubectl"}, kubectlFlags,
		[]string{"patch", "-n", c.Namespace, c.Target(), "--type=merge", "-p", string(must(json.Marshal(c.patch())))})...)
}

// handOver says what to do instead, if a patch is not the way to make the change.
func (c change) handOver() error {
	setting := "dnsConfig: " + string(must(json.Marshal(c.dnsConfig())))
	switch {
	case workload.TemplatePath(c.Kind) == nil:
		return fmt.Errorf("%s has no pod template that a patch could change; where its pods are defined, set %s", c.Ref, setting)
	case c.Manager != "":
		return fmt.Errorf("%s belongs to %s, which can undo a patch; have that set %s", c.Ref, c.Manager, setting)
	}
	return nil
}

// must is for errors that depend on a type, and not on any input.
func must(encoded []byte, err error) []byte {
	if err != nil {
		panic(fmt.Errorf("write a patch: %w", err))
	}
	return encoded
}

// A Single is the safe patch of one workload.
type Single struct {
	change
	forecast *forecast.Forecast
}

// For returns a workload's. template is asked only if there is one.
func For(ref workload.Ref, f *forecast.Forecast, template func(workload.Ref) (*workload.Template, error)) (*Single, error) {
	if err := patchable(ref, f); err != nil {
		return nil, err
	}
	t, err := template(ref)
	if err != nil {
		return nil, err
	}
	s := &Single{change{t, f.Recommended}, f}
	if workload.TemplatePath(ref.Kind) == nil {
		return nil, s.handOver()
	}
	return s, nil
}

// YAML returns it as kubectl patch takes it.
func (s *Single) YAML() []byte {
	return append(fmt.Appendf(nil, "# %s\n# %s\n", s.forecast.Saving(), s.forecast.Risk()), must(yaml.Marshal(s.patch()))...)
}

// JSON does too.
func (s *Single) JSON() []byte { return append(must(json.Marshal(s.patch())), '\n') }

// Command returns one for a POSIX shell that applies it.
func (s *Single) Command() string { return s.command() }

// Warning returns nil unless something else manages the workload.
func (s *Single) Warning() error { return s.handOver() }
