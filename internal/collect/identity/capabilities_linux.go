package identity

import (
	"errors"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// loading lists the capabilities that it takes. Newer kernels want PERFMON for a process's name.
var loading = []int{unix.CAP_BPF, unix.CAP_NET_ADMIN, unix.CAP_PERFMON}

type capabilities struct {
	header unix.CapUserHeader
	sets   [2]unix.CapUserData
}

func ownCapabilities() (c capabilities, err error) {
	c.header.Version = unix.LINUX_CAPABILITY_VERSION_3
	err = unix.Capget(&c.header, &c.sets[0])
	return c, err
}

func (c *capabilities) has(one int) bool { return c.sets[one/32].Effective&(1<<(one%32)) != 0 }

// withCapabilities runs load with those of them that are permitted, which is all that the image's file has.
func withCapabilities(load func() error) error {
	runtime.LockOSThread() // they belong to a thread
	defer runtime.UnlockOSThread()
	before, err := ownCapabilities()
	raised := before
	for _, c := range loading {
		raised.sets[c/32].Effective |= before.sets[c/32].Permitted & (1 << (c % 32))
	}
	// Without it the loader probes the kernel's features, is refused again, and takes them for missing.
	if err == nil && !raised.has(unix.CAP_BPF) && !raised.has(unix.CAP_SYS_ADMIN) {
		return unix.EPERM
	}
	if err = errors.Join(err, unix.Capset(&raised.header, &raised.sets[0])); err != nil {
		return err
	}
	return errors.Join(load(), unix.Capset(&before.header, &before.sets[0]))
}

// DropCapabilities gives them up for good, on every thread. A build with cgo cannot.
func DropCapabilities() error {
	own, err := ownCapabilities()
	if err != nil {
		return err
	}
	for _, c := range loading {
		set, bit := &own.sets[c/32], uint32(1)<<(c%32)
		set.Effective, set.Permitted, set.Inheritable = set.Effective&^bit, set.Permitted&^bit, set.Inheritable&^bit
	}
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&own.header)), uintptr(unsafe.Pointer(&own.sets[0])), 0); errno != 0 {
		return errno
	}
	return nil
}
