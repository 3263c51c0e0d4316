package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

const (
	root    = "../.."
	example = "-r examples/cluster/node1.pcap -r examples/cluster/node2.pcap --objects examples/cluster/objects.json"
)

// recorded returns the flags that read one of the other examples.
func recorded(name string) string {
	return "-r examples/" + name + "/*.pcap.gz --objects examples/" + name + "/objects.json"
}

var update = flag.Bool("update", false, "rewrite the golden files")

func TestMain(m *testing.M) {
	time.Local = time.UTC
	// The parallel tests wait for resolvers' timeouts, and not for a CPU.
	testing.Init()
	kit.Must(0, flag.Set("test.parallel", "16"))
	testscript.Main(m, map[string]func(){"dnsprobe": main, "kubectl-dnsprobe": main})
}

// execute runs a command line that has no quotes.
func execute(t *testing.T, line string) (string, error) {
	out, _, err := executeWithNotices(t, line)
	return out, err
}

func executeWithNotices(t *testing.T, line string) (stdout, stderr string, err error) {
	var out, notices bytes.Buffer
	cmd := newRootCommand(streams{strings.NewReader(""), &out, &notices, text.NewStatus(&notices)}, "dnsprobe")
	cmd.SetArgs(strings.Fields(line))
	err = cmd.ExecuteContext(t.Context())
	return out.String(), notices.String(), err
}

func has(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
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
		"verbose.txt":     "report -v " + example,
		"healthy.txt":     "report " + recorded("healthy"),
		"outage.txt":      "report " + recorded("outage"),
		"two-faults.txt":  "report " + recorded("two-faults"),
		"two-faults.md":   "report -o markdown " + recorded("two-faults"),
		"top.txt":         "top " + recorded("two-faults"),
		"callers.txt":     "callers svc/source-controller -n flux " + example,
		"names.txt":       "names -n shop " + example,
		"component.yaml":  "report -A --patch -o kustomize --min-observation 0 " + example,
		"report.json":     "report -o json " + example,
		"one-node.txt":    "report -r examples/cluster/node1.pcap",
		"trace.txt":       "trace -n apps deploy/dashboard " + example,
		"trace.jsonl":     "trace -n flux deploy/kustomize-controller -o json " + example,
		"patch.yaml":      "report -n shop deploy/checkout --patch --min-observation 0 " + example,
		"server-down.txt": "report -r internal/collect/source/testdata/failover/capture.pcap.gz",
	} {
		checkGolden(t, name, kit.Must(execute(t, line)))
	}
}

func TestCallersSaysNobodyOnlyOfAllNodes(t *testing.T) {
	t.Chdir(root)
	const ask = "callers unused.example.com "
	for files, want := range map[string]string{
		recorded("healthy"): "Nobody",
		"-r examples/healthy/node1.pcap.gz --objects examples/healthy/objects.json": "pods run on 2 nodes, and the captures are of 1",
	} {
		if out := kit.Must(execute(t, ask+files)); !strings.Contains(out, want) {
			t.Errorf("%s: want %q in:\n%s", files, want, out)
		}
	}
}

func TestAReportIsShortAndRepeatsNoAdvice(t *testing.T) {
	t.Chdir(root)
	for _, input := range []string{example, recorded("healthy"), recorded("outage"), recorded("two-faults")} {
		text := kit.Must(execute(t, "report "+input))
		verdict, _, _ := strings.Cut(text, "\n\n")
		if strings.Count(text, "\n") > 62 || strings.Count(verdict, "\n") >= 5 || regexp.MustCompile(`.{101}`).MatchString(text) {
			t.Errorf("more than 62 lines, five of verdict or 100 columns:\n%s", text)
		}
		said := map[string]bool{}
		for _, advice := range findAll(`(?m)^    (Fix|Risk) .*(\n {10}.*)*`, kit.Must(execute(t, "report -v "+input))) {
			kit.Equal(t, "said before: "+advice[0], false, said[advice[0]])
			said[advice[0]] = true
		}
	}
}

func TestPrintedTargetsCanBePasted(t *testing.T) {
	t.Chdir(root)
	printed := map[string]bool{}
	for _, target := range findAll(`[a-z-]+/(?:pod|svc|job|deployment|[a-z]+set)/[a-z0-9-]+`, kit.Must(execute(t, "report -v "+example))+kit.Must(execute(t, "trace "+example))) {
		printed[target[0]] = true
	}
	kit.Equal(t, "a workload and a pod", true, printed["flux/daemonset/notifier"] && printed["apps/pod/dashboard-84d7c446f8-r7c9z"])
	for target := range printed {
		if text := kit.Must(execute(t, "trace -o json "+target+" "+example)); text == "" {
			t.Errorf("%s has no lookups", target)
		}
	}
}

func TestGoldenScrape(t *testing.T) {
	t.Chdir(root)
	// The order in which lookups end decides the last digits of a sum.
	page := regexp.MustCompile(`(?m)\d+\.\d{7,}$`).ReplaceAllStringFunc(scrape(t, replayingAgent(t, "--metric-names full "+example)), func(sum string) string {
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

func TestAHugeAnswerIsBounded(t *testing.T) {
	node := kit.NewNode(1, kit.Zone(map[string]kit.Reply{"big.test": {Alias: "cdn.test", Addr: "192.0.2.1", TTL: 7}}))
	pod := node.Pod("10.244.0.5", "shop", kit.Glibc)
	pod.Types = []uint16{dns.TypeA}
	pod.Lookup("big.test.")
	for i, p := range node.Packets {
		var m dns.Msg
		if kit.Equal(t, "error", nil, m.Unpack(p.Payload)); m.Response {
			for n := range 199 {
				m.Answer = append(m.Answer, kit.Must(dns.NewRR(fmt.Sprint("cdn.test. 7 A 198.51.100.", n))))
			}
			node.Packets[i].Payload = kit.Must(m.Pack())
		}
	}
	input := written(t, node)
	var l report.Lookup
	kit.Equal(t, "error", nil, json.Unmarshal([]byte(kit.Must(execute(t, "trace -o json "+input))), &l))
	kit.Equal(t, "the answer", "16 [cdn.test] 7 184", fmt.Sprint(len(l.Answer.Addresses), l.Answer.Aliases, l.Answer.TTL, l.Answer.Omitted))
	kit.Equal(t, "in text", "    answer  cdn.test → 192.0.2.1 198.51.100.0 198.51.100.1 198.51.100.2 and 196 more, for 7s", findAll(`(?m)^    answer.*`, kit.Must(execute(t, "trace "+input)))[0][0])
}

func TestAKubeconfigWithOIDC(t *testing.T) {
	claims := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp": %d}`, time.Now().Add(time.Hour).Unix()))
	var presented kit.Buffer
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(&presented, r.Header.Get("Authorization"))
		w.WriteHeader(http.StatusForbidden)
	}))
	defer server.Close()
	_, err := execute(t, "report --kubeconfig "+saved(t, fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
clusters: [{name: c, cluster: {server: %[1]q, insecure-skip-tls-verify: true}}],
users: [{name: u, user: {auth-provider: {name: oidc, config: {idp-issuer-url: %[1]q, client-id: k, id-token: e30.%[2]s.x}}}}]}`, server.URL, claims)))
	if !strings.Contains(presented.String(), "Bearer e30."+claims) {
		t.Errorf("the token was not presented: %v", err)
	}
}

func TestACaptureOfSomeNodesVouchesForNoOthers(t *testing.T) {
	t.Chdir(root)
	r := reportOf(t, "--min-observation 0 -r examples/cluster/node1.pcap --objects examples/cluster/objects.json")
	kit.Equal(t, "the first blind spot", "pods run on 2 nodes, and the captures are of 1", r.BlindSpots[0])
}

func TestAnAgentRefusesFlagsThatWouldExposeIt(t *testing.T) {
	t.Chdir(root)
	for flags, want := range map[string]string{
		"--listen=": "has no port", "--listen=127.0.0.1:": "has no port", "--listen=127.0.0.1:0 --probe-listen=:": "has no port",
		"--private-namespace=shop-*": "cannot be a namespace", "--private-namespace=": "cannot be a namespace",
		"--scrape-token-file=" + saved(t, "\n"): "is empty",
	} {
		if _, err := execute(t, "agent "+flags+" "+example); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", flags, err, want)
		}
	}
}

func TestAnAgentKeepsNamesToItself(t *testing.T) {
	t.Chdir(root)
	for flags, want := range map[string]bool{"": false, "--metric-names full ": true, "--metric-names full --private-namespace Shop ": false} {
		samples := kit.Must(kit.Parse(strings.NewReader(scrape(t, replayingAgent(t, flags+example)))))
		kit.Equal(t, flags+"shows shop's name", want, samples.Sum("dnsprobe_hotspot_nxdomain_total", "workload_namespace", "shop", "name", "api.example.com") > 0)
	}
}
