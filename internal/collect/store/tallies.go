package store

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
)

// tallies are a bucket's. Once its lookups have ended they are seldom read, and are packed into a seventh of their size.
type tallies struct {
	// open is nil if they are packed.
	open   *tally.Summary
	packed []byte
	// packedCapture is that of the packed summary, which each scrape needs.
	packedCapture tally.Capture
}

// settleAge is when nearly all of a bucket's lookups have ended. A later one has it unpacked until the next tidying.
const settleAge = 20 * time.Second

func (t tallies) capture() tally.Capture {
	if t.open != nil {
		return t.open.Capture
	}
	return t.packedCapture
}

func mergeTallies(names int, parts ...tallies) tallies {
	limits := tally.AgentLimits
	limits.Names, limits.Workloads = names, limits.Workloads/2
	merged := tally.New(limits)
	for _, part := range parts {
		merged.Absorb(part.read())
	}
	if len(parts) > 1 { // they have aged
		merged.Shrink()
	}
	return tallies{open: merged}
}

func (t tallies) pack() tallies { return tallies{packed: pack(t.open), packedCapture: t.open.Capture} }

func pack(value any) []byte {
	var plain bytes.Buffer
	must(gob.NewEncoder(&plain).Encode(value))
	return bytes.Clone(s2.Encode(nil, plain.Bytes()))
}

func unpackInto(pointer any, packed []byte) {
	plain, err := s2.Decode(nil, packed)
	must(err)
	must(gob.NewDecoder(bytes.NewReader(plain)).Decode(pointer))
}

// read returns a summary that can be merged or cloned, but has no indexes and must not be changed.
func (t tallies) read() *tally.Summary {
	if t.open != nil {
		return t.open
	}
	var s tally.Summary
	unpackInto(&s, t.packed)
	return &s
}

// must is for errors that depend on a type, and not on any input.
func must(err error) {
	if err != nil {
		panic(fmt.Errorf("pack tallies: %w", err))
	}
}
