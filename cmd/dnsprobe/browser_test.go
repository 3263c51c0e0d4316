package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	devtools "github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the HTML report")

// A browser is a headless Chromium in which no name resolves.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// open shows a report's page. The test fails if that logs anything, or asks for anything else.
func open(t *testing.T, flags string) browser {
	kit.Need(t, "chromium")
	path := filepath.Join(t.TempDir(), "report.html")
	kit.Equal(t, "error", nil, os.WriteFile(path, []byte(kit.Must(execute(t, "report -o html "+flags))), 0o600))

	ctx, stop := chromedp.NewExecAllocator(t.Context(), slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath("chromium"), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(2 * time.Minute),
	})...)
	t.Cleanup(stop)
	var complaints kit.Buffer
	ctx, closeTab := chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		switch e := event.(type) {
		case *devtools.EventRequestWillBeSent:
			if e.Request.URL != "file://"+path && e.Request.URL != "data:," {
				fmt.Fprintln(&complaints, "a request for", e.Request.URL)
			}
		case *log.EventEntryAdded:
			fmt.Fprintln(&complaints, e.Entry.Text)
		case *runtime.EventExceptionThrown, *runtime.EventConsoleAPICalled, *page.EventJavascriptDialogOpening:
			fmt.Fprintf(&complaints, "%+v\n", e)
		}
	}))
	t.Cleanup(closeTab)
	t.Cleanup(func() { kit.Equal(t, "the console and the network", "", complaints.String()) })

	b := browser{t, ctx}
	b.do(chromedp.EmulateViewport(1000, 1360), chromedp.Navigate("file://"+path))
	return b
}

func (b browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	kit.Equal(b.t, "error", nil, chromedp.Do(b.ctx, actions...))
}

// each returns a JavaScript expression's value for each element e that a selector finds.
func (b browser) each(selector, expression string) []string {
	script := fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => String(%s))", selector, expression)
	return kit.Must(chromedp.Run(b.ctx, chromedp.Evaluate[[]string](script)))
}

func (b browser) preferDark(media string, width int64) {
	b.do(chromedp.EmulateViewport(width, 700))
	kit.Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Media: media, Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}},
	}))
}

func (b browser) photograph(name string, camera chromedp.Action[[]byte]) {
	if *screenshots != "" {
		picture := kit.Must(chromedp.Run(b.ctx, camera))
		kit.Equal(b.t, "error", nil, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600))
	}
}

func TestThePageInABrowser(t *testing.T) {
	t.Chdir(root)
	b := open(t, recorded("outage"))
	kit.Equal(t, "the verdict", []string{"DNS is failing at the upstream: the upstream 192.168.77.1 fails."}, b.each("h1", "e.textContent"))
	const drawn = "[...e.querySelectorAll('.line')].some(l => l.getBoundingClientRect().width > 100 && l.getBoundingClientRect().height > 10)"
	kit.Equal(t, "the charts are drawn", []string{"true", "true", "true"}, b.each(".chart svg", drawn))
	kit.Equal(t, "the finding is marked", []string{"#finding-1"}, b.each(".mark.critical", "e.hash"))
	kit.Equal(t, "its waterfall shows the failure", true, len(b.each("#finding-1 .step.critical", "e")) > 0)
	kit.Equal(t, "bars outside their tracks", false, slices.Contains(b.each(".track i", "e.offsetLeft < 0 || e.offsetWidth > e.parentNode.offsetWidth"), "true"))
	kit.Equal(t, "the legs that lose", []string{"192.168.77.1", "192.168.77.1"}, b.each(".route .critical code", "e.textContent"))
	b.photograph("page", chromedp.CaptureScreenshot())

	const workloads, lookups = "section:has(table) tbody td.targets:first-child", chromedp.CSS("thead th:nth-child(2) button")
	ranked := b.each(workloads, "e.textContent")[:2]
	kit.Equal(t, "ranked", []string{"shop/deployment/web", "shop/deployment/api"}, ranked)
	b.do(chromedp.Click(lookups), chromedp.Click(lookups))
	kit.Equal(t, "9 lookups before 17", []string{ranked[1], ranked[0]}, b.each(workloads, "e.textContent")[:2])

	light := b.each("body", "getComputedStyle(e).color")
	b.preferDark("screen", 375)
	kit.Equal(t, "a phone need not scroll sideways", []string{"true"}, b.each("html", "e.scrollWidth <= 375"))
	kit.Equal(t, "dark mode has the same colour", false, slices.Equal(light, b.each("body", "getComputedStyle(e).color")))
	b.photograph("phone-dark", chromedp.FullScreenshot(100))

	b.preferDark("print", 720)
	kit.Equal(t, "the colour in print", light, b.each("body", "getComputedStyle(e).color"))
	b.photograph("print", chromedp.FullScreenshot(100))
}

func TestNamesStayTextInABrowser(t *testing.T) {
	b := open(t, hostile(t))
	kit.Equal(t, "scripts and images", []string{"SCRIPT"}, b.each("script, img, td *", "e.tagName"))
	kit.Equal(t, "the name is shown", true, slices.Contains(b.each("td", "e.textContent"), `<script>alert\(1\)</script>.test`))
}
