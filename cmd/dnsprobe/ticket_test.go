package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer/html"

	"github.com/dnsprobe/dnsprobe/internal/report"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

func reportOf(t *testing.T, flags string) *report.Report {
	t.Helper()
	var r report.Report
	kit.Equal(t, "error", nil, json.Unmarshal([]byte(kit.Must(execute(t, "report -o json "+flags))), &r))
	return &r
}

// written returns the flag that reads a simulated node's capture.
func written(t *testing.T, node *kit.Node) string {
	path := filepath.Join(t.TempDir(), "dns.pcap")
	kit.Equal(t, "error", nil, os.WriteFile(path, kit.Pcap(node.Packets), 0o600))
	return "-r " + path
}

// hostile returns a capture in which each name is markup of some kind, and does not exist.
func hostile(t *testing.T) string {
	node := kit.NewNode(1, kit.Zone(nil))
	for i, name := range []string{
		`<script>alert\(1\)</script>.test.`, `\"><img\ src=x\ onerror=alert\(1\)>.test.`, "a`b``c|d.test.", `[x]\(http://evil\).test.`,
		`**bold**_it_.test.`, `\@octocat.test.`, `www.evil.com.`, `line\010#\ heading.test.`, "`<b>x</b>`.test.", `a\\|<i>b.test.`,
	} {
		pod := node.Pod(fmt.Sprint("10.244.0.", i+2), "shop", kit.Glibc)
		pod.Types = []uint16{dns.TypeA}
		pod.Repeat(8, name)
	}
	return written(t, node)
}

func TestNamesStayTextInMarkdown(t *testing.T) {
	var page bytes.Buffer
	github := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(html.WithUnsafe()))
	kit.Equal(t, "error", nil, github.Convert([]byte(kit.Must(execute(t, "report -v -o markdown "+hostile(t)))), &page))

	ours := strings.Fields("h2 h3 ul li p code table thead tbody tr th td")
	for _, tag := range findAll(`<(\w+)[^>]*>([^<]*)`, page.String()) {
		label := tag[1] == "strong" && strings.HasSuffix(tag[2], ":")
		if !label && !slices.Contains(ours, tag[1]) || tag[1] != "code" && strings.Contains(tag[2], "@") {
			t.Errorf("a name became markup or a mention: %s", tag[0])
		}
	}
	for _, name := range []string{`&lt;script&gt;alert\(1\)&lt;/script&gt;.test`, "a`b``c|d.test", "**bold**_it_.test"} {
		kit.Equal(t, name+" fills a cell", true, strings.Contains(page.String(), "<td><code>"+name+"</code></td>"))
	}
}

func TestRedactionLeavesNoOriginalAndEveryFinding(t *testing.T) {
	t.Chdir(root)
	for _, input := range []string{example, recorded("outage"), recorded("two-faults")} {
		plain := kit.Must(execute(t, "report -o json "+input))
		// The originals are all addresses, and each word of a name that is not also one of dnsprobe's or Kubernetes's own.
		originals := map[string]bool{}
		for _, address := range findAll(`\d+\.\d+\.\d+\.\d+`, plain) {
			originals[address[0]] = true
		}
		for _, name := range findAll(`"(?:name|namespace|holder)": "(.*)"`, plain) {
			for _, word := range findAll(`[a-z][a-z0-9]{3,}`, name[1]) {
				originals[word[0]] = true
			}
		}
		for own := range strings.FieldsSeq("cluster local test kube kubernetes default system pcap source") {
			delete(originals, own)
		}
		kit.Equal(t, "there are originals", true, originals["shop"] && originals["node1"] && originals["192.168.77.1"] != originals["192.168.77.4"])

		for _, format := range []string{"text", "json", "markdown", "html"} {
			for _, word := range findAll(`\d+\.\d+\.\d+\.\d+|[a-z0-9]+`, kit.Must(execute(t, "report -v --redact -o "+format+" "+input))) {
				if originals[word[0]] {
					t.Fatalf("%s survives in %s of %s", word[0], format, input)
				}
			}
		}

		shape := func(r *report.Report) (findings []string) {
			for _, f := range r.AllFindings() {
				findings = append(findings, fmt.Sprint(f.ID, f.Severity, len(f.Affected), strings.Count(f.Name, "."), r.Totals.Wasted))
			}
			slices.Sort(findings)
			return findings
		}
		kit.Equal(t, "findings", shape(reportOf(t, input)), shape(reportOf(t, "--redact "+input)))
	}
}
