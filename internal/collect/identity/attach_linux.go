package identity

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
)

// object is for little-endian machines.
//
//go:embed bpf/sockets.o
var object []byte

// podsFolders are where kubelet makes the pods' cgroup: with the cgroupfs driver, with systemd's, and in kind.
var podsFolders = []string{"kubepods", "kubepods.slice", "kubelet/kubepods", "kubelet.slice/kubelet-kubepods.slice"}

// findPods never settles for the folder itself, which may be the root of the whole machine.
func findPods(cgroups string) (string, error) {
	for _, tree := range []string{cgroups, filepath.Join(cgroups, "unified")} {
		for _, name := range podsFolders {
			var stat unix.Statfs_t
			if folder := filepath.Join(tree, name); unix.Statfs(folder, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC {
				return folder, nil
			}
		}
	}
	return "", fmt.Errorf("%s has no kubepods of cgroup v2; check identity.cgroupRoot", cgroups)
}

// Attach loads the program, which stays attached for as long as this process lives and no longer.
func Attach(wire pipeline.Source, cfg Config) (*Source, error) {
	folder, err := findPods(cfg.Cgroups)
	if err != nil {
		return nil, err
	}
	r := &kernelRing{}
	switch err := withCapabilities(func() error { return r.attach(folder, cfg) }); {
	case errors.Is(err, unix.EPERM): // the verifier says EACCES
		return nil, errors.Join(errors.New("the kernel refuses the BPF program; it takes the capabilities BPF and NET_ADMIN"), r.close())
	case err != nil:
		return nil, errors.Join(fmt.Errorf("the BPF program, which takes Linux 6.1, cannot load: %w", err), r.close())
	}
	cfg.Log.Info("labelling queries", "cgroup", folder)
	return newSource(wire, r, newCgroups(func(visit func(uint64, string)) {
		// Folders come and go meanwhile.
		_ = fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				if info, err := entry.Info(); err == nil {
					visit(info.Sys().(*syscall.Stat_t).Ino, path) // a cgroup's ID is its inode's number
				}
			}
			return nil
		})
	}), cfg)
}

type kernelRing struct {
	collection *ebpf.Collection
	losses     *ebpf.Variable
	reader     *ringbuf.Reader
	record     ringbuf.Record
	closers    []io.Closer
}

func hostNetns() (uint64, error) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(socket)
	return unix.GetsockoptUint64(socket, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
}

func (r *kernelRing) load(cfg Config) (*ebpf.CollectionSpec, error) {
	spec, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
	if err != nil {
		return nil, err
	}
	var ports [32]uint16
	copy(ports[:], cfg.Ports)
	netns, err := hostNetns()
	if err = errors.Join(err, spec.Variables["ports"].Set(ports), spec.Variables["host_netns"].Set(netns)); err != nil {
		return nil, err
	}
	if r.collection, err = ebpf.NewCollection(spec); err == nil {
		return spec, nil
	}
	if err = spec.Variables["with_names"].Set(uint8(0)); err == nil {
		r.collection, err = ebpf.NewCollection(spec)
	}
	if err == nil {
		cfg.Log.Warn("processes will have no names; this kernel wants the capability PERFMON for that")
	}
	return spec, err
}

func (r *kernelRing) attach(folder string, cfg Config) error {
	spec, err := r.load(cfg)
	if err != nil {
		return err
	}
	if r.reader, err = ringbuf.NewReader(r.collection.Maps["events"]); err != nil {
		return err
	}
	r.reader.SetDeadline(time.Unix(1, 0)) // it must never wait
	r.losses, r.closers = r.collection.Variables["lost"], append(r.closers, r.reader)
	cgroup, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer cgroup.Close()
	for name, program := range r.collection.Programs {
		// link.AttachCgroup may fall back on a way that outlasts the process.
		attached, err := link.AttachRawLink(link.RawLinkOptions{Target: int(cgroup.Fd()), Program: program, Attach: spec.Programs[name].AttachType})
		if err != nil {
			return fmt.Errorf("attach %s: %w", name, err)
		}
		r.closers = append(r.closers, attached)
	}
	return nil
}

func (r *kernelRing) next(e *event) bool {
	// The first takes no system call.
	if r.reader.AvailableBytes() == 0 || r.reader.ReadInto(&r.record) != nil {
		return false
	}
	e.read(r.record.RawSample)
	return true
}

func (r *kernelRing) lost() (n uint64) {
	_ = r.losses.Get(&n) // it is mapped, and of that size
	return n
}

func (r *kernelRing) boot() time.Time {
	return origin(time.Now, func() time.Duration {
		var since unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &since) // every kernel has that clock
		return time.Duration(since.Nano())
	})
}

func (r *kernelRing) close() (err error) {
	for _, c := range r.closers {
		err = errors.Join(err, c.Close())
	}
	if r.collection != nil {
		r.collection.Close()
	}
	return err
}
