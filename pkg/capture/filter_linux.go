//go:build !pcap

package capture

import (
	"fmt"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// A label is a place in a filter that can be jumped to.
type label int

const (
	next label = iota
	ipv6
	header6
	transport
	checkPorts
	drop
	pass
	numLabels
)

// An assembler writes a filter twice: the first time only to learn where its labels are.
type assembler struct {
	program []bpf.Instruction
	places  [numLabels]int
}

func (a *assembler) add(instructions ...bpf.Instruction) {
	a.program = append(a.program, instructions...)
}

func (a *assembler) mark(l label)       { a.places[l] = len(a.program) }
func (a *assembler) skip(l label) uint8 { return uint8(max(0, a.places[l]-len(a.program)-1)) }
func (a *assembler) goTo(l label)       { a.add(bpf.Jump{Skip: uint32(a.skip(l))}) }

func (a *assembler) jump(test bpf.JumpTest, value uint32, yes, no label) {
	a.add(bpf.JumpIf{Cond: test, Val: value, SkipTrue: a.skip(yes), SkipFalse: a.skip(no)})
}

// advance adds to the offset in X. It overwrites A.
func (a *assembler) advance(by uint32) {
	a.add(bpf.TXA{}, bpf.ALUOpConstant{Op: bpf.ALUOpAdd, Val: by}, bpf.TAX{})
}

// write passes UDP and TCP on the given ports, first fragments included, and the ICMP errors
// that quote such a packet. On a SOCK_DGRAM socket, offsets start at the IP header.
func (a *assembler) write(ports []uint16) {
	const ip4Len, ip6Len, icmpLen, fragmentLen = 20, 40, 8, 8
	a.program = nil
	a.add(bpf.LoadExtension{Num: bpf.ExtProto})
	a.jump(bpf.JumpEqual, unix.ETH_P_IPV6, ipv6, next)
	a.jump(bpf.JumpEqual, unix.ETH_P_IP, next, drop)

	// Each IP version leaves the protocol in A, and the offset of its header in X.
	a.add(bpf.LoadAbsolute{Off: 6, Size: 2})
	a.jump(bpf.JumpBitsSet, 0x1fff, drop, next) // a later fragment
	a.add(bpf.LoadMemShift{Off: 0}, bpf.LoadAbsolute{Off: 9, Size: 1})
	a.jump(bpf.JumpEqual, unix.IPPROTO_ICMP, next, transport)
	a.add(bpf.LoadIndirect{Off: 0, Size: 1}, bpf.ALUOpConstant{Op: bpf.ALUOpOr, Val: 8})
	a.jump(bpf.JumpEqual, 11, next, drop) // 3 is unreachable, and 11 time exceeded
	a.add(bpf.LoadIndirect{Off: icmpLen + 9, Size: 1}, bpf.StoreScratch{Src: bpf.RegA})
	a.advance(icmpLen + ip4Len) // resolvers set no IP options
	a.add(bpf.LoadScratch{Dst: bpf.RegA})
	a.goTo(transport)

	a.mark(ipv6)
	a.add(bpf.LoadConstant{Dst: bpf.RegX, Val: ip6Len}, bpf.LoadAbsolute{Off: 6, Size: 1})
	a.jump(bpf.JumpEqual, unix.IPPROTO_ICMPV6, next, header6)
	a.add(bpf.LoadAbsolute{Off: ip6Len, Size: 1})
	a.jump(bpf.JumpGreaterThan, 3, drop, next) // 1 to 3 are unreachable, too big and time exceeded
	a.add(bpf.LoadConstant{Dst: bpf.RegX, Val: 2*ip6Len + icmpLen}, bpf.LoadAbsolute{Off: ip6Len + icmpLen + 6, Size: 1})

	a.mark(header6)
	a.jump(bpf.JumpEqual, unix.IPPROTO_FRAGMENT, next, transport)
	a.add(bpf.LoadIndirect{Off: 2, Size: 2})
	a.jump(bpf.JumpBitsSet, 0xfff8, drop, next) // a later fragment
	a.add(bpf.LoadIndirect{Off: 0, Size: 1}, bpf.StoreScratch{Src: bpf.RegA})
	a.advance(fragmentLen)
	a.add(bpf.LoadScratch{Dst: bpf.RegA})

	a.mark(transport)
	a.jump(bpf.JumpEqual, unix.IPPROTO_UDP, checkPorts, next)
	a.jump(bpf.JumpEqual, unix.IPPROTO_TCP, checkPorts, drop)

	a.mark(checkPorts)
	for _, offset := range []uint32{0, 2} {
		a.add(bpf.LoadIndirect{Off: offset, Size: 2})
		for _, port := range ports {
			a.jump(bpf.JumpEqual, uint32(port), pass, next)
		}
	}
	a.mark(drop)
	a.add(bpf.RetConstant{Val: 0})
	a.mark(pass)
	a.add(bpf.RetConstant{Val: blockSize})
}

// assembleFilter returns the kernel filter for some ports.
func assembleFilter(ports []uint16) ([]unix.SockFilter, error) {
	var a assembler
	a.write(ports)
	a.write(ports)
	raw, err := bpf.Assemble(a.program)
	if err != nil {
		return nil, fmt.Errorf("assemble filter: %w", err)
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, in := range raw {
		filter[i] = unix.SockFilter{Code: in.Op, Jt: in.Jt, Jf: in.Jf, K: in.K}
	}
	return filter, nil
}
