package identity

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// These need only a kernel and root, so that hack/check-kernels can run them on others.

// roleVariable makes this binary a container, or an agent that waits to be killed.
const roleVariable = "DNSPROBE_TEST_ROLE"

func TestMain(m *testing.M) {
	switch role, cgroups, _ := strings.Cut(os.Getenv(roleVariable), " "); role {
	case "container":
		beContainer()
	case "agent":
		source := kit.Must(Attach(&script{}, Config{Cgroups: cgroups, Ports: []uint16{53}, Log: quiet}))
		fmt.Println("attached")
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = source.Close()
	default:
		os.Exit(m.Run())
	}
}

// beContainer has a network of its own, with a server on its loopback. For each line NETWORK ADDRESS COUNT it asks so often, and prints how long that took.
func beContainer() {
	lo, socket := kit.Must(unix.NewIfreq("lo")), kit.Must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
	lo.SetUint16(unix.IFF_UP)
	kit.Must(0, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, lo))
	ctx, deny := context.Background(), dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		_ = w.WriteMsg(new(dns.Msg).SetRcode(query, dns.RcodeNameError))
	})
	for _, server := range []*dns.Server{
		{PacketConn: kit.Must(new(net.ListenConfig).ListenPacket(ctx, "udp", ":53"))}, {Listener: kit.Must(new(net.ListenConfig).Listen(ctx, "tcp", ":53"))},
	} {
		server.Handler = deny
		go func() { panic(server.ActivateAndServe()) }()
	}
	other := kit.Must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 54}))
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words, began := strings.Fields(lines.Text()), time.Now()
		for range kit.Must(strconv.Atoi(words[2])) {
			if words[0] == "other" {
				packet := kit.Must(kit.Query(1, "other.test", dns.TypeA).Pack())
				kit.Must(other.WriteTo(packet, other.LocalAddr()))
				kit.Must(other.Read(packet))
			} else if _, _, err := (&dns.Client{Net: words[0], Timeout: time.Minute}).Exchange(kit.Query(dns.Id(), "db.test", dns.TypeA), words[1]); err != nil {
				panic(err)
			}
		}
		fmt.Println(time.Since(began).Nanoseconds())
	}
}

// newTree makes a tree like a node's, with one container, and returns the folders of both.
func newTree(t testing.TB) (node, container string) {
	for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var stat unix.Statfs_t
		if unix.Statfs(root, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC {
			node = filepath.Join(root, fmt.Sprint("dnsprobe-test-", os.Getpid(), "-", time.Now().UnixNano()))
		}
	}
	container = filepath.Join(node, "kubepods", "pod"+podUID, containerID)
	if node == "" || os.MkdirAll(container, 0o755) != nil {
		kit.Unavailable(t, "cannot make a cgroup")
	}
	t.Cleanup(func() {
		for folder := container; strings.HasPrefix(folder, node); folder = filepath.Dir(folder) {
			kit.Equal(t, "removing "+folder, nil, os.Remove(folder))
		}
	})
	return node, container
}

type child struct {
	*exec.Cmd
	in  io.Writer
	out *bufio.Reader
}

func startChild(t testing.TB, role string, attributes *syscall.SysProcAttr) child {
	cmd := exec.CommandContext(t.Context(), kit.Must(os.Executable()))
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = []string{roleVariable + "=" + role}, os.Stderr, attributes
	c := child{cmd, kit.Must(cmd.StdinPipe()), bufio.NewReader(kit.Must(cmd.StdoutPipe()))}
	kit.Must(0, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return c
}

func startContainer(t testing.TB, folder string) child {
	cgroup := kit.Must(os.Open(folder))
	defer cgroup.Close()
	return startChild(t, "container", &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET, UseCgroupFD: true, CgroupFD: int(cgroup.Fd())})
}

func (c child) do(line string) time.Duration {
	kit.Must(fmt.Fprintln(c.in, line))
	return time.Duration(kit.Must(strconv.Atoi(strings.TrimSpace(kit.Must(c.out.ReadString('\n'))))))
}

// attachWith has only some capabilities, on a thread that then ends.
func attachWith(cgroups string, granted ...int) (source *Source, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		own := kit.Must(ownCapabilities())
		own.sets = [2]unix.CapUserData{}
		for _, c := range granted {
			own.sets[c/32].Permitted |= 1 << (c % 32)
		}
		kit.Must(0, unix.Capset(&own.header, &own.sets[0]))
		source, err = Attach(&script{now: time.Now().Add(time.Hour)}, Config{Cgroups: cgroups, Ports: []uint16{5353, 53}, Log: quiet})
	}()
	<-done
	return source, err
}

func drain(source *Source) (messages []capture.Message) {
	for m, err := source.Next(); err == nil; m, err = source.Next() {
		messages = append(messages, *m)
	}
	return messages
}

func TestExchangesInsideAPodAreSeenWithTheirProcess(t *testing.T) {
	for name, granted := range map[string][]int{"with PERFMON": loading, "without": {unix.CAP_BPF, unix.CAP_NET_ADMIN}} {
		t.Run(name, func(t *testing.T) {
			node, folder := newTree(t)
			source, container := kit.Must(attachWith(node, granted...)), startContainer(t, folder)
			defer source.Close()
			var want, got []string
			for _, line := range []string{"udp 127.0.0.1:53", "udp [::1]:53", "tcp 127.0.0.1:53", "tcp [::1]:53"} {
				container.do(line + " 1")
				want = append(want, line+" db.test false", line+" db.test true")
			}
			container.do("other - 10")
			for _, m := range drain(source) {
				server, p := m.Dst, m.Process
				if m.Response {
					server = m.Src
				}
				got = append(got, fmt.Sprint(map[bool]string{true: "tcp ", false: "udp "}[m.TCP], server, " ", m.Name, " ", m.Response))
				kit.Equal(t, "its place", []any{podUID, containerID, capture.InsidePod}, []any{p.Pod, p.Container, m.Origin})
				named := p.Name != "" && strings.HasPrefix(filepath.Base(container.Path), p.Name)
				kit.Equal(t, fmt.Sprint(p, " is the process, at its time"), true, p.PID != 0 && (named || len(granted) == 2) && time.Since(m.Time).Abs() < time.Minute)
			}
			kit.Equal(t, "the messages", want, got)
		})
	}
}

func TestAFullRingIsCountedAndHoldsUpNoQuery(t *testing.T) {
	node, folder := newTree(t)
	source := kit.Must(attachWith(node, loading...))
	defer source.Close()
	const asked = 4500
	startContainer(t, folder).do(fmt.Sprint("udp 127.0.0.1:53 ", asked))
	kept := uint64(len(drain(source)))
	lost := source.Stats().Unlabelled
	kit.Equal(t, fmt.Sprint(kept, " and ", lost, " are all, and some were lost"), true, kept+lost == 2*asked && lost > 0)
}

func TestWhatIsMissingIsSaid(t *testing.T) {
	node, _ := newTree(t)
	_, unprivileged := attachWith(node)
	_, elsewhere := attachWith(filepath.Join(node, "kubepods"), loading...)
	said := fmt.Sprint(errors.Join(unprivileged, elsewhere))
	kit.Equal(t, said, true, strings.Contains(said, "BPF and NET_ADMIN") && strings.Contains(said, "has no kubepods"))
}

func TestNothingOutlastsAnAgentThatIsKilled(t *testing.T) {
	node, _ := newTree(t)
	pods := kit.Must(os.Open(filepath.Join(node, "kubepods")))
	defer pods.Close()
	attached := func() (n int) {
		for _, hook := range []ebpf.AttachType{
			ebpf.AttachCGroupInetIngress, ebpf.AttachCGroupInetEgress, ebpf.AttachCGroupInet4Connect,
			ebpf.AttachCGroupInet6Connect, ebpf.AttachCGroupUDP4Sendmsg, ebpf.AttachCGroupUDP6Sendmsg,
		} {
			n += len(kit.Must(link.QueryPrograms(link.QueryOptions{Target: int(pods.Fd()), Attach: hook})).Programs)
		}
		return n
	}
	agent := startChild(t, "agent "+node, nil)
	kit.Must(agent.out.ReadString('\n'))
	kit.Equal(t, "the programs", 6, attached())
	kit.Must(0, agent.Process.Kill())
	kit.Eventually(t, time.Minute, func() error {
		if n := attached(); n > 0 {
			return fmt.Errorf("%d programs are left", n)
		}
		return nil
	})
}

// BenchmarkOtherPackets is what the programs add to a small UDP packet that a pod sends and receives, as the median of rounds with and without them.
func BenchmarkOtherPackets(b *testing.B) {
	const rounds, packets = 41, 20_000
	node, folder := newTree(b)
	container, line := startContainer(b, folder), fmt.Sprint("other - ", packets)
	var added []float64
	for range rounds {
		without, source := container.do(line), kit.Must(attachWith(node, loading...))
		added = append(added, float64(container.do(line)-without)/packets)
		kit.Must(0, source.Close())
	}
	slices.Sort(added)
	b.ReportMetric(added[rounds/2], "ns/op")
}
