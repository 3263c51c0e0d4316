package agent

import (
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

// everySeries returns a page of metrics from an agent that has all kinds of series.
func everySeries(t *testing.T) string {
	a := newAgent()
	a.cfg.Watch = &workload.Watch{}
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
	reference := string(kit.Must(os.ReadFile("../../docs/metrics.md")))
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
	go func() { _ = newAgent().ServeMetrics(t.Context(), listener, "") }()
	var idle []net.Conn
	for range maxConnections + 1 {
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
