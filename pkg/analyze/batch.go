package analyze

// batchSize keeps a batch of ordinary lookups within the CPU's first cache.
const batchSize = 16

// A batch holds lookups that have ended, until it is full or the analyzer returns to its caller.
//
// Explaining and counting a lookup runs through more code than a CPU keeps at hand.
// Doing each for several lookups in a row saves a sixth of the time in a flood.
type batch struct {
	// lookups[:ended] are to be delivered. The next is the one being explained.
	lookups [batchSize]Lookup
	ended   int
}

// draft returns the lookup that is being explained.
func (b *batch) draft() *Lookup { return &b.lookups[b.ended] }

// keepDraft adds that to the batch.
func (a *Analyzer) keepDraft(*Lookup) {
	if a.batch.ended++; a.batch.ended == batchSize {
		a.deliver()
	}
}

func (a *Analyzer) deliver() {
	ended := a.batch.lookups[:a.batch.ended]
	if a.batch.ended = 0; len(ended) > 0 && a.cfg.Lookups != nil {
		a.cfg.Lookups(ended)
	}
	for i := 0; i < len(ended) && a.cfg.Lookup != nil; i++ {
		a.cfg.Lookup(&ended[i])
	}
}
