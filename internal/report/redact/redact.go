// Package redact replaces names and addresses with made-up ones of the same shape.
//
// It works on a report's input and not on its text. The diagnosis never sees an
// original, so none can survive in a sentence, whichever rule wrote it.
package redact

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// All returns a redacted copy of a set, and redacts some more values, given as pointers, in place and in the same way.
func All(set *snapshot.Set, more ...any) (*snapshot.Set, error) {
	// The first pass only learns the originals, so that no stand-in is one.
	p := newPseudonyms()
	survey := &walker{text: p.learnText, addr: p.learnAddr, seen: map[any]bool{}}
	if _, err := set.Renamed(survey.visit); err != nil {
		return nil, err
	}
	survey.visit(&more)

	w := &walker{text: p.text, addr: p.addr, seen: map[any]bool{}}
	redacted, err := set.Renamed(w.visit)
	if err != nil {
		return nil, err
	}
	w.visit(&more)
	for i, node := range redacted.Nodes {
		if !node.Live {
			file := fmt.Sprintf("file-%d.pcap", i+1)
			for _, l := range slices.Concat(redacted.Total.Loads, redacted.Recent.Loads) {
				if l.Node == node.Name {
					l.Node = file
				}
			}
			node.Name = file
		}
		if node.Labels.Failure != "" {
			node.Labels.Failure = "its error is redacted"
		}
		if node.Err != "" {
			node.Err = "its error is redacted"
		}
	}
	return redacted, nil
}

// A walker changes every string and address that a value holds, but for those that are known to be dnsprobe's or Kubernetes's own words.
type walker struct {
	text func(string) string
	addr func(netip.Addr) netip.Addr
	// seen holds the strings and addresses that are done, since values may share them.
	seen map[any]bool
}

func (w *walker) visit(pointer any) { w.walk(reflect.ValueOf(pointer)) }

func (w *walker) walk(v reflect.Value) {
	if v.CanAddr() && w.special(v.Addr().Interface()) {
		return
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() {
			w.walk(v.Elem())
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			w.walk(v.Index(i))
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				w.walk(value)
			}
		}
	case reflect.Map:
		v.SetZero() // labels and selectors, which no report shows
	case reflect.String:
		if w.first(v.Addr().Interface()) {
			v.SetString(w.text(v.String()))
		}
	default:
	}
}

// special handles the types that are not walked field by field, and reports whether pointer is to one.
func (w *walker) special(pointer any) bool {
	switch p := pointer.(type) {
	case *netip.Addr:
		if w.first(p) {
			*p = w.addr(*p)
		}
	case *workload.Ref:
		w.visit(&p.Namespace)
		w.visit(&p.Name)
	case *analyze.Settings:
		w.visit(&p.Search)
		w.visit(&p.Namespace)
	case *report.FindingRef:
		p.Subject = "" // it mixes names with other words, so findings are matched without it
		w.visit(&p.Workload)
		w.visit(&p.Server)
	case *workload.DNSPolicy, *workload.Field, *workload.Exit, *[]workload.DNSOption, *workload.ClientKey:
	default:
		return false
	}
	return true
}

func (w *walker) first(pointer any) bool {
	seen := w.seen[pointer]
	w.seen[pointer] = true
	return !seen
}
