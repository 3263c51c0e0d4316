package capture_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
	"github.com/klauspost/compress/zstd"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

var moment = testkit.Epoch.Add(123456789 * time.Nanosecond)

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	testkit.Must(w.Write(data))
	testkit.Must(0, w.Close())
	return out.Bytes()
}

// pcapng returns a file with one interface, and one packet, for each link type.
func pcapng(links ...layers.LinkType) []byte {
	var out bytes.Buffer
	w := testkit.Must(pcapgo.NewNgWriter(&out, links[0]))
	for i, link := range links {
		if i > 0 {
			testkit.Must(w.AddInterface(pcapgo.NgInterface{LinkType: link}))
		}
		frame := udp4(query("a.test"))
		if link == layers.LinkTypeEthernet {
			frame = ethernet(layers.EthernetTypeIPv4, frame)
		}
		testkit.Must(0, w.WritePacket(gopacket.CaptureInfo{Timestamp: moment, InterfaceIndex: i, CaptureLength: len(frame), Length: len(frame)}, frame))
	}
	testkit.Must(0, w.Flush())
	return out.Bytes()
}

func bigEndianNanos() (file []byte) {
	frame := udp4(query("a.test"))
	for _, word := range []int64{0xa1b23c4d, 2<<16 | 4, 0, 0, 65535, 101, moment.Unix(), int64(moment.Nanosecond()), int64(len(frame)), int64(len(frame))} {
		file = binary.BigEndian.AppendUint32(file, uint32(word))
	}
	return append(file, frame...)
}

func TestFormats(t *testing.T) {
	mixed := pcapng(layers.LinkTypeIEEE802_11, layers.LinkTypeEthernet, layers.LinkTypeRaw)
	for name, c := range map[string]struct {
		file []byte
		want capture.Stats
	}{
		"big-endian nanoseconds": {bigEndianNanos(), capture.Stats{Packets: 1, Queries: 1}},
		"pcap in zstd":           {testkit.Must(zstd.NewWriter(nil)).EncodeAll(bigEndianNanos(), nil), capture.Stats{Packets: 1, Queries: 1}},
		"gzipped pcap":           {gzipped(bigEndianNanos()), capture.Stats{Packets: 1, Queries: 1}},
		"mixed pcapng":           {mixed, capture.Stats{Packets: 3, Queries: 2, Unsupported: 1}},
		"gzipped pcapng, twice":  {gzipped(slices.Concat(mixed, mixed)), capture.Stats{Packets: 6, Queries: 4, Unsupported: 2}},
	} {
		messages, stats, err := read(c.file)
		testkit.Equal(t, name+": error", nil, err)
		testkit.Equal(t, name, c.want, stats)
		testkit.Equal(t, name+": time", moment, messages[0].Time)
	}
}

func TestFileEndsInMidPacket(t *testing.T) {
	frame := udp4(query("a.test"))
	for format, c := range map[string]struct{ one, two []byte }{
		"pcap":   {testkit.Frames(layers.LinkTypeRaw, frame), testkit.Frames(layers.LinkTypeRaw, frame, frame)},
		"pcapng": {pcapng(layers.LinkTypeRaw), slices.Concat(pcapng(layers.LinkTypeRaw), pcapng(layers.LinkTypeRaw)[len(pcapng(layers.LinkTypeRaw))-84:])},
	} {
		for end := len(c.one) + 1; end < len(c.two); end++ {
			messages, _, err := read(c.two[:end])
			testkit.Equal(t, format+": error", capture.ErrTruncated, err)
			testkit.Equal(t, format+": messages", 1, len(messages))
		}
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func TestBadFiles(t *testing.T) {
	le := binary.LittleEndian
	empty := testkit.Frames(layers.LinkTypeRaw)
	hugePacket := slices.Concat(empty, make([]byte, 8), le.AppendUint32(le.AppendUint32(nil, 1<<31), 1<<31))
	le.PutUint32(hugePacket[16:], 1<<32-1) // a snap length that allows it
	hugeBlock := slices.Concat(pcapng(layers.LinkTypeRaw), le.AppendUint32(le.AppendUint32(nil, 6), 1<<31), make([]byte, 12), le.AppendUint32(le.AppendUint32(nil, 1<<30), 1<<30))
	endless := func(start []byte) io.Reader { return io.MultiReader(bytes.NewReader(start), zeros{}) }

	for want, file := range map[string]io.Reader{
		"empty":                      bytes.NewReader(nil),
		"unless it is given -w":      strings.NewReader("10:02:11.004217 IP 10.244.1.7.40000 > 10.96.0.10.53: 7+ A? a.test. (24)\n"),
		"not a pcap or pcapng":       bytes.NewReader([]byte{0xfd, '7', 'z', 'X', 'Z', 0}),
		"damaged zstd":               bytes.NewReader([]byte{0x28, 0xb5, 0x2f, 0xfd, 0, 0}),
		"with gzip or zstd":          bytes.NewReader(gzipped(gzipped(empty))),
		"damaged pcap header":        bytes.NewReader(empty[:10]),
		"link type 105":              bytes.NewReader(testkit.Frames(layers.LinkTypeIEEE802_11)),
		"link type 127":              bytes.NewReader(pcapng(layers.LinkTypeIEEE80211Radio)),
		"claims 2147483648 bytes":    endless(hugePacket),
		"claims 0 bytes":             endless(empty),
		"a block of more than 16 Mi": endless(hugeBlock),
	} {
		source, err := capture.Read(file, capture.Config{})
		for err == nil {
			_, err = source.Next()
		}
		if !strings.Contains(err.Error(), want) {
			t.Errorf("got %q, want %q in it", err, want)
		}
	}
}

func FuzzFile(f *testing.F) {
	f.Add(bigEndianNanos())
	f.Add(gzipped(bigEndianNanos()))
	f.Add(pcapng(layers.LinkTypeEthernet, layers.LinkTypeRaw))
	f.Fuzz(func(t *testing.T, file []byte) {
		messages, stats, _ := read(file)
		checkMessages(t, messages, stats)
	})
}
