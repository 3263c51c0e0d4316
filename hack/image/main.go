// Command image makes dnsprobe's container image without a container engine.
// The image has no base, and holds nothing but the three binaries in a directory.
//
//	image -name IMAGE -o image.tar amd64=DIR
//	image -name IMAGE amd64=DIR arm64=DIR    # push
package main

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func main() {
	log.SetFlags(0)
	image := flag.String("name", "", "the image's registry/name:tag")
	archive := flag.String("o", "", "write an archive, and push nothing")
	flag.Parse()
	if err := run(*image, *archive, flag.Args()); err != nil {
		log.Fatal("image: ", err)
	}
}

func run(image, archive string, dirs []string) error {
	tag, err := name.NewTag(image)
	if err != nil {
		return fmt.Errorf("write the image as registry/name:tag: %w", err)
	}
	if len(dirs) == 0 || archive != "" && len(dirs) > 1 {
		return errors.New("give ARCH=DIR once for an archive, or once for each architecture to push")
	}
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, arg := range dirs {
		arch, path, _ := strings.Cut(arg, "=")
		platform := v1.Platform{OS: "linux", Architecture: arch}
		img, err := build(path, platform)
		if err != nil {
			return err
		}
		if archive != "" {
			return tarball.WriteToFile(archive, tag, img)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	return remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

func build(dir string, platform v1.Platform) (v1.Image, error) {
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	err := errors.Join(
		addProgram(w, dir, "dnsprobe", map[string]string{"SCHILY.xattr.security.capability": permitted()}),
		addProgram(w, dir, "dnsprobe-gateway", nil),
		addProgram(w, dir, "dnsprobe-hub", nil),
		w.Close())
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(files.Bytes())), nil
	}, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/dnsprobe"}, Cmd: []string{"agent"}, User: "65532:65532",
			Labels: map[string]string{"org.opencontainers.image.title": "dnsprobe", "org.opencontainers.image.licenses": "Apache-2.0"},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(img, layer)
}

func addProgram(w *tar.Writer, dir, file string, attributes map[string]string) error {
	program, err := os.ReadFile(filepath.Join(dir, file))
	if err != nil {
		return err
	}
	if err := w.WriteHeader(&tar.Header{Name: file, Mode: 0o755, Size: int64(len(program)), Format: tar.FormatPAX, PAXRecords: attributes}); err != nil {
		return err
	}
	_, err = w.Write(program)
	return err
}

// permitted returns the file capabilities cap_net_raw,cap_net_admin,cap_perfmon,cap_bpf+p, as struct vfs_cap_data. A process
// gets only those that its pod is granted, which by default is the first. With +ep, it could not even start without all.
func permitted() string {
	const revision2, netAdmin, netRaw, perfmon, bpf = 0x02000000, 12, 13, 38, 39
	var data []byte
	for _, word := range []uint32{revision2, 1<<netAdmin | 1<<netRaw, 0, 1<<(perfmon-32) | 1<<(bpf-32), 0} {
		data = binary.LittleEndian.AppendUint32(data, word)
	}
	return string(data)
}
