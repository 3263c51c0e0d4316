package agent

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/dnsprobe/dnsprobe/internal/collect/exporter"
	"github.com/dnsprobe/dnsprobe/internal/collect/metrics"
	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/scrapetoken"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/push"
)

// everySeries returns a page of metrics from an agent that has all kinds of series.
func everySeries(t *testing.T) string {
	a := newAgent()
	a.cfg.Watch, a.cfg.Pusher = &pods.Watch{}, &push.Pusher{}
	a.cfg.Labels.On = true
	a.lookUp(kit.Client("web"), `a\"b\010.test`, 8)
	return a.get(t, "/metrics").Body.String()
}

func TestTheReferenceListsWhatIsExported(t *testing.T) {
	var exported, documented []string
	parser := expfmt.NewTextParser(model.LegacyValidation)
	for name, family := range kit.Must(parser.TextToMetricFamilies(strings.NewReader(everySeries(t)))) {
		labels := map[string]bool{}
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels[label.GetName()] = true
		}
		if !strings.HasPrefix(name, "process_") {
			exported = append(exported, fmt.Sprint(name, " ", strings.ToLower(family.GetType().String()), slices.Sorted(maps.Keys(labels)), family.GetHelp()))
		}
	}
	reference, _, _ := strings.Cut(string(kit.Must(os.ReadFile("../../../docs/metrics.md"))), "## The hub")
	for _, row := range regexp.MustCompile("(?m)^\\| `(dnsprobe_\\w+)` \\| (\\w+) \\|(.*)\\| (.*) \\|$").FindAllStringSubmatch(reference, -1) {
		labels := regexp.MustCompile(`\w+`).FindAllString("node "+strings.ReplaceAll(row[3], "*W*", "workload_namespace workload_kind workload"), -1)
		slices.Sort(labels)
		documented = append(documented, fmt.Sprint(row[1], " ", row[2], labels, row[4]))
	}
	slices.Sort(exported)
	slices.Sort(documented)
	kit.Equal(t, "series", exported, documented)
}

func TestPromtoolAcceptsTheMetrics(t *testing.T) {
	kit.Need(t, "promtool")
	cmd := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
	cmd.Stdin = strings.NewReader(everySeries(t))
	if out, err := cmd.CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("%v: %s", err, out)
	}
}

func TestIdleConnectionsDoNotKeepAProbeOut(t *testing.T) {
	listener := kit.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	go func() { _ = newAgent().Exporter().ServeMetrics(t.Context(), listener) }()
	var idle []net.Conn
	for range exporter.MaxConnections + 1 {
		conn := kit.Must(new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String()))
		defer conn.Close()
		fmt.Fprint(conn, "GET /healthz HTTP/1.1\r\nHost: node\r\n\r\n")
		kit.Equal(t, "error", nil, conn.SetDeadline(time.Now().Add(time.Minute)))
		kit.Must(conn.Read(make([]byte, 1024)))
		idle = append(idle, conn)
	}
	_, err := io.ReadAll(idle[0])
	kit.Equal(t, "the end of the oldest", nil, err)
}

func TestOnlyAScrapeThatAuthenticatesGetsNames(t *testing.T) {
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "file")
		kit.Equal(t, "error", nil, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	token := &scrapetoken.Token{File: file("s3cret\r\n")}
	const password = "Basic cHJvbWV0aGV1czp4" // prometheus:x
	for name, c := range map[string]struct {
		cfg           Config
		authorization string
		named         bool
	}{
		"anonymous":                     {cfg: Config{Token: token}},
		"the token":                     {Config{Token: token}, "Bearer s3cret", true},
		"another token":                 {Config{Token: token}, "Bearer s3cre", false},
		"no token yet":                  {Config{Token: &scrapetoken.Token{File: file("")}}, "Bearer ", false},
		"a password that was checked":   {Config{WebConfig: file("basic_auth_users: {prometheus: hash}")}, password, true},
		"a password that nobody checks": {Config{WebConfig: file("http_server_config: {http2: false}")}, password, false},
		"full names":                    {cfg: Config{Names: metrics.FullNames}, named: true},
	} {
		c.cfg.Names, c.cfg.Directory = cmp.Or(c.cfg.Names, metrics.Authenticated), pods.NewDirectory(pods.Defaults{})
		c.cfg.MaxSeries, c.cfg.Log = metrics.DefaultSeries, slog.New(slog.DiscardHandler)
		a := New(c.cfg)
		a.lookUp(kit.Client("web"), "customer.test", 8)
		request, response := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil), httptest.NewRecorder()
		request.Header.Set("Authorization", c.authorization)
		a.Exporter().Handler().ServeHTTP(response, request)
		kit.Equal(t, name+": has the name", c.named, strings.Contains(response.Body.String(), "customer"))
		kit.Equal(t, name+": NXDOMAINs", 8, kit.Must(kit.Parse(response.Body)).Sum("dnsprobe_hotspot_nxdomain_total", "workload", "web"))
	}
}
