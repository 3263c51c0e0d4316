// Package push carries deltas from the agents to the hub, over HTTPS, each exactly once.
//
//	GET  /v1/runs/RUN/turn      answered when the hub wants the agent's next delta
//	POST /v1/runs/RUN/deltas/N  the Nth delta of an agent's run, packed
//	POST /v1/runs/RUN/end       answered when all of them are on the hub's disk
//
// Each answer is an [Ack]. The hub adds a delta only if its number is higher than any before, and stores that number
// in the transaction that stores the counts. An agent keeps each delta until then, and sends again what a hub has forgotten.
//
// Agents and the hub are upgraded at different times, so fields may be added to a delta, and none may change its meaning.
package push

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
)

const (
	// Name is that in the hub's certificate, and the audience of the agents' tokens.
	Name = "dnsprobe-hub"
	// AddressKey is that of the hub's address, in the ConfigMap in which it says how to reach it.
	AddressKey = "address"
	// CAKey is that of its certificate.
	CAKey = "ca.crt"

	// MaxWait is the longest that the hub takes to answer, if it is well.
	MaxWait = 30 * time.Second

	// MaxRows is the size at which an agent splits a delta, and the others are those at which the hub refuses one.
	MaxRows                = 4096
	maxPacked, maxUnpacked = 4 << 20, 8 << 20
	// maxZeros bounds the memory that decoding takes. gob ends each struct with a zero byte, and needs no other for an empty one.
	maxZeros = 1 << 18
)

// A Cursor names a delta. Run is a random word that an agent chooses when it starts.
type Cursor struct {
	Run    string
	Number uint64
}

// An Ack says how far the hub is with an agent's deltas.
type Ack struct {
	// Received is the number of the latest that it has, and Stored that of the latest on its disk.
	Received, Stored uint64
	// Width, unless it is zero, is that to which buckets are to be joined. It spares the hub of a large cluster half of its work.
	Width time.Duration `json:",omitempty"`
	// Arrived and Replied are the request's times on the hub's clock.
	Arrived, Replied time.Time
}

// Pack encodes a delta.
func Pack(d *snapshot.Delta) ([]byte, error) {
	var plain bytes.Buffer
	if err := gob.NewEncoder(&plain).Encode(d); err != nil {
		return nil, err
	}
	return bytes.Clone(s2.Encode(nil, plain.Bytes())), nil
}

var (
	errTooLarge  = errors.New("the delta is too large")
	errMalformed = errors.New("the delta is malformed")
)

var rooms = sync.Pool{New: func() any { return new([]byte) }}

// Unpack decodes a delta, which is then safe to use.
func Unpack(packed []byte) (*snapshot.Delta, error) {
	if n, err := s2.DecodedLen(packed); err == nil && n > maxUnpacked {
		return nil, errTooLarge
	}
	room := rooms.Get().(*[]byte)
	defer rooms.Put(room)
	plain, err := s2.Decode(*room, packed)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	*room = plain
	if bytes.Count(plain, []byte{0}) > maxZeros {
		return nil, errTooLarge
	}
	var d snapshot.Delta
	if gob.NewDecoder(bytes.NewReader(plain)).Decode(&d) != nil || !d.Valid() {
		return nil, errMalformed
	}
	return &d, nil
}
