//go:build !linux

package capture

import (
	"errors"
	"fmt"
	"runtime"
)

// Listen captures live on Linux. Here it returns an error that matches [errors.ErrUnsupported].
func Listen(Config) (*Source, error) {
	return nil, fmt.Errorf("live capture on %s: %w", runtime.GOOS, errors.ErrUnsupported)
}
