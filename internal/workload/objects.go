package workload

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const howToSave = "save it with: kubectl get pods,services,endpointslices,nodes -A -o json"

// Objects are what dnsprobe uses of a cluster's state.
type Objects struct {
	Pods           []corev1.Pod
	Services       []corev1.Service
	EndpointSlices []discoveryv1.EndpointSlice
	Nodes          []corev1.Node
}

// ReadObjects reads what kubectl prints as JSON or YAML: lists, single objects,
// or several of those in a row. Objects of other kinds are ignored.
func ReadObjects(r io.Reader) (*Objects, error) {
	text, err := readText(r, 1<<30)
	if err != nil {
		return nil, err
	}
	objects := &Objects{}
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096); ; {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("neither JSON nor YAML (%w); %s", err, howToSave)
		}
		if err := objects.add(document, ""); err != nil {
			return nil, fmt.Errorf("%w; %s", err, howToSave)
		}
	}
	if len(objects.Pods) == 0 {
		return nil, errors.New("no pods in it; " + howToSave)
	}
	return objects, nil
}

// add takes one object or list. The items of a typed list, such as a PodList, may leave their kind out.
func (o *Objects) add(document json.RawMessage, impliedKind string) error {
	if len(document) == 0 { // only comments
		return nil
	}
	var head struct {
		Kind  string
		Items []json.RawMessage
	}
	var err error
	if document[0] == '[' { // as jq '.items' leaves it
		err = json.Unmarshal(document, &head.Items)
	} else {
		err = json.Unmarshal(document, &head)
	}
	if err != nil {
		return errors.New("not Kubernetes objects (kubectl prints a table unless it is given -o)")
	}
	for _, item := range head.Items {
		if err := o.add(item, strings.TrimSuffix(head.Kind, "List")); err != nil {
			return err
		}
	}
	switch cmp.Or(head.Kind, impliedKind) {
	case "Pod":
		return appendDecoded(&o.Pods, document)
	case "Service":
		return appendDecoded(&o.Services, document)
	case "EndpointSlice":
		return appendDecoded(&o.EndpointSlices, document)
	case "Node":
		return appendDecoded(&o.Nodes, document)
	}
	return nil
}

func appendDecoded[T any](list *[]T, document json.RawMessage) error {
	var object T
	if err := json.Unmarshal(document, &object); err != nil {
		return err
	}
	*list = append(*list, object)
	return nil
}

// readText returns a file as UTF-8. A byte order mark selects UTF-16, which PowerShell's > writes.
func readText(r io.Reader, limit int64) ([]byte, error) {
	limited := &io.LimitedReader{R: r, N: limit + 1}
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if err == nil && limited.N == 0 {
		return nil, fmt.Errorf("larger than the limit of %d MiB", limit>>20)
	}
	return text, err
}

// PodSpec returns the spec of a workload's newest pod.
func (o *Objects) PodSpec(ref Ref) (*corev1.PodSpec, error) {
	var newest *corev1.Pod
	for i := range o.Pods {
		pod := &o.Pods[i]
		if workload, _ := owners(pod); workload == ref && (newest == nil || newest.CreationTimestamp.Before(&pod.CreationTimestamp)) {
			newest = pod
		}
	}
	if newest == nil {
		return nil, fmt.Errorf("no pod of %s is known, so a patch could not keep its other DNS options; with -r, give --objects", ref)
	}
	return &newest.Spec, nil
}
