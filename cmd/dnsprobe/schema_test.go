package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// strictSchema compiles a published schema so that it also refuses a field that it does not describe.
func strictSchema(t *testing.T, name string) *jsonschema.Schema {
	text := string(kit.Must(os.ReadFile("docs/schema/" + name + ".json")))
	text = strings.ReplaceAll(text, `"properties": {`, `"additionalProperties": false, "properties": {`)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	kit.Equal(t, "error", nil, compiler.AddResource(name, kit.Must(jsonschema.UnmarshalJSON(strings.NewReader(text)))))
	return kit.Must(compiler.Compile(name))
}

func TestJSONFitsItsSchema(t *testing.T) {
	t.Chdir(root)
	baseline := filepath.Join(t.TempDir(), "before.json")
	kit.Equal(t, "error", nil, os.WriteFile(baseline, []byte(kit.Must(execute(t, "report -o json "+recorded("healthy")))), 0o644))
	for name, commands := range map[string][]string{
		"report":  {"report", "report --baseline " + baseline, "report --owner-label app"},
		"names":   {"names"},
		"trace":   {"trace"},
		"callers": {"callers *.example.com", "callers unused.test"},
	} {
		schema := strictSchema(t, name)
		for _, command := range commands {
			for _, input := range []string{example, recorded("outage"), recorded("two-faults"), "-r examples/cluster/node1.pcap"} {
				documents := 0
				for d := json.NewDecoder(strings.NewReader(kit.Must(execute(t, command+" -o json "+input)))); d.More(); documents++ {
					var document any
					kit.Equal(t, "error", nil, d.Decode(&document))
					kit.Equal(t, command+" "+input, nil, schema.Validate(document))
				}
				kit.Equal(t, command+" printed something", true, documents > 0)
			}
		}
	}
}
