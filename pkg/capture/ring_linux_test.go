//go:build !pcap

package capture_test

import (
	"errors"
	"net"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/afpacket"
	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// The reason for a ring reader of our own. On loopback a query is seen leaving
// and arriving, and to afpacket those look like a query and its retransmission.
func TestOnlyOurRingTellsTheDirection(t *testing.T) {
	var ours *capture.Source
	var theirs *afpacket.TPacket
	testkit.NewNetns(t).Do(t, func() error {
		ours, theirs = testkit.Must(capture.Listen(capture.Config{})), testkit.Must(afpacket.NewTPacket(afpacket.OptPollTimeout(time.Minute)))
		conn := testkit.Must(new(net.Dialer).DialContext(t.Context(), "udp", "127.0.0.1:53"))
		_, err := conn.Write(testkit.Must(testkit.Query(1, "a.test", dns.TypeA).Pack()))
		return errors.Join(err, conn.Close())
	})
	defer ours.Close()
	defer theirs.Close()

	var directions []capture.Direction
	for deadline := time.Now().Add(time.Minute); len(directions) < 2 && time.Now().Before(deadline); {
		if m, err := ours.Next(); err == nil {
			directions = append(directions, m.Point.Direction)
		}
	}
	testkit.Equal(t, "our copies", []capture.Direction{capture.Outgoing, capture.Incoming}, directions)

	read := func() (data []byte, info gopacket.CaptureInfo) {
		data, info, err := theirs.ReadPacketData()
		testkit.Equal(t, "error", nil, err)
		info.Timestamp = time.Time{}
		return data, info
	}
	first, firstInfo := read()
	second, secondInfo := read()
	testkit.Equal(t, "afpacket's copies", []any{first, firstInfo}, []any{second, secondInfo})
}

func TestPacketsWithoutMessagesGiveTheCallerATurn(t *testing.T) {
	var source *capture.Source
	var conn net.PacketConn
	testkit.NewNetns(t).Do(t, func() (err error) {
		source = testkit.Must(capture.Listen(capture.Config{}))
		conn, err = new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:53")
		return err
	})
	defer source.Close()
	defer conn.Close()
	go func() {
		for _, err := conn.WriteTo([]byte("?"), conn.LocalAddr()); err == nil; _, err = conn.WriteTo([]byte("?"), conn.LocalAddr()) {
			time.Sleep(20 * time.Millisecond)
		}
	}()
	for range 3 {
		before := source.Stats().Packets
		if _, err := source.Next(); !errors.Is(err, capture.ErrIdle) || source.Stats().Packets-before > 20 {
			t.Fatalf("got %v after %d packets", err, source.Stats().Packets-before)
		}
	}
}
