package patch

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
)

const header = `# These are patches, and no whole manifests.
# List the file under patches: in a kustomization, or hand each to kubectl patch:
# kubectl create --dry-run=client -f patches.yaml -o jsonpath='{@}{"\n"}' |
#   while read -r p; do printf %s "$p" | kubectl patch -f - -p "$p"; done
`

// A Stream is the safe patches of several workloads, each of which names its own.
type Stream struct {
	patches [][]byte
	// LeftOut says why the other wasteful workloads have none.
	LeftOut []error
}

// NewStream returns that of a set's workloads. config returns one's present DNS config.
func NewStream(set *snapshot.Set, forecasts map[workload.Ref]*forecast.Forecast, config func(workload.Ref) (*workload.DNSConfig, error)) *Stream {
	s := &Stream{}
	for _, w := range slices.SortedFunc(slices.Values(set.Clients()), func(a, b *tally.Workload) int { return a.Ref.Compare(b.Ref) }) {
		if w.Wasted == 0 {
			continue
		}
		if err := s.add(w.Ref, forecasts[w.Ref], config); err != nil {
			s.LeftOut = append(s.LeftOut, err)
		}
	}
	return s
}

func (s *Stream) add(ref workload.Ref, f *forecast.Forecast, configOf func(workload.Ref) (*workload.DNSConfig, error)) error {
	if err := patchable(ref, f); err != nil {
		return err
	}
	config, err := configOf(ref)
	if err != nil {
		return fmt.Errorf("%s: %w", ref, err)
	}
	patch, err := named(ref, config, f)
	if err == nil {
		s.patches = append(s.patches, patch)
	}
	return err
}

// Empty reports whether no workload has a patch.
func (s *Stream) Empty() bool { return len(s.patches) == 0 }

// YAML returns a document for each patch, under comments that say what to do with them.
func (s *Stream) YAML() []byte {
	comments := []byte(header)
	for _, err := range s.LeftOut {
		comments = fmt.Appendf(comments, "# Left out: %s\n", text.Escape(err.Error()))
	}
	return append(comments, bytes.Join(s.patches, []byte("---\n"))...)
}

// MarshalJSON writes a List.
func (s *Stream) MarshalJSON() (_ []byte, err error) {
	items := make([]json.RawMessage, len(s.patches))
	for i, patch := range s.patches {
		if items[i], err = yaml.YAMLToJSON(patch); err != nil {
			return nil, err
		}
	}
	return json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
}
