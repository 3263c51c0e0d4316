package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/miekg/dns"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/testkit/screen"
)

func openPage(t *testing.T, page string) screen.Browser {
	path := filepath.Join(t.TempDir(), "report.html")
	kit.Must(0, os.WriteFile(path, []byte(page), 0o600))
	return screen.Open(t, "file://"+path)
}

func openReport(t *testing.T, flags string) screen.Browser {
	return openPage(t, kit.Must(execute(t, "report -o html "+flags)))
}

const content = "e.textContent"

func TestThePageInABrowser(t *testing.T) {
	t.Chdir(root)
	b := openReport(t, recorded("outage"))
	kit.Equal(t, "the verdict", []string{"DNS is failing at the upstream: the upstream 192.168.77.1 fails."}, b.Each("h1", content))
	kit.Equal(t, "the title", []string{"true"}, b.Each("title", "e.text.includes('192.168.77.1')"))
	kit.Equal(t, "the harm is drawn", true, slices.Contains(b.Each(".chart:first-child .bars", "e.getBoundingClientRect().width > 100 && e.getBoundingClientRect().height > 10"), "true"))
	kit.Equal(t, "times can be read", true, len(b.Each(".times span", content)) > 2)
	kit.Equal(t, "the finding is marked as going on", []string{"#finding-1"}, b.Each(".mark.critical.active", "e.hash"))
	kit.Equal(t, "its waterfall shows the failure", true, len(b.Each("#finding-1 .step.critical", "e")) > 0)
	kit.Equal(t, "bars outside their tracks", false, slices.Contains(b.Each(".track i", "e.offsetLeft < 0 || e.offsetWidth > e.parentNode.offsetWidth"), "true"))
	kit.Equal(t, "the box that is at fault", []string{"192.168.77.1"}, b.Each(".box.critical code", content))
	b.Do(chromedp.Focus(chromedp.CSS("#columns")), chromedp.KeyEvent(kb.Home))
	b.Await(".reading", "17:18:13")

	const workloads, lookups = "section:has(table) tbody td.targets:first-child", chromedp.CSS("thead th:nth-child(2) button")
	ranked := b.Each(workloads, content)[:2]
	kit.Equal(t, "ranked", []string{"shop/deployment/web", "shop/deployment/api"}, ranked)
	b.Do(chromedp.Click(lookups), chromedp.Click(lookups))
	kit.Equal(t, "9 lookups before 17", []string{ranked[1], ranked[0]}, b.Each(workloads, content)[:2])

	light := b.Each("body", "getComputedStyle(e).color")
	b.Emulate("screen", "dark", 390)
	b.Await(".wider", "More columns")
	kit.Equal(t, "dark mode has the same colour", false, slices.Equal(light, b.Each("body", "getComputedStyle(e).color")))
	b.Emulate("print", "dark", 720)
	kit.Equal(t, "the colour in print", light, b.Each("body", "getComputedStyle(e).color"))
	b.Photograph("print", chromedp.FullScreenshot(100))
}

func TestAPageHasItsFixOrSaysThatItIsRedacted(t *testing.T) {
	t.Chdir(root)
	healthy := "report -o html --min-observation 0 " + recorded("healthy")
	page := kit.Must(execute(t, healthy))
	kit.Equal(t, "a patch, and marked boxes", []bool{true, false}, []bool{strings.Contains(page, "kubectl patch -n shop"), strings.Contains(page, `"box critical"`)})
	page = kit.Must(execute(t, healthy+" --redact"))
	kit.Equal(t, "a banner, and a patch", []bool{true, false}, []bool{strings.Contains(page, "<b>Redacted.</b>"), strings.Contains(page, "kubectl patch")})
}

func TestThePathMarksServersThatRefuse(t *testing.T) {
	node := kit.NewNode(1, func(kit.Question) kit.Reply { return kit.Reply{Rcode: dns.RcodeRefused} })
	node.Pod("10.244.0.5", "shop", kit.Glibc).Repeat(20, "api.example.com")
	page := kit.Must(execute(t, "report -o html "+written(t, node)))
	kit.Equal(t, "errors, losses and marks", []bool{true, false, true},
		[]bool{strings.Contains(page, "% errors<"), strings.Contains(page, "% lost<"), strings.Contains(page, `"box critical"`) || strings.Contains(page, `"box warning"`)})
}

func TestNamesStayTextInABrowser(t *testing.T) {
	b := openReport(t, hostile(t))
	kit.Equal(t, "scripts and images", []string{"SCRIPT"}, b.Each("script, img, td :not(wbr)", "e.tagName"))
	kit.Equal(t, "the name is shown", true, slices.Contains(b.Each("td", content), `<script>alert\(1\)</script>.test`))
}
