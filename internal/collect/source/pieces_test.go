package source_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// split writes a capture as so many files, each of which repeats some packets of the one before.
func split(t *testing.T, path, format string, pieces, overlap int) (paths []string) {
	t.Helper()
	r := kit.Must(pcapgo.NewReader(open(t, path)))
	var frames [][]byte
	var infos []gopacket.CaptureInfo
	for data, info, err := r.ReadPacketData(); err == nil; data, info, err = r.ReadPacketData() {
		frames, infos = append(frames, data), append(infos, info)
	}
	for piece := range pieces {
		var file bytes.Buffer
		w := pcapgo.NewWriter(&file)
		kit.Equal(t, "error", nil, w.WriteFileHeader(r.Snaplen(), r.LinkType()))
		for i := max(0, piece*len(frames)/pieces-overlap); i < (piece+1)*len(frames)/pieces; i++ {
			kit.Equal(t, "error", nil, w.WritePacket(infos[i], frames[i]))
		}
		paths = append(paths, fmt.Sprintf(format, piece))
		kit.Equal(t, "error", nil, os.WriteFile(paths[piece], file.Bytes(), 0o600))
	}
	return paths
}

// totals returns the number of nodes, and each workload's counts.
func totals(t *testing.T, paths ...string) (int, map[workload.Ref]tally.Counts) {
	t.Helper()
	_, set := read(t, source.Files{Paths: paths})
	counts := map[workload.Ref]tally.Counts{}
	for _, w := range set.Clients() {
		counts[w.Ref] = w.Counts
	}
	return len(set.Nodes), counts
}

func TestPiecesGiveTheTotalsOfTheWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct{ pieces, overlap int }{{2, 0}, {7, 0}, {480, 0}, {7, 1}, {7, 100}, {40, 300}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			dir := t.TempDir()
			first, second := split(t, node1, filepath.Join(dir, "node1.pcap%d"), c.pieces, c.overlap), split(t, node2, filepath.Join(dir, "node2.pcap%d"), c.pieces, c.overlap)
			for whole, paths := range map[int][]string{1: first, 2: slices.Concat(first, second)} {
				random.Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
				_, want := totals(t, []string{node1, node2}[:whole]...)
				nodes, got := totals(t, paths...)
				kit.Equal(t, "nodes", whole, nodes)
				kit.Equal(t, "counts", want, got)
			}
		})
	}
}

func TestEachPieceIsReadAFixedNumberOfTimes(t *testing.T) {
	var done int64
	paths := split(t, node1, filepath.Join(t.TempDir(), "dns-%04d.pcap"), 480, 0)
	read(t, source.Files{Paths: paths, Progress: func(bytes, _ int64) { done = bytes }})
	if size := kit.Must(os.Stat(node1)).Size(); done == 0 || done > 4*size {
		t.Errorf("read %d bytes of %d", done, size)
	}
}

func TestAppendedCapturesAreNamedAsSuch(t *testing.T) {
	const header = 24
	first, second := kit.Must(os.ReadFile(node1)), kit.Must(os.ReadFile(node2))
	readFile := func(parts ...[]byte) error {
		_, nodes, err := source.ReadFiles(t.Context(), source.Files{
			Paths: []string{"-"}, Stdin: bytes.NewReader(slices.Concat(parts...)), Directory: pods.NewAddressDirectory(pods.Defaults{}),
		})
		return errors.Join(append(nodes[0].Errs, err)...)
	}
	if err := readFile(first, second[header:]); !errors.Is(err, source.ErrDisordered) {
		t.Errorf("as mergecap -a does it: %v", err)
	}
	if err := readFile(first, second); !strings.Contains(fmt.Sprint(err), "-r") {
		t.Errorf("as cat does it: %v", err)
	}
}
