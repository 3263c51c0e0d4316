package capture

import (
	"errors"
	"fmt"
	"io"

	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

const (
	// maxBlockLen bounds a packet together with the blocks before it.
	maxBlockLen = 16 << 20
	// maxDeclared bounds the interfaces and name records, which pcapgo keeps.
	maxDeclared = 1 << 16
)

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
