package tally

import (
	"math/bits"
	"time"
)

// Coarsen drops the digits that say nothing once many summaries are merged, and that no compression can shorten.
// It rounds the names' times down to the second, and their delays by 1.6% at most. Counts stay exact.
func (s *Summary) Coarsen() {
	for _, w := range s.Workloads {
		for _, n := range w.Names {
			n.First, n.Last, n.LastWasted = n.First.Truncate(time.Second), n.Last.Truncate(time.Second), n.LastWasted.Truncate(time.Second)
			n.Delay = rough(n.Delay)
		}
	}
}

// rough rounds a duration to its first six bits. It errs both ways alike, so a sum of many stays close.
func rough(d time.Duration) time.Duration {
	const kept = 6
	return d.Round(1 << max(0, bits.Len64(uint64(d.Abs()))-kept))
}
