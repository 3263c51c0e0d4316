// Package recording analyses capture files: one, a stream, or one from each of
// several nodes.
package recording

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// Config says what to read, and who is told. The functions are optional.
type Config struct {
	// Paths name the files. "-" is Stdin.
	Paths     []string
	Stdin     io.Reader
	Ports     []uint16
	Directory *workload.Directory
	// AsLive analyses as an agent would, which cannot wait for answers that were lost after it saw them.
	AsLive bool

	// Lookup receives each lookup, which is valid only during the call.
	Lookup    func(*analyze.Lookup, *workload.Client)
	Forwarded func(analyze.Result)
	// Progress receives the bytes read so far, and the bytes in all if that is known.
	Progress func(done, total int64)
	// Idle is called before a stream is waited for, and again while it is silent.
	Idle func()
}

// A File is what was learned from one file besides its lookups.
type File struct {
	Name       string
	Start, End time.Time
	Capture    summary.Capture
	Silences   []summary.Silence
	// Err is set if the file could not be read to a proper end. It matches
	// [capture.ErrTruncated] if no more than its last packet is lost.
	Err error
}

// AddTo adds the file's period, counts and silences to a summary.
func (f *File) AddTo(s *summary.Summary) {
	s.Merge(&summary.Summary{Start: f.Start, End: f.End, Capture: f.Capture, Silences: f.Silences})
}

const (
	// maxQueries is higher than an agent's, for the machine is the user's own.
	maxQueries = 1 << 17
	// maxOpen files are read side by side, in the order of their timestamps.
	maxOpen = 16
)

// Read analyses the files. It returns an error only if one is no capture at all.
func Read(ctx context.Context, cfg Config) ([]*File, error) {
	inputs, err := findInputs(ctx, &cfg)
	defer func() {
		for _, in := range inputs {
			in.discard()
		}
	}()
	if err != nil {
		return nil, err
	}
	elsewhere := make([]func(netip.Addr) bool, len(inputs))
	if len(inputs) > 1 {
		if elsewhere, err = divide(inputs); err != nil {
			return nil, err
		}
	}

	var files []*File
	for batch := range slices.Chunk(inputs, maxOpen) {
		var nodes []*node
		for _, in := range batch {
			n, err := newNode(&cfg, in, elsewhere[len(files)])
			if err != nil {
				return nil, err
			}
			nodes, files = append(nodes, n), append(files, &n.File)
		}
		interleave(nodes)
	}
	return files, nil
}

// divide reads every file once, to learn which of them should count each client.
func divide(inputs []*input) ([]func(netip.Addr) bool, error) {
	var surveys []*analyze.Survey
	for _, in := range inputs {
		source, err := in.open(nil)
		if err != nil {
			return nil, err
		}
		survey := analyze.NewSurvey()
		// The second pass meets the same error, and reports it.
		for m, err := source.Next(); err == nil; m, err = source.Next() {
			survey.Add(m)
		}
		survey.Finish()
		in.close()
		surveys = append(surveys, survey)
	}
	return analyze.Divide(surveys), nil
}

func interleave(nodes []*node) {
	nodes = slices.DeleteFunc(nodes, func(n *node) bool { return !n.advance() })
	for len(nodes) > 0 {
		first := 0
		for i := 1; i < len(nodes); i++ {
			if nodes[i].next.Time.Before(nodes[first].next.Time) {
				first = i
			}
		}
		n := nodes[first]
		if n.analyzer.Add(n.next); !n.advance() {
			nodes = slices.Delete(nodes, first, first+1)
		}
	}
}

// A node is one file under analysis. It has an analyzer, and so a clock, of its own.
type node struct {
	File
	in       *input
	source   *capture.Source
	analyzer *analyze.Analyzer
	loss     *summary.LossTracker
	next     *capture.Message
	// first and last are the earliest and latest timestamps so far.
	first, last int64
}

func newNode(cfg *Config, in *input, elsewhere func(netip.Addr) bool) (*node, error) {
	n := &node{File: File{Name: in.name}, in: in, loss: summary.NewLossTracker(), first: math.MaxInt64}
	n.analyzer = analyze.New(analyze.Config{
		Recorded: !cfg.AsLive, Elsewhere: elsewhere, MaxQueries: maxQueries,
		Identify: cfg.Directory.Identify, Forwarded: cfg.Forwarded,
		Lookup: func(l *analyze.Lookup) {
			client := workload.ClientOf(l)
			n.loss.Add(l, client)
			if cfg.Lookup != nil {
				cfg.Lookup(l, client)
			}
		},
	})
	var err error
	n.source, err = in.open(func(silence time.Duration) {
		n.settle(silence)
		if cfg.Idle != nil {
			cfg.Idle()
		}
	})
	return n, err
}

// advance reads the next message or, if there is none, finishes the file and returns false.
func (n *node) advance() bool {
	var err error
	if n.next, err = n.source.Next(); err == nil {
		at := n.next.Time.UnixNano()
		n.first, n.last = min(n.first, at), max(n.last, at)
		return true
	}
	if n.first <= n.last {
		n.Start, n.End = time.Unix(0, n.first), time.Unix(0, n.last)
	}
	if errors.Is(err, context.Canceled) {
		n.Err = fmt.Errorf("%s: interrupted before its end", n.Name)
	} else if !errors.Is(err, io.EOF) {
		n.Err = fmt.Errorf("%s: %w", n.Name, err)
	}
	n.analyzer.Flush()
	n.in.close()
	if n.Capture = summary.NewCapture(n.source.Stats(), n.analyzer.Stats()); n.Capture.Dropped == 0 {
		n.Silences = n.loss.Silences(n.Name)
	}
	return false
}

// settle moves the clock on while a stream is silent, so that its last lookups show.
func (n *node) settle(silence time.Duration) {
	const (
		// tcpdump holds packets back for up to a second.
		holdBack = 1500 * time.Millisecond
		// answered is long enough to end a lookup that has its answer, and too short to end a walk.
		answered = 250 * time.Millisecond
	)
	if n.first > n.last {
		return
	}
	latest := time.Unix(0, n.last)
	// Only for a capture that is being made now does our time stand for its time.
	ahead := min(silence, answered)
	if time.Since(latest.Add(silence)).Abs() < time.Minute {
		ahead = max(ahead, silence-holdBack)
	}
	n.analyzer.Advance(latest.Add(ahead))
}
