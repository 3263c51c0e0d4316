package capture

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"time"

	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// maxPacketLen is tcpdump's largest snap length.
const maxPacketLen = 256 << 10

// chunkSize is small enough to leave most of the CPU's cache to the analysis,
// and so much larger than the bufio.Reader's buffer that reads go around that.
const chunkSize = 2 * readBufferSize

// A pcapFile leaves the file's header to pcapgo, and reads the records where
// they lie in the buffer. Having pcapgo copy them takes a tenth of a report's time.
type pcapFile struct {
	file
	in        *bufio.Reader
	link      layers.LinkType
	bigEndian bool
	tick      int64 // in nanoseconds
	// buffer[start:end] has not been returned yet.
	buffer     []byte
	start, end int
}

func openPcap(in *bufio.Reader, bigEndian bool, tick time.Duration) (frameReader, error) {
	r, err := pcapgo.NewReader(in)
	if err != nil {
		return nil, fmt.Errorf("damaged pcap header: %w", err)
	}
	if _, ok := linkHeaderLen(r.LinkType()); !ok {
		return nil, unsupportedLink(r.LinkType())
	}
	return &pcapFile{in: in, link: r.LinkType(), bigEndian: bigEndian, tick: tick.Nanoseconds()}, nil
}

func (p *pcapFile) read(f *frame) error {
	const headerLen = 16
	if p.end-p.start < headerLen {
		if err := p.fill(headerLen); err != nil {
			return err
		}
	}
	h, le := (*[headerLen]byte)(p.buffer[p.start:]), binary.LittleEndian
	seconds, ticks, captured, length := le.Uint32(h[:]), le.Uint32(h[4:]), le.Uint32(h[8:]), le.Uint32(h[12:])
	if p.bigEndian {
		seconds, ticks = bits.ReverseBytes32(seconds), bits.ReverseBytes32(ticks)
		captured, length = bits.ReverseBytes32(captured), bits.ReverseBytes32(length)
	}
	if length == 0 || captured > min(length, maxPacketLen) {
		if isFileHeader(h[:]) {
			return errAppended
		}
		return fileError(fmt.Errorf("a packet that claims %d bytes, %d of them captured", length, captured))
	}
	size := headerLen + int(captured)
	if p.end-p.start < size {
		if err := p.fill(size); err != nil {
			return err
		}
	}
	f.time = time.Unix(int64(seconds), int64(ticks)*p.tick)
	f.data, f.link = p.buffer[p.start+headerLen:p.start+size], p.link
	p.start += size
	return nil
}

var errAppended = errors.New("another capture begins in the middle of this one, as after cat; give each with its own -r")

func isFileHeader(data []byte) bool {
	magic := binary.BigEndian.Uint32(data)
	return slices.ContainsFunc([]uint32{0xa1b2c3d4, 0xa1b23c4d, 0x0a0d0d0a}, func(m uint32) bool { return m == magic || m == bits.ReverseBytes32(magic) })
}

// fill reads until there are at least n unread bytes.
func (p *pcapFile) fill(n int) error {
	unread := p.buffer[p.start:p.end]
	if len(p.buffer) < n {
		p.buffer = make([]byte, max(2*n, chunkSize))
	}
	have := copy(p.buffer, unread)
	more, err := io.ReadAtLeast(p.in, p.buffer[have:], n-have)
	if p.start, p.end = 0, have+more; err == nil {
		return nil
	}
	if errors.Is(err, io.EOF) && have > 0 {
		return ErrTruncated
	}
	return fileError(err)
}
