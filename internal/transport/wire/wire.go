// Package wire is the protocol between the command line and an agent or the hub: lines of
// JSON over its Unix socket, which a relay brings to pods/exec.
//
// The client sends one [Request], and then an empty line every [KeepAlive]. The
// agent sends [Event] lines, and packs a snapshot after its line. The protocol is not
// a public interface: both ends have to speak the same [Version], and say so if they do not.
package wire

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/transport/relay"
)

const (
	// Version goes up in a release that changes any type that is sent. A test holds it to that.
	Version = 3

	// KeepAlive is how often each end says something.
	KeepAlive = 5 * time.Second
	// Silence is how long it may say nothing before it is given up.
	Silence = relay.Silence

	maxRequestLen = 1 << 20
	maxEventLen   = 32 << 20
	// maxUnpackedLen holds a history with all the names that a set has room for.
	maxUnpackedLen = 256 << 20

	maxTenantPattern, maxTenantWorkloads = 1024, 1024
)

// An Op is what a request asks for.
type Op string

// The operations.
const (
	// Trace streams lookups.
	Trace Op = "trace"
	// Measure returns a window that begins now, at once, so that a client can start one on every node.
	Measure Op = "measure"
	// Summarize returns a snapshot of a window, or else since the agent's start.
	Summarize Op = "summarize"
)

// A Request is the client's first line.
type Request struct {
	Version int
	Op      Op
	// Target selects a trace's lookups, and Scope a snapshot's workloads.
	Target workload.Target `json:",omitzero"`
	Scope  snapshot.Scope  `json:",omitzero"`

	// Tenant is set by the gateway, whatever the client sent.
	Tenant workload.Tenant `json:",omitzero"`

	// Filter narrows a trace further, and Detail and Latest ask for a snapshot with those.
	Filter         snapshot.Filter `json:",omitzero"`
	Detail, Latest bool            `json:",omitempty"`

	// Abridge asks for [snapshot.Snapshot.Abridge].
	Abridge bool `json:",omitempty"`

	// Window selects both by time. If Now is set, it is what the client's clock
	// says, and the window is meant relative to that.
	Window snapshot.Window `json:",omitzero"`
	Now    time.Time       `json:",omitzero"`
	// Node narrows a hub's answer to one. Lately is how far back that goes if there is no window.
	Node   string        `json:",omitempty"`
	Lately time.Duration `json:",omitempty"`
	// Duration is the length of a measurement.
	Duration time.Duration `json:",omitempty"`

	// Start is that of the agent with which the client spoke before. A trace
	// resumes after that one's lookup with the number After.
	Start time.Time `json:",omitzero"`
	After uint64    `json:",omitempty"`
}

// Confine narrows a request to its tenant's namespace, and refuses one that names another.
func (r *Request) Confine() error {
	if !r.Tenant.Confined() {
		return nil
	}
	// Capture matches each of her lookups against these.
	if len(r.Filter.Name)+len(r.Target.Selector) > maxTenantPattern || len(r.Scope.Workloads) > maxTenantWorkloads {
		return errors.New("the glob, the selector or the list of workloads is too long")
	}
	if r.Node != "" {
		return errors.New("a node is outside namespace " + r.Tenant.Namespace)
	}
	for _, target := range []*workload.Target{&r.Target, &r.Scope.Target} {
		if target.Namespace != "" && target.Namespace != r.Tenant.Namespace {
			return errors.New("the target is outside namespace " + r.Tenant.Namespace)
		}
		target.Namespace = r.Tenant.Namespace
	}
	return nil
}

// WindowAt returns the window on a clock that says now.
func (r *Request) WindowAt(now time.Time) snapshot.Window {
	w := r.Window
	for _, end := range []*time.Time{&w.Since, &w.Until} {
		if !r.Now.IsZero() && !end.IsZero() {
			*end = end.Add(now.Sub(r.Now))
		}
	}
	return w
}

// An Event is one of the agent's lines.
type Event struct {
	Version int
	// Error ends the exchange.
	Error string `json:",omitempty"`
	// Start is when the agent started, and Window what the request came to on its clock. They are in the first event.
	Start  time.Time       `json:",omitzero"`
	Window snapshot.Window `json:",omitzero"`

	// Gaps, before a replay, are where its history is incomplete.
	Gaps   snapshot.Gaps    `json:",omitzero"`
	Lookup *snapshot.Lookup `json:",omitempty"`
	// Status comes every second in a trace. The first ends the replay.
	Status *Status `json:",omitempty"`

	// An agent answers with a Snapshot, and the hub with a History.
	Snapshot *snapshot.Snapshot `json:"-"`
	History  *snapshot.History  `json:"-"`
	// Packed is the number of bytes after this line that hold it.
	Packed int `json:",omitempty"`
}

// A Status says how a trace is going.
type Status struct {
	// Capture holds the node's counts since the trace began.
	Capture tally.Capture
	// Lost is the number of lookups left out since the last status, because the client was slow.
	Lost uint64 `json:",omitempty"`
	// These are as in [snapshot.Snapshot].
	WatchDown, OnlyRemote bool `json:",omitempty"`
}

// A VersionError says that the two ends speak different protocols.
type VersionError struct{ Agent, Client int }

func (e *VersionError) Error() string {
	older := "the agent"
	if e.Agent > e.Client {
		older = "this command"
	}
	return fmt.Sprintf("%s needs an upgrade: the agent speaks protocol %d and this command speaks %d", older, e.Agent, e.Client)
}

// ReadRequest reads a client's first line.
func ReadRequest(r io.Reader) (*Request, error) {
	line, err := NewReader(r).line(maxRequestLen)
	if err != nil && (len(line) == 0 || !errors.Is(err, io.EOF)) { // the body of an HTTP request need not end in a newline
		return nil, fmt.Errorf("read request: %w", err)
	}
	var request Request
	err = json.Unmarshal(line, &request) // sets what it can, even of another version
	if request.Version != Version && (err == nil || request.Version != 0) {
		return nil, &VersionError{Agent: Version, Client: request.Version}
	}
	if err != nil {
		return nil, fmt.Errorf("read request: %w", err)
	}
	return &request, nil
}

// A Reader reads an agent's events.
type Reader struct{ r *bufio.Reader }

// NewReader returns a reader of the events in r.
func NewReader(r io.Reader) *Reader { return &Reader{bufio.NewReader(r)} }

// Next returns the next event, which is safe to use, or the agent's error.
func (r *Reader) Next() (*Event, error) {
	line, err := r.line(maxEventLen)
	if err != nil {
		return nil, err
	}
	var event Event
	err = json.Unmarshal(line, &event)
	switch {
	case event.Version != Version && event.Version != 0:
		return nil, &VersionError{Agent: event.Version, Client: Version}
	case err != nil || event.Version == 0:
		return nil, errForeign
	case event.Error != "":
		return nil, errors.New(event.Error)
	case event.Packed != 0:
		if err = r.unpack(&event); err != nil {
			return nil, err
		}
	}
	if !event.valid() {
		return nil, errForeign
	}
	return &event, nil
}

var errForeign = errors.New("the agent sent something that is not dnsprobe's protocol")

func (r *Reader) line(limit int) ([]byte, error) {
	var line []byte
	for len(line) <= limit {
		part, err := r.r.ReadSlice('\n')
		if line = append(line, part...); !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
	return nil, fmt.Errorf("a line of more than %d bytes", limit)
}

func (e *Event) valid() bool {
	return (e.Snapshot == nil || e.Snapshot.Valid()) && (e.History == nil || e.History.Valid()) && (e.Lookup == nil || e.Lookup.Valid())
}
