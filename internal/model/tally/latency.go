package tally

import (
	"math"
	"math/bits"
	"slices"
	"time"
)

const (
	// subBuckets for each power of two put a quantile within 7% of the truth.
	subBuckets = 8
	// numBuckets reach from a microsecond to over four minutes.
	numBuckets = 26 * subBuckets
)

// Latencies is a histogram of durations. It holds only the range of buckets that is in use.
type Latencies struct {
	First  uint8    `json:",omitempty"`
	Counts []uint64 `json:",omitempty"`
}

// Observe counts a duration.
func (h *Latencies) Observe(d time.Duration) {
	micros := uint64(max(0, d.Microseconds()))
	shift := max(0, bits.Len64(micros)-bits.Len64(2*subBuckets-1))
	*h.bucket(min(shift*subBuckets+int(micros>>shift), numBuckets-1))++
}

func (h *Latencies) bucket(i int) *uint64 {
	switch first := int(h.First); {
	case len(h.Counts) == 0:
		h.First, h.Counts = uint8(i), make([]uint64, 1)
	case i < first:
		h.First, h.Counts = uint8(i), slices.Concat(make([]uint64, first-i), h.Counts)
	case i >= first+len(h.Counts):
		h.Counts = append(h.Counts, make([]uint64, i+1-first-len(h.Counts))...)
	}
	return &h.Counts[i-int(h.First)]
}

// Merge adds the counts of o.
func (h *Latencies) Merge(o *Latencies) {
	if len(o.Counts) == 0 {
		return
	}
	place := func(i int) int { return min(int(o.First)+i, numBuckets-1) }
	h.bucket(place(len(o.Counts) - 1)) // so that it grows at most once at each end
	for i, count := range o.Counts {
		*h.bucket(place(i)) += count
	}
}

// Count returns the number of durations.
func (h *Latencies) Count() (n uint64) {
	for _, count := range h.Counts {
		n += count
	}
	return n
}

// Quantile returns one of the durations, and false if there are none.
func (h *Latencies) Quantile(q float64) (time.Duration, bool) {
	rank, seen := uint64(math.Ceil(q*float64(h.Count()))), uint64(0)
	for i, count := range h.Counts {
		if seen += count; seen >= rank && count > 0 {
			return middleOf(int(h.First) + i), true
		}
	}
	return 0, false
}

func middleOf(bucket int) time.Duration {
	shift := max(0, bucket/subBuckets-1)
	low := time.Duration(bucket-shift*subBuckets) * time.Microsecond << shift
	return low + time.Microsecond<<shift/2
}
