package correlate

import "github.com/dnsprobe/dnsprobe/pkg/analyze/internal/lookup"

// batchSize keeps a batch of ordinary lookups within the CPU's first cache.
const batchSize = 16

// A batch holds lookups that have ended, until it is full or the analyzer returns to its caller.
//
// Explaining and counting a lookup runs through more code than a CPU keeps at hand.
// So each is done for several lookups in a row.
type batch struct {
	// lookups[:ended] are to be delivered. The next is the one being explained.
	lookups [batchSize]lookup.Lookup
	ended   int
}

// draft returns the lookup that is being explained.
func (b *batch) draft() *lookup.Lookup { return &b.lookups[b.ended] }

// keepDraft adds that to the batch.
func (e *explainer) keepDraft(*lookup.Lookup) {
	if e.batch.ended++; e.batch.ended == batchSize {
		e.deliver()
	}
}

func (e *explainer) deliver() {
	ended := e.batch.lookups[:e.batch.ended]
	if e.batch.ended = 0; len(ended) > 0 && e.cfg.Lookups != nil {
		e.cfg.Lookups(ended)
	}
	for i := 0; i < len(ended) && e.cfg.Lookup != nil; i++ {
		e.cfg.Lookup(&ended[i])
	}
}
