package patch

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"

	"sigs.k8s.io/yaml"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
)

// apiVersions holds those of the kinds that a fleet can patch. A Rollout's pod template may be a reference to a Deployment's.
var apiVersions = map[string]string{
	"Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "ReplicaSet": "apps/v1",
	"CronJob": "batch/v1", "ReplicationController": "v1",
}

// notAManifest is a field that no kind has. In a patch, null removes it, which does nothing. Server-side apply refuses
// it, and would otherwise take the patch for all that its field manager wants, and delete the rest of the workload.
const notAManifest = "thisIsAPatchForKubectlPatchOrKustomize"

// named returns the patch with its workload's name, and with some more fields.
func (c change) named(more map[string]any) map[string]any {
	patch := c.patch()
	patch["apiVersion"], patch["kind"], patch["metadata"] = apiVersions[c.Kind], c.Kind, map[string]string{"namespace": c.Namespace, "name": c.Name}
	maps.Copy(patch, more)
	return patch
}

// comments opens a file.
func (f *Fleet) comments(usage string) []byte {
	comments := []byte("# The ndots of each workload, from dnsprobe report --patch. A name that dnsprobe has not seen may need a higher one.\n# " + usage + "\n")
	for _, ref := range f.unsafe {
		comments = fmt.Appendf(comments, "# WARNING: the ndots of %s is NOT SAFE for all of its names; see its report.\n", text.Escape(ref.String()))
	}
	return comments
}

// YAML returns a document for each patch.
func (f *Fleet) YAML() []byte {
	file := f.comments("These are no whole manifests. To apply them, ask for -o kustomize or -o sh.")
	for i, c := range f.changes {
		if i > 0 {
			file = append(file, "---\n"...)
		}
		file = append(file, must(yaml.Marshal(c.named(map[string]any{notAManifest: nil})))...)
	}
	return file
}

// MarshalJSON writes a List of the same.
func (f *Fleet) MarshalJSON() ([]byte, error) {
	items := make([]map[string]any, len(f.changes))
	for i, c := range f.changes {
		items[i] = c.named(map[string]any{notAManifest: nil})
	}
	return json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
}

// Script returns one for a POSIX shell, which gives each kubectl some more flags.
func (f *Fleet) Script(kubectlFlags []string) []byte {
	file := append(f.comments("Run it with sh. That restarts the pods of each workload that changes."), "set -e\n"...)
	for _, c := range f.changes {
		file = append(file, c.command(kubectlFlags...)+"\n"...)
	}
	return file
}

// Component returns the kustomization.yaml of one.
//
// Kustomize applies it before an overlay's namespace, so a workload may have none yet, which a target matches as "default".
// That would also match a namesake that is meant for another namespace, so with one of those the target is exact.
func (f *Fleet) Component() (file []byte, notices []string) {
	patches := []map[string]any{}
	for _, c := range f.changes {
		namespaces := regexp.QuoteMeta(c.Namespace)
		if f.namesakes[workload.Ref{Kind: c.Kind, Name: c.Name}] > 1 {
			notices = append(notices, fmt.Sprintf("warning: %s has a namesake elsewhere, so it is patched only where its base states the namespace; "+
				"for an overlay that sets that, ask with -n %s", c.Ref, c.Namespace))
		} else if c.Namespace != "default" {
			namespaces += "|default"
		}
		patches = append(patches, map[string]any{
			"target": map[string]string{"kind": c.Kind, "name": regexp.QuoteMeta(c.Name), "namespace": namespaces},
			"patch":  string(must(yaml.Marshal(c.named(nil)))),
		})
	}
	component := must(yaml.Marshal(map[string]any{"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": patches}))
	return append(f.comments("Save it as kustomization.yaml in a folder of its own, and list that under components:."), component...), notices
}
