//go:build !pcap

package capture

import (
	"fmt"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// assembleFilter returns a kernel filter that passes UDP and TCP on the given
// ports, first fragments included. On a SOCK_DGRAM socket, offsets start at the
// IP header.
func assembleFilter(ports []uint16) ([]unix.SockFilter, error) {
	// Jump targets, as instruction numbers.
	const next, ipv6, transport, checkPorts = 0, 8, 15, 17
	drop := checkPorts + 2*(1+len(ports))
	pass := drop + 1

	var program []bpf.Instruction
	add := func(instructions ...bpf.Instruction) { program = append(program, instructions...) }
	skip := func(target int) uint8 { return uint8(max(0, target-len(program)-1)) }
	jump := func(test bpf.JumpTest, value uint32, yes, no int) {
		add(bpf.JumpIf{Cond: test, Val: value, SkipTrue: skip(yes), SkipFalse: skip(no)})
	}

	add(bpf.LoadExtension{Num: bpf.ExtProto})
	jump(bpf.JumpEqual, unix.ETH_P_IPV6, ipv6, next)
	jump(bpf.JumpEqual, unix.ETH_P_IP, next, drop)

	// Each IP version leaves the protocol in A, and the offset of its header in X.
	add(bpf.LoadAbsolute{Off: 6, Size: 2})
	jump(bpf.JumpBitsSet, 0x1fff, drop, next) // a later fragment
	add(bpf.LoadMemShift{Off: 0}, bpf.LoadAbsolute{Off: 9, Size: 1})
	add(bpf.Jump{Skip: uint32(skip(transport))})

	// ipv6:
	add(bpf.LoadConstant{Dst: bpf.RegX, Val: 40}, bpf.LoadAbsolute{Off: 6, Size: 1})
	jump(bpf.JumpEqual, unix.IPPROTO_FRAGMENT, next, transport)
	add(bpf.LoadAbsolute{Off: 42, Size: 2})
	jump(bpf.JumpBitsSet, 0xfff8, drop, next) // a later fragment
	add(bpf.LoadConstant{Dst: bpf.RegX, Val: 48}, bpf.LoadAbsolute{Off: 40, Size: 1})

	// transport:
	jump(bpf.JumpEqual, unix.IPPROTO_UDP, checkPorts, next)
	jump(bpf.JumpEqual, unix.IPPROTO_TCP, checkPorts, drop)

	// checkPorts:
	for _, offset := range []uint32{0, 2} {
		add(bpf.LoadIndirect{Off: offset, Size: 2})
		for _, port := range ports {
			jump(bpf.JumpEqual, uint32(port), pass, next)
		}
	}
	add(bpf.RetConstant{Val: 0}, bpf.RetConstant{Val: blockSize})

	raw, err := bpf.Assemble(program)
	if err != nil {
		return nil, fmt.Errorf("assemble filter: %w", err)
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, in := range raw {
		filter[i] = unix.SockFilter{Code: in.Op, Jt: in.Jt, Jf: in.Jf, K: in.K}
	}
	return filter, nil
}
