package hub_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/hub/cluster"
	"github.com/dnsprobe/dnsprobe/internal/hub/hubtest"
	"github.com/dnsprobe/dnsprobe/internal/hub/roster"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/push"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// asHub is the variable that makes this test binary a hub. It names a folder with a certificate.
const asHub = "DNSPROBE_TEST_AS_HUB"

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	if dir := os.Getenv(asHub); dir != "" {
		serveAsHub(dir, os.Args[1])
	}
	os.Exit(m.Run())
}

// serveAsHub takes each token for a node's name. It prints its address, and ends when its standard input does.
func serveAsHub(dir, mode string) {
	c := hubtest.New(dir, time.Now())
	c.Restart(func() { c.Config.Now, c.Config.Alarms.Log = time.Now, quiet })
	ctx, listener := context.Background(), kit.Must(new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0"))
	receiver := push.NewReceiver(c.Hub, func(_ context.Context, token string, _ netip.Addr) (string, error) { return token, nil }, quiet)
	go func() { panic(receiver.Serve(ctx, listener, kit.Must(tls.LoadX509KeyPair(dir+"/crt", dir+"/key")))) }()
	socket := kit.Must(wire.Listen(ctx, dir+"/socket"))
	go func() { panic(wire.Serve(ctx, socket, c.Answer)) }()
	switch mode {
	case "restless": // it is nearly always in the middle of a write
		go func() {
			for {
				_ = c.Judge(ctx)
			}
		}()
		go func() {
			for i := 0; ; i++ {
				c.SetPod(&roster.Pod{Node: "node0", Name: fmt.Sprint(i % 100), Mesh: i/100%2 == 0, Ran: timespan.Span{First: 1, Last: timespan.Forever}})
				_ = c.Checkpoint()
			}
		}()
	case "large":
		runLarge(c)
		fallthrough
	default:
		go c.Run(ctx)
	}
	fmt.Println(listener.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

// A hubProcess is this binary as a hub, on a folder that outlasts it.
type hubProcess struct {
	dir, ca, address string
	cmd              *exec.Cmd
}

func newHubProcess(t testing.TB) *hubProcess {
	certificate, key, err := cluster.NewCertificate()
	p := &hubProcess{dir: t.TempDir(), ca: string(kit.Must(certificate, err))}
	kit.Must(0, errors.Join(os.WriteFile(p.dir+"/crt", certificate, 0o600), os.WriteFile(p.dir+"/key", key, 0o600)))
	return p
}

func (p *hubProcess) start(t testing.TB, mode string) {
	cmd := exec.CommandContext(context.Background(), kit.Must(os.Executable()), mode)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), asHub+"="+p.dir), os.Stderr
	stdin, stdout := kit.Must(cmd.StdinPipe()), kit.Must(cmd.StdoutPipe())
	kit.Must(0, cmd.Start())
	t.Cleanup(func() { _, _ = stdin.Close(), cmd.Wait() })
	p.cmd, p.address = cmd, strings.TrimSpace(kit.Must(bufio.NewReader(stdout).ReadString('\n')))
}

func (p *hubProcess) kill() { _, _ = p.cmd.Process.Kill(), p.cmd.Wait() }

func (p *hubProcess) ask(request wire.Request) *snapshot.History {
	conn := kit.Must(new(net.Dialer).DialContext(context.Background(), "unix", p.dir+"/socket"))
	defer conn.Close()
	request.Version, request.Op = wire.Version, wire.Summarize
	kit.Must(0, json.NewEncoder(conn).Encode(request))
	go func() {
		for err := error(nil); err == nil; _, err = conn.Write([]byte("\n")) {
			time.Sleep(wire.KeepAlive)
		}
	}()
	return kit.Must(wire.NewReader(conn).Next()).History
}

// Real agents' ends push over TLS to a hub that is killed again and again. One's clock is an hour behind, and at last all stop while it is down.
func TestAgentsLoseNothingToAHubThatIsKilled(t *testing.T) {
	hub, began := newHubProcess(t), time.Now()
	ctx, stop := context.WithCancel(t.Context())
	var agents sync.WaitGroup
	var made atomic.Uint64
	var pushers []*push.Pusher
	for i := range 3 {
		node := fmt.Sprint("node", i)
		token := filepath.Join(t.TempDir(), "token")
		kit.Must(0, os.WriteFile(token, []byte(node+"\n"), 0o600))
		now := func() time.Time { return time.Now().Add(-time.Duration(i/2) * time.Hour) }
		s, pusher := store.New(node, now()), push.NewPusher(token, now, quiet)
		s.KeepJournal()
		pushers = append(pushers, pusher)
		counting, stopCounting := context.WithCancel(context.WithoutCancel(ctx))
		var counter sync.WaitGroup
		counter.Go(func() {
			for pod := kit.Client("web"); counting.Err() == nil; time.Sleep(time.Millisecond) {
				l := kit.Lookup("db", analyze.Answer)
				l.Start = now()
				s.AddLookups(snapshot.Lookup{Client: pod, Lookup: l})
				made.Add(1)
			}
		})
		agents.Go(func() {
			pusher.Run(ctx, func() *snapshot.Delta { return s.Delta(now(), nil) }, func() { stopCounting(); counter.Wait() })
		})
	}
	start := func(mode string) {
		hub.start(t, mode)
		for _, p := range pushers {
			p.SetHub(hub.address, hub.ca)
		}
	}
	for i := range 8 {
		start([]string{"restless", "restless", "usual"}[i%3]) // the usual one has stored nothing yet
		time.Sleep(time.Duration(300+rand.N(600)) * time.Millisecond)
		hub.kill()
	}
	stop()
	time.Sleep(200 * time.Millisecond)
	start("usual")
	agents.Wait()
	hub.kill()
	start("usual")

	answer := hub.ask(between(began.Add(-time.Minute), time.Time{}))
	kit.Equal(t, "trouble", "", answer.Trouble)
	kit.Equal(t, "lookups", made.Load(), answer.Total.Workloads[0].Lookups)
	kit.Equal(t, "the history begins with the test", true, answer.Total.Start.Sub(began).Abs() < 2*time.Second)
	var steps uint64
	for _, node := range answer.Nodes {
		for _, e := range node.Ledger {
			if e.Margin == ledger.ByRoute {
				steps += e.Total().Count
			}
		}
	}
	kit.Equal(t, fmt.Sprint(steps, " steps are in the ledgers, on the hub's clock"), true, steps <= made.Load() && steps > made.Load()*9/10)
}
