package wire

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
)

// A parcel is a snapshot as gob has it. Compressed, that has a tenth of the bytes of JSON, and is read in a fifth of the time.
type parcel struct {
	Total, Recent, Outside *tally.Summary
	Ledger                 ledger.Ledger
	// Others is the JSON of its other fields, whose types keep some of theirs off the wire by tags that gob does not read.
	Others []byte
}

// window reaches from a name in a snapshot's total to the same in its recent tallies.
const window = 512 << 10

// unpacking has a place for each snapshot that is being unpacked. One from a node in trouble takes
// over ten megabytes meanwhile, and all the nodes that are asked together may be in trouble.
var unpacking = make(chan struct{}, 4)

// Write sends an event.
func Write(w io.Writer, event Event) error {
	var packed bytes.Buffer
	if event.Version = Version; event.Snapshot != nil {
		if err := pack(&packed, *event.Snapshot); err != nil {
			return err
		}
		event.Packed = packed.Len()
	}
	if err := json.NewEncoder(w).Encode(event); err != nil {
		return err
	}
	_, err := packed.WriteTo(w)
	return err
}

func pack(w io.Writer, s snapshot.Snapshot) (err error) {
	p := parcel{Total: s.Total, Recent: s.Recent, Outside: s.Outside, Ledger: s.Ledger}
	s.Total, s.Recent, s.Outside, s.Ledger = nil, nil, nil, nil
	if p.Others, err = json.Marshal(s); err != nil {
		return err
	}
	// It is not kept, since an agent is seldom asked and its memory counts.
	compressor, err := zstd.NewWriter(w, zstd.WithWindowSize(window), zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true))
	if err != nil {
		return err
	}
	return errors.Join(gob.NewEncoder(compressor).Encode(p), compressor.Close())
}

// unpack reads the snapshot that follows an event's line.
func (r *Reader) unpack(size int) (*snapshot.Snapshot, error) {
	if size < 0 || size > maxEventLen {
		return nil, fmt.Errorf("a snapshot of %d bytes", size)
	}
	packed := make([]byte, size)
	if _, err := io.ReadFull(r.r, packed); err != nil {
		return nil, err
	}
	unpacking <- struct{}{}
	defer func() { <-unpacking }()
	plain, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxEventLen))
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	var p parcel
	var s snapshot.Snapshot
	if gob.NewDecoder(io.LimitReader(plain, maxEventLen)).Decode(&p) != nil || json.Unmarshal(p.Others, &s) != nil {
		return nil, errForeign
	}
	s.Total, s.Recent, s.Outside = p.Total, p.Recent, p.Outside
	s.Ledger = p.Ledger.Rekey(func(*ledger.Entry) {}) // gob has given each entry a sender of its own
	return &s, nil
}
