package main

import (
	"archive/tar"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

func TestEachArchitectureGetsItsOwnPrograms(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	image := server.Listener.Addr().String() + "/dnsprobe:v1"

	archs, programs := []string{"amd64", "arm64"}, []string{"dnsprobe", "dnsprobe-gateway", "dnsprobe-hub"}
	var args []string
	for _, arch := range archs {
		dir := t.TempDir()
		for _, program := range programs {
			kit.Equal(t, "error", nil, os.WriteFile(filepath.Join(dir, program), []byte(program+" for "+arch), 0o600))
		}
		args = append(args, arch+"="+dir)
	}
	kit.Equal(t, "error", nil, run(image, "", args))

	for _, arch := range archs {
		pulled := kit.Must(remote.Image(kit.Must(name.NewTag(image)), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch})))
		content := mutate.Extract(pulled)
		files := tar.NewReader(content)
		for _, program := range programs {
			kit.Equal(t, "the file", program, kit.Must(files.Next()).Name)
			kit.Equal(t, "its content", program+" for "+arch, string(kit.Must(io.ReadAll(files))))
		}
		kit.Equal(t, "error", nil, content.Close())
	}
}
