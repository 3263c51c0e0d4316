package capture_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

var (
	client4, server4 = netip.MustParseAddrPort("10.0.0.1:40000"), netip.MustParseAddrPort("10.0.0.2:53")
	client6, server6 = netip.MustParseAddrPort("[fd00::1]:40000"), netip.MustParseAddrPort("[fd00::2]:53")
)

func query(name string) []byte { return testkit.Must(testkit.Query(7, name, dns.TypeA).Pack()) }

func udp4(payload []byte) []byte {
	return testkit.Packet{Src: client4, Dst: server4, Payload: payload}.IP()
}
func udp6(payload []byte) []byte {
	return testkit.Packet{Src: client6, Dst: server6, Payload: payload}.IP()
}

func ethernet(typ layers.EthernetType, parts ...[]byte) []byte {
	return slices.Concat(binary.BigEndian.AppendUint16(make([]byte, 12), uint16(typ)), slices.Concat(parts...))
}

func tunnel(port uint16, header, inner []byte) []byte {
	return testkit.Packet{Src: client4, Dst: netip.AddrPortFrom(server4.Addr(), port), Payload: slices.Concat(header, inner)}.IP()
}

func read(file []byte, ports ...uint16) (messages []capture.Message, stats capture.Stats, err error) {
	source, err := capture.Read(bytes.NewReader(file), capture.Config{Ports: ports})
	if err != nil {
		return nil, stats, err
	}
	for {
		m, err := source.Next()
		if errors.Is(err, io.EOF) {
			return messages, source.Stats(), nil
		} else if err != nil {
			return messages, source.Stats(), err
		}
		messages = append(messages, *m)
	}
}

func names(t *testing.T, link layers.LinkType, frames ...[]byte) (found []string, stats capture.Stats) {
	t.Helper()
	messages, stats, err := read(testkit.Frames(link, frames...))
	testkit.Equal(t, "error", nil, err)
	for _, m := range messages {
		found = append(found, m.Name)
	}
	return found, stats
}

type encapsulation struct {
	link  layers.LinkType
	frame []byte
}

func encapsulations() map[string]encapsulation {
	ip4, ip6 := udp4(query("a.test")), udp6(query("a.test"))
	plain := ethernet(layers.EthernetTypeIPv4, ip4)
	vxlan, geneve := []byte{8, 0, 0, 0, 0, 0, 1, 0}, []byte{0, 0, 0x65, 0x58, 0, 0, 1, 0}
	options := slices.Concat(ip6[:40], []byte{17, 0, 1, 4, 0, 0, 0, 0}, ip6[40:])
	options[5], options[6] = options[5]+8, 60
	outer := &layers.IPv4{Version: 4, Protocol: layers.IPProtocolIPv4, SrcIP: net.IP{1, 1, 1, 1}, DstIP: net.IP{2, 2, 2, 2}}
	return map[string]encapsulation{
		"ethernet":                 {layers.LinkTypeEthernet, plain},
		"ethernet with padding":    {layers.LinkTypeEthernet, ethernet(layers.EthernetTypeIPv6, ip6, make([]byte, 9))},
		"two vlans":                {layers.LinkTypeEthernet, ethernet(layers.EthernetTypeQinQ, []byte{0, 1, 0x81, 0, 0, 2, 8, 0}, ip4)},
		"pppoe":                    {layers.LinkTypeEthernet, ethernet(layers.EthernetTypePPPoESession, []byte{0x11, 0, 0, 1, 0, 0, 0, 0x21}, ip4)},
		"sll with a long address":  {layers.LinkTypeLinuxSLL, slices.Concat([]byte{5: 16, 14: 8, 15: 0}, ip4)},
		"sll2":                     {layers.LinkTypeLinuxSLL2, testkit.Packet{Src: client6, Dst: server6, Payload: query("a.test")}.Cooked()},
		"loopback":                 {layers.LinkTypeNull, slices.Concat([]byte{30, 0, 0, 0}, ip6)},
		"raw":                      {layers.LinkTypeRaw, ip4},
		"ipv6 destination options": {layers.LinkTypeIPv6, options},
		"ip in ip":                 {layers.LinkTypeIPv4, testkit.Serialize(outer, gopacket.Payload(ip4))},
		"vxlan":                    {layers.LinkTypeRaw, tunnel(4789, vxlan, plain)},
		"flannel's vxlan":          {layers.LinkTypeRaw, tunnel(8472, vxlan, plain)},
		"vxlan in geneve":          {layers.LinkTypeRaw, tunnel(6081, geneve, ethernet(layers.EthernetTypeIPv4, tunnel(4789, vxlan, plain)))},
	}
}

func TestEncapsulations(t *testing.T) {
	for name, c := range encapsulations() {
		t.Run(name, func(t *testing.T) {
			found, stats := names(t, c.link, c.frame)
			testkit.Equal(t, "names", []string{"a.test"}, found)
			testkit.Equal(t, "stats", capture.Stats{Packets: 1, Queries: 1}, stats)
		})
	}
}

func TestWhatIsNoMessage(t *testing.T) {
	icmp := &layers.IPv4{Version: 4, Protocol: layers.IPProtocolICMPv4, SrcIP: net.IP{1, 1, 1, 1}, DstIP: net.IP{2, 2, 2, 2}}
	loop := slices.Concat(query("a")[:12], []byte{0xc0, 12, 0, 1, 0, 1})
	found, stats := names(t, layers.LinkTypeRaw,
		testkit.Serialize(icmp, gopacket.Payload(slices.Concat([]byte{3, 3, 7: 0}, udp4(query("quoted.test"))))),
		tunnel(5353, nil, query("other-port.test")),
		udp4([]byte("short")), udp4(query("cut.test")[:15]), udp4(loop), []byte{0x45, 0},
		udp4(query("good.test")))
	testkit.Equal(t, "names", []string{"good.test"}, found)
	testkit.Equal(t, "stats", capture.Stats{Packets: 7, Queries: 1, Malformed: 4}, stats)

	messages, _, _ := read(testkit.Frames(layers.LinkTypeRaw, tunnel(5353, nil, query("a.test")), udp4(query("b.test"))), 5353)
	testkit.Equal(t, "messages on port 5353", 1, len(messages))
}

func TestNamesAreText(t *testing.T) {
	for sent, want := range map[string]string{
		"MiXed.Example.COM": "mixed.example.com",
		".":                 ".",
		`\027[2J\255\010.a`: `\027[2j\255\010.a`,
		`dot\.inside.test`:  `dot\046inside.test`,
		`slash\\.test`:      `slash\\.test`,
		`\(other\)`:         `\(other\)`,
	} {
		found, _ := names(t, layers.LinkTypeRaw, udp4(query(sent)))
		testkit.Equal(t, sent, []string{want}, found)
	}
}

func TestAnswers(t *testing.T) {
	q := testkit.Query(7, "a.test", dns.TypeA)
	rotated := testkit.Response(q, testkit.Reply{Addr: "192.0.2.9", Alias: "B.test"})
	rotated.Answer = append(rotated.Answer, testkit.Must(dns.NewRR("b.test. 5 A 192.0.2.3")))
	rotated.Compress = true
	denial := testkit.Response(q, testkit.NXDomain)
	denial.Ns[0] = testkit.Must(dns.NewRR(". 900 SOA ns. admin. 1 2 3 4 60"))
	whole := udp4(testkit.Must(rotated.Pack()))

	messages, stats, err := read(testkit.Frames(layers.LinkTypeRaw, whole, udp4(testkit.Must(denial.Pack())),
		udp4(testkit.Must(testkit.Response(q, testkit.Reply{Alias: "b.test"}).Pack())), whole[:28+24+5]))
	testkit.Equal(t, "error", nil, err)
	var answers []capture.Answer
	for _, m := range messages {
		answers = append(answers, m.Answer)
	}
	testkit.Equal(t, "answers", []capture.Answer{
		{Found: true, TTL: 5, Addr: netip.MustParseAddr("192.0.2.3"), Alias: "b.test", Canonical: "b.test"},
		{TTL: 60},
		{TTL: 30, Alias: "b.test", Canonical: "b.test"}, // an alias alone is no address
		{Found: true}, // cut short by the snap length
	}, answers)
	testkit.Equal(t, "stats", capture.Stats{Packets: 4, Responses: 4, NXDomain: 1, CutShort: 1}, stats)
}

// fragments splits an IP packet's payload into pieces of some size.
func fragments(packet []byte, id uint16, size int) (pieces [][]byte) {
	headerLen := map[byte]int{4: 20, 6: 40}[packet[0]>>4]
	for offset := 0; offset < len(packet)-headerLen; offset += size {
		header, data := slices.Clone(packet[:headerLen]), packet[headerLen+offset:]
		more := uint16(min(1, max(0, len(data)-size)))
		data = data[:min(size, len(data))]
		if be := binary.BigEndian; headerLen == 20 {
			be.PutUint16(header[2:], uint16(20+len(data)))
			be.PutUint16(header[4:], id)
			be.PutUint16(header[6:], more<<13|uint16(offset/8))
		} else {
			be.PutUint16(header[4:], uint16(8+len(data)))
			header[6] = 44
			header = be.AppendUint32(be.AppendUint16(append(header, 17, 0), uint16(offset)|more), uint32(id))
		}
		pieces = append(pieces, append(header, data...))
	}
	return pieces
}

func TestFragments(t *testing.T) {
	long := strings.Repeat("label.", 30) + "test"
	for version, wrap := range map[string]func([]byte) []byte{"IPv4": udp4, "IPv6": udp6} {
		padded := wrap(append(query(long), make([]byte, 3000)...))
		tiny := fragments(wrap(query(long)), 1, 8)
		backwards := slices.Clone(tiny)
		slices.Reverse(backwards)
		for name, c := range map[string]struct {
			frames [][]byte
			want   []string
		}{
			"whole":                        {fragments(padded, 1, 1200), []string{long}},
			"only the first, as by filter": {fragments(padded, 1, 1200)[:1], []string{long}},
			"without the first":            {fragments(padded, 1, 1200)[1:], nil},
			"tiny":                         {tiny, []string{long}},
			"tiny and backwards":           {backwards, []string{long}},
			"tiny with a hole":             {slices.Delete(slices.Clone(tiny), 5, 6), nil},
		} {
			found, stats := names(t, layers.LinkTypeRaw, c.frames...)
			testkit.Equal(t, version+" "+name, c.want, found)
			testkit.Equal(t, version+" "+name+": malformed", 0, stats.Malformed)
		}
	}
}

func segment(port uint16, seq uint32, data []byte) []byte {
	return testkit.Packet{Src: netip.AddrPortFrom(client4.Addr(), port), Dst: server4, TCP: &layers.TCP{Seq: seq, SYN: data == nil}, Payload: data}.IP()
}

func TestTCP(t *testing.T) {
	a, b, c := testkit.Framed(query("a.test")), testkit.Framed(query("b.test")), testkit.Framed(append(query("c.test"), make([]byte, 5000)...))
	stream := slices.Concat(a, b, c, a)
	const isn = 1<<32 - 20 // wraps in mid-stream
	part := func(from, to int) []byte { return segment(1, uint32(isn+1+from), stream[from:to]) }
	syn, n, end := segment(1, isn, nil), len(a), len(stream)
	all := []string{"a.test", "b.test", "c.test", "a.test"}

	lost := [][]byte{syn, part(0, 5)}
	for i := range 40 {
		lost = append(lost, segment(1, uint32(isn+1+n*(i+1)), b))
	}
	for name, test := range map[string]struct {
		frames [][]byte
		want   []string
	}{
		"pipelined":            {[][]byte{syn, part(0, end)}, all},
		"no handshake":         {[][]byte{part(0, end)}, all},
		"split in the length":  {[][]byte{syn, part(0, 1), part(1, n+2), part(n+2, 3000), part(3000, end)}, all},
		"retransmitted":        {[][]byte{syn, part(0, n), syn, part(0, n), part(0, 3000), part(2000, end), part(0, end)}, all},
		"out of order":         {[][]byte{syn, part(3000, end), part(n, 3000), part(0, n)}, all},
		"snapped":              {[][]byte{syn, part(0, 2*n), part(2*n, end-n)[:100], part(end-n, end)}, all},
		"joined in the middle": {[][]byte{part(3000, end-n), part(end-n, end)}, []string{"a.test"}},
		"a segment is lost":    {lost, slices.Repeat([]string{"b.test"}, 40)},
		"ports used again":     {[][]byte{syn, part(0, n), segment(1, 500, nil), segment(1, 501, b)}, []string{"a.test", "b.test"}},
	} {
		found, _ := names(t, layers.LinkTypeRaw, test.frames...)
		testkit.Equal(t, name, test.want, found)
	}
}

func TestFloodsLeaveOthersWhole(t *testing.T) {
	message := testkit.Framed(query("quiet.test"))
	var frames [][]byte
	for i := range 30000 {
		frames = append(frames, segment(uint16(1000+i), 1, message[:9]), fragments(udp4(query("never.test")), uint16(i), 8)[1])
		switch i % 1000 {
		case 0:
			frames = append(frames, segment(1, uint32(i/1000*len(message)), message[:9]))
		case 500:
			frames = append(frames, segment(1, uint32(i/1000*len(message)+9), message[9:]))
		}
	}
	found, stats := names(t, layers.LinkTypeRaw, frames...)
	testkit.Equal(t, "names", slices.Repeat([]string{"quiet.test"}, 30), found)
	if stats.EvictedStreams == 0 {
		t.Errorf("nothing was evicted: %+v", stats)
	}
}

func FuzzPacket(f *testing.F) {
	for _, c := range encapsulations() {
		f.Add(uint16(c.link), c.frame, c.frame)
	}
	framed, tiny := testkit.Framed(query("a.test")), fragments(udp6(query("a.test")), 1, 16)
	f.Add(uint16(layers.LinkTypeRaw), segment(1, 1, framed[:5]), segment(1, 6, framed[5:]))
	f.Add(uint16(layers.LinkTypeRaw), tiny[1], tiny[0])
	f.Add(uint16(layers.LinkTypeRaw), udp4(testkit.Must(testkit.Response(testkit.Query(1, "a", dns.TypeA), testkit.Reply{Alias: "b", Addr: "1.2.3.4"}).Pack())), []byte{0})
	f.Fuzz(func(t *testing.T, link uint16, first, second []byte) {
		messages, stats, _ := read(testkit.Frames(layers.LinkType(link), first, second, first))
		checkMessages(t, messages, stats)
	})
}

// FuzzSignalsAndRecords reads what only diagnosis asks for: ICMP errors, TCP's own segments, and whole answers.
func FuzzSignalsAndRecords(f *testing.F) {
	for _, p := range []testkit.Packet{{Src: client4, Dst: server4, Payload: query("a.test")}, {Src: client6, Dst: server6, Payload: query("a.test")}} {
		f.Add(p.Rejection(p.Dst.Addr()).IP())
	}
	response := testkit.Response(testkit.Query(1, "a.test", dns.TypeA), testkit.Reply{Alias: "b.test", Addr: "192.0.2.1"})
	response.Answer, response.Compress = slices.Repeat(response.Answer, 20), true
	f.Add(udp4(testkit.Must(response.Pack())))
	f.Fuzz(func(t *testing.T, packet []byte) {
		source := testkit.Must(capture.Read(bytes.NewReader(testkit.Frames(layers.LinkTypeRaw, packet, packet)), capture.Config{Signals: true, Records: true}))
		for m, err := source.Next(); err == nil; m, err = source.Next() {
			r := cmp.Or(m.Answer.Records, &capture.Records{})
			unprintable := strings.ContainsFunc(m.Name+strings.Join(r.Aliases, ""), func(r rune) bool { return r < ' ' || r > '~' })
			if len(r.Addrs) > 16 || len(r.Aliases) > 8 || r.Omitted < 0 || unprintable {
				t.Fatalf("%+v with %+v", m, r)
			}
		}
	})
}

func checkMessages(t *testing.T, messages []capture.Message, stats capture.Stats) {
	t.Helper()
	if uint64(len(messages)) != stats.Queries+stats.Responses {
		t.Fatalf("%d messages, but %+v", len(messages), stats)
	}
	for _, m := range messages {
		if strings.ContainsFunc(m.Name+m.Answer.Alias, func(r rune) bool { return r < ' ' || r > '~' || r >= 'A' && r <= 'Z' }) {
			t.Fatalf("%q or %q is not lower-case printable ASCII", m.Name, m.Answer.Alias)
		}
	}
}
