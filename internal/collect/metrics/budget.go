package metrics

const (
	// DefaultSeries is the default [Config.MaxSeries].
	DefaultSeries = 2000
	// MinSeries is the least.
	MinSeries = 200

	// fixedSeries covers those that always exist: the agent's own, the
	// histogram, forwarded queries, and the reserved workloads, server and upstream.
	fixedSeries       = 125
	seriesPerWorkload = 13
	seriesPerServer   = 9
)

// A pool is a kind of series that comes and goes.
type pool int

const (
	workloadPool pool = iota
	serverPool
	hotspotPool
	numPools
)

// A budget shares the cap among the pools. Their limits overlap, so that one
// can use what another does not need, but none can take everything.
type budget struct {
	free, findings int
	used, limits   [numPools]int
	// refused counts what went to an overflow series for want of room.
	refused uint64
}

func newBudget(maxSeries int) budget {
	room := maxSeries - fixedSeries
	return budget{
		findings: room / 20, free: room - room/20,
		limits: [numPools]int{workloadPool: room * 70 / 100, serverPool: room * 30 / 100, hotspotPool: room * 20 / 100},
	}
}

func (b *budget) has(p pool, n int) bool { return n <= b.free && b.used[p]+n <= b.limits[p] }

func (b *budget) take(p pool, n int) bool {
	if !b.has(p, n) {
		b.refused++
		return false
	}
	b.release(p, -n)
	return true
}

func (b *budget) release(p pool, n int) { b.free, b.used[p] = b.free+n, b.used[p]-n }
