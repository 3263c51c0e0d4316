package resolver

import "time"

// How long resolvers wait, as their documentation says and their recordings show.
const (
	// DefaultTimeout and defaultAttempts are those of resolv.conf(5). Ruby, nginx
	// and Netty 4.1 wait as long whatever that file says.
	DefaultTimeout  = 5 * time.Second
	DefaultAttempts = 2
	// MinTimeout is below the shortest wait after which a client leaves a name:
	// the half second of musl under timeout:1.
	MinTimeout = 400 * time.Millisecond
	// MinRetry is below the shortest wait after which a client asks again: c-ares
	// adapts its timeout down to 250 ms.
	MinRetry = 200 * time.Millisecond
	// MaxTries is the most that a client which changes its ID was seen to ask one server: Bun's four.
	MaxTries = 4
	// ForwardTimeout is how long CoreDNS's forward plugin waits for an upstream, before it tries again or another.
	ForwardTimeout = 2 * time.Second
	// ErlangTimeout is the first wait of inet_res, a third of its res_timeout of 2 s. Each later one doubles.
	ErlangTimeout = 2 * time.Second / 3
	// ErlangServFailDelay is the servfail_retry_timeout of inet_res.
	ErlangServFailDelay = 1500 * time.Millisecond
)
