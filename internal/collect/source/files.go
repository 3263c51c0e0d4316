// Package source feeds a pipeline and returns what it has found: from the capture files of one
// or several nodes, from a stream, or from this machine's interfaces with no agent.
package source

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// Files says what to read, and who is told. The functions are optional.
type Files struct {
	// Paths name the files. "-" is Stdin.
	Paths     []string
	Stdin     io.Reader
	Ports     []uint16
	Directory *pods.Directory
	// AsLive analyses as an agent would, which cannot wait for answers that were lost after it saw them.
	AsLive bool

	// Match, if set, selects the clients, and Bounds the time. Their present is the capture's end.
	Match  func(*workload.Client) bool
	Bounds snapshot.Bounds
	// Detail asks for a [snapshot.Detail].
	Detail bool

	pipeline.Sinks
	// Progress receives the bytes read so far, and the bytes in all if that is known.
	Progress func(done, total int64)
	// Idle is called before a stream is waited for, and again while it is silent.
	Idle func()
}

// A Node is how the reading of one node's files went.
type Node struct {
	Name string
	// Capture counts all that they hold, in the window or not.
	Capture tally.Capture
	// Start and End are the times of their first and last message.
	Start, End time.Time
	// Errs says why files could not be read to a proper end. One matches
	// [capture.ErrTruncated] if no more than a last packet is lost, and [ErrDisordered] if nothing is.
	Errs []error
}

// ErrDisordered is for a file whose time goes back.
var ErrDisordered = errors.New("as when captures are appended, or the clock is set; if it holds several, " +
	"give each with its own -r, or what two nodes saw counts twice")

// maxOpen nodes are read side by side.
const maxOpen = 16

// ReadFiles analyses the files. It returns an error only if one is no capture at all.
func ReadFiles(ctx context.Context, cfg Files) (*snapshot.Set, []*Node, error) {
	inputs, err := findInputs(ctx, &cfg)
	defer func() {
		for _, in := range inputs {
			in.discard()
		}
	}()
	if err != nil {
		return nil, nil, err
	}
	chains, end, err := arrange(inputs, &cfg)
	if err != nil {
		return nil, nil, err
	}
	window, err := cfg.Bounds.Window(end)
	if err != nil {
		return nil, nil, err
	}
	elsewhere := make([]func(netip.Addr) bool, len(chains))
	if len(chains) > 1 {
		if elsewhere, err = divide(chains); err != nil {
			return nil, nil, err
		}
	}

	// Sinks want the lookups one at a time, in order. Without them, the cores share the nodes, or else the stages of the only one.
	staged := !cfg.HasSinks() && len(chains) == 1 && inputs[0].stream == nil && runtime.GOMAXPROCS(0) > 1
	set := snapshot.NewSet()
	var nodes []*Node
	for batch := range slices.Chunk(chains, maxOpen) {
		var readings []*nodeReader
		for _, c := range batch {
			r, err := newNodeReader(&cfg, c, window, elsewhere[len(nodes)], staged)
			if err != nil {
				return nil, nil, err
			}
			readings, nodes = append(readings, r), append(nodes, &r.Node)
		}
		switch {
		case staged:
			readings[0].readStaged()
		case !cfg.HasSinks():
			_ = eachAtOnce(batch, func(i int) error { readings[i].read(); return nil })
		default:
			interleave(slices.Clone(readings))
		}
		for _, r := range readings {
			r.addTo(set)
		}
	}
	return set, nodes, nil
}

// eachAtOnce does some work for each chain, on all cores. The largest go first, so that the cores end together.
func eachAtOnce(chains []*chain, work func(i int) error) error {
	order, errs := make([]int, len(chains)), make([]error, len(chains))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(chains[b].size(), chains[a].size()) })
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxOpen))
	for _, i := range order {
		group.Go(func() error { errs[i] = work(i); return nil })
	}
	_ = group.Wait() // the first error in order is the same each time
	return cmp.Or(errs...)
}

// divide reads every node's files once, to learn which of them should count each client.
func divide(chains []*chain) ([]func(netip.Addr) bool, error) {
	surveys := make([]*analyze.Survey, len(chains))
	if err := eachAtOnce(chains, func(i int) error {
		messages, err := chains[i].open(nil)
		if err != nil {
			return err
		}
		surveys[i] = analyze.NewSurvey()
		// The last pass meets the same errors, and reports them.
		for m := messages.next(); m != nil; m = messages.next() {
			surveys[i].Add(m)
		}
		surveys[i].Finish()
		return nil
	}); err != nil {
		return nil, err
	}
	return analyze.Divide(surveys), nil
}

// interleave reads in the order of their timestamps.
func interleave(readings []*nodeReader) {
	readings = slices.DeleteFunc(readings, func(r *nodeReader) bool { return !r.step() })
	for len(readings) > 0 {
		first := 0
		for i := 1; i < len(readings); i++ {
			if readings[i].next.Time.Before(readings[first].next.Time) {
				first = i
			}
		}
		r := readings[first]
		if r.pipeline.Add(r.next); !r.step() {
			readings = slices.Delete(readings, first, first+1)
		}
	}
}
