package store

import "github.com/dnsprobe/dnsprobe/internal/model/tally"

// Repack returns a summary as it is after a time in a packed bucket.
func Repack(s *tally.Summary) *tally.Summary { return tallies{open: s}.pack().read() }
