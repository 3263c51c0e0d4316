package wire

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
)

// A parcel is a snapshot as gob has it. Compressed, that has a tenth of the bytes of JSON, and is read in a fifth of the time.
type parcel struct {
	Total, Recent, Latest, Outside *tally.Summary
	Ledger                         ledger.Ledger
	// Others is the JSON of its other fields, whose types keep some of theirs off the wire by tags that gob does not read.
	Others []byte
	// History is a hub's answer, in place of all those.
	History *snapshot.History
}

// window reaches from a name in a snapshot's total to the same in its recent tallies.
const window = 512 << 10

// unpacking has a place for each snapshot that is being unpacked. One from a node in trouble takes
// over ten megabytes meanwhile, and all the nodes that are asked together may be in trouble.
var unpacking = make(chan struct{}, 4)

// Write sends an event.
func Write(w io.Writer, event Event) error {
	var packed bytes.Buffer
	if event.Version = Version; event.Snapshot != nil || event.History != nil {
		if err := pack(&packed, &event); err != nil {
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

func pack(w io.Writer, event *Event) (err error) {
	p := parcel{History: event.History}
	if event.Snapshot != nil {
		s := *event.Snapshot
		p = parcel{Total: s.Total, Recent: s.Recent, Latest: s.Latest, Outside: s.Outside, Ledger: s.Ledger}
		s.Total, s.Recent, s.Latest, s.Outside, s.Ledger = nil, nil, nil, nil, nil
		if p.Others, err = json.Marshal(s); err != nil {
			return err
		}
	}
	// It is not kept, since an agent is seldom asked and its memory counts.
	compressor, err := zstd.NewWriter(w, zstd.WithWindowSize(window), zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true))
	if err != nil {
		return err
	}
	return errors.Join(gob.NewEncoder(compressor).Encode(p), compressor.Close())
}

// unpack reads what follows an event's line.
func (r *Reader) unpack(event *Event) error {
	if event.Packed < 0 || event.Packed > maxEventLen {
		return fmt.Errorf("a snapshot of %d bytes", event.Packed)
	}
	packed := make([]byte, event.Packed)
	if _, err := io.ReadFull(r.r, packed); err != nil {
		return err
	}
	unpacking <- struct{}{}
	defer func() { <-unpacking }()
	plain, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxEventLen))
	if err != nil {
		return err
	}
	defer plain.Close()
	var p parcel
	if gob.NewDecoder(io.LimitReader(plain, maxUnpackedLen)).Decode(&p) != nil {
		return errForeign
	}
	// gob has given each entry a sender of its own.
	intern := func(l ledger.Ledger) ledger.Ledger { return l.Rekey(func(*ledger.Entry) {}) }
	if event.History = p.History; p.History != nil {
		for _, node := range slices.Concat(p.History.Nodes, p.History.Pools) {
			node.Ledger = intern(node.Ledger)
		}
		return nil
	}
	s := &snapshot.Snapshot{}
	if json.Unmarshal(p.Others, s) != nil {
		return errForeign
	}
	s.Total, s.Recent, s.Latest, s.Outside, s.Ledger, event.Snapshot = p.Total, p.Recent, p.Latest, p.Outside, intern(p.Ledger), s
	return nil
}
