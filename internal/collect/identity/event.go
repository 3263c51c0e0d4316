package identity

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"time"
)

// An event is one of those in bpf/sockets.c.
type event struct {
	// time is on the monotonic clock.
	time time.Duration
	asker
	// marked is set if the socket was seen to be aimed at DNS. Only then are the process and the next two known.
	marked, host, inside bool
	response             bool
	packet               []byte
}

type asker struct {
	cgroup uint64
	pid    uint32
	name   [16]byte
}

// read takes a record of the ring, in which the packet stays.
func (e *event) read(record []byte) {
	const header = 48
	order := binary.NativeEndian
	port := binary.BigEndian.Uint16(record[20:])
	*e = event{
		time: time.Duration(order.Uint64(record)), asker: asker{order.Uint64(record[8:]), order.Uint32(record[16:]), [16]byte(record[24:])},
		marked: port != 0, host: record[22] != 0, inside: record[23] != 0, response: order.Uint32(record[44:]) != 0,
		packet: record[header : header+order.Uint32(record[40:])],
	}
	if e.marked && !e.response {
		setPort(e.packet, port)
	}
}

// setPort gives a query back the destination port that a redirect may have taken.
func setPort(packet []byte, port uint16) {
	at := 40 + 2
	if len(packet) > 0 && packet[0]>>4 == 4 {
		at = int(packet[0]&15)*4 + 2
	}
	if len(packet) >= at+2 {
		binary.BigEndian.PutUint16(packet[at:], port)
	}
}

// printable writes a thread's name as DNS names are, since the pod chooses it.
func printable(name [16]byte) string {
	var b strings.Builder
	text, _, _ := bytes.Cut(name[:], []byte{0})
	for _, c := range text {
		if c < ' ' || c > '~' || c == '\\' {
			fmt.Fprintf(&b, `\%03d`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
