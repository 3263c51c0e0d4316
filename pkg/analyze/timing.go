package analyze

import "time"

// How long resolvers wait, as their documentation says and their recordings show.
const (
	// defaultTimeout and defaultAttempts are those of resolv.conf(5). Ruby, nginx
	// and Netty 4.1 wait as long whatever that file says.
	defaultTimeout  = 5 * time.Second
	defaultAttempts = 2
	// minTimeout is below the shortest wait after which a client leaves a name:
	// the half second of musl under timeout:1.
	minTimeout = 400 * time.Millisecond
	// minRetry is below the shortest wait after which a client asks again: c-ares
	// adapts its timeout down to 250 ms.
	minRetry = 200 * time.Millisecond
	// maxTries is the most that a client which changes its ID was seen to ask one server: Bun's four.
	maxTries = 4
	// forwardTimeout is how long CoreDNS's forward plugin waits for an upstream, before it tries again or another.
	forwardTimeout = 2 * time.Second
	// erlangTimeout is the first wait of inet_res, a third of its res_timeout of 2 s. Each later one doubles.
	erlangTimeout = 2 * time.Second / 3
	// erlangServFailDelay is the servfail_retry_timeout of inet_res.
	erlangServFailDelay = 1500 * time.Millisecond
)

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
	maxPause = defaultTimeout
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
	floodMemory = 2 * defaultTimeout
)

// onTime reports whether gap is what a timer set to wait would leave between two messages.
func onTime(gap, wait time.Duration) bool { return gap > wait-timerSlack && gap < wait+pairWindow }

// wholeSeconds reports whether gap could be any timeout that resolv.conf can state.
func wholeSeconds(gap time.Duration) bool {
	return onTime(gap, max(time.Second, gap.Round(time.Second)))
}
