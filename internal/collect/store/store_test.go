package store_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// lookupsOf returns what the analyzer makes of a simulated node.
func lookupsOf(t *testing.T, node *kit.Node) (lookups []*analyze.Lookup) {
	kit.Read(t, node.Packets, source.Files{
		Directory: pods.NewAddressDirectory(pods.Defaults{}),
		Sinks: pipeline.Sinks{Lookup: func(r snapshot.Lookup) {
			l := r.Lookup.Clone()
			l.Owner, l.Start = nil, l.Start.UTC()
			lookups = append(lookups, l)
		}},
	})
	return lookups
}

// walk returns a lookup of ten queries that resolved.
func walk(t *testing.T) *analyze.Lookup {
	node := kit.NewNode(1, kit.Zone(map[string]kit.Reply{"*.example.com": kit.Found}))
	node.Pod("10.244.0.5", "shop", kit.Glibc).Lookup("storage.eu-west-1.example.com")
	return lookupsOf(t, node)[0]
}

func add(s *store.Store, l *analyze.Lookup, client *workload.Client) {
	s.AddLookups(snapshot.Lookup{Lookup: l, Client: client})
}

func replay(s *store.Store, pod string) ([]*snapshot.Lookup, snapshot.Gaps) {
	lookups, gaps, _ := s.Replay(store.Replay{Match: func(c *workload.Client) bool { return pod == "" || c.Pod == pod }})
	return slices.Collect(lookups), gaps
}

func TestALookupComesBackAsItWas(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	replies := []kit.Reply{
		kit.Found, kit.NXDomain, kit.NXDomain, kit.NXDomain, kit.ServFail, kit.Refused, kit.Silent, {},
		{Addr: "2001:db8::1", Alias: "cdn.test", TTL: 86400}, {Addr: "192.0.2.2", Truncated: true},
	}
	node := kit.NewNode(1, func(kit.Question) kit.Reply { return replies[random.IntN(len(replies))] })
	for resolver := kit.Glibc; resolver <= kit.Erlang; resolver++ {
		for _, addr := range []string{"10.244.0.1", "fd00::1"} {
			pod := node.Pod(fmt.Sprint(addr, resolver), "shop", resolver)
			pod.Repeat(10, "cart").Repeat(10, "api.example.com").Repeat(10, `odd\255.test.`)
		}
	}
	want, s := lookupsOf(t, node), store.New("node", kit.Epoch)
	client := kit.Client("web")
	for _, l := range want {
		add(s, l, client)
	}
	got, _ := replay(s, "")
	kit.Equal(t, "lookups", len(want), len(got))
	for i, r := range got {
		kit.Equal(t, "the lookup", want[i], r.Lookup)
	}
}

func TestTheHistoryHolds50000Walks(t *testing.T) {
	l, s := walk(t), store.New("node", kit.Epoch)
	kit.Equal(t, "queries", 10, l.Queries)
	clients := make([]*workload.Client, 100)
	for i := range clients {
		clients[i] = kit.Client(fmt.Sprint("w", i))
	}
	for i := range 100_000 {
		l.Start = l.Start.Add(5 * time.Millisecond)
		add(s, l, clients[i%len(clients)])
	}
	kept, gaps := replay(s, "")
	if len(kept) < 50_000 || gaps.Ordinary.IsZero() {
		t.Errorf("%d kept, and the gaps are %v", len(kept), gaps)
	}
	kit.Equal(t, "kept and evicted", 100_000, uint64(len(kept))+s.Counts().EvictedHistory)
}

func TestFailedAndSlowLookupsAreKeptLongest(t *testing.T) {
	l, s, client := walk(t), store.New("node", kit.Epoch), kit.Client("web")
	slow := l.Clone()
	slow.Duration = 5 * time.Second
	add(s, slow, client)
	add(s, kit.Lookup("gone.test", analyze.NXDomain), client)
	for range 150_000 {
		add(s, l, client)
	}
	kept, gaps := replay(s, "web-1")
	kit.Equal(t, "the oldest two", "1 2 true", fmt.Sprint(kept[0].Number, kept[1].Number, kept[2].Number > 3))
	kit.Equal(t, "gaps", snapshot.Gaps{Ordinary: l.Start}, gaps)
}

func heap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// The day is as bad as any: Jobs with new names all the time, names that never repeat, replicas that come and go, and losses.
func TestADayStaysWithinTheCaps(t *testing.T) {
	const perTick, tick = 60, time.Minute
	random, before := rand.New(rand.NewPCG(1, 2)), heap()
	s, now, total := store.New("node", kit.Epoch), kit.Epoch, uint64(0)
	steady := make([]*workload.Client, 100)
	for i := range steady {
		steady[i] = kit.Client(fmt.Sprint("steady", i))
	}
	for ; now.Sub(kit.Epoch) < 26*time.Hour; now = now.Add(tick) {
		for i := range perTick {
			total++
			client, result := steady[random.IntN(len(steady))], analyze.Answer
			if i%10 == 0 {
				client = kit.Client(fmt.Sprint("job", total))
			}
			if random.IntN(200) == 0 {
				result = analyze.Timeout
			}
			l := kit.Lookup(fmt.Sprint("n", total, ".d", total%500, ".example"), result)
			l.Start, l.Duration = now, time.Duration(random.ExpFloat64()*float64(10*time.Millisecond))
			l.Steps[0].Queries[0].Server = netip.AddrFrom4([4]byte{10, 0, byte(now.Hour()), byte(i % 3)})
			add(s, l, client)
		}
		s.Tidy(now)
	}
	if grew := heap() - before; grew > 24<<20 {
		t.Errorf("the store takes %d MiB", grew>>20)
	}

	count := func(window snapshot.Window) (lookups uint64, period time.Duration) {
		snap := s.Snapshot(store.Question{Window: window}, now)
		if size := len(kit.Must(json.Marshal(snap))); size > 8<<20 {
			t.Errorf("a snapshot takes %d MiB", size>>20)
		}
		for _, w := range snap.Total.Workloads {
			lookups += w.Lookups
		}
		return lookups, snap.Total.End.Sub(snap.Total.Start)
	}
	lookups, _ := count(snapshot.Window{})
	kit.Equal(t, "lookups since the start", total, lookups)
	for _, ago := range []time.Duration{7 * time.Minute, 47 * time.Minute, 150 * time.Minute, 23 * time.Hour, 30 * time.Hour} {
		lookups, period := count(snapshot.Window{Since: now.Add(-ago)})
		kit.Equal(t, fmt.Sprint("lookups in the period that is stated for ", ago), uint64(period/tick*perTick), lookups)
		if period < min(ago, snapshot.Retention) || period > min(ago*3/2, snapshot.Retention+time.Hour) {
			t.Errorf("asked for %v, and got %v", ago, period)
		}
	}
	if c := s.Counts(); c.EvictedNames == 0 || c.EvictedWorkloads == 0 {
		t.Errorf("no eviction was counted: %+v", c)
	}
}

func TestASnapshotNamesNobodyOutsideItsScope(t *testing.T) {
	s, secret := store.New("node", kit.Epoch), kit.Client("secret")
	secret.Workload.Namespace = "secret"
	for range 20 {
		add(s, kit.Lookup("secret.test", analyze.Timeout), secret)
		add(s, kit.Lookup("public.test", analyze.Timeout), kit.Client("web"))
	}
	for _, window := range []snapshot.Window{{}, {Since: kit.Epoch}} {
		q := store.Question{Scope: snapshot.Scope{Target: workload.Target{Namespace: "shop"}}, Window: window, Running: []workload.Presence{{Workload: secret.Workload}}}
		text := string(kit.Must(json.Marshal(s.Snapshot(q, kit.Epoch.Add(time.Minute)))))
		if strings.Contains(text, "secret") || !strings.Contains(text, "public.test") {
			t.Error(text)
		}
	}
}

func TestASnapshotDoesNotChange(t *testing.T) {
	s, client := store.New("node", kit.Epoch), kit.Client("web")
	add(s, kit.Lookup("a.test", analyze.Timeout), client)
	snap := s.Snapshot(store.Question{}, kit.Epoch)
	before := string(kit.Must(json.Marshal(snap)))
	add(s, kit.Lookup("a.test", analyze.Timeout), client)
	s.Tidy(kit.Epoch.Add(time.Hour))
	kit.Equal(t, "the snapshot", before, string(kit.Must(json.Marshal(snap))))
}

// BenchmarkDay is the memory that 100 pods of 25 workloads leave after six minutes, and after a day.
// Before the last six minutes, the load is only enough to put each name and pod into each bucket.
func BenchmarkDay(b *testing.B) {
	const busy, pods, names = 6 * time.Minute, 100, 20
	clients := make([]*workload.Client, pods)
	for i := range clients {
		clients[i] = kit.Client(fmt.Sprint("pod", i))
		clients[i].Workload.Name = fmt.Sprint("w", i/4)
	}
	for unit, watched := range map[string]time.Duration{"MiB-at-6m": busy, "MiB-at-24h": 24 * time.Hour, "MiB-at-24h-hub-away": 24 * time.Hour} {
		random, before := rand.New(rand.NewPCG(1, 2)), heap()
		s, end := store.New("node", kit.Epoch), kit.Epoch.Add(watched)
		if strings.HasSuffix(unit, "hub-away") {
			s.KeepJournal()
		}
		for now := kit.Epoch; now.Before(end); now = now.Add(10 * time.Second) {
			lookups := pods
			if end.Sub(now) <= busy {
				lookups = 2000
			}
			for i := range lookups {
				client := clients[i%pods]
				l := kit.Lookup(fmt.Sprint("n", random.IntN(names), "-", client.Workload.Name, ".cdn.example.com"), analyze.Answer)
				l.Start, l.Duration = now.Add(time.Duration(i)*10*time.Second/time.Duration(lookups)), time.Duration(random.ExpFloat64()*float64(5*time.Millisecond))
				l.Steps = slices.Repeat(l.Steps, 10)
				l.Steps[0].Name, l.Steps[0].Queries = l.Name+".cluster.local", slices.Clone(l.Steps[0].Queries)
				l.Steps[0].Queries[0].Server, l.Steps[1].Queries[0].Server = kit.Replicas[random.IntN(2)], kit.Replicas[random.IntN(2)]
				add(s, l, client)
			}
			s.Tidy(now)
		}
		b.ReportMetric(float64(heap()-before)/(1<<20), unit)
		runtime.KeepAlive(s)
	}
}

func TestAJournalChangesNoAnswer(t *testing.T) {
	plain, journaled := store.New("node", kit.Epoch), store.New("node", kit.Epoch)
	journaled.KeepJournal()
	measured := snapshot.Window{Since: kit.Epoch.Add(63 * time.Second), Until: kit.Epoch.Add(87 * time.Second)}
	random, l, now := rand.New(rand.NewPCG(1, 3)), walk(t), kit.Epoch
	var pushed uint64
	push := func() {
		for _, b := range journaled.Delta(now, nil).Buckets {
			for _, w := range b.Tallies.Workloads {
				pushed += w.Lookups
			}
		}
	}
	const lookups = 3000
	for i := range lookups {
		now = kit.Epoch.Add(time.Duration(i) * 100 * time.Millisecond)
		// A few end so late that their bucket has been packed, or has joined the total.
		l.Start = now.Add(-min(now.Sub(kit.Epoch), time.Duration(random.ExpFloat64()*float64(40*time.Second))))
		client := kit.Client(fmt.Sprint("w", i%3))
		for _, s := range []*store.Store{plain, journaled} {
			if now.Equal(measured.Since) {
				s.Measure(measured, "")
			}
			if add(s, l, client); i%100 == 99 {
				s.Tidy(now)
			}
		}
		if i%53 == 0 {
			push()
		}
	}
	for _, window := range []snapshot.Window{{}, measured, {Since: now.Add(-time.Minute)}} {
		want, got := plain.Snapshot(store.Question{Window: window}, now).Total, journaled.Snapshot(store.Question{Window: window}, now).Total
		for _, w := range want.Workloads {
			kit.Equal(t, fmt.Sprint(w.Ref, " in ", window), w.Counts, got.Workload(w.Ref).Counts)
		}
		kit.Equal(t, "workloads", 3, len(got.Workloads))
	}
	push()
	kit.Equal(t, "lookups for the hub", lookups, pushed)
}

func TestALateLookupCountsInAPackedBucket(t *testing.T) {
	s, client, now := store.New("node", kit.Epoch), kit.Client("web"), kit.Epoch
	for ; now.Sub(kit.Epoch) < 30*time.Minute; now = now.Add(10 * time.Second) {
		l := kit.Lookup("a.example", analyze.Answer)
		l.Start = now
		add(s, l, client)
		s.Tidy(now)
	}
	add(s, kit.Lookup("a.example", analyze.Answer), client)
	s.Tidy(now)
	first := s.Snapshot(store.Question{Window: snapshot.Window{Since: kit.Epoch, Until: kit.Epoch.Add(5 * time.Minute)}}, now).Total
	kit.Equal(t, "in the first five minutes", 31, first.Workloads[0].Name("a.example", analyze.Resolved).Lookups)
	kit.Equal(t, "since the start", 181, s.Snapshot(store.Question{}, now).Total.Workloads[0].Lookups)
}

// A measurement is exact if the buckets were cut for it. Otherwise its answer begins with its first bucket.
func TestATenantCannotCutBucketsAtWill(t *testing.T) {
	start := kit.Epoch.Truncate(time.Minute)
	s := store.New("node", start)
	isExact := func(second time.Duration, tenant string) bool {
		w := snapshot.Window{Since: start.Add(second * time.Second), Until: start.Add(time.Minute)}
		s.Measure(w, tenant)
		l := kit.Lookup("api.example.com", analyze.Answer)
		l.Start = w.Since
		add(s, l, kit.Client("web"))
		return s.Snapshot(store.Question{Window: w}, w.Until).Total.Start.Equal(w.Since)
	}
	kit.Equal(t, "her first", true, isExact(1, "team"))
	kit.Equal(t, "her next, at once", false, isExact(2, "team"))
	kit.Equal(t, "her next, a bucket later", true, isExact(12, "team"))
	for second := range time.Duration(4) {
		kit.Equal(t, "an administrator's", true, isExact(13+second, ""))
	}
	kit.Equal(t, "hers, when administrators have all the room", false, isExact(35, "team"))
}

func TestALookupThatHungCountsOnceInABucketThatWasJustPacked(t *testing.T) {
	s, client := store.New("node", kit.Epoch), kit.Client("web")
	s.AddCapture(tally.NewCapture(capture.Stats{Dropped: 7}, analyze.Stats{}), kit.Epoch)
	for i, after := range []time.Duration{40 * time.Second, time.Minute, 5 * time.Minute} {
		add(s, kit.Lookup("a.example", analyze.Timeout), client)
		now := kit.Epoch.Add(after)
		s.Tidy(now)
		for _, window := range []snapshot.Window{{}, {Since: kit.Epoch}} {
			total := s.Snapshot(store.Question{Window: window}, now).Total
			kit.Equal(t, "lookups", uint64(i+1), total.Workloads[0].Name("a.example", analyze.Failed).Lookups)
		}
		kit.Equal(t, "drops", 7, s.Counts().Dropped)
	}
}

func TestALedgerNamesOnlyTheScope(t *testing.T) {
	s, now := store.New("node", kit.Epoch), kit.Epoch.Add(time.Minute)
	for pod, result := range map[string]analyze.Result{"web": analyze.Timeout, "hurt": analyze.Timeout, "well": analyze.Answer, "fine": analyze.Answer} {
		add(s, kit.Lookup("a.secret.example", result), kit.Client(pod))
	}
	scraped := s.Recent(now, nil).Ledger
	before := string(kit.Must(json.Marshal(scraped)))
	scope := snapshot.Scope{Workloads: []workload.Ref{kit.Client("web").Workload}}
	own := s.Snapshot(store.Question{Scope: scope}, now).Ledger
	add(s, kit.Lookup("a.secret.example", analyze.Timeout), kit.Client("web"))
	kit.Equal(t, "what the scrape holds", before, string(kit.Must(json.Marshal(scraped))))

	text, neighbours := string(kit.Must(json.Marshal(own))), map[int]uint64{}
	for _, word := range []string{"web", "hurt", "well", "secret"} {
		kit.Equal(t, word+" is named", word == "web", strings.Contains(text, word))
	}
	for _, e := range own {
		if e.Sender != nil {
			neighbours[min(e.Sender.Neighbour, 2)] += e.Total().Count
		}
	}
	kit.Equal(t, "the pod, those that are well, and the one that is not", map[int]uint64{0: 1, 1: 2, 2: 1}, neighbours)
}

func TestPackingLosesNothingThatAnAgentSends(t *testing.T) {
	full := kit.Filled[tally.Summary]()
	kit.Equal(t, "drops", 1, full.Capture.Dropped)
	text := func(s *tally.Summary) string { return string(kit.Must(json.MarshalIndent(s, "", " "))) }
	kit.Equal(t, "the summary", text(full), text(store.Repack(full)))
}
