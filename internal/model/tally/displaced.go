package tally

import (
	"github.com/cespare/xxhash/v2"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// Displaced remembers the workloads that were counted as (other). It is a Bloom
// filter, so it has a fixed size, and can err only by having too many.
type Displaced []byte

const displacedBits = 1 << 13

func bitsOf(ref workload.Ref) [2]uint64 {
	sum := xxhash.Sum64String(ref.String())
	return [2]uint64{sum % displacedBits, sum >> 32 % displacedBits}
}

func (d *Displaced) grow() {
	if len(*d) != displacedBits/8 {
		*d = make([]byte, displacedBits/8)
	}
}

func (d *Displaced) add(ref workload.Ref) {
	d.grow()
	for _, bit := range bitsOf(ref) {
		(*d)[bit/8] |= 1 << (bit % 8)
	}
}

func (d *Displaced) merge(o Displaced) {
	if len(o) == displacedBits/8 {
		d.grow()
		for i, b := range o {
			(*d)[i] |= b
		}
	}
}

// Has reports whether a workload may have been displaced.
func (d Displaced) Has(ref workload.Ref) bool {
	if len(d) != displacedBits/8 {
		return false
	}
	bits := bitsOf(ref)
	return d[bits[0]/8]>>(bits[0]%8)&1 != 0 && d[bits[1]/8]>>(bits[1]%8)&1 != 0
}

// narrow returns a filter of only those of some workloads that this one has.
func (d Displaced) narrow(refs []workload.Ref) (narrowed Displaced) {
	for _, ref := range refs {
		if d.Has(ref) {
			narrowed.add(ref)
		}
	}
	return narrowed
}
