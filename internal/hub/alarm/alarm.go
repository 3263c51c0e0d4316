// Package alarm follows findings from one diagnosis to the next, and tells of each once: when it opens, and when it closes.
//
// A diagnosis knows of a fault within seconds, and words it better as evidence comes in. But an alert is its labels, and
// each change would be one more page. So an alarm waits until its finding has held for a moment, and then keeps those words.
package alarm

import (
	"cmp"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/dnsprobe/dnsprobe/internal/collect/metrics"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/hub/archive"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

const (
	// lasted is for how long a fault must have gone on. A blip is over by then, and a page within 90 s has time
	// for a diagnosis, a scrape, a rule and Alertmanager's wait of 30.
	lasted = finding.Steady
	// agreed is for how long diagnoses must have given it the same ID and place.
	agreed = 8 * time.Second
	// held is for how long any other finding must have been active: beyond a blip, and the time that its recovery takes to show.
	held = 2 * finding.Steady
	// missed is for how long an open finding may be absent, as one on the edge of significance is now and then.
	missed = 8 * time.Second
	// afterlife is how long a fault's series stays at zero.
	afterlife = 5 * time.Minute

	maxFaults, maxOthers = 64, 2048
	maxVictims           = 16
)

// Config sets up [Alarms].
type Config struct {
	Names   metrics.Privacy
	Private metrics.PrivateNamespaces
	// Log gets a line for each alarm that opens or closes. So does Announce, which must not block, and reports whether it had room.
	Log      *slog.Logger
	Announce func(Event) bool
}

// An alarm is a finding that is followed.
type alarm struct {
	// Said is as it was when the alarm opened, or last grew in severity.
	Said words
	// Fault is set if the verdict blames it. The others are costs, and names that fail with no sign of harm.
	Fault bool
	// ID, Subject and Affected are those of its latest finding.
	ID       finding.ID
	Subject  string
	Affected []workload.Ref
	// Noticed is when a diagnosis first had it, and Seen when one last did. The other two are zero until it has.
	Noticed, Seen, Opened, Closed time.Time
}

// Alarms is safe for concurrent use.
type Alarms struct {
	cfg     Config
	archive *archive.Archive

	mu  sync.Mutex
	all []*alarm
	// lines has the limits for faults and for the others, so that a thousand wasteful workloads keep no outage from the log.
	lines   map[bool]*rate.Limiter
	omitted map[string]uint64
}

const savedKey = "alarms"

// Open goes on with the alarms that were open when an archive was last written.
func Open(cfg Config, saved *archive.Archive) *Alarms {
	a := &Alarms{
		cfg: cfg, archive: saved, omitted: map[string]uint64{"alarms": 0, "log": 0, "events": 0},
		lines: map[bool]*rate.Limiter{true: rate.NewLimiter(1, 2*maxFaults), false: rate.NewLimiter(1, 200)},
	}
	if !saved.Get(savedKey, &a.all) || slices.Contains(a.all, nil) {
		a.all = nil
	}
	return a
}

// A sighting is an active finding above info.
type sighting struct {
	finding.Finding
	fault bool
}

func sightings(d *diagnose.Diagnosis) (all []*sighting) {
	blamed := map[string]bool{}
	for _, f := range d.Faults {
		all, blamed[f.Summary] = append(all, &sighting{f, !f.Unproven}), true
	}
	for _, f := range d.Findings() {
		if f.Active && f.Severity != finding.Info && !blamed[f.Summary] {
			all = append(all, &sighting{Finding: f})
		}
	}
	return all
}

// Update takes a diagnosis of data that may be some time behind. Unless that is complete, no alarm closes.
// It reports whether one has opened or closed, which is then worth storing at once.
func (a *Alarms) Update(d *diagnose.Diagnosis, now time.Time, behind time.Duration, complete bool) (changed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	seen := sightings(d)
	owners, counts := a.match(seen), map[bool]int{}
	for _, known := range a.all {
		counts[known.Fault]++
	}
	for _, s := range seen {
		known := owners[s]
		switch {
		case known != nil:
		case s.fault && counts[true] >= maxFaults || !s.fault && counts[false] >= maxOthers:
			a.omitted["alarms"]++
			continue
		default:
			known = &alarm{Fault: s.fault, Noticed: now}
			a.all = append(a.all, known)
			counts[s.fault]++
		}
		known.ID, known.Subject, known.Affected, known.Seen = s.ID, s.Subject, s.Affected[:min(len(s.Affected), maxVictims)], now
		changed = a.advance(known, s, now, behind) || changed
	}
	a.all = slices.DeleteFunc(a.all, func(known *alarm) bool {
		switch {
		case known.Opened.IsZero():
			return known.Seen.Before(now)
		case !known.Closed.IsZero():
			return !known.Fault || now.Sub(known.Closed) > afterlife
			// Two faults that have come to be one finding both go on.
		case !complete, known.Fault && slices.ContainsFunc(seen, known.sharesPlace):
			known.Seen = now
		case now.Sub(known.Seen) > missed:
			known.Closed, changed = now, true
			a.tell(known)
		}
		return false
	})
	if changed {
		a.archive.Set(savedKey, slices.DeleteFunc(slices.Clone(a.all), func(known *alarm) bool { return known.Opened.IsZero() }))
	}
	return changed
}

// advance opens an alarm, or raises it to critical, once its finding has earned that.
func (a *Alarms) advance(known *alarm, s *sighting, now time.Time, behind time.Duration) (changed bool) {
	// A finding stays active until the recovery is sure. It is alerted on only while lookups still suffer at their old pace.
	// Two blips are not one long fault, so the longest lull does not count.
	ready, wait := s.Seen.Duration()-s.Lull >= lasted && now.Sub(s.Seen.Last.Time()) <= max(behind, s.Lull), agreed
	// That cannot be asked of one that only the objects show, or of a rollout's loss, which is a warning about the next.
	if !s.fault || s.Weight == 0 || s.ID == "rollout-loss" {
		ready, wait = true, held
	}
	switch {
	case !ready || now.Sub(known.Noticed) < wait:
		return false
	case known.Opened.IsZero():
	case s.Severity == finding.Critical && known.Said.Severity != finding.Critical:
		lesser := *known
		lesser.Closed = now
		a.all = append(a.all, &lesser) // its series has to end
	default:
		return false
	}
	known.Said, known.Opened = wordsOf(&s.Finding), now
	a.tell(known)
	return true
}

func (known *alarm) sharesPlace(s *sighting) bool {
	return s.fault && known.ID == s.ID &&
		slices.ContainsFunc(strings.Fields(known.Subject), func(place string) bool { return slices.Contains(strings.Fields(s.Subject), place) })
}

// match returns the alarm of each sighting that has one. The closer a likeness, the earlier it is tried.
func (a *Alarms) match(seen []*sighting) map[*sighting]*alarm {
	type identity struct {
		id      finding.ID
		subject string
		fault   bool
	}
	owners, unmatched := map[*sighting]*alarm{}, map[identity]*alarm{}
	for _, known := range a.all {
		if known.Closed.IsZero() {
			unmatched[identity{known.ID, known.Subject, known.Fault}] = known
		}
	}
	for _, s := range seen {
		key := identity{s.ID, s.Subject, s.fault}
		owners[s] = unmatched[key]
		delete(unmatched, key)
	}
	share := func(known *alarm, s *sighting) bool {
		return slices.ContainsFunc(known.Affected, func(ref workload.Ref) bool { return slices.Contains(s.Affected, ref) })
	}
	for _, alike := range []func(*alarm, *sighting) bool{
		// A fault spreads to another replica or workload.
		func(known *alarm, s *sighting) bool {
			return known.sharesPlace(s) || known.ID == s.ID && s.OfWorkloads && share(known, s)
		},
		// More evidence gives the same harm another name.
		func(known *alarm, s *sighting) bool {
			return !known.Opened.IsZero() && share(known, s) && s.Seen.First.Time().Before(known.Opened)
		},
	} {
		for _, known := range a.all {
			key := identity{known.ID, known.Subject, known.Fault}
			if !known.Fault || unmatched[key] != known {
				continue
			}
			if i := slices.IndexFunc(seen, func(s *sighting) bool { return s.fault && owners[s] == nil && alike(known, s) }); i >= 0 {
				owners[seen[i]] = known
				delete(unmatched, key)
			}
		}
	}
	return owners
}

// tell writes an alarm's opening or closing to the log, and as an Event.
func (a *Alarms) tell(known *alarm) {
	w, message := &known.Said, "finding opened"
	text := a.text(w, true)
	attrs := []any{"id", w.ID, "severity", w.Severity, "hop", w.Hop, "summary", text.summary, "next", text.next, "since", w.Since, "affected", w.Affected, "command", w.command()}
	if !known.Closed.IsZero() {
		message, attrs = "finding closed", append(attrs, "until", known.Seen)
	}
	if a.lines[known.Fault].Allow() {
		a.cfg.Log.Info(message, attrs...)
	} else {
		a.omitted["log"]++
	}
	for _, event := range a.events(known) {
		if !a.cfg.Announce(event) {
			a.omitted["events"]++
		}
	}
}

// Series yields the labels of each fault, and whether it is open.
func (a *Alarms) Series(authenticated bool) iter.Seq2[Labels, bool] {
	a.mu.Lock()
	defer a.mu.Unlock()
	all := map[Labels]bool{}
	for _, known := range a.all {
		if known.Fault && !known.Opened.IsZero() {
			labels := a.labels(&known.Said, authenticated)
			all[labels] = cmp.Or(all[labels], known.Closed.IsZero())
		}
	}
	return maps.All(all)
}

// Omitted counts what had no room, by where.
func (a *Alarms) Omitted() map[string]uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.omitted)
}
