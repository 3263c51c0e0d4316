package agent

import (
	"os"
	"runtime/debug"
)

const (
	// memoryTarget makes the collector work harder well before the manifests' limit of 128Mi, which the relays share.
	memoryTarget = 56 << 20
	// gcPercent is a fifth of the default. Most of the heap is history, which has no pointers
	// and is cheap to collect around, and on a node a few megabytes matter more than a little CPU.
	gcPercent = 20
)

// TuneGC trades a little CPU for memory, unless the environment has settings of its own.
func TuneGC() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryTarget)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
