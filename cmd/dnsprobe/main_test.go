package main

import (
	"bytes"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/dnsprobe/dnsprobe/internal/render"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

const (
	root    = "../.."
	example = "-r examples/cluster/node1.pcap -r examples/cluster/node2.pcap --objects examples/cluster/objects.json"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestMain(m *testing.M) {
	time.Local = time.UTC
	testscript.Main(m, map[string]func(){"dnsprobe": main, "kubectl-dnsprobe": main})
}

// execute runs a command line that has no quotes.
func execute(t *testing.T, line string) (string, error) {
	var out, notices bytes.Buffer
	cmd := newRootCommand(streams{strings.NewReader(""), &out, &notices, render.NewStatus(&notices)}, "dnsprobe")
	cmd.SetArgs(strings.Fields(line))
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func TestScripts(t *testing.T) {
	node := kit.NewNode(1, kit.Zone(nil))
	pod := node.Pod("10.244.0.5", "shop", kit.Glibc)
	pod.Types = []uint16{dns.TypeA}
	pod.Repeat(8, `clear\027[2J\255.test.`)
	whole := kit.Pcap(node.Packets)

	testscript.Run(t, testscript.Params{Dir: "testdata/script", RequireExplicitExec: true, Setup: func(env *testscript.Env) error {
		for name, content := range map[string][]byte{"hostile.pcap": whole, "cut.pcap": whole[:len(whole)-10], "wifi.pcap": kit.Frames(105), "quiet.pcap": kit.Frames(1)} {
			if err := os.WriteFile(filepath.Join(env.WorkDir, name), content, 0o600); err != nil {
				return err
			}
		}
		return os.CopyFS(env.WorkDir, os.DirFS(root+"/examples/cluster"))
	}})
}

func TestGoldenFiles(t *testing.T) {
	t.Chdir(root)
	for name, line := range map[string]string{
		"report.txt":      "report " + example,
		"report.json":     "report -o json " + example,
		"one-node.txt":    "report -r examples/cluster/node1.pcap",
		"trace.txt":       "trace -n apps deploy/dashboard " + example,
		"trace.jsonl":     "trace -n flux deploy/kustomize-controller -o json " + example,
		"patch.yaml":      "report -n shop deploy/checkout --patch " + example,
		"server-down.txt": "report -r internal/recording/testdata/failover/capture.pcap.gz",
	} {
		checkGolden(t, name, kit.Must(execute(t, line)))
	}
}

func TestGoldenScrape(t *testing.T) {
	t.Chdir(root)
	// The order in which lookups end decides the last digits of a sum.
	page := regexp.MustCompile(`(?m)\d+\.\d{7,}$`).ReplaceAllStringFunc(scrape(t, replayingAgent(t, example)), func(sum string) string {
		return fmt.Sprintf("%.6f", kit.Must(strconv.ParseFloat(sum, 64)))
	})
	checkGolden(t, "scrape.txt", page)
}

func checkGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("cmd/dnsprobe/testdata/golden", name)
	if *update {
		kit.Equal(t, "error", nil, os.WriteFile(path, []byte(got), 0o644))
	}
	kit.Equal(t, name, string(kit.Must(os.ReadFile(path))), got)
}

func TestABusyPort(t *testing.T) {
	listener := kit.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer listener.Close()
	_, err := execute(t, "agent -r "+root+"/examples/cluster/node1.pcap --listen "+listener.Addr().String())
	kit.Equal(t, "error", listener.Addr().String()+" is already in use; stop what listens there, or choose another port with --listen", fmt.Sprint(err))
}
