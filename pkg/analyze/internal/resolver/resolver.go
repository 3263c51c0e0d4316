// Package resolver models stub resolvers: their settings, how long they wait, and which name each asks next.
//
// A [Model] is a row in a table of what a resolver does after each result. Under ndots:5, glibc's asks for db.prod under
// each suffix and then as written, and goes on after SERVFAIL, where musl's stops.
//
// A resolver that is in no row, or a client with a cache, walks as no model does. Package correlate then goes by what the traffic shows.
package resolver

import "github.com/dnsprobe/dnsprobe/pkg/analyze/internal/dnsname"

// A move is what a resolver does after a step that brought no answer.
type move uint8

const (
	stop       move = iota
	goOn            // to the next candidate
	skipToBare      // drop the rest of the search list
)

// A Model is how one stub resolver walks the search list. All of them try
// the bare name first if it has at least ndots dots and last otherwise, stop at
// an answer, and go on after NXDOMAIN at a suffix. This is where they differ.
type Model struct {
	// What follows each result at a suffix, and an expansion that is too long to send.
	noData, servFail, refused, timeout, tooLong move
	// What follows when the bare name went first, and was denied or met an error.
	bareDenied, bareError move
	// AtOnce sends every expansion of a single label together, and never the bare name.
	AtOnce bool
}

// The resolvers as measured; docs/lookups.md gives the versions. Node, Java and curl
// call glibc. Bun and gRPC walk as c-ares does, Ruby as dnspython, and hickory as Go.
var (
	glibc = Model{
		noData: goOn, servFail: goOn, refused: skipToBare, timeout: skipToBare, tooLong: skipToBare,
		bareDenied: goOn, bareError: goOn,
	}
	Go = Model{
		noData: goOn, servFail: goOn, refused: goOn, timeout: goOn, tooLong: goOn,
		bareDenied: goOn, bareError: goOn,
	}
	muslAndDig = Model{
		noData: stop, servFail: stop, refused: stop, timeout: stop, tooLong: goOn,
		bareDenied: stop, bareError: stop,
	}
	cares = Model{
		noData: goOn, servFail: stop, refused: stop, timeout: stop, tooLong: stop,
		bareDenied: goOn, bareError: stop,
	}
	dnspython = Model{
		noData: stop, servFail: stop, refused: stop, timeout: stop, tooLong: stop,
		bareDenied: goOn, bareError: stop,
	}
	netty = Model{
		noData: goOn, servFail: goOn, refused: goOn, timeout: stop, tooLong: goOn,
		bareDenied: goOn, bareError: goOn,
	}
	BusyBox = Model{AtOnce: true}

	Stepwise = []*Model{&glibc, &Go, &muslAndDig, &cares, &dnspython, &netty}
)

// Walk plays a lookup of name. It calls ask with each suffix that the resolver
// would try, "" for the bare name, and reports whether the walk came to its end
// before ask declined to give a result.
func (r *Model) Walk(name string, search []string, ndots int, ask func(suffix string) (Result, bool)) bool {
	bareFirst := dnsname.Dots(name) >= ndots && !r.AtOnce
	if bareFirst {
		if result, ok := ask(""); !ok || r.afterBare(result) == stop {
			return ok
		}
	}
	for _, suffix := range search {
		next := r.tooLong
		if len(name)+1+len(suffix) <= dnsname.MaxNameLen {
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
	if bareFirst || r.AtOnce {
		return true
	}
	_, ok := ask("")
	return ok
}

func (r *Model) afterBare(result Result) move {
	switch result {
	case Answer:
		return stop
	case NXDomain, NoData:
		return r.bareDenied
	}
	return r.bareError
}

func (r *Model) afterSuffix(result Result) move {
	switch {
	case r.AtOnce, result == NXDomain:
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
