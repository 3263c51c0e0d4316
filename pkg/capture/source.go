// Package capture turns packets into timestamped DNS messages.
//
// Packets come from the kernel ([Listen]) or from a pcap or pcapng file
// ([Read]) and go through the same decoder. It opens VLAN, PPPoE, IP-in-IP,
// VXLAN and Geneve, follows TCP streams and IP fragments in bounded memory, and
// reads what it can of a message that was cut short. It never verifies
// checksums, because offload leaves them wrong, and it does not merge the
// copies of a message: that is for package analyze.
package capture

import (
	"errors"
	"time"

	"github.com/gopacket/gopacket/layers"
)

// ErrIdle is not a failure. A live source returns it from [Source.Next] to give
// its caller a turn, several times a second while there is no message.
var ErrIdle = errors.New("no messages for now")

const (
	maxPorts  = 32
	turnEvery = 100 * time.Millisecond
)

// Config says what to capture.
type Config struct {
	// Ports are the DNS ports, 32 at most. The default is 53.
	Ports []uint16
	// Signals asks for each [Signal] as well as the messages.
	Signals bool
	// Records asks for [Answer.Records].
	Records bool
}

func (c Config) ports() ([]uint16, error) {
	switch {
	case len(c.Ports) == 0:
		return []uint16{53}, nil
	case len(c.Ports) > maxPorts:
		return nil, errors.New("too many DNS ports: name 32 at most")
	}
	return c.Ports, nil
}

// Stats counts what a [Source] has read. Messages are counted once per copy.
type Stats struct {
	Packets   uint64 `json:"packets"`
	Queries   uint64 `json:"query_messages"`
	Responses uint64 `json:"response_messages"`
	NXDomain  uint64 `json:"nxdomain_messages"`
	// Malformed counts packets that could not be decoded.
	Malformed uint64 `json:"malformed"`
	// CutShort counts messages of which the snap length removed a part.
	CutShort uint64 `json:"cut_short"`
	// Unsupported counts packets of a link type that cannot be decoded.
	Unsupported uint64 `json:"unsupported"`
	// Dropped counts packets that the kernel had no room for.
	Dropped uint64 `json:"dropped"`
	// Unlabelled counts packets whose [Process] should have been known, and was lost.
	Unlabelled uint64 `json:"unlabelled,omitempty"`
	// EvictedStreams and EvictedFragments count reassembly state dropped to stay within bounds.
	EvictedStreams   uint64 `json:"evicted_streams"`
	EvictedFragments uint64 `json:"evicted_fragments"`
}

// A frame is one captured packet. Its data is valid until the next read.
type frame struct {
	data  []byte
	time  time.Time
	link  layers.LinkType
	point Point
}

// A frameReader is a file, the ring or libpcap.
type frameReader interface {
	read(*frame) error
	// dropped returns the number of packets lost so far. It must be cheap.
	dropped() uint64
	// behind is as in [Source].
	behind() bool
	close() error
}

// A Source delivers messages in capture order. It is not safe for concurrent use.
type Source struct {
	frames frameReader
	// place tells a message's origin. It is nil for files.
	place func(*Message) Origin

	// turn is when a packet without a message last ended a call to Next.
	turn time.Time

	frame   frame
	decoder *decoder
	// droppedBefore counts the drops of earlier files.
	droppedBefore uint64
	delivered     int // of the frame's messages
}

// Next returns the next message, which is valid until the following call.
//
// A file ends with [io.EOF], or with [ErrTruncated] if it stops in mid-packet.
// A live source never ends, and never blocks for long: see [ErrIdle].
func (s *Source) Next() (*Message, error) {
	for s.delivered == s.decoder.count {
		if err := s.frames.read(&s.frame); err != nil {
			return nil, err
		}
		s.delivered = 0
		// Packets without messages, such as TCP's own, must not keep a live caller waiting.
		if s.decoder.decode(&s.frame); s.decoder.count == 0 && s.place != nil && s.frame.time.Sub(s.turn).Abs() > turnEvery {
			s.turn = s.frame.time
			return nil, ErrIdle
		}
	}
	m := &s.decoder.message
	if s.delivered < len(s.decoder.earlier) {
		m = &s.decoder.earlier[s.delivered]
	}
	s.delivered++
	m.Origin, m.Process = Unplaced, nil
	if s.place != nil && !m.Response {
		m.Origin = s.place(m)
	}
	return m, nil
}

// Drained returns, after [ErrIdle], a time before which every packet has been delivered.
func (s *Source) Drained() time.Time { return s.frame.time }

// Behind reports whether a quarter of a live source's buffer waits to be read, so that packets may soon be dropped. With libpcap it cannot tell.
func (s *Source) Behind() bool { return s.frames.behind() }

// Stats returns the counts so far.
func (s *Source) Stats() Stats {
	stats := s.decoder.stats
	stats.Dropped = s.Dropped()
	stats.EvictedStreams = s.decoder.streams.evicted
	stats.EvictedFragments = s.decoder.datagrams.evicted
	return stats
}

// Dropped returns that one of the [Stats], and is cheap enough to be asked after each message.
func (s *Source) Dropped() uint64 { return s.droppedBefore + s.frames.dropped() }

// Close releases the socket of a live source. It does not close the reader given to [Read].
func (s *Source) Close() error { return s.frames.close() }
