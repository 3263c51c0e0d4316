//go:build !pcap

package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"
)

const (
	// A timeout retires a block however empty it is, so the ring outlasts a
	// stall for no more than blockCount × batchTimeout. Hence many small blocks, for 40 seconds.
	// A longer packet is cut to fit, and counted. Only the start of a message is read anyway.
	blockSize  = 16 << 10
	blockCount = bufferSize / blockSize

	idleTimeout = 250 * time.Millisecond
	// Under load, waking costs more than reading a block. So the reader sleeps
	// while napBlocks fill at the present rate, but for no more than maxNap.
	napBlocks = blockCount / 8
	maxNap    = 2 * batchTimeout
)

// A ring reads a TPACKET_V3 socket; see the kernel's packet_mmap.rst.
//
// gopacket's afpacket does not give a packet's direction, without which neither
// the node's own queries nor the two copies on loopback can be recognised.
type ring struct {
	fd     int
	memory []byte
	drops  uint64

	block     int  // the block being read, or waited for
	owned     bool // whether the kernel has handed it over
	remaining uint32
	offset    uint32 // of the next packet in the block
}

func openLive(ports []uint16) (frameReader, error) {
	// With no protocol, the socket receives nothing until it is bound, and by then it has its filter.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	r := &ring{fd: fd}
	if err := r.setUp(ports); err != nil {
		return nil, errors.Join(err, r.close())
	}
	return r, nil
}

func (r *ring) setUp(ports []uint16) error {
	filter, err := assembleFilter(ports)
	if err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.SetsockoptSockFprog(r.fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &program); err != nil {
		return fmt.Errorf("attach filter: %w", err)
	}
	if err := unix.SetsockoptInt(r.fd, unix.SOL_PACKET, unix.PACKET_VERSION, unix.TPACKET_V3); err != nil {
		return fmt.Errorf("select TPACKET_V3: %w", err)
	}
	if err := unix.SetsockoptTpacketReq3(r.fd, unix.SOL_PACKET, unix.PACKET_RX_RING, &unix.TpacketReq3{
		Block_size: blockSize, Block_nr: blockCount,
		Frame_size: blockSize, Frame_nr: blockCount,
		Retire_blk_tov: uint32(batchTimeout.Milliseconds()),
	}); err != nil {
		return fmt.Errorf("allocate ring: %w", err)
	}
	if r.memory, err = unix.Mmap(r.fd, 0, bufferSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return fmt.Errorf("map ring: %w", err)
	}
	// Only ETH_P_ALL sees outgoing and BPF-redirected packets.
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	return unix.Bind(r.fd, &unix.SockaddrLinklayer{Protocol: all})
}

func (r *ring) header() *unix.TpacketHdrV1 { return r.headerOf(r.block) }

func (r *ring) headerOf(block int) *unix.TpacketHdrV1 {
	return (*unix.TpacketHdrV1)(unsafe.Pointer(&r.memory[block*blockSize+int(unsafe.Offsetof(unix.TpacketBlockDesc{}.Hdr))]))
}

func (r *ring) ready() bool  { return r.filled(r.block) }
func (r *ring) behind() bool { return r.filled((r.block + blockCount/4) % blockCount) }

func (r *ring) filled(block int) bool {
	return atomic.LoadUint32(&r.headerOf(block).Block_status)&unix.TP_STATUS_USER != 0
}

func (r *ring) read(f *frame) error {
	for r.remaining == 0 {
		if err := r.nextBlock(f); err != nil {
			return err
		}
	}
	slot := r.memory[r.block*blockSize+int(r.offset):]
	packet := (*unix.Tpacket3Hdr)(unsafe.Pointer(&slot[0]))
	from := (*unix.RawSockaddrLinklayer)(unsafe.Pointer(&slot[unix.SizeofTpacket3Hdr]))
	r.remaining, r.offset = r.remaining-1, r.offset+packet.Next_offset

	f.data, f.link = slot[packet.Mac:][:packet.Snaplen], layers.LinkTypeRaw
	f.time = time.Unix(int64(packet.Sec), int64(packet.Nsec))
	f.point = Point{Interface: uint32(from.Ifindex), Direction: direction(from.Pkttype)}
	return nil
}

// nextBlock returns the finished block to the kernel and waits for another.
func (r *ring) nextBlock(f *frame) error {
	if r.owned {
		filling := timeOf(r.header().Ts_last_pkt).Sub(timeOf(r.header().Ts_first_pkt))
		full := atomic.SwapUint32(&r.header().Block_status, unix.TP_STATUS_KERNEL)&unix.TP_STATUS_BLK_TMO == 0
		r.block, r.owned = (r.block+1)%blockCount, false
		if full && !r.ready() {
			time.Sleep(min(napBlocks*filling, maxNap))
		}
	}
	for !r.ready() {
		if err := r.countDrops(); err != nil {
			return err
		}
		began := time.Now()
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(r.fd), Events: unix.POLLIN}}, int(idleTimeout.Milliseconds()))
		if err != nil && !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("wait for packets: %w", err)
		}
		if n == 0 {
			return idle(f, began, idleTimeout)
		}
	}
	r.owned, r.remaining, r.offset = true, r.header().Num_pkts, r.header().Offset_to_first_pkt

	// The kernel marks the first block that it closes after a drop, so a loss is known before any later packet
	// is read. Asking for every block would keep the runtime's monitor thread awake, at a tenth of the agent's CPU.
	if r.header().Block_status&unix.TP_STATUS_LOSING != 0 {
		return r.countDrops()
	}
	return nil
}

// timeOf takes a block's timestamp, whose second field holds nanoseconds in spite of its name.
func timeOf(ts unix.TpacketBDTS) time.Time { return time.Unix(int64(ts.Sec), int64(ts.Usec)) }

// countDrops takes the kernel's count, which zeroes it.
func (r *ring) countDrops() error {
	stats, err := unix.GetsockoptTpacketStatsV3(r.fd, unix.SOL_PACKET, unix.PACKET_STATISTICS)
	if err != nil {
		return fmt.Errorf("read drop count: %w", err)
	}
	r.drops += uint64(stats.Drops)
	return nil
}

func (r *ring) dropped() uint64 { return r.drops }

func (r *ring) close() error {
	var err error
	if r.memory != nil {
		err = unix.Munmap(r.memory)
	}
	return errors.Join(err, unix.Close(r.fd))
}
