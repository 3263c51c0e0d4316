package analyze_test

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"
	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

var kubelets = &analyze.Settings{Search: []string{"shop.svc.cozy.local", "svc.cozy.local", "cozy.local"}, Ndots: 5}

func given(s *analyze.Settings) func(netip.Addr, bool, time.Time) analyze.Identity {
	return func(netip.Addr, bool, time.Time) analyze.Identity { return analyze.Identity{Settings: s} }
}

func messagesOf(packets []testkit.Packet) (messages []*capture.Message) {
	source := testkit.Must(capture.Read(bytes.NewReader(testkit.Pcap(packets)), capture.Config{}))
	for m, err := source.Next(); err == nil; m, err = source.Next() {
		messages = append(messages, new(*m))
	}
	return messages
}

// A recorder is an analyzer that keeps its results.
type recorder struct {
	*analyze.Analyzer
	lookups   []*analyze.Lookup
	forwarded int
}

func newRecorder(cfg analyze.Config) *recorder {
	r := &recorder{}
	cfg.Lookup = func(l *analyze.Lookup) { r.lookups = append(r.lookups, l.Clone()) }
	forwarded := cfg.ForwardedQuery
	cfg.ForwardedQuery = func(q *analyze.ForwardedQuery) {
		if r.forwarded++; forwarded != nil {
			forwarded(q)
		}
	}
	r.Analyzer = analyze.New(cfg)
	return r
}

func (r *recorder) add(packets []testkit.Packet) *recorder {
	for _, m := range messagesOf(packets) {
		r.Add(m)
	}
	return r
}

// wait lets time pass in silence, up to some offset from the start.
func (r *recorder) wait(from, to time.Duration) *recorder {
	for at := from; at <= to; at += 200 * time.Millisecond {
		r.Advance(testkit.Epoch.Add(at))
	}
	return r
}

// brief describes each lookup as "NAME OUTCOME QUERIES/WASTED", in the order of their starts.
func (r *recorder) brief() (lines []string) {
	slices.SortStableFunc(r.lookups, func(a, b *analyze.Lookup) int { return a.Start.Compare(b.Start) })
	for _, l := range r.lookups {
		lines = append(lines, fmt.Sprintf("%s %s %d/%d", l.Name, l.Outcome, l.Queries, l.Wasted))
	}
	return lines
}

// exchanges reads lines of "MILLISECONDS PORT ID TYPE NAME REPLY [edns] [second] [tcp] [+LATENCY]" from
// one client. In a name, ~1, ~2 and ~3 stand for kubelet's suffixes.
func exchanges(script string) (packets []testkit.Packet) {
	replies := map[string]testkit.Reply{
		"ok": testkit.Found, "nx": testkit.NXDomain, "nodata": {}, "servfail": testkit.ServFail, "refused": testkit.Refused, "-": testkit.Silent,
		"alias": {Addr: "192.0.2.1", Alias: "cdn.test"}, "truncated": {Truncated: true},
	}
	suffixes := strings.NewReplacer("~1", "."+kubelets.Search[0], "~2", "."+kubelets.Search[1], "~3", "."+kubelets.Search[2])
	for line := range strings.Lines(strings.TrimSpace(suffixes.Replace(script))) {
		f := strings.Fields(line)
		number := func(i int) int { return testkit.Must(strconv.Atoi(f[i])) }
		query := testkit.Query(uint16(number(2)), f[4], dns.StringToType[f[3]])
		if slices.Contains(f[6:], "edns") {
			query.SetEdns0(1232, false)
		}
		p := testkit.Packet{
			At: time.Duration(number(0)) * time.Millisecond, Interface: 5, IPID: uint16(len(packets) + 1), Payload: testkit.Must(query.Pack()),
			Src: netip.AddrPortFrom(netip.MustParseAddr("10.0.0.1"), uint16(1000+number(1))), Dst: netip.AddrPortFrom(testkit.Service, 53),
		}
		if slices.Contains(f[6:], "second") {
			p.Dst = netip.AddrPortFrom(testkit.Service.Next(), 53)
		}
		frame := func(message []byte) []byte { return message }
		if slices.Contains(f[6:], "tcp") {
			frame, p.TCP = testkit.Framed, &layers.TCP{}
		}
		p.Payload = frame(p.Payload)
		if packets = append(packets, p); f[5] != "-" {
			latency := 500 * time.Microsecond
			if last := f[len(f)-1]; last[0] == '+' {
				latency = testkit.Must(time.ParseDuration(last))
			}
			p.At, p.Src, p.Dst, p.PacketType = p.At+latency, p.Dst, p.Src, testkit.Out
			p.Payload = frame(testkit.Must(testkit.Response(query, replies[f[5]]).Pack()))
			packets = append(packets, p)
		}
	}
	if strings.Contains(script, " +") {
		slices.SortStableFunc(packets, func(p, q testkit.Packet) int { return cmp.Compare(p.At, q.At) })
	}
	return packets
}

func TestWalks(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		want   []string
	}{
		"the suffixes overlap, and only the sequence tells": {`
			0 1 1 A db.shop~1 nx
			1 2 2 A db.shop~2 ok
			2 3 3 A db~1 ok`, []string{"db.shop resolved 2/1", "db resolved 1/0"}},
		"a tight loop is separate calls": {`
			0 1 1 A x~1 nx
			1 2 2 A x~2 nx
			2 3 3 A x~3 nx
			3 4 4 A x nx
			4 5 5 A x~1 nx
			5 6 6 A x~2 ok`, []string{"x not_found 4/3", "x resolved 2/1"}},
		"no resolver skips suffixes after NXDOMAIN": {`
			0 1 1 A a.test~1 nx
			20 2 2 A a.test ok`, []string{"a.test.shop.svc.cozy.local not_found 1/0", "a.test resolved 1/0"}},
		"a pause does not end a call": {`
			0 1 1 A a~1 nx
			1500 2 2 A a~2 ok`, []string{"a resolved 2/1"}},
		"a script that sleeps between suffixes makes separate calls": {`
			0 1 1 A a~1 nx
			1500 2 2 A a~2 nx
			3000 3 3 A a~3 nx
			4500 4 4 A a ok`, []string{"a.shop.svc.cozy.local not_found 1/0", "a.svc.cozy.local not_found 1/0", "a.cozy.local not_found 1/0", "a resolved 1/0"}},
		"a CPU limit pauses unevenly": {`
			0 1 1 A a~1 nx
			1500 2 2 A a~2 nx
			2600 3 3 A a~3 nx
			4500 4 4 A a ok`, []string{"a resolved 4/3"}},
		"curl's AAAA walk passes the answer": {`
			0 1 1 A db~1 ok
			0 2 2 AAAA db~1 nodata
			1 3 3 AAAA db~2 nx
			2 4 4 AAAA db~3 nx
			3 5 5 AAAA db nx`, []string{"db resolved 5/3"}},
		"Envoy walks for AAAA first": {`
			0 1 1 AAAA db~1 nodata
			1 1 2 AAAA db~2 nx
			2 1 3 AAAA db~3 nx
			3 1 4 AAAA db nx
			4 2 5 A db~1 ok`, []string{"db resolved 5/3"}},
		"AAAA alone does not make a name missing that had an address": {`
			0 1 1 A db~1 ok
			9000 1 1 AAAA db~1 nodata
			9001 1 2 AAAA db~2 nx
			9002 1 3 AAAA db~3 nx
			9003 1 4 AAAA db nx`, []string{"db resolved 1/0", "db unknown 4/3"}},
		"a cache ends a walk while its answer lasts": {`
			0 1 1 A db.prod~1 nx
			1 2 2 A db.prod~2 ok
			10000 3 3 A db.prod~1 nx
			50000 4 4 A db.prod~1 nx`, []string{"db.prod resolved 2/1", "db.prod resolved 1/1", "db.prod unknown 1/1"}},
		"a cache leaves a hole in the walk for a missing name": {`
			0 1 1 A a.test~1 nx
			1 2 2 A a.test~2 nx
			2 3 3 A a.test nx`, []string{"a.test not_found 3/2"}},
		"an earlier answer does not excuse an error": {`
			0 1 1 A db.prod~1 nx
			1 2 2 A db.prod~2 ok
			2000 3 3 A db.prod~1 servfail`, []string{"db.prod resolved 2/1", "db.prod failed 1/1"}},
		"Netty asks for a CNAME, and for its target": {`
			0 1 1 A db.prod~1 nx edns
			0 1 2 AAAA db.prod~1 nx edns
			9 1 3 CNAME db.prod~1 nx edns
			10 1 4 A db.prod~2 alias edns
			10 1 5 AAAA db.prod~2 alias edns
			20 1 6 AAAA cdn.test nodata edns`, []string{"db.prod resolved 6/4"}},
		"Netty and Ruby fail over on their socket": {`
			0 1 1 A a.test -
			5000 1 2 A a.test ok second`, []string{"a.test resolved 2/0"}},
		"hickory asks both servers": {`
			0 1 1 A a.test -
			0 2 2 A a.test ok second`, []string{"a.test resolved 2/0"}},
		"Bun retries under new IDs": {`
			0 1 1 A a.test -
			1000 2 2 A a.test -
			3000 3 3 A a.test -
			6000 4 4 A a.test -`, []string{"a.test failed 4/0"}},
		"glibc calls a second apart are no retries": {`
			0 1 1 A a.test -
			1000 2 2 A a.test -
			2000 3 3 A a.test ok
			5000 1 1 A a.test ok
			6000 2 2 A a.test ok`, []string{"a.test resolved 2/0", "a.test resolved 2/0", "a.test resolved 1/0"}},
		"Erlang has timers of its own": {`
			0 1 1 A a.test -
			667 2 2 A a.test servfail
			2170 3 3 A a.test ok`, []string{"a.test resolved 3/0"}},
		"dnsmasq repeats glibc's second attempt": {`
			0 1 1 A a.test servfail
			0 2 2 AAAA a.test servfail
			1 3 3 A a.test ok
			1 4 4 AAAA a.test nodata`, []string{"a.test resolved 4/0"}},
		"c-ares repeats a slow query": {`
			0 1 1 A a.test - edns
			250 2 1 A a.test ok edns`, []string{"a.test resolved 2/0"}},
		"dig takes a new ID for TCP": {`
			0 1 1 A a.test truncated edns
			1 2 2 A a.test ok edns tcp`, []string{"a.test resolved 2/0"}},
		"Go, paused past its deadline, asks again": {`
			0 1 1 A a.test~1 nx edns
			1 2 2 A a.test~2 nx edns
			5001 3 3 A a.test~2 nx edns
			5002 4 4 A a.test~3 nx edns
			5003 5 5 A a.test ok edns`, []string{"a.test resolved 5/4"}},
		"an absolute name, then a walk for it": {`
			0 1 1 A a.test nx
			1 2 2 A a.test~1 nx
			2 3 3 A a.test~2 nx
			3 4 4 A a.test~3 nx
			4 5 5 A a.test nx`, []string{"a.test not_found 1/0", "a.test not_found 4/3"}},
		"glibc skips to the bare name after a timeout": {`
			0 1 1 A a.test~1 -
			5000 1 1 A a.test~1 -
			10000 2 2 A a.test ok`, []string{"a.test resolved 3/2"}},
		"Go retries with a new port and ID, twice a call": {`
			0 1 1 A a.test - edns
			5000 2 2 A a.test - edns
			10000 3 3 A a.test - edns
			15000 4 4 A a.test ok edns`, []string{"a.test failed 2/0", "a.test resolved 2/0"}},
		"Go asks again for an answer that it never got": {`
			0 1 1 AAAA a.test nodata edns
			0 2 2 A a.test ok edns
			5000 3 3 A a.test ok edns`, []string{"a.test resolved 3/0"}},
		"a Go client that polls is no retry": {`
			0 1 1 AAAA a.test nodata edns
			0 2 2 A a.test ok edns
			1000 3 3 AAAA a.test nodata edns
			1000 4 4 A a.test ok edns`, []string{"a.test resolved 2/0", "a.test resolved 2/0"}},
		"an ID used again is no retry": {`
			0 1 1 A a.test ok
			5 1 1 A a.test ok`, []string{"a.test resolved 1/0", "a.test resolved 1/0"}},
		"musl stops at NODATA": {`
			0 1 1 A a.test~1 nx
			1 2 2 A a.test~2 nodata`, []string{"a.test not_found 2/2"}},
		"an error for one type leaves the name in doubt": {`
			0 1 1 A a.test nx
			0 1 2 AAAA a.test servfail`, []string{"a.test failed 2/0"}},
		"BusyBox asks every suffix at once": {`
			0 1 1 A db~1 ok
			1 1 2 A db~2 nx
			1 1 3 A db~3 nx
			1 1 4 AAAA db~1 nodata
			1 1 5 AAAA db~2 nx
			1 1 6 AAAA db~3 nx`, []string{"db resolved 6/4"}},
		"a walk that began before the capture": {`
			0 1 1 A a.test~2 nx
			1 2 2 A a.test~3 nx
			2 3 3 A a.test ok`, []string{"a.test resolved 3/2"}},
		"a walk that was abandoned": {`
			0 1 1 A a.test~1 nx
			1 2 2 A a.test~2 nx`, []string{"a.test unknown 2/2"}},
		"the settings lack a suffix": {`
			0 1 1 A a.test~1 nx
			1 2 2 A a.test~2 nx
			2 3 3 A a.test~3 nx
			3 4 4 A a.test.ec2.internal nx
			4 5 5 A a.test ok`, []string{"a.test resolved 5/4"}},
		"the settings have the wrong ndots": {`
			0 1 1 A db.prod nx
			1 2 2 A db.prod~1 nx
			2 3 3 A db.prod~2 ok`, []string{"db.prod resolved 3/2"}},
		"the settings are wrong altogether": {`
			0 1 1 A x.one.test nx
			1 2 2 A x.two.test nx
			2 3 3 A x nx
			9000 4 4 A y.one.test ok`, []string{"x not_found 3/2", "y resolved 1/0"}},
		"names that only begin alike": {`
			0 1 1 A www.one.test nx
			1 2 2 A www.two.test ok`, []string{"www.one.test not_found 1/0", "www.two.test resolved 1/0"}},
	} {
		t.Run(name, func(t *testing.T) {
			packets := exchanges(c.script)
			end := packets[len(packets)-1].At
			r := newRecorder(analyze.Config{Recorded: true, Identify: given(kubelets)}).add(packets).wait(end, end+time.Minute)
			testkit.Equal(t, "lookups", c.want, r.brief())
		})
	}
}

// A stray bare name before another call, Erlang's order and a cache's holes all look like other settings.
func TestThinEvidenceDoesNotOverruleGivenSettings(t *testing.T) {
	var script strings.Builder
	for i := range 10 {
		fmt.Fprintf(&script, "%d 1 1 A db nx\n%d 2 2 A db~1 ok\n", i*10000, i*10000+1)
		fmt.Fprintf(&script, "%d 3 3 A db.prod nx\n%d 4 4 A db.prod~1 nx\n%d 5 5 A db.prod~2 ok\n", i*10000+2, i*10000+3, i*10000+4)
		fmt.Fprintf(&script, "%d 6 6 A a.test~1 nx\n%d 7 7 A a.test~2 nx\n%d 8 8 A a.test ok\n", i*10000+5, i*10000+6, i*10000+7)
	}
	spec := *kubelets
	spec.Source = "pod spec"
	r := newRecorder(analyze.Config{Identify: given(&spec)}).add(exchanges(script.String()))
	r.Flush()
	testkit.Equal(t, "lookups", 40, len(r.lookups))
	for _, l := range r.lookups {
		testkit.Equal(t, "settings", spec, l.Settings)
	}
}

// In an outage, one call's bare name times out just as another call for it begins.
func TestOnlyADenialShowsThatABareNameComesFirst(t *testing.T) {
	const walk = "0 1 1 A a.b.test~1 nx\n1 2 2 A a.b.test~2 nx\n2 3 3 A a.b.test~3 nx\n3 4 4 A a.b.test ok\n"
	for script, want := range map[string]int{
		"10000 5 5 A c.d.test nx\n10001 6 6 A c.d.test~1 ok":                        2,
		"10000 5 5 A c.d.test -\n15000 5 5 A c.d.test -\n20000 6 6 A c.d.test~1 ok": 5,
	} {
		r := newRecorder(analyze.Config{}).add(exchanges(walk + script + "\n40000 7 7 A db~1 ok"))
		r.Flush()
		testkit.Equal(t, script, want, r.lookups[len(r.lookups)-1].Settings.Ndots)
	}
}

// The node's address is shared by its own processes and by pods with a cluster's search list.
func TestOneAddressWithSeveralSettings(t *testing.T) {
	node := testkit.NewNode(1, testkit.Zone(map[string]testkit.Reply{"api.example.com": testkit.Found, "wiki.corp.test": testkit.Found}))
	pod := node.Pod("10.0.0.1", "shop", testkit.Glibc)
	own := &analyze.Settings{Search: []string{"corp.test"}, Ndots: 1}
	var want []string
	for range 3 {
		pod.Lookup("api.example.com")
		pod.Lookup("api.example.com")
		daemon := *pod
		daemon.Search, daemon.Ndots, daemon.Now = own.Search, own.Ndots, pod.Now+time.Second
		daemon.Repeat(1, "gone.example.com").Repeat(1, "gone").Repeat(1, "wiki")
		pod.Now = daemon.Now + time.Second
		want = append(want, "api.example.com resolved 10/8", "api.example.com resolved 10/8",
			"gone.example.com not_found 4/2", "gone not_found 4/2", "wiki resolved 2/0")
	}
	r := newRecorder(analyze.Config{Identify: given(own)}).add(node.Packets).wait(pod.Now, pod.Now+time.Second)
	testkit.Equal(t, "lookups", want, r.brief())
}

func TestSpellingsAndReplay(t *testing.T) {
	r := newRecorder(analyze.Config{Identify: given(kubelets)}).add(exchanges(`
		0 1 1 A db-0.db~1 ok
		1 2 2 A db.prod.svc~1 nx
		2 3 3 A db.prod.svc~2 nx
		3 4 4 A db.prod.svc~3 ok
		4 5 5 A example.com~1 nx
		5 6 6 A example.com~2 nx
		6 7 7 A example.com~3 nx
		7 8 8 A example.com ok`))
	r.Flush()
	testkit.Equal(t, "spellings", []string{"db-0.db", "db-0.db.shop.svc.cozy.local"}, r.lookups[0].Spellings)
	var got []string
	for _, l := range r.lookups {
		for _, ndots := range []int{3, 2, 1} {
			got = append(got, fmt.Sprint(l.Forecast(ndots).Queries))
		}
	}
	testkit.Equal(t, "replays", []string{"1", "1", "2", "3", "4", "4", "4", "4", "1"}, got)
}

func TestSilenceIsNotAlwaysATimeout(t *testing.T) {
	unanswered := exchanges("0 1 1 A a.test -")
	later := func(shift time.Duration) []testkit.Packet {
		packets := exchanges("0 2 2 A b.test ok")
		packets[0].At, packets[1].At = packets[0].At+shift, packets[1].At+shift
		return packets
	}
	for name, c := range map[string]struct {
		then func(*recorder)
		want string
	}{
		"time passes":            {func(r *recorder) { r.wait(0, 6*time.Second) }, "failed"},
		"the capture ends":       {func(r *recorder) { r.add(later(time.Second)) }, "unknown"},
		"packets were dropped":   {func(r *recorder) { r.Gap(testkit.Epoch.Add(time.Second)); r.wait(0, 6*time.Second) }, "unknown"},
		"the clock steps back":   {func(r *recorder) { r.add(later(-time.Hour)).wait(-time.Hour, time.Second-time.Hour) }, "unknown"},
		"the clock jumps ahead":  {func(r *recorder) { r.add(later(time.Hour)) }, "unknown"},
		"a packet is a bit late": {func(r *recorder) { r.add(later(-time.Second)).wait(0, 6*time.Second) }, "failed"},
	} {
		r := newRecorder(analyze.Config{}).add(unanswered)
		c.then(r)
		r.Flush()
		lookups := slices.DeleteFunc(r.brief(), func(line string) bool { return line == "b.test resolved 1/0" })
		testkit.Equal(t, name, []string{"a.test " + c.want + " 1/0"}, lookups)
	}
}

func TestLookupsEndPromptly(t *testing.T) {
	for _, script := range []string{"0 1 1 A db~1 ok", "0 1 1 A db~1 ok\n0 1 2 AAAA db~1 nodata", "0 1 1 A gone.test nx\n0 1 2 AAAA gone.test nx", "0 1 1 A a.test servfail edns"} {
		r := newRecorder(analyze.Config{Identify: given(kubelets)}).add(exchanges(script)).wait(0, 800*time.Millisecond)
		testkit.Equal(t, script, 1, len(r.lookups))
	}

	var waiting []string
	r := newRecorder(analyze.Config{Identify: given(kubelets), Waiting: func(l *analyze.Lookup) { waiting = append(waiting, l.Name) }})
	r.add(exchanges("0 1 1 A db~1 -")).wait(0, 4*time.Second)
	testkit.Equal(t, "waiting", []string{"db"}, waiting)
	testkit.Equal(t, "finished", 0, len(r.lookups))
}

func TestLookupsWaitForTheirClient(t *testing.T) {
	identity := analyze.Identity{Owner: "nobody", Pending: true}
	r := newRecorder(analyze.Config{Identify: func(netip.Addr, bool, time.Time) analyze.Identity { return identity }})
	r.add(exchanges("0 1 1 A db~1 ok")).wait(0, 3*time.Second)
	testkit.Equal(t, "lookups while pending", 0, len(r.lookups))

	identity = analyze.Identity{Owner: "pod", Settings: kubelets}
	r.wait(3*time.Second, 4*time.Second)
	testkit.Equal(t, "lookups", []string{"db resolved 1/0"}, r.brief())
	testkit.Equal(t, "owner", "pod", r.lookups[0].Owner)

	identity = analyze.Identity{Owner: "nobody", Pending: true}
	r.add(exchanges("4000 1 1 A a.test ok")).wait(4*time.Second, 35*time.Second)
	testkit.Equal(t, "lookups after the longest hold", 2, len(r.lookups))
}
