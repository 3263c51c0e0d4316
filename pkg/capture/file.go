package capture

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// ErrTruncated ends a file that stops in the middle of a packet, as one does
// when it is copied while being written. The messages before it are good.
var ErrTruncated = errors.New("the capture ends in the middle of a packet")

const (
	readBufferSize = 128 << 10
	// maxPacketLen is tcpdump's largest snap length.
	maxPacketLen = 256 << 10
	// maxBlockLen bounds a pcapng packet together with the blocks before it.
	maxBlockLen = 16 << 20
	// maxDeclared bounds pcapng's interfaces and name records, which pcapgo keeps.
	maxDeclared = 1 << 16

	howToCapture = "record one with: tcpdump -i any -w dns.pcap port 53"
)

// Read returns a source of the messages in a pcap or pcapng capture, which may
// be compressed with gzip.
func Read(r io.Reader, cfg Config) (*Source, error) {
	ports, err := cfg.ports()
	if err != nil {
		return nil, err
	}
	in := bufio.NewReaderSize(r, readBufferSize)
	if magic, _ := in.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("damaged gzip file: %w", err)
		}
		in = bufio.NewReaderSize(unzipped, readBufferSize)
	}
	frames, err := openFormat(in)
	if err != nil {
		return nil, err
	}
	return &Source{frames: frames, decoder: newDecoder(ports)}, nil
}

func openFormat(in *bufio.Reader) (frameReader, error) {
	magic, err := in.Peek(4)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case len(magic) == 0:
		return nil, errors.New("empty, so not a capture; " + howToCapture)
	case len(magic) == 4:
		switch binary.BigEndian.Uint32(magic) {
		case 0xa1b2c3d4, 0xd4c3b2a1, 0xa1b23c4d, 0x4d3cb2a1:
			return openPcap(in)
		case 0x0a0d0d0a:
			return openPcapng(in)
		}
	}
	if start, _ := in.Peek(min(in.Buffered(), 64)); utf8.Valid(start) && bytes.IndexByte(start, 0) < 0 {
		return nil, errors.New("text, not a capture (tcpdump prints text unless it is given -w); " + howToCapture)
	}
	return nil, errors.New("not a pcap or pcapng capture, plain or gzipped; " + howToCapture)
}

func unsupportedLink(link layers.LinkType) error {
	return fmt.Errorf("link type %d (%s) is not supported; %s", link, link, howToCapture)
}

// fileError explains an error from pcapgo.
func fileError(err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return ErrTruncated
	case errors.Is(err, io.EOF):
		return io.EOF
	}
	return fmt.Errorf("damaged capture (pcapfix may repair it): %w", err)
}

// file is what the readers of both formats have in common.
type file struct{}

func (file) dropped() uint64 { return 0 }
func (file) close() error    { return nil }

type pcapFile struct {
	file
	r *pcapgo.Reader
}

func openPcap(in io.Reader) (frameReader, error) {
	r, err := pcapgo.NewReader(in)
	if err != nil {
		return nil, fmt.Errorf("damaged pcap header: %w", err)
	}
	if _, ok := linkHeaderLen(r.LinkType()); !ok {
		return nil, unsupportedLink(r.LinkType())
	}
	r.SetSnaplen(maxPacketLen)
	return &pcapFile{r: r}, nil
}

func (p *pcapFile) read(f *frame) error {
	data, info, err := p.r.ZeroCopyReadPacketData()
	switch {
	case err == nil && info.Length == 0:
		return fileError(errors.New("a packet of no length")) // and probably zeros from here on
	case err == nil:
		f.data, f.time, f.link = data, info.Timestamp, p.r.LinkType()
		return nil
	case errors.Is(err, io.EOF) && info.CaptureLength > 0:
		return ErrTruncated
	}
	return fileError(err)
}

type pcapngFile struct {
	file
	r *pcapgo.NgReader
	// allowance is renewed for each packet, since pcapgo reads a block of any claimed size.
	allowance io.LimitedReader
	// unusable is the link type of the packets so far, while none has had a supported one.
	unusable layers.LinkType
	usable   bool
	drops    map[int]uint64 // by interface
}

func openPcapng(in io.Reader) (frameReader, error) {
	p := &pcapngFile{allowance: io.LimitedReader{R: in, N: maxBlockLen}, drops: map[int]uint64{}}
	var err error
	p.r, err = pcapgo.NewNgReader(&p.allowance, pcapgo.NgReaderOptions{
		WantMixedLinkType: true,
		StatisticsCallback: func(iface int, stats pcapgo.NgInterfaceStatistics) {
			if stats.PacketsDropped != pcapgo.NgNoValue64 {
				p.drops[iface] = stats.PacketsDropped
			}
		},
	})
	if err != nil {
		return nil, fmt.Errorf("damaged pcapng header: %w", err)
	}
	return p, nil
}

func (p *pcapngFile) read(f *frame) error {
	p.allowance.N = maxBlockLen
	data, info, err := p.r.ZeroCopyReadPacketData()
	switch {
	case p.allowance.N == 0:
		return fileError(fmt.Errorf("a block of more than %d MiB", maxBlockLen>>20))
	case p.r.NInterfaces() > maxDeclared || p.r.NNames() > maxDeclared:
		return fileError(fmt.Errorf("more than %d interfaces or name records", maxDeclared))
	case errors.Is(err, io.EOF) && !p.usable && p.unusable != 0:
		return unsupportedLink(p.unusable)
	case err != nil:
		return fileError(err)
	}
	f.data, f.time, f.point = data, info.Timestamp, Point{Interface: uint32(info.InterfaceIndex) + 1}
	f.link, _ = info.AncillaryData[0].(layers.LinkType)
	if _, ok := linkHeaderLen(f.link); ok {
		p.usable = true
	} else {
		p.unusable = f.link
	}
	return nil
}

func (p *pcapngFile) dropped() (n uint64) {
	for _, drops := range p.drops {
		n += drops
	}
	return n
}
