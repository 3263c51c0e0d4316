package hub_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/hub/hubtest"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

var fixture = flag.String("fixture", "", "write a fixture of today's files to this folder under testdata")

// stored describes all that the hub can tell of the fixtures' time.
func stored(w *world) string {
	var b strings.Builder
	for _, window := range [][2]time.Duration{{0, 26 * time.Hour}, {25*time.Hour + 50*time.Minute, 26*time.Hour + 2*time.Minute}} {
		request := between(midnight.Add(window[0]), midnight.Add(window[1]))
		request.Detail = true
		answer := kit.Must(w.Ask(request))
		// JSON has every field that is stored. Those that a later release adds are zero here, and are left out.
		var document any
		kit.Must(0, json.Unmarshal(kit.Must(json.Marshal(answer)), &document))
		describe(&b, document)
	}
	fmt.Fprintln(&b, w.scrape(true).Select("dnsprobe_hub_fault"))
	return b.String()
}

// describe adds up each field's numbers, and lists its other values.
func describe(b *strings.Builder, document any) {
	sums, values := map[string]float64{}, map[string][]string{}
	var visit func(path string, v any)
	visit = func(path string, v any) {
		switch v := v.(type) {
		case map[string]any:
			for key, field := range v {
				visit(path+"."+key, field)
			}
		case []any:
			for _, item := range v {
				visit(path, item)
			}
		case float64:
			sums[path] += v
		case string, bool:
			if v != "" && v != false && v != "0001-01-01T00:00:00Z" {
				values[path] = append(values[path], fmt.Sprint(v))
			}
		}
	}
	visit("", document)
	for _, path := range slices.Sorted(maps.Keys(sums)) {
		if sums[path] != 0 {
			fmt.Fprintf(b, "%s %.9g\n", path, sums[path])
		}
	}
	for _, path := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintln(b, path, slices.Compact(slices.Sorted(slices.Values(values[path]))))
	}
}

// Each folder under testdata has the file of one version, and what that release read in it.
func TestEarlierFilesOpenWhole(t *testing.T) {
	if *fixture != "" {
		writeFixture(t, filepath.Join("testdata", *fixture))
	}
	folders := kit.Must(filepath.Glob("testdata/v*"))
	kit.Equal(t, "there is one", true, len(folders) > 0)
	for _, folder := range folders {
		dir, packed := t.TempDir(), kit.Must(os.ReadFile(folder+"/hub-1.sqlite.gz"))
		kit.Must(0, os.WriteFile(dir+"/hub-1.sqlite", kit.Must(io.ReadAll(kit.Must(gzip.NewReader(bytes.NewReader(packed))))), 0o600))
		w := &world{Cluster: hubtest.New(dir, midnight.Add(27*time.Hour))}
		got := stored(w)
		if *fixture == filepath.Base(folder) {
			kit.Must(0, os.WriteFile(folder+"/read.txt", []byte(got), 0o644))
		}
		kit.Equal(t, folder, string(kit.Must(os.ReadFile(folder+"/read.txt"))), got)
		kit.Equal(t, "closing", nil, w.Close())
	}
}

func writeFixture(t *testing.T, folder string) {
	w := newWorld(t, 2)
	w.SetObjects(kit.Objects(string(kit.Must(os.ReadFile("../../examples/outage/objects.json")))))
	w.every, w.pace = 2*time.Hour, 2*time.Hour
	w.pass(2 * time.Hour)
	p := w.addPod("unwatched", "shop", "web")
	w.pass(2 * time.Hour)
	w.removePod(p)
	w.pass(22 * time.Hour)
	w.every, w.pace, w.loses, w.judges = time.Second, 5*time.Second, silentReplica, true
	w.pass(2 * time.Minute)
	kit.Must(0, w.Close())
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	kit.Must(compressor.Write(kit.Must(os.ReadFile(w.Config.Dir + "/hub-1.sqlite"))))
	kit.Must(0, errors.Join(compressor.Close(), os.MkdirAll(folder, 0o755), os.WriteFile(folder+"/hub-1.sqlite.gz", packed.Bytes(), 0o644)))
}

func TestALaterReleasesFileIsLeftAlone(t *testing.T) {
	w := newWorld(t, 1)
	w.pass(time.Minute)
	path := w.Config.Dir + "/hub-1.sqlite"
	var before []byte
	w.Restart(func() {
		db := kit.Must(sql.Open("sqlite", path))
		kit.Must(db.ExecContext(t.Context(), "PRAGMA user_version = 99"))
		kit.Must(0, db.Close())
		before = kit.Must(os.ReadFile(path))
	})
	w.pass(2 * time.Minute)
	says(t, kit.Must(w.Ask(wire.Request{})).Trouble, "a later release")
	kit.Equal(t, "the files", []string{path}, kit.Must(filepath.Glob(w.Config.Dir+"/*")))
	kit.Equal(t, "it is as it was", true, bytes.Equal(before, kit.Must(os.ReadFile(path))))
}

func TestADamagedFileIsSaidAndKept(t *testing.T) {
	const page = 4096
	for name, c := range map[string]struct {
		damage func(file []byte) []byte
		// readable is the least share of the earlier lookups that has to be left.
		readable float64
	}{
		"its header":   {func(file []byte) []byte { clear(file[:page]); return file }, 0},
		"its end":      {func(file []byte) []byte { return file[:len(file)/2/page*page] }, 0},
		"its last 20%": {func(file []byte) []byte { clear(file[len(file)/5*4/page*page:]); return file }, 0},
		"bits in its data": {func(file []byte) []byte {
			for at, n := 0, 0; bytes.Contains(file[at:], zstdMagic); n++ {
				if at += bytes.Index(file[at:], zstdMagic) + len(zstdMagic); n%3 == 0 {
					file[at+8] ^= 1
				}
			}
			return file
		}, 0.2},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 2)
			w.pass(9 * time.Minute)
			path, earlier := w.Config.Dir+"/hub-1.sqlite", between(midnight, w.Now)
			w.Restart(func() { kit.Must(0, os.WriteFile(path, c.damage(kit.Must(os.ReadFile(path))), 0o600)) })
			later := between(w.Now.Add(time.Minute), time.Time{})
			w.loses, w.judges = silentReplica, true
			w.pass(3 * time.Minute)

			kit.Equal(t, "faults that are alerted on", 1, w.scrape(false).Sum("dnsprobe_hub_fault"))
			kit.Equal(t, "storing", 0, w.scrape(false).Sum("dnsprobe_hub_storing"))
			says(t, kit.Must(w.Ask(wire.Request{})).Trouble, "damaged")
			w.Restart(func() {})
			w.pass(10 * time.Second)
			kit.Equal(t, "blind spots since", []string{}, w.exact(t, later).BlindSpots)
			r := w.report(earlier)
			if share := float64(r.Totals.Lookups) / (9 * 60 * 4); share < c.readable || share > 1 || share < 1 && len(r.BlindSpots) == 0 {
				t.Errorf("%.2f of the earlier lookups are left, with the blind spots %v", share, r.BlindSpots)
			}
			kit.Must(os.Stat(path))
		})
	}
}

func TestADamagedFileGivesWayBeforeTheVolumeFills(t *testing.T) {
	w := slowWorld(t, 2)
	w.pass(10 * time.Hour)
	path := w.Config.Dir + "/hub-1.sqlite"
	w.Restart(func() {
		file := kit.Must(os.ReadFile(path))
		clear(file[:4096])
		kit.Must(0, os.WriteFile(path, file, 0o600))
		w.Config.Limits.Bytes = int64(len(file))
	})
	w.pass(20 * time.Minute)
	kit.Must(os.Stat(path))
	w.pass(10 * time.Hour)
	kit.Equal(t, "the files", []string{w.Config.Dir + "/hub-2.sqlite"}, kit.Must(filepath.Glob(w.Config.Dir+"/*.sqlite")))
	says(t, w.Log.String(), "removing a damaged file")
}

var zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}

func TestAFullDiskLosesNothingWhileTheHubRuns(t *testing.T) {
	dir := t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", dir).CombinedOutput(); err != nil {
		kit.Unavailable(t, "cannot mount a small disk: "+string(out))
	}
	t.Cleanup(func() { kit.Must(0, exec.CommandContext(context.Background(), "umount", dir).Run()) })
	w := newWorldIn(t, dir, 2)
	w.pass(3 * time.Minute)
	fill := func() { says(t, os.WriteFile(dir+"/filler", make([]byte, 8<<20), 0o600), "no space") }
	// It is full when the hub starts, too.
	w.Restart(fill)
	w.loses, w.judges = silentReplica, true
	w.pass(3 * time.Minute)
	_, stored := w.Progress("node1", "1")
	kit.Equal(t, "the delta from which the agent has to keep them", 36, stored)
	kit.Equal(t, "faults that are alerted on", 1, w.scrape(false).Sum("dnsprobe_hub_fault"))
	kit.Equal(t, "storing", 0, w.scrape(false).Sum("dnsprobe_hub_storing"))
	says(t, w.Log.String(), "history is at risk", "disk is full")
	w.exact(t, wire.Request{})

	kit.Must(0, os.Remove(dir+"/filler"))
	w.pass(time.Minute)
	kit.Equal(t, "storing again", 1, w.scrape(false).Sum("dnsprobe_hub_storing"))
	w.Restart(func() {})
	kit.Equal(t, "blind spots", []string{}, w.exact(t, between(midnight, time.Time{})).BlindSpots)
}
