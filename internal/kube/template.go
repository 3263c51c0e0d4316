package kube

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// NewTemplate describes that of a workload, whose kind has to have a [workload.TemplatePath].
func NewTemplate(kind string, object *unstructured.Unstructured) (*workload.Template, error) {
	path := workload.TemplatePath(kind)
	fields, _, err := unstructured.NestedMap(object.Object, path[:len(path)-1]...)
	if err != nil {
		return nil, err
	}
	var pod corev1.PodTemplateSpec
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &pod); err != nil {
		return nil, err
	}
	t := &workload.Template{
		Ref:       workload.Ref{Namespace: object.GetNamespace(), Kind: kind, Name: object.GetName()},
		DNSConfig: newDNSConfig(pod.Spec.DNSConfig), Labels: pod.Labels, OwnLabels: object.GetLabels(),
	}
	// Helm writes this annotation when it installs, and not when it only renders a chart for another tool.
	if release := object.GetAnnotations()["meta.helm.sh/release-name"]; release != "" {
		t.Manager = "the Helm release " + release
	}
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		t.Manager = "the operator of " + strings.ToLower(owner.Kind) + "/" + owner.Name
	}
	return t, nil
}
