package identity

import (
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/miekg/dns"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

const podUID = "0e1f2a3b-4c5d-6e7f-8091-a2b3c4d5e6f7"

var containerID, quiet = strings.Repeat("ab", 32), slog.New(slog.DiscardHandler)

func TestEachLayoutOfCgroups(t *testing.T) {
	slice, hash := strings.ReplaceAll(podUID, "-", "_"), strings.Repeat("c", 32)
	both := place{podUID, containerID}
	for folder, want := range map[string]place{
		"burstable/podU/C": both, "podU/C": both, "besteffort/podU/crio-C": both, "podU/C/init.scope": both,
		"kubepods-burstable.slice/kubepods-burstable-podS.slice/cri-containerd-C.scope": both,
		"kubepods-podS.slice/crio-C.scope/container":                                    both, "kubelet-kubepods-podS.slice/docker-C.scope": both,
		"kubepods-podS.slice/crio-conmon-C.scope": {pod: podUID}, "podU": {pod: podUID},
		"burstable/podH/C":                       {hash, containerID},
		"podU/C/podH/" + strings.Repeat("d", 64): both,
		".":                                      {}, "burstable": {},
	} {
		got := placeOf(strings.NewReplacer("U", podUID, "S", slice, "C", containerID, "H", hash).Replace(folder))
		kit.Equal(t, folder, fmt.Sprint(want), fmt.Sprint(got))
	}
}

func TestAThreadsNameStaysText(t *testing.T) {
	kit.Equal(t, "the name", `a\027[2J\255\092 b`, printable([16]byte{'a', 27, '[', '2', 'J', 255, '\\', ' ', 'b', 0, 'x'}))
}

// A script is a ring and a wire that both have all their events already.
type script struct {
	events   []event
	messages []capture.Message
	now      time.Time
}

func (s *script) next(e *event) (there bool) {
	if there = len(s.events) > 0; there {
		*e, s.events = s.events[0], s.events[1:]
	}
	return there
}

func (s *script) Next() (m *capture.Message, _ error) {
	if len(s.messages) == 0 {
		return nil, capture.ErrIdle
	}
	m, s.messages = &s.messages[0], s.messages[1:]
	return m, nil
}

func (*script) lost() uint64         { return 0 }
func (*script) boot() time.Time      { return kit.Epoch }
func (*script) close() error         { return nil }
func (*script) Stats() capture.Stats { return capture.Stats{} }
func (*script) Dropped() uint64      { return 0 }
func (*script) Behind() bool         { return false }
func (s *script) Drained() time.Time { return s.now }

func (s *script) sent(ms int, pid uint32, from, name string, how event) {
	ip := &layers.IPv4{Version: 4, TTL: 64, Id: 9, Protocol: layers.IPProtocolUDP, SrcIP: netip.MustParseAddr(from).AsSlice(), DstIP: kit.Service.AsSlice()}
	packet := gopacket.NewSerializeBuffer()
	kit.Must(0, gopacket.SerializeLayers(packet, gopacket.SerializeOptions{FixLengths: true},
		ip, &layers.UDP{SrcPort: 4000, DstPort: 53}, gopacket.Payload(kit.Must(kit.Query(7, name, dns.TypeA).Pack()))))
	how.time, how.pid, how.marked, how.packet = time.Duration(ms)*time.Millisecond, pid, true, packet.Bytes()
	s.events = append(s.events, how)
}

func (s *script) seen(ms int, from, name string, origin capture.Origin) {
	s.messages = append(s.messages, capture.Message{
		Time: kit.Epoch.Add(time.Duration(ms) * time.Millisecond), Src: netip.AddrPortFrom(netip.MustParseAddr(from), 4000),
		Origin: origin, Tag: 9, ID: 7, Name: name, Type: dns.TypeA,
	})
}

func TestLabelsGoOnlyToTheirOwnQueries(t *testing.T) {
	s := &script{now: kit.Epoch.Add(time.Minute)}
	s.sent(0, 1, "10.244.0.5", "own.test", event{})
	s.seen(0, "10.244.0.5", "own.test", capture.FromLocalPod)
	s.sent(10, 2, "10.244.0.6", "neighbours.test", event{})
	s.seen(10, "10.244.0.5", "neighbours.test", capture.FromLocalPod)
	s.sent(20, 3, "10.244.0.6", "nodes.test", event{})
	s.seen(20, "192.168.0.1", "nodes.test", capture.FromHost)
	s.sent(25, 4, "10.244.0.5", "inside.test", event{inside: true})
	s.sent(30, 5, "192.168.0.1", "masqueraded.test", event{host: true})
	s.seen(30, "10.244.0.1", "masqueraded.test", capture.FromHost)
	s.sent(40, 6, "10.244.0.5", "after-arp.test", event{})
	s.seen(1040, "10.244.0.5", "after-arp.test", capture.FromLocalPod)
	s.sent(2000, 7, "10.244.0.5", "last.test", event{inside: true})

	source := kit.Must(newSource(s, s, newCgroups(func(func(uint64, string)) {}), Config{Log: quiet}))
	var got []string
	for m, err := source.Next(); err == nil; m, err = source.Next() {
		if got = append(got, m.Name); m.Process != nil {
			got[len(got)-1] += fmt.Sprint(" ", m.Process.PID)
		}
	}
	kit.Equal(t, "the messages", []string{"own.test 1", "neighbours.test", "nodes.test", "inside.test 4", "masqueraded.test 5", "after-arp.test 6", "last.test 7"}, got)
}

func TestAStallBetweenTheClocksDoesNotMoveTheLabels(t *testing.T) {
	began := time.Unix(1_700_000_000, 0)
	for stalled := range 6 {
		elapsed, readings := time.Hour, 0
		since := func() time.Duration {
			if readings++; readings-1 == stalled {
				elapsed += 200 * time.Millisecond
			}
			return elapsed
		}
		if got := origin(func() time.Time { return began.Add(since()) }, since); !got.Equal(began) {
			t.Errorf("a stall before reading %d puts it %v off", stalled, got.Sub(began))
		}
	}
}
