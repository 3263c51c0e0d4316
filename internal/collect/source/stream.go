package source

import (
	"context"
	"io"
	"time"
)

// A patientReader reads a pipe that may fall silent. It gives its caller a turn
// meanwhile, and takes the end of a context for the end of the stream.
type patientReader struct {
	ctx  context.Context
	r    io.Reader
	idle func(silence time.Duration)

	// buffer is not the caller's, because a read that was abandoned may still write to it.
	buffer []byte
	ended  bool
}

func newPatientReader(ctx context.Context, r io.Reader, idle func(time.Duration)) *patientReader {
	return &patientReader{ctx: ctx, r: r, idle: idle, buffer: make([]byte, 64<<10)}
}

func (p *patientReader) Read(b []byte) (int, error) {
	if p.ended {
		return 0, io.EOF
	}
	type result struct {
		n   int
		err error
	}
	done := make(chan result, 1)
	go func(buffer []byte) {
		n, err := p.r.Read(buffer)
		done <- result{n, err}
	}(p.buffer[:min(len(b), len(p.buffer))])

	ticker := time.NewTicker(125 * time.Millisecond)
	defer ticker.Stop()
	for start := time.Now(); ; {
		select {
		case r := <-done:
			return copy(b, p.buffer[:r.n]), r.err
		case <-p.ctx.Done():
			p.ended = true
			return 0, io.EOF
		case <-ticker.C:
			if p.idle != nil {
				p.idle(time.Since(start))
			}
		}
	}
}
