package history

import (
	"math"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/hub/archive"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
)

// Limits bound a history.
type Limits struct {
	Retention time.Duration
	// Bytes is the room for all parts.
	Bytes int64
}

// RoomOn returns the room for parts on a volume of some size. The rest is for pages that are part empty, and for
// SQLite's log, which grows to 1,000 pages of 4 KiB however small the volume is.
func RoomOn(volume int64) int64 {
	const leastSpare = 8 << 20
	return volume - max(volume/5, leastSpare)
}

const (
	// finestFor is how long the cells of ten seconds are kept. Those of a minute stay while there is room.
	finestFor = 2 * time.Hour
	// sparedFor is how long any cell is kept, whatever the limits. A diagnosis needs the latest minutes.
	sparedFor = 30 * time.Minute
	// lasting is the narrowest level that is kept for the whole retention.
	lasting = 2
	// manyRows are more workloads and names than a hundred nodes usually have.
	manyRows = 1 << 13
	// unwrittenBytes bounds the parts that wait in memory while the disk takes none.
	unwrittenBytes = 64 << 20
)

// settle is how long after its end a cell of each level waits for late counts, before it is made. An agent has sent nearly all after a minute.
var settle = [...]time.Duration{1: time.Minute, 3 * time.Minute, 5 * time.Minute, 10 * time.Minute}

// Tidy rolls cells up, and discards what is too old or has no room. It stops rolling up at a deadline.
func (h *History) Tidy(now time.Time, limits Limits, deadline time.Time) {
	present := timespan.InstantOf(now)
	h.expire(present.Add(-limits.Retention), present)
	for level := range top {
		h.rollUp(level, present, deadline)
	}
	h.discard(math.MaxInt64, func(p *archive.Part) bool { return p.Level == 0 && p.Last < present.Add(-finestFor) })

	spared := present.Add(-sparedFor)
	excess, _ := h.archive.Size()
	excess -= limits.Bytes
	for level := range lasting {
		excess = h.discard(excess, func(p *archive.Part) bool { return p.Level == level && p.Last < spared })
	}
	for _, p := range h.archive.Parts(cells, timespan.Span{First: timespan.All.First, Last: spared.Add(-widths[lasting])}) {
		if excess <= 0 {
			break
		}
		if p.First >= h.Expired() {
			h.expire(slotAt(lasting, p.First).span().Last+1, present)
			excess, _ = h.archive.Size()
			excess -= limits.Bytes
		}
	}
}

// Vacate expires all that is in files that were set aside, if the volume is about to fill up without their room. It reports whether it has.
func (h *History) Vacate(now time.Time, limits Limits) bool {
	size, _ := h.archive.Size()
	vacant, until := h.archive.Vacant()
	// The volume has at least a quarter more than the limit.
	crowded, before := vacant > 0 && size+vacant > limits.Bytes+limits.Bytes/8, until.Add(wholeEvery+2*widths[lasting])
	if !crowded || now.Sub(before.Time()) < sparedFor {
		return false
	}
	h.expire(before, timespan.InstantOf(now))
	return true
}

// rollUp adds the cells of a level that have not been to a cell of the next.
func (h *History) rollUp(level int, present timespan.Instant, deadline time.Time) {
	all, expired := h.archive.Parts(cells, timespan.All), h.Expired()
	children, parents := map[slot][]archive.Part{}, []slot{}
	for _, p := range all {
		if p.Level != level || p.Rolled {
			continue
		}
		if parent := slotOf(&p).parent(); parent.start >= expired && present.Sub(parent.span().Last) >= settle[level+1] {
			if children[parent] = append(children[parent], p); len(children[parent]) == 1 {
				parents = append(parents, parent)
			}
		}
	}
	// The latest are read most.
	for _, parent := range slices.Backward(parents) {
		// A cell that is there already is replaced, unless it has been rolled up itself.
		replaced := slices.DeleteFunc(h.archive.Parts(cells, parent.span()), func(p archive.Part) bool { return slotOf(&p) != parent || p.Rolled })
		c, err := h.addUp(nil, slices.Concat(replaced, children[parent]), Whole)
		if err != nil {
			return // nobody else removes parts
		}
		if c.Tallies.Rows() > manyRows {
			c.coarsen(widths[parent.level])
		}
		data := packCell(c)

		h.mu.Lock()
		h.archive.Add(archive.Part{
			Kind: cells, Level: parent.level, Span: parent.span(), Leaf: slices.ContainsFunc(replaced, func(p archive.Part) bool { return p.Leaf }),
		}, data)
		for _, p := range replaced {
			h.archive.Remove(p.ID)
		}
		for _, p := range children[parent] {
			h.archive.Update(p.ID, func(p *archive.Part) { p.Rolled = true })
		}
		h.mu.Unlock()
		if time.Now().After(deadline) {
			return
		}
	}
}

// discard removes the cells that have been rolled up and satisfy match, oldest first, until some bytes are free. It returns how many it lacks.
func (h *History) discard(bytes int64, match func(*archive.Part) bool) (lacking int64) {
	if bytes <= 0 {
		return 0
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	all, bereft := h.archive.Parts(cells, timespan.All), map[slot]bool{}
	for _, p := range all {
		if p.Rolled && bytes > 0 && match(&p) {
			bytes -= int64(p.Size)
			h.archive.Remove(p.ID)
			bereft[slotOf(&p).parent()] = true
		}
	}
	for _, p := range all {
		if bereft[slotOf(&p)] && !p.Leaf {
			h.archive.Update(p.ID, func(p *archive.Part) { p.Leaf = true })
		}
	}
	return bytes
}

// expire removes all that is before a time. A wide cell that reaches past that goes too, and leaves its narrower ones.
func (h *History) expire(before, present timespan.Instant) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if before = slotAt(lasting, max(before, 0)).start; before <= h.kept.Expired {
		return
	}
	for _, p := range h.archive.Parts(cells, timespan.Span{First: before, Last: before}) {
		if p.Leaf && p.First < before {
			before = max(before, p.Last+1)
		}
	}
	if before > present {
		return
	}
	old := timespan.Span{First: timespan.All.First, Last: before - 1}
	for _, kind := range []archive.Kind{cells, examples, objects} {
		for _, p := range h.archive.Parts(kind, old) {
			// Objects are written whole each hour, and changes need the whole before them.
			if kind == cells || p.Last < before.Add(-wholeEvery) {
				h.archive.Remove(p.ID)
			}
		}
	}
	h.kept.Expired = before
	h.kept.Lost = slices.DeleteFunc(h.kept.Lost, func(s timespan.Span) bool { return s.Last < before })
	h.kept.Replicas = slices.DeleteFunc(h.kept.Replicas, func(r replica) bool { return r.Last < before })
	h.archive.Set(keptKey, h.kept)
}

// Shed bounds the parts that could not be written. Narrow cells go first, since their counts are in wider ones too. It touches nothing on the disk.
func (h *History) Shed() {
	_, excess := h.archive.Size()
	excess -= unwrittenBytes
	for level := range top {
		excess = h.discard(excess, func(p *archive.Part) bool { return p.Level == level && !p.Written() })
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	for _, kind := range []archive.Kind{examples, objects, cells} {
		for _, p := range h.archive.Parts(kind, timespan.All) {
			// A few have the counts of cells on the disk, which would be passed over without them.
			if excess <= 0 || p.Written() || kind == cells && slices.ContainsFunc(h.archive.Parts(cells, p.Span), func(own archive.Part) bool {
				return own.Written() && own.Rolled && own.Level < p.Level
			}) {
				continue
			}
			h.archive.Remove(p.ID)
			if excess -= int64(p.Size); kind == cells {
				h.kept.Lost = addLost(h.kept.Lost, p.Span)
			}
		}
	}
	h.archive.Set(keptKey, h.kept)
}
