package index

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAnIndexKeepsEachQueueInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var x Index[int]
	x.Fit()
	entries, want := make([]Entry[int], 4000), map[uint64][]int{}
	for round := range 100_000 {
		i := random.IntN(len(entries))
		if e := &entries[i]; e.Filed() {
			want[e.Hash] = slices.DeleteFunc(want[e.Hash], func(n int) bool { return n == i })
			x.Remove(e)
		} else {
			// Many begin their search at one slot, and near the end of the table.
			hash := random.Uint64N(60)<<32 - random.Uint64N(50)
			want[hash] = append(want[hash], i)
			x.Insert(e, &i, hash)
		}
		if round%5000 != 0 {
			continue
		}
		x.Fit()
		for hash, queue := range want {
			var got []int
			for value := range x.Scan(hash, OldestFirst) {
				got = append(got, *value)
			}
			if !slices.Equal(got, queue) {
				t.Fatalf("round %d, hash %x: %v, want %v", round, hash, got, queue)
			}
		}
	}
}
