package history

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/dnsprobe/dnsprobe/internal/hub/archive"
)

// A part is a zstd frame, whose checksum shows damage that SQLite would not notice. A cell in it is gob, and the rest JSON.
// Both go by the names of fields: one that is added needs nothing more, and one that is renamed needs a migration.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		return must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20)))
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder { return must(zstd.NewReader(nil, zstd.WithDecoderMaxMemory(1<<30))) })
)

// must is for errors that depend on a type or an option, and not on any input.
func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Errorf("pack a part: %w", err))
	}
	return value
}

func compress(plain []byte) []byte { return bytes.Clone(compressor().EncodeAll(plain, nil)) }

func packCell(c *Cell) []byte {
	var plain bytes.Buffer
	must(c, gob.NewEncoder(&plain).Encode(c))
	return compress(plain.Bytes())
}

func packJSON(value any) []byte { return compress(must(json.Marshal(value))) }

// unpack reads a part, and has decode make sense of it.
func unpack(a *archive.Archive, p *archive.Part, decode func(plain []byte) error) error {
	data, err := a.Read(p.ID)
	if err != nil {
		return err
	}
	if data, err = decompressor().DecodeAll(data, nil); err == nil {
		err = decode(data)
	}
	if err != nil {
		a.NoteDamage(fmt.Errorf("part %d: %w", p.ID, err))
	}
	return err
}

func unpackCell(a *archive.Archive, p *archive.Part) (c *Cell, err error) {
	err = unpack(a, p, func(plain []byte) error {
		if err := gob.NewDecoder(bytes.NewReader(plain)).Decode(&c); err != nil || c.valid() {
			return err
		}
		return errors.New("it is no cell")
	})
	return c, err
}
