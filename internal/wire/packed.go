package wire

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/summary"
)

// Packing names the form of a packed snapshot, which has a tenth of the bytes of JSON and is read in a fifth of the time.
// gob allows for new fields but not for longer arrays, so each of those needs a new form. Two ends that differ in it use JSON.
var Packing = fmt.Sprintf("gob+zstd %d %d %d", len(summary.Signs{}), len(summary.Results{}), len(summary.Workload{}.Outcomes))

// A parcel is a snapshot as gob has it.
type parcel struct {
	Total, Recent, Outside *summary.Summary
	// Others is the JSON of its other fields, whose types keep some of theirs off the wire by tags that gob does not read.
	Others []byte
}

// window reaches from a name in a snapshot's total to the same in its recent tallies.
const window = 512 << 10

var decompressor = sync.OnceValues(func() (*zstd.Decoder, error) { return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxEventLen)) })

// unpacking has a place for each snapshot that is being unpacked. One from a node in trouble takes
// over ten megabytes meanwhile, and all the nodes that are asked together may be in trouble.
var unpacking = make(chan struct{}, 4)

// Write sends an event. If packing is [Packing], its snapshot follows the line.
func Write(w io.Writer, event Event, packing string) error {
	var packed bytes.Buffer
	if event.Version = Version; packing == Packing && event.Snapshot != nil {
		if err := pack(&packed, *event.Snapshot); err != nil {
			return err
		}
		event.Snapshot, event.Packed = nil, packed.Len()
	}
	if err := json.NewEncoder(w).Encode(event); err != nil {
		return err
	}
	_, err := packed.WriteTo(w)
	return err
}

func pack(w io.Writer, s record.Snapshot) (err error) {
	p := parcel{Total: s.Total, Recent: s.Recent, Outside: s.Outside}
	s.Total, s.Recent, s.Outside = nil, nil, nil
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
func (r *Reader) unpack(size int) (*record.Snapshot, error) {
	if size < 0 || size > maxEventLen {
		return nil, fmt.Errorf("a snapshot of %d bytes", size)
	}
	packed := make([]byte, size)
	if _, err := io.ReadFull(r.r, packed); err != nil {
		return nil, err
	}
	decoder, err := decompressor()
	if err != nil {
		return nil, err
	}
	unpacking <- struct{}{}
	defer func() { <-unpacking }()
	var p parcel
	var s record.Snapshot
	plain, err := decoder.DecodeAll(packed, nil)
	if err != nil || gob.NewDecoder(bytes.NewReader(plain)).Decode(&p) != nil || json.Unmarshal(p.Others, &s) != nil {
		return nil, errForeign
	}
	s.Total, s.Recent, s.Outside = p.Total, p.Recent, p.Outside
	s.Compact()
	return &s, nil
}
