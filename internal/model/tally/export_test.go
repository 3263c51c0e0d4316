package tally

import (
	"hash/maphash"
	"testing"
)

// Reseed gives names other keys for the rest of a test, as another process would.
func Reseed(t *testing.T) {
	before := nameSeed
	nameSeed = maphash.MakeSeed()
	t.Cleanup(func() { nameSeed = before })
}
