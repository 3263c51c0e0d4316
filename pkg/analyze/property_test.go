package analyze_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

var seeds = flag.Int("seeds", 24, "how many seeds the simulated clients get")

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
		r := analyse(node, cfg)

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

// kinds are the clients of real clusters.
var kinds = map[string]func(*testkit.Pod){
	"glibc": func(*testkit.Pod) {},
	"musl":  func(p *testkit.Pod) { p.Resolver = testkit.Musl },
	"Go":    func(p *testkit.Pod) { p.Resolver = testkit.Go },
	"Go's LookupCNAME": func(p *testkit.Pod) {
		p.Resolver, p.Types = testkit.Go, []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeCNAME}
	},
	"curl": func(p *testkit.Pod) { p.Families = testkit.Parallel },
	"gRPC": func(p *testkit.Pod) { p.Resolver, p.Families = testkit.CAres, testkit.Parallel },
	"Envoy": func(p *testkit.Pod) {
		p.Resolver, p.Families, p.Types = testkit.CAres, testkit.InTurn, []uint16{dns.TypeAAAA, dns.TypeA}
	},
	"A, then AAAA": func(p *testkit.Pod) { p.Families = testkit.InTurn },
	"Ruby": func(p *testkit.Pod) {
		p.Resolver, p.Families, p.Types = testkit.Ruby, testkit.InTurn, []uint16{dns.TypeAAAA, dns.TypeA}
	},
	"Netty":  func(p *testkit.Pod) { p.Resolver = testkit.Netty },
	"Erlang": func(p *testkit.Pod) { p.Resolver, p.Types = testkit.Erlang, []uint16{dns.TypeA} },
}

// goodZone has names of every shape, whose steps each have a TTL of their own.
func goodZone(random *rand.Rand) (answer func(testkit.Question) testkit.Reply, names []string) {
	zone := testkit.Zone(map[string]testkit.Reply{
		"*.example.com": testkit.Found, "db.shop.svc.cozy.local": testkit.Found,
		"pay.prod.svc.cozy.local": testkit.Found, "log.ops.svc.cozy.local": testkit.Found, "wiki.corp.test": testkit.Found,
	})
	ttls := map[string]uint32{}
	return func(q testkit.Question) testkit.Reply {
		reply := zone(q)
		if ttls[q.Name] == 0 {
			ttls[q.Name] = []uint32{5, 5, 30, 60}[random.IntN(4)]
		}
		reply.TTL = ttls[q.Name]
		return reply
	}, []string{"db", "pay.prod", "log.ops.svc.cozy.local", "wiki", "api.example.com", "a.b.c.d.example.com", "www.example.com."}
}

// analyse returns the lookups on a node, once all have ended.
func analyse(node *testkit.Node, cfg analyze.Config) *recorder {
	end := slices.MaxFunc(node.Packets, func(a, b testkit.Packet) int { return cmp.Compare(a.At, b.At) }).At
	return newRecorder(cfg).add(node.Packets).wait(end, end+time.Minute)
}

func stepsOf(l *analyze.Lookup) (steps []string) {
	for _, s := range l.Steps {
		steps = append(steps, fmt.Sprint(s.Offset.Round(time.Millisecond), " ", s.Name, s.Types(), s.Result))
	}
	return steps
}

func settingsOf(pod *testkit.Pod) *analyze.Settings {
	return &analyze.Settings{Search: pod.Search, Ndots: pod.Ndots}
}

// A failure needs proof: whatever its client, cache and pauses, a call that resolved is never not found.
func TestCallsThatResolvedAreNeverNotFound(t *testing.T) {
	all := []uint64{191, 227} // in these, concurrent calls take each other's steps
	for seed := range uint64(*seeds) {
		all = append(all, seed)
	}
	for name, kind := range kinds {
		for _, seed := range all {
			random := rand.New(rand.NewPCG(seed, 3))
			answer, names := goodZone(random)
			node := testkit.NewNode(seed, answer)
			pod := node.Pod("10.244.0.5", "shop", testkit.Glibc)
			kind(pod)
			pod.Ndots = []int{2, 5, 5}[random.IntN(3)]
			pod.Cache = []*testkit.Cache{nil, {}, {Denials: true}}[seed%3]
			if seed/3%2 == 1 {
				pod.Pause = func() time.Duration { return time.Duration(random.IntN(3)/2*random.IntN(4000)) * time.Millisecond }
			}
			threads := make([]testkit.Pod, 1+random.IntN(4))
			for i := range threads {
				threads[i] = *pod
			}
			for range 40 {
				thread := &threads[slices.IndexFunc(threads, func(p testkit.Pod) bool {
					return !slices.ContainsFunc(threads, func(o testkit.Pod) bool { return o.Now < p.Now })
				})]
				if call := thread.Lookup(names[random.IntN(len(names))]); call.ResolvedAs == "" {
					t.Fatalf("%s, seed %d: the simulated call failed: %+v", name, seed, call)
				}
				thread.Now += time.Duration(random.IntN(6000)) * time.Millisecond
			}

			for _, l := range analyse(node, analyze.Config{Recorded: seed%2 == 0, Identify: given(settingsOf(pod))}).lookups {
				if l.Outcome == analyze.NotFound || l.Outcome == analyze.Failed {
					t.Errorf("%s, seed %d: %s is %s at %v, after %s", name, seed, l.Name, l.Outcome, l.Start.Sub(testkit.Epoch), stepsOf(l))
				}
			}
		}
	}
}

// That rule is not kept by saying nothing: each client's calls come back, and its missing names are missing.
func TestEveryKindOfClientComesBack(t *testing.T) {
	for name, kind := range kinds {
		for seed := range uint64(8) {
			random := rand.New(rand.NewPCG(seed, 4))
			answer, names := goodZone(random)
			node := testkit.NewNode(seed, answer)
			pod := node.Pod("10.244.0.5", "shop", testkit.Glibc)
			kind(pod)
			pod.Ndots = []int{2, 5}[seed%2]
			var want []string
			for _, written := range append(names, "gone", "gone.example.org", "gone.prod") {
				call := pod.Lookup(written)
				want = append(want, fmt.Sprint(call.Name, " ", call.ResolvedAs, " ", call.Queries, " ", call.ResolvedAs == ""))
				pod.Now += time.Duration(random.IntN(1000)) * time.Millisecond
			}
			r := analyse(node, analyze.Config{Recorded: seed%4 < 2, Identify: given(settingsOf(pod))})
			r.brief()
			var got []string
			for _, l := range r.lookups {
				got = append(got, fmt.Sprint(l.Name, " ", l.ResolvedAs, " ", l.Queries, " ", l.Missing()))
			}
			testkit.Equal(t, fmt.Sprint(name, ", seed ", seed), want, got)
		}
	}
}

// However many walks are open, and however alike, each query finds its own.
func TestBursts(t *testing.T) {
	const calls = 1500
	for shape, name := range map[string]func(int) string{
		"one first label": func(i int) string { return fmt.Sprint("www.v", i, ".example.com") },
		"one name":        func(int) string { return "www.example.com" },
	} {
		for _, known := range []bool{true, false} {
			random := rand.New(rand.NewPCG(1, 5))
			node := testkit.NewNode(1, testkit.Zone(map[string]testkit.Reply{"*.example.com": testkit.Found}))
			pod := node.Pod("10.244.0.5", "shop", testkit.Go)
			pod.Pause = func() time.Duration { return time.Duration(random.IntN(300_000)) * time.Microsecond }
			for i := range calls {
				thread := *pod
				thread.Now = time.Duration(i) * 50 * time.Microsecond
				thread.Lookup(name(i))
			}
			var cfg analyze.Config
			if known {
				cfg.Identify = given(settingsOf(pod))
			}
			counts := map[string]int{}
			for _, l := range analyse(node, cfg).lookups {
				counts[fmt.Sprint(l.Outcome, " ", l.Queries)]++
			}
			testkit.Equal(t, fmt.Sprint(shape, ", settings known: ", known), map[string]int{"resolved 10": calls}, counts)
		}
	}
}

// When the upstream is down, a busy pod has dozens of calls for one name open, each at its own step.
// Go makes one call of those that a process has open.
func TestConcurrentCallsInAnOutageStayApart(t *testing.T) {
	const calls = 200
	zone := testkit.Zone(nil)
	for _, kind := range []string{"glibc", "musl"} {
		for fate, reply := range map[string]testkit.Reply{"silent": testkit.Silent, "failing": testkit.ServFail} {
			for seed := range uint64(4) {
				random := rand.New(rand.NewPCG(seed, 6))
				node := testkit.NewNode(seed, func(q testkit.Question) testkit.Reply {
					if strings.Contains(q.Name, ".cozy.local") {
						return zone(q)
					}
					return reply
				})
				pod := node.Pod("10.244.0.5", "shop", testkit.Glibc)
				kinds[kind](pod)
				for range calls {
					pod.Now += time.Duration(random.IntN(400_000)) * time.Microsecond
					thread := *pod
					thread.Lookup("api.example.com")
				}
				counts := map[analyze.Outcome]int{}
				for _, l := range analyse(node, analyze.Config{Identify: given(&analyze.Settings{Search: pod.Search, Ndots: pod.Ndots, Timeout: 5 * time.Second, Attempts: 2})}).lookups {
					counts[l.Outcome]++
				}
				testkit.Equal(t, fmt.Sprint(kind, ", ", fate, ", seed ", seed), map[analyze.Outcome]int{analyze.Failed: calls}, counts)
			}
		}
	}
}

// When only A is lost, AAAA has had its NODATA for seconds by the time that both go on. Hundreds of later calls have had theirs since.
func TestAFamilyThatWasAnsweredFollowsItsOwnCall(t *testing.T) {
	random, zone := rand.New(rand.NewPCG(1, 7)), testkit.Zone(map[string]testkit.Reply{"cart.shop.svc.cozy.local": testkit.Found})
	node := testkit.NewNode(1, func(q testkit.Question) testkit.Reply {
		if random.IntN(100) < 40 {
			return testkit.Silent
		}
		return zone(q)
	})
	pod := node.Pod("10.244.0.5", "shop", testkit.Glibc)
	for range 1000 {
		pod.Now += time.Duration(random.IntN(40_000)) * time.Microsecond
		thread := *pod
		thread.Lookup("cart")
	}
	var searched, pastAnswer int
	for _, l := range analyse(node, analyze.Config{Identify: given(settingsOf(pod))}).lookups {
		queries, _ := l.PastAnswer()
		searched, pastAnswer = searched+len(l.Steps)-1, pastAnswer+queries
	}
	// A few calls still swap steps, where one's first query looks like another's retry.
	if searched < 100 || pastAnswer*20 > searched {
		t.Errorf("%d calls went on, and %d of their queries were given to calls that had their answer", searched, pastAnswer)
	}
}

func TestConcurrentTimeoutsKeepTheirRetries(t *testing.T) {
	for _, resolver := range []testkit.Resolver{testkit.Glibc, testkit.Go} {
		node := testkit.NewNode(1, func(testkit.Question) testkit.Reply { return testkit.Silent })
		pod := node.Pod("10.244.0.5", "shop", resolver)
		var want []time.Duration
		for i := range 9 {
			thread := *pod
			thread.Now = time.Duration(i) * 400 * time.Millisecond
			thread.Lookup("api.example.com")
			want = append(want, (thread.Now - time.Duration(i)*400*time.Millisecond).Round(10*time.Millisecond))
		}
		settings := settingsOf(pod)
		settings.Timeout = 5 * time.Second
		var got []time.Duration
		for _, l := range analyse(node, analyze.Config{Identify: given(settings)}).lookups {
			got = append(got, l.Duration.Round(10*time.Millisecond))
		}
		testkit.Equal(t, "durations", want, got)
	}
}

func TestAPreviewChangesNothing(t *testing.T) {
	previews := 0
	for seed := range uint64(20) {
		node, _, _ := simulate(seed, true)
		without := analyse(node, analyze.Config{})
		with := analyse(node, analyze.Config{Waiting: func(*analyze.Lookup) { previews++ }})
		testkit.Equal(t, fmt.Sprint("lookups with seed ", seed), without.lookups, with.lookups)
	}
	testkit.Equal(t, "there were previews", true, previews > 0)
}

func TestTheLabelShortcutChangesNothing(t *testing.T) {
	for seed := range uint64(*seeds) {
		node, _, settings := simulate(seed, true)
		answer, names := goodZone(rand.New(rand.NewPCG(seed, 7)))
		varied := testkit.NewNode(seed, answer)
		for i, name := range slices.Sorted(maps.Keys(kinds)) {
			pod := varied.Pod(fmt.Sprint("10.244.0.", i+1), "shop", testkit.Glibc)
			kinds[name](pod)
			for _, written := range names {
				pod.Lookup(written)
			}
		}
		cfg := analyze.Config{Recorded: seed%2 == 0}
		if seed%4 < 2 {
			cfg.Identify = given(settings)
		}
		for _, packets := range [][]testkit.Packet{node.Packets, varied.Packets} {
			usual, indexed := newRecorder(cfg), newRecorder(cfg)
			indexed.IndexEveryCall()
			usual.add(packets).Flush()
			indexed.add(packets).Flush()
			testkit.Equal(t, fmt.Sprint("lookups with seed ", seed), indexed.brief(), usual.brief())
		}
	}
}

// What is forecast for ndots:2 from a recording at 5 is what the client then sends.
func TestForecastReplaysTheClient(t *testing.T) {
	for name, kind := range kinds {
		play := func(ndots int) (*testkit.Node, *testkit.Pod, int) {
			answer, names := goodZone(rand.New(rand.NewPCG(1, 6)))
			node := testkit.NewNode(1, answer)
			pod, sent := node.Pod("10.244.0.5", "shop", testkit.Glibc), 0
			kind(pod)
			pod.Ndots = ndots
			if pod.Resolver != testkit.Musl {
				names = append(names, "pay.prod.svc", "gone.example.org")
			}
			for _, written := range names {
				sent += pod.Lookup(written).Queries
				pod.Now += time.Second
			}
			return node, pod, sent
		}
		node, pod, _ := play(5)
		_, _, want := play(2)
		var queries, extra, past int
		for _, l := range analyse(node, analyze.Config{Identify: given(settingsOf(pod))}).lookups {
			f := l.Forecast(2)
			n, _ := l.PastAnswer()
			queries, extra, past = queries+f.Queries, extra+f.PastAnswer, past+n
		}
		if past > 0 {
			queries += extra
		}
		testkit.Equal(t, name, want, queries)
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
		indexed := newRecorder(cfg)
		indexed.IndexEveryCall()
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
			indexed.Add(&m)
		}
		r.Flush()
		indexed.Flush()
		testkit.Equal(t, "lookups without the shortcut", r.brief(), indexed.brief())
		counted := r.forwarded + int(r.Stats().Remote)
		for _, l := range r.lookups {
			counted += l.Queries
			l.Forecast(1)
			if l.Wasted > l.Queries || slices.ContainsFunc(l.Steps, func(s analyze.Step) bool { return !strings.HasPrefix(s.Name, l.Name) }) {
				t.Fatalf("inconsistent: %+v", l)
			}
		}
		testkit.Equal(t, "queries", sent, counted)
	})
}
