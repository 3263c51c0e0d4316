package pipeline

// A Conveyor takes batches from one goroutine to another, in order, and brings them back for reuse.
// Handing over costs a few microseconds, so a batch should be worth far more.
type Conveyor[B any] struct {
	full, empty chan *B
}

// NewConveyor returns one with enough batches to even out the two ends.
func NewConveyor[B any]() Conveyor[B] {
	const batches = 32
	c := Conveyor[B]{make(chan *B, batches), make(chan *B, batches)}
	for range batches {
		c.empty <- new(B)
	}
	return c
}

// Next returns a batch to fill, which holds what it last did.
func (c Conveyor[B]) Next() *B { return <-c.empty }

// Send hands a batch over.
func (c Conveyor[B]) Send(b *B) { c.full <- b }

// Close says that there are no more.
func (c Conveyor[B]) Close() { close(c.full) }

// Receive passes each batch to take, until the conveyor is closed.
func (c Conveyor[B]) Receive(take func(*B)) {
	for b := range c.full {
		take(b)
		c.empty <- b
	}
}
