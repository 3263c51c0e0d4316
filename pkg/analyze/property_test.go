package analyze_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// simulate has pods of every resolver make lookups from several threads at once.
func simulate(seed uint64, faults bool) (*testkit.Node, []testkit.Call, *analyze.Settings) {
	random := rand.New(rand.NewPCG(seed, 1))
	zone := map[string]testkit.Reply{"*.example.com": testkit.Found, "big.example.org": {Addr: "192.0.2.7", Truncated: true}}
	names := []string{"big.example.org", "gone.example.org.", "a.b.c.d.e.gone.test"}
	for i := range 4 {
		svc := fmt.Sprint("svc", i)
		zone[svc+".shop.svc.cozy.local"], zone[svc+".prod.svc.cozy.local"], zone[fmt.Sprint("wiki", i, ".corp.test")] = testkit.Found, testkit.Found, testkit.Found
		names = append(names, svc, svc+".prod", svc+".prod.svc", svc+".prod.svc.cozy.local", fmt.Sprint("wiki", i), fmt.Sprint("gone", i),
			fmt.Sprint("api.v", i, ".example.com"), fmt.Sprint("cdn", i, ".example.com."))
		if faults {
			name := fmt.Sprint("bad", i, ".example.com")
			zone[name+".svc.cozy.local"] = []testkit.Reply{{}, testkit.ServFail, testkit.Refused, testkit.Silent}[i]
			names = append(names, name)
		}
	}

	node, ndots := testkit.NewNode(seed, testkit.Zone(zone)), []int{1, 2, 5, 5}[random.IntN(4)]
	var calls []testkit.Call
	var pod *testkit.Pod
	for i := range 8 {
		pod = node.Pod(fmt.Sprint([]string{"10.244.0.", "fd00::"}[i/4], i+1), "shop", testkit.Resolver(i%4))
		pod.Ndots = ndots
		for range 1 + random.IntN(4) {
			thread := *pod
			for range 6 {
				thread.Now += time.Duration(random.IntN(3)*random.IntN(2000)) * time.Microsecond
				calls = append(calls, thread.Lookup(names[random.IntN(len(names))]))
			}
		}
	}
	return node, calls, &analyze.Settings{Search: pod.Search, Ndots: ndots}
}

func TestSimulatedCallsComeBack(t *testing.T) {
	for seed := range uint64(60) {
		node, calls, settings := simulate(seed, seed%2 == 0)
		cfg := analyze.Config{Recorded: seed%4 < 2, Identify: given(settings)}
		r := newRecorder(cfg).add(node.Packets)
		end := slices.MaxFunc(node.Packets, func(a, b testkit.Packet) int { return int(a.At - b.At) }).At
		r.wait(end, end+time.Minute)

		for _, call := range calls {
			i := slices.IndexFunc(r.lookups, func(l *analyze.Lookup) bool {
				return l.Client == call.Client && slices.Contains(l.Spellings, call.Name) && l.ResolvedAs == call.ResolvedAs && l.Queries == call.Queries
			})
			if i < 0 {
				t.Errorf("seed %d, ndots %d: lost %+v", seed, settings.Ndots, call)
				continue
			}
			r.lookups = slices.Delete(r.lookups, i, i+1)
		}
		if len(r.lookups) > 0 {
			t.Errorf("seed %d: invented %s", seed, strings.Join(r.brief(), "; "))
		}
	}
}

// Whatever is unknown, lost or evicted, each query is counted exactly once.
func TestQueriesAreConserved(t *testing.T) {
	for seed := range uint64(30) {
		node, calls, _ := simulate(seed, true)
		random := rand.New(rand.NewPCG(seed, 2))
		packets := slices.DeleteFunc(node.Packets, func(p testkit.Packet) bool { return p.Src.Port() == 53 && random.IntN(3) == 0 })
		r := newRecorder(analyze.Config{Recorded: true}).add(packets)
		r.Flush()
		sent, counted := 0, 0
		for _, call := range calls {
			sent += call.Queries
		}
		for _, l := range r.lookups {
			counted += l.Queries
		}
		testkit.Equal(t, fmt.Sprint("queries with seed ", seed), sent, counted)
	}
}

// FuzzMessages reads four bytes as a message, from an alphabet so small that messages keep colliding.
func FuzzMessages(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x01\x00\x03\x00\x10\x01\x00\x00\x11\x01\x00\x00\x20\x04\x00\x07"))
	var alphabet []*capture.Message
	for _, name := range []string{"x", "x~1", "x~2", "x~3", "x.y", "x.y~1", "x.shop~1", "x~1~1", "x.corp", "x.a.svc.b", "x.svc.b", ".", "x.", "x.y.z", "x.svc", "y"} {
		alphabet = append(alphabet, messagesOf(exchanges("0 1 1 A "+name+" -"))...)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		cfg := analyze.Config{Recorded: len(data)%2 == 0, MaxQueries: 24, Waiting: func(*analyze.Lookup) {}}
		if len(data)%4 < 2 {
			cfg.Identify = given(kubelets)
		}
		r, now, sent := newRecorder(cfg), testkit.Epoch, 0
		for i := 0; i+4 <= len(data); i += 4 {
			b := data[i : i+4]
			m := *alphabet[b[0]>>4]
			now = now.Add([]time.Duration{0, time.Millisecond, 100 * time.Millisecond, time.Second, 5 * time.Second, -5 * time.Second, time.Hour, 0}[b[3]&7])
			m.Time, m.Tag, m.ID, m.EDNS, m.Type = now, uint32(i+1), uint16(b[1]&3), b[1]&4 != 0, []uint16{1, 28}[b[1]>>3&1]
			m.Src, m.HopLimit = netip.AddrPortFrom(m.Src.Addr(), uint16(b[1]>>4&3)), 64-b[3]>>7
			if m.Response = b[0]&1 != 0; m.Response {
				m.Src, m.Dst, m.Rcode, m.Answer.Found, m.Truncated = m.Dst, m.Src, b[2]&7, b[2]&8 != 0, b[2]&16 != 0
			} else {
				sent++
			}
			r.Add(&m)
		}
		r.Flush()
		counted := r.forwarded + int(r.Stats().Remote)
		for _, l := range r.lookups {
			counted += l.Queries
			l.Replay(1)
			if l.Wasted > l.Queries || slices.ContainsFunc(l.Steps, func(s analyze.Step) bool { return !strings.HasPrefix(s.Name, l.Name) }) {
				t.Fatalf("inconsistent: %+v", l)
			}
		}
		testkit.Equal(t, "queries", sent, counted)
	})
}
