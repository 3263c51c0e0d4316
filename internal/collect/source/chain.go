package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// A chain is one node's files, in the order in which they were written.
type chain struct {
	pieces []*piece
	// first and last are the times of its messages, and view is how near its clients are.
	first, last time.Time
	view        distances
	// reach counts the packets of the pieces that overlap its first, together.
	reach int64
}

func (c *chain) name() string {
	if len(c.pieces) == 1 {
		return c.pieces[0].name
	}
	return fmt.Sprintf("%s and %s", c.pieces[0].name, phrase.Count(len(c.pieces)-1, "later file"))
}

func (c *chain) size() (bytes int64) {
	for _, p := range c.pieces {
		bytes += p.length
	}
	return bytes
}

// messages reads a chain as if it were one file.
type messages struct {
	*capture.Source
	// pieces are those that are left, beginning with the one that is open.
	pieces []*piece
	errs   []error
}

// open starts reading from the beginning. While a stream is silent, it calls idle.
func (c *chain) open(idle func(silence time.Duration)) (*messages, error) {
	source, err := c.pieces[0].source(idle)
	return &messages{Source: source, pieces: c.pieces}, err
}

// next returns the next message, or nil after the last.
func (m *messages) next() *capture.Message {
	message, err := m.Next()
	for err != nil {
		ended := m.pieces[0]
		ended.close()
		switch {
		case errors.Is(err, context.Canceled):
			m.errs = append(m.errs, fmt.Errorf("%s: interrupted before its end", ended.name))
			return nil
		case !errors.Is(err, io.EOF):
			m.errs = append(m.errs, fmt.Errorf("%s: %w", ended.name, err))
		}
		if m.pieces = m.pieces[1:]; len(m.pieces) == 0 {
			return nil
		}
		var r io.Reader
		if r, err = m.pieces[0].open(nil); err == nil {
			if err = m.Continue(r, m.pieces[0].skip); err == nil {
				message, err = m.Next()
			}
		}
	}
	return message
}
