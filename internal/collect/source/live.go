package source

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// AnyInterface stands for all of them.
const AnyInterface = "any"

// drainTime is more than the kernel holds packets back.
const drainTime = 400 * time.Millisecond

// Live says what to capture, and who is told.
type Live struct {
	Interface string
	Ports     []uint16
	// Duration, if it is not zero, ends the capture.
	Duration  time.Duration
	Directory *pods.Directory
	Match     func(*workload.Client) bool
	// Detail asks for a [snapshot.Detail].
	Detail bool
	pipeline.Sinks
	// Started is called once nothing more can be missed.
	Started func()
}

// Listen is [capture.Listen] with all that diagnosis needs, and a remedy in its errors.
func Listen(ports []uint16) (*capture.Source, error) {
	source, err := capture.Listen(capture.Config{Ports: ports, Signals: true, Records: true})
	switch {
	case errors.Is(err, os.ErrPermission):
		return nil, errors.New("capture needs CAP_NET_RAW: add NET_RAW to the container's securityContext.capabilities.add, or outside Kubernetes run with sudo")
	case errors.Is(err, errors.ErrUnsupported):
		return nil, errors.New("live capture needs Linux; here, record with tcpdump -w FILE and read that with -r FILE")
	}
	return source, err
}

// Capture runs until ctx or the duration ends.
func Capture(ctx context.Context, cfg Live) (*snapshot.Set, error) {
	if err := checkInterface(cfg.Interface); err != nil {
		return nil, err
	}
	source, err := Listen(cfg.Ports)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	start := time.Now()
	cfg.Started()
	if cfg.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, cfg.Duration)
		defer cancel()
	}
	draining, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(drainTime, stop) })

	tallies := store.NewRecorded("interface " + cfg.Interface)
	if cfg.Detail {
		tallies.KeepDetail()
	}
	p := pipeline.New(pipeline.Config{Directory: cfg.Directory, Store: tallies, Sinks: cfg.Sinks, Match: cfg.Match})
	selected := &oneInterface{Source: source, name: cfg.Interface}
	if err := p.Run(draining, selected, func(time.Time) {}); err != nil {
		return nil, err
	}
	p.Flush()
	end := time.Now()
	p.Count(source.Stats(), end)
	tallies.Cover(start, end)
	snap := tallies.Snapshot(store.Question{Detail: cfg.Detail}, end)
	snap.Live, snap.Unplaced = cfg.Interface == AnyInterface, selected.unplaced.Load()
	return snapshot.NewSet(snap), nil
}
