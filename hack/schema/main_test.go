package main

import (
	"os"
	"regexp"
	"testing"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

func TestTheSchemasAreCurrent(t *testing.T) {
	t.Chdir("../..")
	for name, document := range documents {
		text := kit.Must(generate(document))
		kit.Equal(t, path(name)+", which make generate writes", string(text), string(kit.Must(os.ReadFile(path(name)))))
		kit.Equal(t, "links to Go code in "+path(name), []string(nil), regexp.MustCompile(`\[\w+\.\w[\w.]*\]`).FindAllString(string(text), -1))
	}
}
