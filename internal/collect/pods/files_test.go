package pods

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func brief(s *analyze.Settings) string {
	return fmt.Sprintf("%v ndots:%d timeout:%v", s.Search, s.Ndots, s.Timeout)
}

func TestKubeletsRules(t *testing.T) {
	own, _ := ReadResolvConf(strings.NewReader("search dnsprobe.svc.k.local svc.k.local k.local corp.test\noptions ndots:5"))
	defaults := OwnDefaults(own)
	equal(t, "the host", "[corp.test] ndots:1 timeout:0s", brief(defaults.Host))
	const cluster = "shop.svc.k.local svc.k.local k.local corp.test"
	for spec, want := range map[string]string{
		`{}`:                   "[" + cluster + "] ndots:5 timeout:5s",
		`{dnsPolicy: Default}`: "[corp.test] ndots:1 timeout:0s",
		`{hostNetwork: true}`:  "[corp.test] ndots:1 timeout:0s",
		`{hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet}`:                           "[" + cluster + "] ndots:5 timeout:5s",
		`{dnsPolicy: None, dnsConfig: {searches: [A.test., "."]}}`:                          "[a.test] ndots:1 timeout:5s",
		`{dnsConfig: {searches: [corp.test, b.test], options: [{name: edns0}]}}`:            "[" + cluster + " b.test] ndots:5 timeout:5s",
		`{dnsConfig: {options: [{name: ndots, value: "99"}, {name: timeout, value: "1"}]}}`: "[" + cluster + "] ndots:15 timeout:1s",
	} {
		equal(t, spec, want, brief(defaults.podSettings(kube.NewPod(parsePod(t, "spec: "+spec)))))
	}
	equal(t, "with no known domain", "shop", Defaults{}.podSettings(kube.NewPod(parsePod(t, "spec: {}"))).Namespace)
}

// asSaved returns a text in the forms in which editors and shells leave it.
func asSaved(text string) map[string]string {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	return map[string]string{
		"clean": text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "byte order mark": "\ufeff" + text, "PowerShell": utf16,
		"blank lines": "\n\n" + text + "\n\n", "no final line end": strings.TrimSpace(text),
	}
}

func TestReadResolvConf(t *testing.T) {
	const clean = "search a.test b.test\nnameserver 10.0.0.1\noptions ndots:2 timeout:3\n"
	files := asSaved(clean)
	files["upper case"], files["CR"] = strings.ToUpper(clean), strings.ReplaceAll(clean, "\n", "\r")
	files["comments"] = "# generated\n; search c.test\nsearch old.test\n  search\ta.test. b.test # ours\noptions ndots:2 ; was ndots:5\noptions edns0 timeout:3\n"
	for form, text := range files {
		conf, err := ReadResolvConf(strings.NewReader(text))
		if err != nil {
			t.Fatalf("%s: %v", form, err)
		}
		equal(t, form, "[a.test b.test] ndots:2 timeout:3s", brief(conf))
	}
	for text, want := range map[string]string{
		"options ndots: 5":       "ndots:NUMBER",
		"options ndots=5":        "ndots:NUMBER",
		"search a.test, b.test":  "separate suffixes with spaces",
		`{"kind": "List"}`:       "no nameserver, search or options line",
		"":                       "no nameserver, search or options line",
		strings.Repeat("#", 2e6): "limit of 1 MiB",
	} {
		if _, err := ReadResolvConf(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %v, want %q", text, err, want)
		}
	}
}

func TestReadObjects(t *testing.T) {
	const pod, service = `{"kind": "Pod", "metadata": {"name": "web"}}`, `{"kind": "Service", "metadata": {"name": "db"}}`
	for _, text := range []string{
		`{"kind": "List", "items": [` + pod + ",\n" + service + `, {"kind": "Secret"}]}` + "\n",
		pod + "\n" + service + "\n",
		"[" + pod + ",\n" + service + "]\n",
		`{"kind": "PodList", "items": [{"metadata": {"name": "web"}}]}` + "\n" + service + "\n",
		"# saved today\nkind: List\nitems:\n- kind: Pod\n  metadata:\n    name: web\n- " + service + "\n",
		"---\n# nothing\n---\nkind: Pod\nmetadata: {name: web}\n---\nkind: Service\nmetadata: {name: db}\n",
	} {
		for form, saved := range asSaved(text) {
			objects, err := kube.ReadObjects(strings.NewReader(saved))
			if err != nil || len(objects.Pods) != 1 || len(objects.Services) != 1 || objects.Pods[0].Pod != "web" {
				t.Errorf("%s of %q: got %+v, %v", form, text, objects, err)
			}
		}
	}
	for text, want := range map[string]string{
		"NAME  READY  STATUS\nweb   1/1    Running\n": "unless it is given -o",
		`{"kind": "List", "items": [` + pod:           "not whole JSON objects",
		service:                                       "no pods",
		"":                                            "no pods",
	} {
		if _, err := kube.ReadObjects(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzTextFiles(f *testing.F) {
	f.Add("search a.svc.b svc.b\noptions ndots:2\n")
	f.Add(`{"items": [{"kind": "Pod", "metadata": {"ownerReferences": [{"kind": "Job", "name": "a-1", "controller": true}]}, "status": {"podIP": "::1"}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var defaults Defaults
		if conf, err := ReadResolvConf(strings.NewReader(text)); err == nil {
			if defaults = GivenDefaults(conf); conf.Ndots < 0 || conf.Ndots > maxNdots {
				t.Fatalf("ndots is %d", conf.Ndots)
			}
		}
		if objects, err := kube.ReadObjects(strings.NewReader(text)); err == nil && NewRecordedDirectory(objects, defaults).Identify(address, false, noon).Owner == nil {
			t.Fatal("a client has no owner")
		}
	})
}
