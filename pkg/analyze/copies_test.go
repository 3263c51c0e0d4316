package analyze_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// sightings reads lines of "Q|R INTERFACE DIRECTION HOPS IPID SOURCE DESTINATION", all
// about one question with one ID but for app's, 100 µs apart. A line "+" lets a second pass.
func sightings(script string, ipv6 bool) (packets []testkit.Packet) {
	hosts := map[string]string{"pod": "1:1000", "node": "2:2000", "nat": "2:3000", "svc": "3:53", "dns": "4:53", "fwd": "4:4000", "up": "5:53", "cache": "6:53", "other": "7:1000", "app": "2:2001"}
	address := func(name string) netip.AddrPort {
		if host, port, _ := strings.Cut(hosts[name], ":"); ipv6 {
			return netip.MustParseAddrPort("[fd00::" + host + "]:" + port)
		}
		return netip.MustParseAddrPort("10.0.0." + hosts[name])
	}
	query, at := testkit.Query(9, "a.ns.svc.test", dns.TypeA), time.Duration(0)
	for line := range strings.Lines(strings.TrimSpace(script)) {
		f := strings.Fields(line)
		if at += 100 * time.Microsecond; f[0] == "+" {
			at += time.Second
			continue
		}
		number := func(i int) int { return testkit.Must(strconv.Atoi(f[i])) }
		m := query
		if slices.Contains(f, "app") {
			m = testkit.Query(10, "a.ns.svc.test", dns.TypeA)
		}
		if f[0] == "R" {
			m = testkit.Response(m, testkit.Found)
		}
		packets = append(packets, testkit.Packet{
			At: at, Interface: uint32(number(1)), PacketType: map[string]byte{"in": testkit.In, "out": testkit.Out, "port": testkit.Bridged}[f[2]],
			Hops: uint8(number(3)), IPID: uint16(number(4)), Src: address(f[5]), Dst: address(f[6]), Payload: testkit.Must(m.Pack()),
		})
	}
	return packets
}

func TestCopiesAndRoles(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		// want lists each counted query as "CLIENT>SERVER RESULT", by the last digit of the addresses.
		want      []string
		forwarded int
	}{
		"bridge and Service": {`
			Q 5 port 0 1 pod svc
			Q 3 in 0 1 pod dns
			Q 2 out 1 1 pod dns
			R 2 in 1 2 dns pod
			R 3 out 2 2 svc pod
			R 5 out 2 2 svc pod`, []string{"1>4 answer"}, 0},
		"a reply that stays on the node, where others go out": {`
			Q 5 in 0 1 pod svc
			Q 2 out 1 1 pod dns
			R 2 in 1 2 dns pod
			R 5 out 2 2 svc pod
			+
			Q 5 in 0 3 other svc
			Q 2 out 1 3 other dns
			R 2 in 1 4 dns other
			+
			Q 5 in 0 5 other svc
			Q 2 out 1 5 other dns
			R 2 in 1 6 dns other
			R 5 out 2 6 svc other`, []string{"1>4 answer", "7>4 timeout", "7>4 answer"}, 0},
		"a retry where no reply is seen to go out": {`
			Q 5 in 0 1 pod svc
			Q 2 out 1 1 pod dns
			R 2 in 1 2 dns pod
			+
			Q 5 in 0 3 pod svc
			Q 2 out 1 3 pod dns
			R 2 in 1 4 dns pod`, []string{"1>4 answer", "1>4 answer"}, 0},
		"a reply from another address that the socket has asked too": {`
			Q 5 in 0 1 pod svc
			Q 2 out 1 1 pod dns
			Q 5 in 0 2 pod dns
			Q 2 out 1 2 pod dns
			R 2 in 1 3 dns pod
			R 5 out 2 3 svc pod
			+
			Q 5 in 0 4 pod dns`, []string{"1>4 timeout", "1>4 answer", "1>4 timeout"}, 0},
		"hairpin": {`
			Q 5 in 0 1 pod svc
			Q 5 out 1 1 nat dns
			R 5 in 0 2 dns nat
			R 5 out 1 2 svc pod`, []string{"1>4 answer"}, 0},
		"masquerade, with the reply redirected past the veth": {`
			Q 5 in 0 1 pod up
			Q 2 out 1 1 nat up
			R 2 in 0 2 up nat`, []string{"1>5 answer"}, 0},
		"only the reply names the replica": {`
			Q 5 in 0 1 pod svc
			R 6 in 0 2 dns pod`, []string{"1>4 answer"}, 0},
		"a retransmission is a new query, and one reply answers one": {`
			Q 5 in 0 1 pod svc
			Q 2 out 1 1 pod dns
			+
			Q 5 in 0 2 pod svc
			Q 2 out 1 2 pod dns
			R 2 in 1 3 dns pod
			R 5 out 2 3 svc pod`, []string{"1>4 timeout", "1>4 answer"}, 0},
		"musl asks two servers at once": {`
			Q 5 in 0 1 pod dns
			Q 2 out 1 1 pod dns
			Q 5 in 0 2 pod up
			Q 2 out 1 2 pod up
			R 2 in 0 3 dns pod
			R 5 out 1 3 dns pod`, []string{"1>4 answer", "1>5 timeout"}, 0},
		"another node's pod, and what the server forwards for it": {`
			Q 2 in 1 1 pod dns
			Q 6 out 2 1 pod dns
			Q 6 in 0 2 fwd up
			Q 2 out 1 2 nat up
			R 2 in 0 3 up nat
			R 6 out 1 3 up fwd
			R 6 in 0 4 dns pod
			R 2 out 1 4 dns pod`, nil, 1},
		"a replica forwards a query that was redirected to it": {`
			Q 5 in 0 1 pod svc
			Q 6 in 0 2 fwd up
			Q 2 out 1 2 nat up
			R 2 in 0 3 up nat
			R 6 in 0 4 dns pod`, []string{"1>4 answer"}, 1},
		"a cache on the node": {`
			Q 5 in 0 1 pod cache
			Q 2 out 0 2 node dns
			R 2 in 1 3 dns node
			R 5 out 0 4 cache pod`, []string{"1>6 answer"}, 1},
		"the node asks what a pod has just asked": {`
			Q 5 in 0 1 pod svc
			Q 2 out 1 1 pod dns
			Q 2 out 0 2 node up
			R 2 in 0 3 up node
			R 2 in 1 4 dns pod`, []string{"1>4 answer", "2>5 answer"}, 0},
		"the node asks while that is still on its way through": {`
			Q 5 in 0 1 pod svc
			Q 2 out 0 2 app up
			Q 2 out 1 1 pod dns
			R 2 in 0 3 up app
			R 2 in 1 4 dns pod`, []string{"1>4 answer", "2>5 answer"}, 0},
		"or while a replica's query to its upstream is": {`
			Q 2 in 1 1 pod dns
			Q 6 out 2 1 pod dns
			Q 6 in 0 2 fwd up
			Q 6 out 0 3 app dns
			Q 2 out 1 2 nat up
			R 2 in 0 4 up nat
			R 6 in 0 5 dns pod
			R 6 in 0 6 dns app`, []string{"2>4 answer"}, 1},
		"a proxy that asks the same server": {`
			Q 5 in 0 1 pod dns
			Q 2 out 0 2 node dns
			R 2 in 1 3 dns node
			R 5 out 0 4 dns pod`, []string{"1>4 answer"}, 1},
		"routed before its first copy": {`
			Q 2 out 1 1 pod dns
			R 2 in 1 2 dns pod`, []string{"1>4 answer"}, 0},
		"two of the node's processes ask its cache": {`
			Q 1 out 0 1 node cache
			Q 1 in 0 1 node cache
			Q 1 out 0 2 nat cache
			Q 1 in 0 2 nat cache
			R 1 out 0 3 cache node
			R 1 out 0 4 cache nat`, []string{"2>6 answer", "2>6 answer"}, 0},
		"loopback": {`
			Q 1 out 0 1 node cache
			Q 1 in 0 1 node cache
			R 1 out 0 2 cache node
			R 1 in 0 2 cache node`, []string{"2>6 answer"}, 0},
	} {
		for _, ipv6 := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", IPv6 ", ipv6), func(t *testing.T) {
				r := newRecorder(analyze.Config{}).add(sightings(c.script, ipv6)).wait(time.Second, 10*time.Second)
				r.brief()
				var got []string
				for _, l := range r.lookups {
					for _, q := range l.Steps[0].Queries {
						got = append(got, fmt.Sprintf("%d>%d %s", l.Client.As16()[15], q.Server.As16()[15], q.Result))
					}
				}
				testkit.Equal(t, "queries", c.want, got)
				testkit.Equal(t, "forwarded", c.forwarded, r.forwarded)
				testkit.Equal(t, "unsolicited", 0, r.Stats().Unsolicited)
			})
		}
	}
}

func TestAPodIsKnownWhereverItsQueryFirstShows(t *testing.T) {
	for _, script := range []string{"Q 2 out 0 1 pod dns\nR 2 in 1 2 dns pod", "Q 2 in 1 1 pod dns\nR 2 out 1 2 dns pod"} {
		var hosts []bool
		r := newRecorder(analyze.Config{Identify: func(_ netip.Addr, host bool, _ time.Time) analyze.Identity {
			hosts = append(hosts, host)
			return analyze.Identity{LocalPod: true}
		}}).add(sightings(script, false))
		r.Flush()
		testkit.Equal(t, script, "1 false", fmt.Sprint(len(r.lookups), slices.Contains(hosts, true)))
	}
}

// A node's query to a Service leaves from whichever of its addresses is nearest to the replica.
func TestTheNodeIsOneClient(t *testing.T) {
	packets := exchanges("0 1 1 A db.prod~1 nx\n1 2 2 A db.prod~2 ok")
	for i := range packets {
		packets[i].PacketType = []byte{testkit.Out, testkit.In}[i%2]
	}
	other := netip.MustParseAddrPort("10.244.0.1:1002")
	packets[2].Src, packets[3].Dst = other, other
	r := newRecorder(analyze.Config{}).add(packets)
	r.Flush()
	testkit.Equal(t, "lookups", []string{"db.prod resolved 2/1"}, r.brief())
}

func TestRecordingsDivideTheirClients(t *testing.T) {
	home := sightings(`
		Q 5 in 0 1 pod svc
		Q 2 out 1 1 pod dns
		Q 2 out 0 2 node dns`, false)
	servers := sightings(`
		Q 2 in 1 1 pod dns
		Q 2 in 0 2 node dns`, false)
	for i := range servers {
		servers[i].At += 3 * time.Hour // a clock that is far off
	}
	tomorrow := exchanges("86400000 1 1 A b.test ok")

	count := func(recordings ...[]testkit.Packet) (queries, partial int) {
		var surveys []*analyze.Survey
		for _, packets := range recordings {
			survey := analyze.NewSurvey()
			for _, m := range messagesOf(packets) {
				survey.Add(m)
			}
			survey.Finish()
			surveys = append(surveys, survey)
		}
		for i, elsewhere := range analyze.Divide(surveys) {
			r := newRecorder(analyze.Config{Recorded: true, Elsewhere: elsewhere}).add(recordings[i])
			r.Flush()
			for _, l := range r.lookups {
				if queries += l.Queries; l.Partial {
					partial += l.Queries
				}
			}
		}
		return queries, partial
	}
	testkit.Equal(t, "both nodes", "2 0", fmt.Sprint(count(servers, home)))
	testkit.Equal(t, "the server's node alone", "2 2", fmt.Sprint(count(servers)))
	testkit.Equal(t, "one file twice", "2 0", fmt.Sprint(count(home, home)))
	testkit.Equal(t, "two files of one node", "3 0", fmt.Sprint(count(home, tomorrow)))

	// Of a Job's many queries, only the first or the last went to the server's node, whose clock is a little off.
	var job strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&job, "%d %d %[2]d A n%[2]d.test ok\n", i, i+1)
	}
	all := exchanges(job.String())
	for skew, query := range map[time.Duration]testkit.Packet{-2 * time.Second: all[0], 150 * time.Microsecond: all[len(all)-2]} {
		query.At, query.Hops = query.At+skew, 2
		testkit.Equal(t, fmt.Sprint("a Job, seen ", skew, " apart"), "1000 0", fmt.Sprint(count(all, []testkit.Packet{query})))
	}
}
