package main

import (
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// A duration is a flag value that takes days too.
type duration time.Duration

func (d *duration) Set(text string) error {
	parsed, err := snapshot.ParseDuration(text)
	*d = duration(parsed)
	return err
}

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return phrase.Span(time.Duration(*d))
}

func (d *duration) Type() string { return "duration" }
