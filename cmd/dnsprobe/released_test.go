package main

import (
	"encoding"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"github.com/dnsprobe/dnsprobe/internal/report"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

var release = flag.Bool("release", false, "add today's interface to the released one")

// Everything that a program could rely on in a release is a line of interface.txt, and has to stay.
func TestReleasedInterfaceRemains(t *testing.T) {
	const path = "cmd/dnsprobe/testdata/released/interface.txt"
	t.Chdir(root)
	today := slices.Concat(flagLines(), seriesLines(t), chartLines(t),
		fieldLines("json report ", reflect.TypeFor[report.Report]()), fieldLines("json trace ", reflect.TypeFor[report.Lookup]()))
	released := strings.FieldsFunc(string(kit.Must(os.ReadFile(path))), func(r rune) bool { return r == '\n' })
	if *release {
		released = slices.Compact(slices.Sorted(slices.Values(slices.Concat(released, today))))
		kit.Equal(t, "error", nil, os.WriteFile(path, []byte(strings.Join(released, "\n")+"\n"), 0o644))
	}
	for _, line := range released {
		if !slices.Contains(today, line) {
			t.Errorf("released, and gone: %s", line)
		}
	}
}

func flagLines() (lines []string) {
	for _, cmd := range commands().Commands() {
		lines = append(lines, "command "+cmd.Name())
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			lines = append(lines, fmt.Sprintf("flag %s --%s", cmd.Name(), f.Name))
			if f.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("flag %s -%s is --%s", cmd.Name(), f.Shorthand, f.Name))
			}
		})
	}
	return lines
}

// fieldLines lists the path and kind of every value that encoding/json can write for a type.
func fieldLines(path string, typ reflect.Type) (lines []string) {
	switch kind := typ.Kind(); {
	case kind == reflect.Pointer:
		return fieldLines(path, typ.Elem())
	case typ.Implements(reflect.TypeFor[json.Marshaler]()), typ.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return []string{path + " string"}
	case kind == reflect.Slice, kind == reflect.Array:
		return fieldLines(path+"[]", typ.Elem())
	case kind == reflect.Map:
		return fieldLines(path+".*", typ.Elem())
	case kind == reflect.String, kind == reflect.Bool:
		return []string{path + " " + kind.String()}
	case kind != reflect.Struct:
		return []string{path + " number"}
	}
	for field := range typ.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous && name == "":
			lines = append(lines, fieldLines(path, field.Type)...)
		case field.IsExported() && name != "-":
			lines = append(lines, fieldLines(path+"."+name, field.Type)...)
		}
	}
	return lines
}

// seriesLines lists each metric with its type and its labels, and the values of the labels that are a fixed set.
func seriesLines(t *testing.T) (lines []string) {
	address := replayingAgent(t, example)
	for _, route := range []string{"/metrics", "/healthz", "/readyz"} {
		if _, err := kit.Get(t.Context(), nil, address+route); err == nil {
			lines = append(lines, "route "+route)
		}
	}
	page := scrape(t, address)
	for _, typ := range findAll(`(?m)^# TYPE (.*)`, page) {
		lines = append(lines, "metric "+typ[1])
	}
	for _, s := range kit.Must(kit.Parse(strings.NewReader(page))) {
		lines = append(lines, fmt.Sprintf("series %s %s", s.Name, slices.Sorted(maps.Keys(s.Labels))))
		for _, label := range []string{"outcome", "cause", "result", "type", "table", "le"} {
			if value, ok := s.Labels[label]; ok {
				lines = append(lines, fmt.Sprintf("label %s %s=%s", s.Name, label, value))
			}
		}
	}
	return lines
}

func chartLines(t *testing.T) (lines []string) {
	var values map[string]any
	kit.Equal(t, "error", nil, yaml.Unmarshal(kit.Must(os.ReadFile("deploy/helm/values.yaml")), &values))
	var walk func(path string, values map[string]any)
	walk = func(path string, values map[string]any) {
		for key, value := range values {
			lines = append(lines, path+"."+key)
			if nested, ok := value.(map[string]any); ok {
				walk(path+"."+key, nested)
			}
		}
	}
	walk("chart ", values)
	return lines
}

// replayingAgent serves the metrics of some captures until the test ends, and returns its URL.
func replayingAgent(t *testing.T, args string) string {
	listener := kit.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	kit.Equal(t, "error", nil, listener.Close())

	ended := make(chan error, 1)
	go func() {
		_, err := execute(t, "agent --node node1 --listen "+address+" "+args)
		ended <- err
	}()
	t.Cleanup(func() { kit.Equal(t, "the agent's error", nil, <-ended) })
	kit.Eventually(t, time.Minute, func() error {
		_, err := kit.Get(t.Context(), nil, "http://"+address+"/readyz")
		return err
	})
	return "http://" + address
}

// scrape returns dnsprobe's own series, less what depends on the build.
func scrape(t *testing.T, url string) string {
	page := string(kit.Must(kit.Get(t.Context(), nil, url+"/metrics")))
	page = regexp.MustCompile(`(?m)^(# \w+ )?process_.*\n`).ReplaceAllString(page, "")
	return regexp.MustCompile(`(commit|version)="[^"]*"`).ReplaceAllString(page, `$1="x"`)
}
