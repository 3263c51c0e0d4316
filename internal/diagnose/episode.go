package diagnose

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
)

// An episode is a time in which queries were lost. Of its flow, only the losses are counted.
type episode struct {
	snapshot.Flow
	paths traffic
	// until is when answers came again, or forever.
	until snapshot.Instant
}

func (e *episode) serious() bool { return e.Lost >= minLostQueries && e.Lookups >= minLostLookups }

// reach returns the span from its first loss to when answers came again.
func (e *episode) reach() snapshot.Span { return snapshot.Span{First: e.Losses.First, Last: e.until} }

// core returns the span of its losses without the first and the last second, which have answers from just outside it.
func (e *episode) core() snapshot.Span {
	if e.Losses.Duration() > 4*time.Second {
		return e.Losses.Widen(-time.Second)
	}
	return e.Losses
}

// endedBy ends an episode that was mostly one outage as soon as that is.
func (e *episode) endedBy(outages []*episode) *episode {
	for _, o := range outages {
		if o.Losses.Last == e.Losses.Last && o.Lost*2 > e.Lost {
			e.until = min(e.until, o.until)
		}
	}
	return e
}

// add takes those of a path's losses that fall within a span.
func (e *episode) add(p *snapshot.Path, within snapshot.Span) {
	share := p.Losses.ShareIn(within)
	part := func(n uint64) uint64 { return uint64(math.Round(float64(n) * share)) }
	if part(p.Lost) > 0 {
		e.paths = append(e.paths, p)
		e.Add(&snapshot.Flow{
			Lost: part(p.Lost), Refused: part(p.Refused), Stuck: part(p.Stuck), Failed: part(min(p.Failed, p.Lost)),
			Rejected: part(p.Rejected), Unreachable: part(p.Unreachable), Barred: part(p.Barred), Unconnected: part(p.Unconnected), AAAA: part(p.AAAA),
			Lookups: part(p.Lookups), Retried: part(p.Retried), Recovered: part(p.Recovered), Port: p.Port,
			Losses: snapshot.Span{First: max(p.Losses.First, within.First), Last: min(p.Losses.Last, within.Last)},
		})
	}
}

// lastLosses returns those that came after the last answer, however few, or nil.
func (t traffic) lastLosses() *episode {
	e, since := &episode{until: forever}, snapshot.Span{First: t.total().Answers.Last, Last: forever}
	for _, p := range t {
		e.add(p, since)
	}
	if e.Lost == 0 {
		return nil
	}
	return e
}

// outages returns the serious episodes in which nothing at all was answered, oldest first.
func (t traffic) outages() (found []*episode) {
	answers := t.where(func(p *snapshot.Path) bool { return p.Answered > 0 })
	slices.SortFunc(answers, func(a, b *snapshot.Path) int { return cmp.Compare(a.Answers.First, b.Answers.First) })
	gaps := []snapshot.Span{{First: 1, Last: forever}}
	for _, p := range answers {
		if open := &gaps[len(gaps)-1]; p.Answers.First > open.First {
			open.Last = p.Answers.First - 1
			gaps = append(gaps, snapshot.Span{First: p.Answers.Last + 1, Last: forever})
		} else {
			open.First = max(open.First, p.Answers.Last+1)
		}
	}

	episodes := make([]episode, len(gaps))
	for _, p := range t {
		i, _ := slices.BinarySearchFunc(gaps, p.Losses.First, func(gap snapshot.Span, at snapshot.Instant) int { return cmp.Compare(gap.Last, at) })
		for ; p.Lost > 0 && i < len(gaps) && gaps[i].First <= p.Losses.Last; i++ {
			episodes[i].add(p, gaps[i])
		}
	}
	for i := range episodes {
		if e := &episodes[i]; e.serious() {
			e.until, found = gaps[i].Last, append(found, e)
		}
	}
	return found
}

// spells returns the serious episodes in which at least one query in so many was lost, oldest
// first. The witnesses' answers are what the losses are weighed against.
//
// It is a cumulative sum, so a healthy server's odd loss neither begins a spell, nor prolongs or dilutes one.
func (t traffic) spells(witnesses traffic, oneIn float64) (found []*episode) {
	type event struct {
		at   snapshot.Instant
		path *snapshot.Path
		loss bool
	}
	var events []event
	for _, p := range t {
		if p.Lost > 0 {
			events = append(events, event{p.Losses.First, p, true})
		}
	}
	if len(events) == 0 {
		return nil
	}
	for _, p := range witnesses {
		if p.Answered > 0 {
			events = append(events, event{p.Answers.Last, p, false})
		}
	}
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.at, b.at) })

	var s *spell
	for _, ev := range events {
		switch {
		case ev.loss && s == nil:
			s = &spell{episode: &episode{until: forever}, oneIn: oneIn}
			found = append(found, s.episode)
			fallthrough
		case ev.loss:
			s.lose(ev.path)
		case s != nil && s.answer(ev.path):
			s = nil
		}
	}
	return slices.DeleteFunc(found, func(e *episode) bool {
		answered, _ := witnesses.within(e.Losses)
		return !e.serious() || float64(e.Lost)*(oneIn-1) < answered
	})
}

// A spell is an episode that may go on.
type spell struct {
	*episode
	oneIn float64
	// pending are later losses, which join it once they have made up for the debt of answers since its last.
	pending traffic
	debt    float64
	// answered and lost count the queries since its last loss.
	answered, lost float64
}

func (s *spell) lose(p *snapshot.Path) {
	s.pending, s.lost = append(s.pending, p), s.lost+float64(p.Lost)
	if s.debt -= float64(p.Lost) * (s.oneIn - 1); s.debt <= 0 {
		for _, p := range s.pending {
			s.add(p, p.Losses)
		}
		s.pending, s.debt, s.answered, s.lost = nil, 0, 0, 0
	}
}

// answer reports whether the spell is over: it has come to nothing, or answers have come for too long and too often for that to be luck.
func (s *spell) answer(p *snapshot.Path) bool {
	const enough = 2 * flakyShare
	s.debt, s.answered = s.debt+float64(p.Answered), s.answered+float64(p.Answered)*p.Answers.ShareIn(snapshot.Span{First: s.Losses.Last, Last: forever})
	if !s.serious() && s.debt > float64(s.Lost)*(s.oneIn-1) {
		return true
	}
	if p.Answers.Last.Sub(s.Losses.Last) < steady {
		return false
	}
	if s.answered >= enough && s.lost*2*s.oneIn < s.answered {
		s.until = s.Losses.Last
		return true
	}
	// What is neither bad nor good must not keep a later fault from counting.
	if limit := enough * s.oneIn; s.debt > limit {
		s.pending, s.debt = nil, limit
	}
	return false
}
