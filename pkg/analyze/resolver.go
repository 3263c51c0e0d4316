package analyze

import "strings"

// A move is what a resolver does after a step that brought no answer.
type move uint8

const (
	stop       move = iota
	goOn            // to the next candidate
	skipToBare      // drop the rest of the search list
)

// A resolver is how one stub resolver walks the search list. All of them try
// the bare name first if it has at least ndots dots and last otherwise, stop at
// an answer, and go on after NXDOMAIN at a suffix. This is where they differ.
type resolver struct {
	// What follows each result at a suffix, and an expansion that is too long to send.
	noData, servFail, refused, timeout, tooLong move
	// What follows when the bare name went first, and was denied or met an error.
	bareDenied, bareError move
	// atOnce sends every expansion of a single label together, and never the bare name.
	atOnce bool
}

// The resolvers as measured; docs/lookups.md gives the versions. Node, Java and curl
// call glibc. Bun and gRPC walk as c-ares does, Ruby as dnspython, and hickory as Go.
var (
	glibc = resolver{
		noData: goOn, servFail: goOn, refused: skipToBare, timeout: skipToBare, tooLong: skipToBare,
		bareDenied: goOn, bareError: goOn,
	}
	golang = resolver{
		noData: goOn, servFail: goOn, refused: goOn, timeout: goOn, tooLong: goOn,
		bareDenied: goOn, bareError: goOn,
	}
	muslAndDig = resolver{
		noData: stop, servFail: stop, refused: stop, timeout: stop, tooLong: goOn,
		bareDenied: stop, bareError: stop,
	}
	cares = resolver{
		noData: goOn, servFail: stop, refused: stop, timeout: stop, tooLong: stop,
		bareDenied: goOn, bareError: stop,
	}
	dnspython = resolver{
		noData: stop, servFail: stop, refused: stop, timeout: stop, tooLong: stop,
		bareDenied: goOn, bareError: stop,
	}
	netty = resolver{
		noData: goOn, servFail: goOn, refused: goOn, timeout: stop, tooLong: goOn,
		bareDenied: goOn, bareError: goOn,
	}
	busybox = resolver{atOnce: true}

	stepwise = []*resolver{&glibc, &golang, &muslAndDig, &cares, &dnspython, &netty}
)

// walk plays a lookup of name. It calls ask with each suffix that the resolver
// would try, "" for the bare name, and reports whether the walk came to its end
// before ask declined to give a result.
func (r *resolver) walk(name string, search []string, ndots int, ask func(suffix string) (Result, bool)) bool {
	bareFirst := dots(name) >= ndots && !r.atOnce
	if bareFirst {
		if result, ok := ask(""); !ok || r.afterBare(result) == stop {
			return ok
		}
	}
	for _, suffix := range search {
		next := r.tooLong
		if len(name)+1+len(suffix) <= maxNameLen {
			result, ok := ask(suffix)
			if !ok {
				return false
			}
			next = r.afterSuffix(result)
		}
		if next == stop {
			return true
		}
		if next == skipToBare {
			break
		}
	}
	if bareFirst || r.atOnce {
		return true
	}
	_, ok := ask("")
	return ok
}

func (r *resolver) afterBare(result Result) move {
	switch result {
	case Answer:
		return stop
	case NXDomain, NoData:
		return r.bareDenied
	}
	return r.bareError
}

func (r *resolver) afterSuffix(result Result) move {
	switch {
	case r.atOnce, result == NXDomain:
		return goOn
	case result == Answer:
		return stop
	case result == NoData:
		return r.noData
	case result == ServFail:
		return r.servFail
	case result == Timeout:
		return r.timeout
	}
	return r.refused
}

// Steps returns how many names glibc would try for a spelling, which may have a
// final dot, if target is the only name that exists, and whether it finds it.
func (s *Settings) Steps(spelling, target string) (steps int, found bool) {
	if absolute, ok := strings.CutSuffix(spelling, "."); ok {
		return 1, absolute == target
	}
	glibc.walk(spelling, s.Search, s.Ndots, func(suffix string) (Result, bool) {
		steps++
		if found = expands(target, spelling, suffix); found {
			return Answer, true
		}
		return NXDomain, true
	})
	return steps, found
}
