//go:build pcap

package capture

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcap"
)

// libpcap reads the "any" device through the system's libpcap, 1.10 or later.
type libpcap struct {
	handle *pcap.Handle
	drops  uint64
	// counted is libpcap's own count, which wraps at 32 bits.
	counted uint32
	// polled is the time of the packet at which drops were last counted.
	polled time.Time
}

func openLive(ports []uint16) (frameReader, error) {
	inactive, err := pcap.NewInactiveHandle("any")
	if err != nil {
		return nil, err
	}
	defer inactive.CleanUp()
	err = errors.Join(inactive.SetSnapLen(1<<16), inactive.SetBufferSize(bufferSize), inactive.SetTimeout(batchTimeout))
	if err != nil {
		return nil, err
	}
	handle, err := inactive.Activate()
	if err != nil {
		return nil, err
	}
	// Only the second cooked format names the interface.
	if err := errors.Join(handle.SetLinkType(layers.LinkTypeLinuxSLL2), handle.SetBPFFilter(filterExpression(ports))); err != nil {
		handle.Close()
		return nil, err
	}
	return &libpcap{handle: handle}, nil
}

// filterExpression passes the ports, and what "port" does not: first IPv6 fragments on them, and ICMP errors that quote them.
func filterExpression(ports []uint16) string {
	var terms []string
	for _, port := range ports {
		terms = append(terms, fmt.Sprintf("port %[1]d or (ip6[6] = 44 and ip6[42:2] & 0xfff8 = 0 and (ip6[48:2] = %[1]d or ip6[50:2] = %[1]d))", port),
			fmt.Sprintf("((icmp[0] = 3 or icmp[0] = 11) and (icmp[28:2] = %[1]d or icmp[30:2] = %[1]d))", port),
			fmt.Sprintf("(ip6[6] = 58 and ip6[40] <= 3 and (ip6[88:2] = %[1]d or ip6[90:2] = %[1]d))", port))
	}
	return strings.Join(terms, " or ")
}

func (l *libpcap) read(f *frame) error {
	began := time.Now()
	data, info, err := l.handle.ZeroCopyReadPacketData()
	if errors.Is(err, pcap.NextErrorTimeoutExpired) {
		return idle(f, began, 0)
	}
	if err != nil {
		return err
	}
	f.data, f.time, f.link = data, info.Timestamp, layers.LinkTypeLinuxSLL2
	if f.time.Sub(l.polled).Abs() < batchTimeout {
		return nil
	}
	l.polled = f.time
	return l.countDrops()
}

func (l *libpcap) countDrops() error {
	stats, err := l.handle.Stats()
	if err != nil {
		return fmt.Errorf("read drop count: %w", err)
	}
	l.drops += uint64(uint32(stats.PacketsDropped) - l.counted)
	l.counted = uint32(stats.PacketsDropped)
	return nil
}

func (*libpcap) behind() bool { return false }

func (l *libpcap) dropped() uint64 { return l.drops }

func (l *libpcap) close() error {
	l.handle.Close()
	return nil
}
