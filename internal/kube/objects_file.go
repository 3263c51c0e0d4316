package kube

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/textfile"
)

const (
	howToSave       = "save it with: kubectl get pods,services,endpointslices,nodes -A -o json"
	maxObjectsBytes = 1 << 30
)

// jsonStart tells JSON from YAML's flow style, whose keys have no quotes.
var jsonStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)

var errNotObjects = errors.New("not Kubernetes objects (kubectl prints a table unless it is given -o)")

// ReadObjects reads what kubectl prints as JSON or YAML: lists, single objects,
// or several of those in a row. Objects of other kinds are ignored. It holds
// one item of a list in memory at a time, and keeps only what is used.
func ReadObjects(r io.Reader) (*workload.Objects, error) {
	objects := &objectReader{Objects: &workload.Objects{}, labels: map[workload.Ref]map[string]string{}, settings: map[workload.Ref][]workload.Setting{}}
	in := bufio.NewReader(textfile.Reader(r, maxObjectsBytes))
	read := objects.readYAML
	if start, _ := in.Peek(in.Size()); jsonStart.Match(start) {
		read = objects.readJSON
	}
	if err := read(in); err != nil {
		return nil, fmt.Errorf("%w; %s", err, howToSave)
	}
	if len(objects.Pods) == 0 {
		return nil, errors.New("no pods in it; " + howToSave)
	}
	return objects.Objects, nil
}

type objectReader struct {
	*workload.Objects
	// labels holds those of each controller's latest pod. Its other pods mostly have the same, and then share them.
	labels map[workload.Ref]map[string]string
	// settings does the same for those.
	settings map[workload.Ref][]workload.Setting
	// kindless holds the items of a typed list, such as a PodList, until the list states its kind.
	kindless []json.RawMessage
}

func (o *objectReader) readJSON(in *bufio.Reader) error {
	for decoder := json.NewDecoder(in); ; {
		token, err := decoder.Token()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err == nil && token == json.Delim('['): // as jq '.items' leaves it
			err = o.readItems(decoder, "")
		case err == nil && token == json.Delim('{'):
			err = o.readDocument(decoder)
		case err == nil:
			return errNotObjects
		}
		if err != nil {
			return fmt.Errorf("not whole JSON objects (%w)", err)
		}
	}
}

// readDocument reads an object or a list, after its opening brace.
func (o *objectReader) readDocument(decoder *json.Decoder) error {
	var kind string
	fields := map[string]json.RawMessage{}
	for decoder.More() {
		token, err := decoder.Token()
		key, _ := token.(string)
		if err == nil && key == "items" {
			if token, err = decoder.Token(); err == nil && token == json.Delim('[') {
				err = o.readItems(decoder, kind)
			}
		} else if value := new(json.RawMessage); err == nil {
			err = decoder.Decode(value)
			if fields[key] = *value; key == "kind" {
				_ = json.Unmarshal(*value, &kind) // add reports a kind that is no string
			}
		}
		if err != nil {
			return err
		}
	}
	if _, err := decoder.Token(); err != nil {
		return noEOF(err)
	}
	rest, err := json.Marshal(fields)
	return cmp.Or(err, o.add(rest, ""))
}

// readItems reads an array, after its opening bracket.
func (o *objectReader) readItems(decoder *json.Decoder, listKind string) error {
	for decoder.More() {
		var item json.RawMessage
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		if err := o.addItem(item, listKind); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return noEOF(err)
}

func noEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// readYAML parses each of a list's items alone, where it begins a line as kubectl
// writes it, and then the rest of the document.
func (o *objectReader) readYAML(in *bufio.Reader) error {
	var rest, item []byte
	parse := func(text *[]byte, add func(json.RawMessage) error) error {
		document, err := yaml.ToJSON(append([]byte("---\n"), *text...))
		if *text = (*text)[:0]; err != nil {
			return fmt.Errorf("neither JSON nor YAML (%w)", err)
		}
		return add(document)
	}
	endItem := func() error { return parse(&item, func(list json.RawMessage) error { return o.add(list, "") }) }
	endDocument := func() error {
		return cmp.Or(endItem(), parse(&rest, func(document json.RawMessage) error { return o.add(document, "") }))
	}
	for inItems := false; ; {
		line, err := in.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		switch trimmed := bytes.TrimSpace(line); {
		case len(line) == 0:
			return endDocument()
		case bytes.HasPrefix(line, []byte("---")):
			err, inItems = endDocument(), false
		case inItems && line[0] == '-':
			err = endItem()
			item = append(item, line...)
		case len(item) > 0 && (len(trimmed) == 0 || line[0] == ' ' || line[0] == '#'):
			err, item = nil, append(item, line...)
		default:
			err, rest = endItem(), append(rest, line...)
			inItems = string(trimmed) == "items:" && line[0] != ' ' || inItems && (len(trimmed) == 0 || line[0] == '#')
		}
		if err != nil {
			return err
		}
	}
}

func (o *objectReader) addItem(item json.RawMessage, listKind string) error {
	return o.add(item, cmp.Or(strings.TrimSuffix(listKind, "List"), undecided))
}

// undecided is the kind implied for the items of a list that has not stated its own yet.
const undecided = "?"

// add takes one object or list.
func (o *objectReader) add(document json.RawMessage, impliedKind string) error {
	var head struct {
		Kind  string
		Items []json.RawMessage
	}
	var err error
	isArray := bytes.HasPrefix(document, []byte("["))
	if isArray {
		err = json.Unmarshal(document, &head.Items)
	} else {
		err = json.Unmarshal(document, &head)
	}
	if err != nil {
		return errNotObjects
	}
	if strings.HasSuffix(head.Kind, "List") && head.Kind != "List" && impliedKind == "" {
		head.Items, o.kindless = append(o.kindless, head.Items...), nil
	}
	for _, item := range head.Items {
		if err := o.addItem(item, head.Kind); err != nil {
			return err
		}
	}
	switch cmp.Or(head.Kind, impliedKind) {
	case undecided:
		o.kindless = append(o.kindless, document)
	case "Pod":
		return appendDecoded(&o.Pods, document, o.newPod)
	case "Service":
		return appendDecoded(&o.Services, document, NewService)
	case "EndpointSlice":
		return appendDecoded(&o.Endpoints, document, NewEndpoints)
	case "Node":
		return appendDecoded(&o.Nodes, document, newNode)
	}
	return nil
}

func (o *objectReader) newPod(from *corev1.Pod) *workload.Pod {
	pod := NewPodInFull(from)
	if known := o.settings[pod.Controller]; slices.Equal(known, pod.Settings) {
		pod.Settings = known
	}
	o.settings[pod.Controller] = pod.Settings
	if shared := o.labels[pod.Controller]; maps.Equal(shared, pod.Labels) {
		pod.Labels = shared
	}
	o.labels[pod.Controller] = pod.Labels
	return pod
}

func appendDecoded[Whole, Used any](list *[]Used, document json.RawMessage, use func(*Whole) Used) error {
	var object Whole
	if err := json.Unmarshal(document, &object); err != nil {
		return err
	}
	*list = append(*list, use(&object))
	return nil
}
