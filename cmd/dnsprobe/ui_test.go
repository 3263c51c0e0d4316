package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	devtools "github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/dnsprobe/dnsprobe/internal/report/text"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/testkit/screen"
)

// serveUI runs ui until the test ends, and returns its URL.
func serveUI(t *testing.T, flags string) (url string) {
	var out, notices kit.Buffer
	cmd := newRootCommand(streams{strings.NewReader(""), &out, &notices, text.NewStatus(&notices)}, "dnsprobe")
	cmd.SetArgs(strings.Fields("ui " + flags))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := cmd.ExecuteContext(t.Context()); err != nil {
			t.Error(err)
		}
	})
	return awaitURL(t, &out, &notices)
}

func awaitURL(t *testing.T, out, notices *kit.Buffer) string {
	kit.Eventually(t, time.Minute, func() error {
		if !strings.HasSuffix(out.String(), "/\n") {
			return fmt.Errorf("no URL in: %s%s", out, notices)
		}
		return nil
	})
	return strings.TrimSpace(out.String())
}

func get(url string) string {
	return string(kit.Must(kit.Get(context.Background(), http.DefaultClient, url)))
}

func TestUIInABrowser(t *testing.T) {
	t.Chdir(root)
	url := serveUI(t, "--min-observation 0 "+recorded("two-faults"))
	b := screen.Open(t, url)
	verdict, _, _ := strings.Cut(kit.Must(execute(t, "report "+recorded("two-faults"))), "\n")
	b.Await("h1", verdict)
	b.Survey("two-faults")

	b.Follow(".mark", "192.168.77.4")
	b.Await(".chip", "finding")
	kit.Equal(t, "the findings of that view", 1, len(b.Each("#findings article", content)))
	b.Survey("finding")

	b.Follow("nav a", "dnsprobe")
	b.Follow("#path a", "192.168.77.4")
	b.Await("header", "At 192.168.77.4", "10 lookups hurt")
	b.Survey("server")

	b.Follow("td a", "shop/deployment/web")
	b.Await("#trace-state", "lookups in all")
	b.Await("main", "Names", "Example lookups", "Forecast for each ndots")
	b.Survey("workload")
	all := len(b.Each("#trace li", content))
	b.Do(chromedp.Click(chromedp.CSS("#trace-failed")))
	kit.Equal(t, fmt.Sprint("those of ", all, " that were slow"), 10, len(b.Each("#trace li:not([hidden])", content)))

	b.Each("#trace-failed", "e.blur()")
	b.Search("ordrs*")
	b.Await("h1", "ordrs* was tried by 1 workload")
	b.Survey("callers")

	b.Follow("nav a", "dnsprobe")
	b.Follow("#path a", "node2")
	b.Await("header", "All below is narrowed")
	b.Survey("node")

	// A stretch of time is chosen by dragging, and by the keyboard.
	b.Do(chromedp.Navigate(url))
	whole := b.Each("header p:last-of-type", content)
	var x, y float64
	kit.Must(fmt.Sscan(b.Each("#columns", "e.getBoundingClientRect().x + ' ' + e.getBoundingClientRect().y")[0], &x, &y))
	held := func(p *devtools.DispatchMouseEventParams) { p.Buttons = 1 }
	b.Do(chromedp.MouseEvent("mousePressed", x+100, y+40, chromedp.ButtonLeft, chromedp.ClickCount(1)),
		chromedp.MouseEvent("mouseMoved", x+500, y+40, chromedp.ButtonLeft, held), chromedp.MouseEvent("mouseReleased", x+500, y+40, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	b.Await(".chip", "since", "until")
	b.Await("h1", "DNS is")
	kit.Equal(t, "the period is the same", false, slices.Equal(whole, b.Each("header p:last-of-type", content)))
	b.Do(chromedp.Navigate(url), chromedp.Focus(chromedp.CSS("#columns")), chromedp.KeyEvent(kb.Home+"\r"))
	b.Await(".chip", "since", "until")

	b.Do(chromedp.Navigate(url + "?since=tomorrow"))
	b.Await("header", "cannot be shown", "is no time", "Go back")
	b.Do(chromedp.Navigate(url + "?namespace=nowhere"))
	b.Await("header", "no lookups in this view", "remove a filter")
}

func TestUIForAHealthyDayAnOutageAndAThousandWorkloads(t *testing.T) {
	t.Chdir(root)
	b := screen.Open(t, serveUI(t, recorded("outage")))
	b.Await("h1", "DNS is failing")
	b.Photograph("page", chromedp.CaptureScreenshot())
	b.Survey("outage")

	b = screen.Open(t, serveUI(t, "--min-observation 0 "+recorded("healthy")))
	b.Await("h1", "DNS is healthy")
	b.Survey("healthy")
	b.Follow("td a", "shop/deployment/api")
	b.Await("#patch", "kubectl patch -n shop")
	b.Survey("patch")

	b = screen.Open(t, serveUI(t, thousand(t)))
	b.Await("h1", "DNS is healthy")
	b.Survey("thousand")
	b.Do(chromedp.SendKeys(chromedp.CSS(".filter"), "10.244.3.250"))
	kit.Equal(t, "the rows that are left", 1, len(b.Each("section:has(.filter:focus) tbody tr:not([hidden])", content)))
}

// thousand returns a capture of so many workloads.
func thousand(t *testing.T) string {
	node := kit.NewNode(1, kit.Zone(map[string]kit.Reply{"api.example.com": kit.Found}))
	for i := range 1000 {
		pod := node.Pod(fmt.Sprintf("10.244.%d.%d", i/250, 1+i%250), "shop", kit.Glibc)
		pod.Now = time.Duration(i) * 50 * time.Millisecond
		pod.Repeat(1+i%3, "api.example.com")
	}
	return written(t, node)
}

func TestAnyViewCanBeSaved(t *testing.T) {
	t.Chdir(root)
	url := serveUI(t, recorded("two-faults"))
	for view, word := range map[string]string{
		"": "192.168.77.4", "workload=shop/deployment/web": "deployment/web", "server=192.168.77.4": "At 192.168.77.4",
		"node=examples/two-faults/node2.pcap.gz": "On examples/two-faults/node2", "name=ordr*": "ordrs",
	} {
		plain, redacted := get(url+"?save=plain&"+view), get(url+"?save=redacted&"+view)
		kit.Equal(t, view+" has its word, and the secret", []bool{true, false}, []bool{strings.Contains(strings.ReplaceAll(plain, "<wbr>", ""), word), strings.Contains(plain, url[22:])})
		kit.Equal(t, view+" shows when redacted", nil, findAll(`shop|ordr|192\.168\.77|node2|two-faults`, strings.ReplaceAll(redacted, "<wbr>", "")))
		kit.Equal(t, view+" has the same rows", strings.Count(plain, "<tr>"), strings.Count(redacted, "<tr>"))
	}
	kit.Equal(t, "the objects are as they were", true, strings.Contains(get(url+"?save=plain&namespace=shop"), "shop/deployment/web"))
}

func TestOnlyItsUserCanReadTheUI(t *testing.T) {
	flags := hostile(t)
	url := serveUI(t, flags)
	origin := url[:strings.Index(url[len("http://"):], "/")+len("http://")]
	for _, path := range []string{"/", "/trace", "/guess/", "/guess/trace", "/" + strings.Repeat("A", 26) + "/?save=plain"} {
		_, err := kit.Get(t.Context(), http.DefaultClient, origin+path)
		kit.Equal(t, fmt.Sprint(path, ": ", err), true, strings.Contains(fmt.Sprint(err), "403"))
	}
	for _, line := range []string{"ui --listen 0.0.0.0:0 " + flags, "ui --listen example.com:80 " + flags, "ui -r -"} {
		_, err := execute(t, line)
		kit.Equal(t, fmt.Sprint(line, ": ", err), true, strings.Contains(fmt.Sprint(err), "loopback") || strings.Contains(fmt.Sprint(err), "has to be a file"))
	}

	b := screen.Open(t, url)
	b.Follow("td a", "10.244.0.3")
	b.Await("#trace li", "<img")
	b.Follow("td a", "<img")
	b.Await("h1", "was tried by 1 workload")
	kit.Equal(t, "scripts and images", []string{"SCRIPT"}, b.Each("script, img", "e.tagName"))
}
