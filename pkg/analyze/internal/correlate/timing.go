package correlate

import (
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

type instant = exchange.Instant

const never = exchange.Never

// How long clients take to act. An idle machine needs a millisecond for each, so
// these are what recordings on two busy cores needed, with room to spare.
const (
	// pairWindow is the longest gap between queries that a client sends together,
	// and the most by which its timer is late.
	pairWindow = 200 * time.Millisecond
	// timerSlack is the most by which a timer seems early, because it was set before the query left.
	timerSlack = 20 * time.Millisecond
	// stepGap is the longest gap between a response and the query that it prompts.
	stepGap = 600 * time.Millisecond
	// maxPause is how long a client that its CPU limit has stopped may take instead.
	// With 50m and 150 lookups at once, walks stood still for up to 2.4 s.
	maxPause = resolver.DefaultTimeout
	// maxRepeatedPause replaces maxPause for a client that was paused in the last
	// pauseMemory. Its queue grows with its load, so there is no natural bound.
	maxRepeatedPause = 20 * time.Second
	pauseMemory      = time.Minute
)

// The analyzer's own delays.
const (
	// settleTime lets the last copies of a finished lookup's messages go by.
	settleTime = 20 * time.Millisecond
	// waitingAfter is how long a step may go unanswered before it is reported as waiting.
	waitingAfter = time.Second
	// maxHold is how long a lookup waits for its client to be identified.
	maxHold = 30 * time.Second
	// floodMemory spans the lulls of a client that floods until it times out, and then starts again.
	floodMemory = 2 * resolver.DefaultTimeout
)

// onTime reports whether gap is what a timer set to wait would leave between two messages.
func onTime(gap, wait time.Duration) bool { return gap > wait-timerSlack && gap < wait+pairWindow }

// wholeSeconds reports whether gap could be any timeout that resolv.conf can state.
func wholeSeconds(gap time.Duration) bool {
	return onTime(gap, max(time.Second, gap.Round(time.Second)))
}
