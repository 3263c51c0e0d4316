package capture

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// bufferSize is the memory that the kernel sets aside for packets not yet read.
	bufferSize = 8 << 20
	// batchTimeout is how long it gathers packets before it wakes us.
	batchTimeout = 80 * time.Millisecond
)

// Listen returns a source of the messages on all of this network namespace's
// interfaces, present and future. It sends nothing and changes nothing.
//
// The process needs CAP_NET_RAW in its permitted set. The capability is made
// effective only while the socket is opened. Without it, the error matches
// [os.ErrPermission].
func Listen(cfg Config) (*Source, error) {
	ports, err := cfg.ports()
	if err != nil {
		return nil, err
	}
	topology, err := newTopology()
	if err != nil {
		return nil, fmt.Errorf("list network interfaces: %w", err)
	}
	frames, err := openWithNetRaw(ports)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open packet socket: %w", err), topology.close())
	}
	return &Source{frames: live{frames, topology}, place: topology.place, decoder: newDecoder(ports, cfg)}, nil
}

// live ties the topology's lifetime to the socket's.
type live struct {
	frameReader
	topology *topology
}

func (l live) close() error { return errors.Join(l.frameReader.close(), l.topology.close()) }

func openWithNetRaw(ports []uint16) (frameReader, error) {
	// Capabilities belong to a thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var before [2]unix.CapUserData
	if err := unix.Capget(&header, &before[0]); err != nil {
		return nil, err
	}
	raised := before
	raised[0].Effective |= 1 << unix.CAP_NET_RAW
	if err := unix.Capset(&header, &raised[0]); err != nil {
		return nil, err
	}
	frames, err := openLive(ports)
	return frames, errors.Join(err, unix.Capset(&header, &before[0]))
}

// idle ends a read that began at some time, waited so long and got nothing. It
// does not read the clock again, because the process may since have been paused.
func idle(f *frame, began time.Time, waited time.Duration) error {
	f.time = began.Add(waited - 2*batchTimeout) // the kernel may hold a batch for two timeouts
	return ErrIdle
}
