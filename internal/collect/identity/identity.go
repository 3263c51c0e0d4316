// Package identity labels each query that a pod sends with its container and process, and adds the exchanges that never leave a pod.
//
// Packet capture stays the source, since a socket never learns which replica answered it. A BPF program on the pods'
// cgroup copies each query as it leaves its socket, a few microseconds before the wire has it:
//
//	socket   cgroup 7312, pid 881   A db.prod  ID 7, IP ID 312
//	veth in  10.244.1.5 > 10.96.0.10  A db.prod  ID 7, IP ID 312
//
// The two are matched by what no address translation changes.
package identity

import (
	"errors"
	"log/slog"
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// Config says what to label.
type Config struct {
	// Cgroups is a folder with the pods' cgroup in it, such as /sys/fs/cgroup.
	Cgroups string
	Ports   []uint16
	Log     *slog.Logger
}

// A ring has the program's events.
type ring interface {
	// next reports whether there was one. Its packet is valid until the following call.
	next(*event) bool
	// lost counts those that had no room, and boot returns when the clock of the events began.
	lost() uint64
	boot() time.Time
	close() error
}

const (
	// disorder is by how much the two clocks may put a packet on the wire before it left its socket.
	disorder = time.Millisecond
	// A label waits one or two generations for its query, which may itself wait for ARP.
	generation   = 2 * time.Second
	maxLabels    = 8192
	maxProcesses = 1024
)

// origin returns when a clock began. A busy node can hold a thread up between the two readings. In this order, that only makes
// the result early, and so puts no label after its query. The latest of three is then the nearest.
func origin(now func() time.Time, since func() time.Duration) (latest time.Time) {
	for range 3 {
		wall := now().Round(0)
		if began := wall.Add(-since()); began.After(latest) {
			latest = began
		}
	}
	return latest
}

// A Source is a [pipeline.Source] with labels. It is not safe for concurrent use.
type Source struct {
	pipeline.Source
	ring    ring
	decoder *capture.Decoder
	cgroups *cgroups
	log     *slog.Logger

	// wire is a message that waits for the events before it, and idle is set in its place while the wire has none.
	wire *capture.Message
	idle bool
	// ahead is an event that is later than that, if there is one.
	ahead    event
	hasAhead bool
	boot     time.Time
	// inside holds the messages of exchanges in a pod, from the position of the next on.
	inside    []capture.Message
	delivered int

	labels, older map[labelKey]label
	rotated       time.Time
	processes     map[asker]*capture.Process
	// overflowed counts the events that the ring had no room for, and unplaced those whose cgroup there was no time to look for.
	// warned is both as of the last warning.
	overflowed, unplaced, warned uint64
}

type labelKey struct {
	name    string
	tag     uint32
	id, typ uint16
}

type label struct {
	process *capture.Process
	from    netip.Addr
	// mayBeHost is set unless the socket is known to be in a pod's own network.
	mayBeHost bool
}

func newSource(wire pipeline.Source, r ring, tree *cgroups, cfg Config) (*Source, error) {
	decoder, err := capture.NewDecoder(capture.Config{Ports: cfg.Ports, Signals: true, Records: true})
	return &Source{
		Source: wire, ring: r, decoder: decoder, cgroups: tree, log: cfg.Log, boot: r.boot(),
		labels: map[labelKey]label{}, older: map[labelKey]label{}, processes: map[asker]*capture.Process{},
	}, err
}

// Next is as for a [capture.Source].
func (s *Source) Next() (*capture.Message, error) {
	if s.wire == nil && !s.idle {
		m, err := s.Source.Next()
		if s.wire, s.idle = m, errors.Is(err, capture.ErrIdle); err != nil && !s.idle {
			return nil, err
		}
	}
	m, now := s.wire, s.Drained()
	if m != nil {
		now = m.Time
	}
	if now.Sub(s.rotated).Abs() > generation {
		s.rotate(now)
	}
	due := func() bool { return s.delivered < len(s.inside) && !s.inside[s.delivered].Time.After(now) }
	for more := true; more && !due(); {
		more = s.take(now.Add(disorder))
	}
	if due() {
		s.delivered++
		return &s.inside[s.delivered-1], nil
	}
	s.inside, s.delivered = append(s.inside[:0], s.inside[s.delivered:]...), 0

	if s.wire, s.idle = nil, false; m == nil {
		return nil, capture.ErrIdle
	}
	if isQuery(m) {
		m.Process = s.claim(m)
	}
	return m, nil
}

func isQuery(m *capture.Message) bool {
	return !m.Response && (m.Signal == capture.NoSignal || m.Signal == capture.Garbled)
}

func keyOf(m *capture.Message) labelKey { return labelKey{m.Name, m.Tag, m.ID, m.Type} }

// take handles the next event, and reports whether there was one up to some time.
func (s *Source) take(until time.Time) bool {
	e := &s.ahead
	if s.hasAhead = s.hasAhead || s.ring.next(e); !s.hasAhead || s.boot.Add(e.time).After(until) {
		return false
	}
	s.hasAhead = false
	s.decoder.Decode(e.packet, s.boot.Add(e.time), capture.Point{Direction: capture.Outgoing}, func(m *capture.Message) {
		switch {
		case e.inside && m.Signal == capture.NoSignal && m.Response == e.response:
			m.Origin, m.Process = capture.InsidePod, s.process(e.asker)
			s.inside = append(s.inside, *m)
		case !e.inside && isQuery(m):
			if len(s.labels) >= maxLabels {
				s.rotate(m.Time)
			}
			s.labels[keyOf(m)] = label{s.process(e.asker), m.Src.Addr(), e.host || !e.marked}
		}
	})
	return true
}

// claim returns the process of a query's first copy. A pod cannot label another's query, since that has another source.
func (s *Source) claim(m *capture.Message) *capture.Process {
	key := keyOf(m)
	for _, labels := range [...]map[labelKey]label{s.labels, s.older} {
		// The node may have changed the source of its own.
		if l, ok := labels[key]; ok && (l.from == m.Src.Addr() || l.mayBeHost && m.Origin == capture.FromHost) {
			delete(labels, key)
			return l.process
		}
	}
	return nil
}

// rotate forgets the labels of queries that never came, follows the wall clock, and tells of losses.
func (s *Source) rotate(now time.Time) {
	clear(s.older)
	s.labels, s.older, s.rotated, s.boot = s.older, s.labels, now, s.ring.boot()
	s.overflowed = s.ring.lost()
	// A flood gets a line each time that its losses double.
	if lost := s.overflowed + s.unplaced; lost > 2*s.warned {
		s.warned = lost
		s.log.Warn("the ring of labels has overflowed, so some lookups lack their container", "packets", lost)
	}
}

func (s *Source) process(a asker) *capture.Process {
	if p := s.processes[a]; p != nil {
		return p
	}
	if len(s.processes) >= maxProcesses {
		clear(s.processes)
	}
	place, sure := s.cgroups.find(a.cgroup)
	p := &capture.Process{Cgroup: a.cgroup, PID: a.pid, Name: printable(a.name), Pod: place.pod, Container: place.container}
	if sure {
		s.processes[a] = p
	} else {
		s.unplaced++
	}
	return p
}

// Stats adds the labels that were lost to the wire's.
func (s *Source) Stats() capture.Stats {
	stats := s.Source.Stats()
	stats.Unlabelled = s.overflowed + s.unplaced
	return stats
}

// Close detaches the program.
func (s *Source) Close() error { return s.ring.close() }
