//go:build !linux

package identity

import (
	"errors"

	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
)

// Attach needs Linux.
func Attach(pipeline.Source, Config) (*Source, error) { return nil, errors.ErrUnsupported }

// DropCapabilities has none to drop.
func DropCapabilities() error { return nil }
