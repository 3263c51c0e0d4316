package report

import (
	"encoding/json"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
)

// Time is written in UTC to the microsecond, or as null if it is zero.
type Time = snapshot.Time

// Text is written as null if it is empty.
type Text string

// MarshalJSON is part of [json.Marshaler].
func (t Text) MarshalJSON() ([]byte, error) {
	if t == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(t))
}

// orEmpty makes a list that has no items print as [] and not as null.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
