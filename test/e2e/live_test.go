//go:build e2e

package e2e

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/testkit/screen"
)

func openUI(t testing.TB, args ...string) (screen.Browser, *process) {
	ui := start(t, append([]string{binary, "ui"}, args...)...)
	ui.await("http://", 1)
	return screen.Open(t, strings.TrimSpace(ui.stdout.String())), ui
}

// steady returns a Deployment that looks a name up twice a second.
func steady(name, node string) string {
	return controller("Deployment", name, "", podSpec(node, "while true; do "+glibc+" api.example.com >/dev/null & sleep 0.5; done", impatient))
}

func TestLiveViewsFollowAFault(t *testing.T) {
	installHub(t, "../test/e2e/testdata/tenants-with-hub")
	useGateway(t)
	ns := newNamespace(t, "live")
	ns.apply(steady("web", "node1"), steady("api", "node2"))
	ns.await("deploy/web", "deploy/api")
	web, api := ns.name+"/deployment/web", ns.name+"/deployment/api"
	developer, _ := ns.developer()

	b, ui := openUI(t, "-A")
	top := screen.Start(t, exec.CommandContext(t.Context(), binary, "top", "-n", ns.name, developer))
	b.Await("main", "DNS is healthy", web, api)
	top.Await("DNS is healthy", `deployment/web +0 +\d\.\d\d `, "live\n")

	// The reader has sorted a table, and scrolled to it.
	b.Emulate("screen", "light", 1000)
	b.Each("section:has(td.targets) th:first-child button", "e.closest('section').matches('[id^=table-Workloads]') && (e.focus(), e.click(), e.closest('section').scrollIntoView())")
	place := func() []string {
		return b.Each("section[id^=table-Workloads]", "[Math.abs(e.getBoundingClientRect().top) < 2, e.querySelector('th').ariaSort, e.contains(document.activeElement)]")
	}
	b.Each("body", "e.style.paddingBottom = '100vh'")
	b.Each("section[id^=table-Workloads]", "e.scrollIntoView()")

	heal := drop(t, "node2", "ip saddr "+ns.pod("api", ".status.podIP")+" udp dport 53", "forward")
	b.Await("h1", "DNS is failing")
	b.Await(".mark.active", "still going on")
	testkit.Equal(t, "the reader's place, order and focus", []string{"true,ascending,true"}, place())
	top.Await("DNS is failing", `TREND *\n\S*deployment/api +[1-9].*!`)
	top.Press("t")
	top.Await(`api.example.com +(failed|waiting)`)
	b.Survey("lab-failing")

	heal()
	top.Await(`TOOK *\n.*api.example.com +resolved`)
	top.Press("\x1b")
	top.Await("DNS is healthy", "Earlier", "WORKLOAD")
	b.Await("header", "DNS is healthy", "Earlier")
	b.Await("#over", "api")
	b.Survey("lab-healed")

	b.Follow("td a", web)
	b.Await("#trace li", "api.example.com", "resolved")
	b.Do(chromedp.Click(chromedp.CSS("#pause")))
	newest := b.Each("#trace li:first-child", "e.textContent")
	b.Await("#trace-state", "Paused, with")
	time.Sleep(2 * time.Second)
	testkit.Equal(t, "the newest lookup", newest, b.Each("#trace li:first-child", "e.textContent"))
	b.Survey("lab-workload")

	ui.interrupt()
	b.Await("#stale", "connection to dnsprobe ui is lost")

	t.Run("a tenant finds her own callers", func(t *testing.T) {
		b, _ := openUI(t, "-n", ns.name, developer)
		b.Search("*.example.com")
		b.Await("h1", "resolved for 2 workloads")
	})

	t.Run("the agents are asked without the hub", func(t *testing.T) {
		kubectl(t, "delete", "-n", "dnsprobe", "sts/dnsprobe-hub", "--cascade=foreground")
		b, _ := openUI(t, "-n", ns.name)
		b.Await("main", "DNS is healthy", "Earlier", web)
		b.Survey("lab-agents")
		contains(t, run(t, "", binary, "top", "-A"), web, "upstream")
	})
}
