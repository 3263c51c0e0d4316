package store

import "github.com/dnsprobe/dnsprobe/internal/summary"

// Repack returns a summary as it is after a time in a packed bucket.
func Repack(s *summary.Summary) *summary.Summary { return tallies{open: s}.pack().read() }
