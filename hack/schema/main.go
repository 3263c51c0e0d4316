// Command schema writes the JSON Schema of each document that dnsprobe prints. Run it in the repository's root.
//
// The descriptions are the comments on the Go types, with each field called by its JSON name.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"

	"github.com/invopop/jsonschema"

	"github.com/dnsprobe/dnsprobe/internal/report"
)

const module = "github.com/dnsprobe/dnsprobe"

var documents = map[string]any{"report": report.Report{}, "trace": report.Lookup{}, "callers": report.Callers{}, "names": report.Inventory{}}

func main() {
	for name, document := range documents {
		text, err := generate(document)
		if err == nil {
			err = os.WriteFile(path(name), text, 0o644)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}

func path(document string) string { return filepath.Join("docs", "schema", document+".json") }

func generate(document any) ([]byte, error) {
	// Later releases may add fields, so none is forbidden.
	r := &jsonschema.Reflector{Anonymous: true, ExpandedStruct: true, AllowAdditionalProperties: true, Mapper: scalar}
	for _, dir := range []string{"internal", "pkg"} {
		if err := r.AddGoComments(module, dir, jsonschema.WithFullComment()); err != nil {
			return nil, err
		}
	}
	r.LookupComment = func(t reflect.Type, field string) string {
		return inJSONTerms(r.CommentMap[strings.TrimSuffix(t.PkgPath()+"."+t.Name()+"."+field, ".")], t)
	}
	// A definition goes by its type's name alone, so a namesake would silently stand in for it.
	named, clash := map[string]reflect.Type{}, error(nil)
	r.Namer = func(t reflect.Type) string {
		if other := named[t.Name()]; other != nil && other != t && t.Name() != "" && t.Kind() == reflect.Struct {
			clash = fmt.Errorf("%v and %v need different names", other, t)
		}
		named[t.Name()] = t
		return t.Name()
	}
	text, err := json.MarshalIndent(r.Reflect(document), "", "  ")
	return append(text, '\n'), errors.Join(err, clash)
}

// scalar describes the types that marshal themselves.
func scalar(t reflect.Type) *jsonschema.Schema {
	orNull := func(s *jsonschema.Schema) *jsonschema.Schema {
		return &jsonschema.Schema{OneOf: []*jsonschema.Schema{s, {Type: "null"}}}
	}
	switch t {
	case reflect.TypeFor[report.Time]():
		return orNull(&jsonschema.Schema{Type: "string", Format: "date-time"})
	case reflect.TypeFor[report.Text]():
		return orNull(&jsonschema.Schema{Type: "string"})
	case reflect.TypeFor[netip.Addr]():
		return &jsonschema.Schema{Type: "string"}
	}
	return nil
}

var (
	goName = regexp.MustCompile(`\b[A-Z]\w*`)
	goLink = regexp.MustCompile(`[;,] see \[[\w.]+\]`)
)

// inJSONTerms rewrites a comment on t, or on one of its fields, for those who see only the JSON.
func inJSONTerms(comment string, t reflect.Type) string {
	comment = strings.Join(strings.Fields(goLink.ReplaceAllString(comment, "")), " ")
	if t.Kind() != reflect.Struct {
		return comment
	}
	return goName.ReplaceAllStringFunc(strings.ReplaceAll(comment, " nil", " null"), func(word string) string {
		field, _ := t.FieldByName(word)
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && word != t.Name() {
			return "`" + name + "`"
		}
		return word
	})
}
