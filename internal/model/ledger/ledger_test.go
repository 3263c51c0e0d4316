package ledger_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func TestZoneOf(t *testing.T) {
	for name, want := range map[string]string{
		"a.b.example.com": "example.com", "example.com": "example.com", "wpad": "wpad", ".": ".", "www.bbc.co.uk": "bbc.co.uk", "www.heise.de": "heise.de",
		"co.uk": "co.uk", "b.s3.amazonaws.com": "amazonaws.com", "4.3.2.1.in-addr.arpa": "in-addr.arpa",
	} {
		kit.Equal(t, name, want, ledger.ZoneOf(name))
	}
}

func lookupAt(at time.Duration, name string, result analyze.Result) *analyze.Lookup {
	l := kit.Lookup(name, result)
	l.Start = kit.Epoch.Add(at)
	return l
}

// totals counts a ledger's events by margin, with trouble apart.
func totals(l ledger.Ledger) (byMargin map[ledger.Margin]uint64, runs int) {
	byMargin = map[ledger.Margin]uint64{}
	for _, e := range l {
		byMargin[e.Margin], runs = byMargin[e.Margin]+e.Total().Count, runs+len(e.Runs)
	}
	return byMargin, runs
}

func TestTotalsStayExactWithinTheLimits(t *testing.T) {
	limits := ledger.Limits{Entries: 64, Zones: 8, Runs: 256}
	random, book := rand.New(rand.NewPCG(1, 0)), ledger.NewBook(limits, nil)
	var good, bad uint64
	for i := range 20_000 {
		result := analyze.Answer
		if good++; random.IntN(10) == 0 {
			result, good, bad = analyze.Timeout, good-1, bad+1
		}
		l := lookupAt(time.Duration(i)*3*time.Second-time.Duration(random.IntN(30))*time.Second, fmt.Sprint("www.site", random.IntN(500), ".com"), result)
		l.Steps[0].Queries[0].Server = netip.AddrFrom4([4]byte{10, 0, 0, byte(random.IntN(200))})
		book.AddLookup(l, kit.Client(fmt.Sprint("job", random.IntN(1000))))
		if i%1000 != 999 {
			continue
		}
		entries := book.Copy()
		got, runs := totals(entries)
		kit.Equal(t, "totals", map[ledger.Margin]uint64{ledger.Whole: bad, ledger.ByRoute: good, ledger.BySender: good, ledger.ByZone: good}, got)
		if len(entries) > limits.Entries*5/4 || runs > 3*limits.Runs || !entries.Valid() {
			t.Fatalf("%d entries, with %d runs", len(entries), runs)
		}
	}
	kit.Equal(t, "folding is counted", true, book.Folded > 0)
}

// A workload or a server that kept its trouble and lost its good steps would seem to fail wholly.
func TestTroubleKeepsItsDenominators(t *testing.T) {
	random, book := rand.New(rand.NewPCG(1, 0)), ledger.NewBook(ledger.FileLimits, nil)
	good := map[any]uint64{}
	for i := range 2000 {
		client, server := kit.Client(fmt.Sprint("job", random.IntN(30))), netip.AddrFrom4([4]byte{10, 0, 0, byte(random.IntN(30))})
		result := analyze.Timeout
		if random.IntN(20) > 0 {
			result = analyze.Answer
			good[client.Workload]++
			good[server]++
		}
		l := lookupAt(time.Duration(i)*time.Millisecond, "www.example.com", result)
		l.Steps[0].Queries[0].Server = server
		book.AddLookup(l, client)
	}
	for room := 16; room <= 256; room += 8 {
		entries, _ := book.Copy().Fit(ledger.Limits{Entries: room, Zones: 8, Runs: 256})
		kept := map[any]uint64{}
		for _, e := range entries {
			switch e.Margin {
			case ledger.BySender:
				kept[e.Sender.Workload] += e.Total().Count
			case ledger.ByRoute:
				kept[e.Server] += e.Total().Count
			default:
			}
		}
		for _, e := range entries {
			if e.Symptom == ledger.None {
				continue
			}
			for _, value := range []any{e.Sender.Workload, e.Server} {
				if good[value] > kept[value] {
					t.Fatalf("in a room of %d, %v has trouble, and %d of its %d good steps", room, value, kept[value], good[value])
				}
			}
		}
		kit.Equal(t, "they fit", true, len(entries) <= room)
	}
}

func TestAnOutageKeepsItsEdgesForADay(t *testing.T) {
	book, clients := ledger.NewBook(ledger.AgentLimits, nil), []*workload.Client{kit.Client("web"), kit.Client("api")}
	outage := timespan.Of(kit.Epoch.Add(time.Hour), kit.Epoch.Add(time.Hour+10*time.Minute))
	random := rand.New(rand.NewPCG(1, 0))
	for at := time.Duration(0); at < 24*time.Hour; at += time.Duration(random.ExpFloat64() * float64(2*time.Second)) {
		result := analyze.Answer
		if now := timespan.InstantOf(kit.Epoch.Add(at)); outage.Overlaps(timespan.Span{First: now, Last: now}) {
			result = analyze.Timeout
		}
		book.AddLookup(lookupAt(at, "www.example.com", result), clients[random.IntN(2)])
	}
	during, _ := totals(book.Copy().Within(outage))
	all, _ := totals(book.Copy())
	kit.Equal(t, "the outage", map[ledger.Margin]uint64{ledger.Whole: all[ledger.Whole]}, during)
}

func TestALookupIsEnteredUnderTheQueryThatCostItMost(t *testing.T) {
	first, second := kit.Replicas[0], kit.Replicas[1]
	step := func(wait time.Duration, queries ...analyze.Query) analyze.Step {
		s := analyze.Step{Name: "cart.shop.svc.cozy.local", Duration: wait, Queries: queries}
		for _, q := range queries {
			s.Result = max(s.Result, q.Result)
		}
		return s
	}
	query := func(server netip.Addr, result analyze.Result, offset, latency time.Duration) analyze.Query {
		return analyze.Query{Type: dns.TypeA, Asked: server, Server: server, Result: result, Offset: offset, Latency: latency}
	}
	const s, ms = time.Second, time.Millisecond
	for name, c := range map[string]struct {
		steps []analyze.Step
		want  string
	}{
		"a timeout, and then a late answer": {
			[]analyze.Step{step(5*s, query(first, analyze.Timeout, 0, 0), query(second, analyze.NXDomain, 5*s, ms)), step(s, query(second, analyze.Answer, 5*s, s))},
			fmt.Sprint(first, ledger.Silence, ledger.Delayed),
		},
		"a dead spare": {
			[]analyze.Step{step(ms, query(first, analyze.Timeout, 0, 0), query(second, analyze.Answer, 0, ms))}, fmt.Sprint(first, ledger.Silence, ledger.Harmless),
		},
		"a dead spare, beside a slow server": {
			[]analyze.Step{step(2*s, query(first, analyze.Timeout, 0, 0), query(second, analyze.Answer, 0, 2*s))}, fmt.Sprint(second, ledger.Late, ledger.Delayed),
		},
	} {
		book := ledger.NewBook(ledger.AgentLimits, nil)
		book.AddLookup(&analyze.Lookup{Start: kit.Epoch, Duration: time.Minute, Steps: c.steps}, kit.Client("web"))
		var got []string
		for _, e := range book.Copy() {
			if e.Symptom != ledger.None {
				got = append(got, fmt.Sprint(e.Server, e.Symptom, e.Effect))
			}
		}
		kit.Equal(t, name, []string{c.want}, got)
	}
}

func TestAnEntryThatLacksItsSenderIsNotValid(t *testing.T) {
	for _, key := range []ledger.Key{
		{Leg: ledger.ClientLeg}, {Leg: ledger.UpstreamLeg}, {Leg: ledger.ServerLeg, Margin: ledger.BySender},
		{Leg: ledger.ClientLeg, Margin: ledger.ByRoute, Symptom: ledger.Silence},
	} {
		kit.Equal(t, fmt.Sprintf("%+v", key), false, ledger.Ledger{{Key: key}}.Valid())
	}
	kit.Equal(t, "a server's own", true, ledger.Ledger{{Key: ledger.Key{Leg: ledger.ServerLeg, Symptom: ledger.Silence}}}.Valid())
}
