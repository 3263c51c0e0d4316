package pipeline

import (
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// apart has an analyzer's results handled by another goroutine, in the same order.
type apart struct {
	conveyor Conveyor[results]
	batch    *results
	done     chan struct{}
}

// results are copies of some. Their slices are reused.
type results struct {
	// calls says which slice each call took its arguments from.
	calls       []call
	lookups     []analyze.Lookup
	forwarded   []analyze.ForwardedQuery
	served      []analyze.ServedQuery
	responses   []analyze.Response
	connections []analyze.FailedConnection
}

// A call is one with so many lookups, or one of those below.
type call int

const (
	callForwarded call = -1 - iota
	callServed
	callResponse
	callConnection
)

// divert replaces the functions in a config that receive results, and begins to call them from a goroutine.
func divert(cfg *analyze.Config) *apart {
	a, to := &apart{conveyor: NewConveyor[results](), done: make(chan struct{})}, *cfg
	a.batch = a.conveyor.Next()
	go func() {
		defer close(a.done)
		a.conveyor.Receive(func(r *results) { r.deliver(&to) })
	}()
	cfg.Lookups = func(lookups []analyze.Lookup) {
		for i := range lookups {
			n := len(a.batch.lookups)
			a.batch.lookups = slices.Grow(a.batch.lookups, 1)[:n+1]
			lookups[i].CopyTo(&a.batch.lookups[n])
		}
		a.note(call(len(lookups)))
	}
	cfg.ForwardedQuery = func(q *analyze.ForwardedQuery) {
		a.batch.forwarded = append(a.batch.forwarded, *q)
		a.note(callForwarded)
	}
	cfg.Served = func(q *analyze.ServedQuery) {
		a.batch.served = append(a.batch.served, *q)
		a.note(callServed)
	}
	cfg.Response = func(r *analyze.Response) {
		if store.Compares(r) {
			a.batch.responses = append(a.batch.responses, *r)
			a.note(callResponse)
		}
	}
	cfg.FailedConnection = func(c *analyze.FailedConnection) {
		a.batch.connections = append(a.batch.connections, *c)
		a.note(callConnection)
	}
	return a
}

func (a *apart) note(c call) {
	const fullCalls, fullLookups = 128, 32
	if a.batch.calls = append(a.batch.calls, c); len(a.batch.calls) >= fullCalls || len(a.batch.lookups) >= fullLookups {
		a.conveyor.Send(a.batch)
		a.batch = a.conveyor.Next()
	}
}

// finish returns when all have been handled.
func (a *apart) finish() {
	a.conveyor.Send(a.batch)
	a.conveyor.Close()
	<-a.done
}

// deliver leaves the batch empty.
func (r *results) deliver(to *analyze.Config) {
	left := *r
	for _, c := range r.calls {
		switch c {
		case callForwarded:
			to.ForwardedQuery(shift(&left.forwarded))
		case callServed:
			to.Served(shift(&left.served))
		case callResponse:
			to.Response(shift(&left.responses))
		case callConnection:
			to.FailedConnection(shift(&left.connections))
		default:
			to.Lookups(left.lookups[:c])
			left.lookups = left.lookups[c:]
		}
	}
	*r = results{r.calls[:0], r.lookups[:0], r.forwarded[:0], r.served[:0], r.responses[:0], r.connections[:0]}
}

func shift[T any](items *[]T) (first *T) {
	first, *items = &(*items)[0], (*items)[1:]
	return first
}
