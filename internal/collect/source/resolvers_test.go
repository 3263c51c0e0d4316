package source_test

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A call is what an application logged; see testdata/README.md.
type call struct {
	Client                        netip.Addr
	Resolver, Outcome, ResolvedAs string
	Names                         []string
	Start, End                    float64
	Queries                       int
	Wasted                        *int
}

func (c *call) is(l *analyze.Lookup) bool {
	const slack = 0.005
	start := float64(l.Start.UnixMicro()) / 1e6
	return l.Client == c.Client && start >= c.Start-slack && start <= c.End+slack &&
		slices.Contains(c.Names, l.Name) && l.Queries == c.Queries && (c.Wasted == nil || l.Wasted == *c.Wasted) &&
		(c.Outcome == "" || l.Outcome.String() == c.Outcome && l.ResolvedAs == c.ResolvedAs)
}

func open(t *testing.T, path ...string) *os.File {
	t.Helper()
	file := kit.Must(os.Open(filepath.Join(path...)))
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func TestRealResolvers(t *testing.T) {
	faults := map[string]finding.ID{"wildcard": "wildcard-capture", "nodata": "search-stopped-early", "failover": "server-silent"}
	healthy := []string{"default", "eks", "gke", "autopath"}

	for _, path := range kit.Must(filepath.Glob("testdata/*/capture.pcap.gz")) {
		dir := filepath.Dir(path)
		scenario := filepath.Base(dir)
		var calls []call
		kit.Equal(t, "error", nil, json.NewDecoder(kit.Must(gzip.NewReader(open(t, dir, "calls.json.gz")))).Decode(&calls))
		slices.SortFunc(calls, func(a, b call) int { return cmp.Compare(a.End, b.End) })
		given := pods.GivenDefaults(kit.Must(pods.ReadResolvConf(open(t, dir, "resolv.conf"))))

		for mode, defaults := range map[string]pods.Defaults{"given": given, "inferred": {}} {
			t.Run(scenario+"/"+mode, func(t *testing.T) {
				lookups, set := read(t, source.Files{Paths: []string{path}, Directory: pods.NewAddressDirectory(defaults)})
				checkCalls(t, calls, lookups)
				// The agent does not wait for answers that were lost after it saw them, nor for a name short enough to show the list.
				if scenario != "loss-5s" && (scenario != "long-names" || mode == "given") {
					live, _ := read(t, source.Files{Paths: []string{path}, Directory: pods.NewAddressDirectory(defaults), AsLive: true})
					checkCalls(t, calls, live)
				}

				d := diagnose.Diagnose(set, nil, 0)
				found := map[finding.ID]bool{}
				for _, f := range d.Findings() {
					found[f.ID] = found[f.ID] || f.Severity != finding.Info
				}
				for faulty, id := range faults {
					if serious, given := found[id]; scenario == faulty && !serious || slices.Contains(healthy, scenario) && given {
						t.Errorf("%s: got %v", id, found)
					}
				}
			})
		}
	}
}

func checkCalls(t *testing.T, calls []call, lookups []*analyze.Lookup) {
	t.Helper()
	surplus := 0
	for _, l := range lookups {
		surplus += l.Queries
	}
	for _, c := range calls {
		surplus -= c.Queries
		if i := slices.IndexFunc(lookups, c.is); i >= 0 {
			lookups = slices.Delete(lookups, i, i+1)
		} else if c.Names != nil {
			t.Errorf("no lookup for %+v", c)
		}
	}
	kit.Equal(t, "queries beyond those sent", 0, surplus)
}

// read returns the lookups by their start, and their set.
func read(t *testing.T, cfg source.Files) (lookups []*analyze.Lookup, _ *snapshot.Set) {
	t.Helper()
	cfg.Directory = cmp.Or(cfg.Directory, pods.NewAddressDirectory(pods.Defaults{}))
	cfg.Lookup = func(r snapshot.Lookup) { lookups = append(lookups, r.Lookup.Clone()) }
	set, nodes, err := source.ReadFiles(t.Context(), cfg)
	kit.Equal(t, "error", nil, err)
	for _, node := range nodes {
		kit.Equal(t, "errors", nil, node.Errs)
	}
	slices.SortFunc(lookups, func(a, b *analyze.Lookup) int { return a.Start.Compare(b.Start) })
	return lookups, set
}
