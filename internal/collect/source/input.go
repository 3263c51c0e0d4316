package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// An input is a file or a stream that holds a capture.
type input struct {
	name string
	// index is its place on the command line.
	index int
	// path is that of a regular file. Anything else can be read only once, from stream.
	path    string
	stream  io.Reader
	length  int64
	spooled bool // path is a temporary copy of the stream

	file *os.File
	*meter
}

// A meter counts the bytes read from all inputs.
type meter struct {
	ctx context.Context
	cfg *Files
	mu  sync.Mutex
	// size is that of all files, and total counts it for each pass.
	done, size, total int64
}

func findInputs(ctx context.Context, cfg *Files) ([]*input, error) {
	if i := slices.Index(cfg.Paths, "-"); i >= 0 && slices.Contains(cfg.Paths[i+1:], "-") {
		return nil, errors.New("standard input can be read only once; give -r - once")
	}
	shared := &meter{ctx: ctx, cfg: cfg}
	var inputs []*input
	for i, path := range cfg.Paths {
		// Until tcpdump has flushed the file that it is writing, that is empty.
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() == 0 && len(inputs)+len(cfg.Paths)-i > 1 {
			continue
		}
		in := &input{name: path, index: i, meter: shared}
		inputs = append(inputs, in)
		if err := in.find(); err != nil {
			return inputs, fmt.Errorf("cannot read the capture: %w; check the path given to -r and its permissions", err)
		}
	}
	if shared.total = shared.size; cfg.rereads() {
		shared.total += shared.size
	}
	return inputs, nil
}

// rereads reports whether the files have to be read before they can be analysed.
func (cfg *Files) rereads() bool { return len(cfg.Paths) > 1 || cfg.Bounds.NeedPresent() }

func (in *input) find() error {
	if in.name == "-" {
		in.name, in.stream = "standard input", in.cfg.Stdin
	} else {
		info, err := os.Stat(in.name)
		if err != nil {
			return err
		}
		if info.IsDir() {
			return fmt.Errorf("%s is a directory", in.name)
		}
		if in.file, err = os.Open(in.name); err != nil {
			return err
		}
		if info.Mode().IsRegular() {
			in.close()
			in.path, in.length, in.size = in.name, info.Size(), in.size+info.Size()
			return nil
		}
		in.stream = in.file
	}
	if in.cfg.rereads() {
		return in.spool()
	}
	return nil
}

// spool copies a stream to a temporary file, so that it can be read again.
func (in *input) spool() error {
	file, err := os.CreateTemp("", "dnsprobe-*.pcap")
	if err != nil {
		return err
	}
	in.path, in.spooled = file.Name(), true
	size, err := io.Copy(file, newPatientReader(in.ctx, in.stream, nil))
	in.close()
	in.stream, in.length, in.size = nil, size, in.size+size
	return errors.Join(err, file.Close())
}

// open starts reading from the beginning. While a stream is silent, it calls idle.
func (in *input) open(idle func(silence time.Duration)) (_ io.Reader, err error) {
	if in.stream != nil {
		return meteredReader{newPatientReader(in.ctx, in.stream, idle), in}, nil
	}
	in.file, err = os.Open(in.path)
	return meteredReader{in.file, in}, err
}

// source opens the input, and decodes it.
func (in *input) source(idle func(silence time.Duration)) (*capture.Source, error) {
	r, err := in.open(idle)
	if err != nil {
		return nil, err
	}
	source, err := capture.Read(r, capture.Config{Ports: in.cfg.Ports, Signals: true, Records: true})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.name, err)
	}
	return source, nil
}

func (in *input) close() {
	if in.file != nil {
		_ = in.file.Close() // only read
		in.file = nil
	}
}

func (in *input) discard() {
	if in.close(); in.spooled {
		_ = os.Remove(in.path)
	}
}

type meteredReader struct {
	r  io.Reader
	in *input
}

func (m meteredReader) Read(p []byte) (int, error) {
	if m.in.stream == nil && m.in.ctx.Err() != nil {
		return 0, m.in.ctx.Err()
	}
	if m.in.stream != nil && m.in.cfg.Idle != nil {
		m.in.cfg.Idle()
	}
	n, err := m.r.Read(p)
	m.in.mu.Lock()
	defer m.in.mu.Unlock()
	if m.in.done += int64(n); m.in.cfg.Progress != nil {
		m.in.cfg.Progress(m.in.done, m.in.total)
	}
	return n, err
}
