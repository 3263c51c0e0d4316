package workload

import (
	"fmt"
	"slices"
	"strconv"
)

// A Template is what a workload gives its pods.
type Template struct {
	Ref
	DNSConfig *DNSConfig
	Labels    map[string]string
	// OwnLabels are those of the workload itself, if that was read.
	OwnLabels map[string]string
	// Manager names what writes the workload, and would undo a patch: a Helm release or an operator's object.
	Manager string
}

// Ndots returns the option's value, if that is set. As for kubelet, the last one counts. The config may be nil.
func (c *DNSConfig) Ndots() (ndots int, set bool) {
	if c == nil {
		return 0, false
	}
	for _, o := range slices.Backward(c.Options) {
		if o.Name == "ndots" && o.Value != nil {
			ndots, err := strconv.Atoi(*o.Value)
			return ndots, err == nil && ndots >= 0
		}
	}
	return 0, false
}

// Templates returns those that the workloads' newest pods show.
func (o *Objects) Templates() map[Ref]*Template {
	newest := map[Ref]*Pod{}
	for _, pod := range o.Pods {
		if known := newest[pod.Workload]; known == nil || known.Created.Before(pod.Created) {
			newest[pod.Workload] = pod
		}
	}
	templates := make(map[Ref]*Template, len(newest))
	for ref, pod := range newest {
		templates[ref] = &Template{Ref: ref, DNSConfig: pod.DNSConfig, Labels: pod.Labels}
		// A chart that kustomize renders has this label too, and a patch that was made there has to stay.
		if _, patched := pod.DNSConfig.Ndots(); !patched && pod.Labels["app.kubernetes.io/managed-by"] == "Helm" {
			templates[ref].Manager = "Helm"
		}
	}
	return templates
}

// Template returns one of those.
func (o *Objects) Template(ref Ref) (*Template, error) {
	own := Objects{Pods: slices.DeleteFunc(slices.Clone(o.Pods), func(p *Pod) bool { return p.Workload != ref })}
	if t := own.Templates()[ref]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("no pod of %s is known, so a patch could not keep its other DNS options; with -r, give --objects", ref)
}
