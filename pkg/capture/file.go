package capture

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/gopacket/gopacket/layers"
	"github.com/klauspost/compress/zstd"
)

// ErrTruncated ends a file that stops in the middle of a packet, as one does
// when it is copied while being written. The messages before it are good.
var ErrTruncated = errors.New("the capture ends in the middle of a packet")

const (
	readBufferSize = 32 << 10
	// maxZstdWindow is what the zstd command itself decodes without being told to take more memory.
	maxZstdWindow = 128 << 20

	howToCapture = "record one with: tcpdump -i any -w dns.pcap port 53 or icmp or icmp6"
)

// Read returns a source of the messages in a pcap or pcapng capture, which may
// be compressed with gzip or zstd.
func Read(r io.Reader, cfg Config) (*Source, error) {
	ports, err := cfg.ports()
	if err != nil {
		return nil, err
	}
	frames, err := openFile(r)
	if err != nil {
		return nil, err
	}
	return &Source{frames: frames, decoder: newDecoder(ports, cfg)}, nil
}

// Continue goes on with the next file of a capture that was rotated, after the
// source has ended. It leaves out the file's first packets, if skip says so.
// TCP streams and fragments carry over, and so do the counts.
func (s *Source) Continue(r io.Reader, skip uint64) error {
	frames, err := openFile(r)
	if err != nil {
		return err
	}
	s.frames, s.droppedBefore = frames, s.Stats().Dropped
	for ; skip > 0 && err == nil; skip-- {
		err = frames.read(&s.frame)
	}
	return err
}

func openFile(r io.Reader) (frameReader, error) {
	in := bufio.NewReaderSize(r, readBufferSize)
	switch magic, _ := in.Peek(4); {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, fmt.Errorf("damaged gzip file: %w", err)
		}
		in = bufio.NewReaderSize(unzipped, readBufferSize)
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		// With no concurrency it starts no goroutine, and need not be closed.
		unpacked, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err == nil {
			in = bufio.NewReaderSize(unpacked, readBufferSize)
			_, err = in.Peek(1)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("damaged zstd file: %w", err)
		}
	}
	return openFormat(in)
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
		case 0xa1b2c3d4, 0xd4c3b2a1:
			return openPcap(in, magic[0] == 0xa1, time.Microsecond)
		case 0xa1b23c4d, 0x4d3cb2a1:
			return openPcap(in, magic[0] == 0xa1, time.Nanosecond)
		case 0x0a0d0d0a:
			return openPcapng(in)
		}
	}
	if start, _ := in.Peek(min(in.Buffered(), 64)); utf8.Valid(start) && bytes.IndexByte(start, 0) < 0 {
		return nil, errors.New("text, not a capture (tcpdump prints text unless it is given -w); " + howToCapture)
	}
	return nil, errors.New("not a pcap or pcapng capture, plain or compressed with gzip or zstd; " + howToCapture)
}

func unsupportedLink(link layers.LinkType) error {
	return fmt.Errorf("link type %d (%s) is not supported; %s", link, link, howToCapture)
}

// fileError explains an error in reading.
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
func (file) behind() bool    { return false }
func (file) close() error    { return nil }
