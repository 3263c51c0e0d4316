// Package wire is the protocol between the command line and an agent: lines of
// JSON over the agent's Unix socket, which a relay brings to pods/exec.
//
// The client sends one [Request], and then an empty line every [KeepAlive]. The
// agent sends [Event] lines. The protocol is not a public interface: both ends
// must speak the same [Version].
package wire

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/summary"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const (
	// Version goes up when a release changes the meaning of a field, here or in a type used here.
	Version = 1
	// Socket is where the manifests have the agent listen.
	Socket = "/run/dnsprobe/agent.sock"

	// KeepAlive is how often each end says something.
	KeepAlive = 5 * time.Second
	// Silence is how long it may say nothing before it is given up.
	Silence = 30 * time.Second

	// History is as far back as an agent can replay.
	History = time.Hour

	maxRequestLen = 64 << 10
	maxEventLen   = 32 << 20
)

// An Op is what a request asks for.
type Op string

// The operations.
const (
	// Trace streams lookups.
	Trace Op = "trace"
	// Measure starts a window, and returns at once so that a client can start one on every node.
	Measure Op = "measure"
	// Summarize returns the tallies of a window, or else since the agent's start.
	Summarize Op = "summarize"
)

// A Request is the client's first line.
type Request struct {
	Version int
	Op      Op
	// Target selects a trace's lookups. A summary is narrowed by its namespace only.
	Target workload.Target

	// Since is how much history a trace begins with. If Start is that of this
	// agent, it resumes after the lookup with the number After instead.
	Since time.Duration `json:",omitempty"`
	Start time.Time     `json:",omitzero"`
	After uint64        `json:",omitempty"`

	// Window names a measurement, and Duration is its length.
	Window   string        `json:",omitempty"`
	Duration time.Duration `json:",omitempty"`
}

// An Event is one of the agent's lines.
type Event struct {
	Version int
	// Error ends the exchange.
	Error string `json:",omitempty"`
	// Start is when the agent started. It is in the first event.
	Start time.Time `json:",omitzero"`

	Lookup *Lookup `json:",omitempty"`
	// Lost is the number of lookups left out before this event, because the client was slow.
	Lost uint64 `json:",omitempty"`
	// Forgotten, before a replay, is the time up to which its history is incomplete.
	Forgotten time.Time `json:",omitzero"`
	// Node holds the node's counts since the trace began, and its silences. The first ends the replay.
	Node *summary.Summary `json:",omitempty"`

	// Total and Recent answer Summarize. Recent is nil if it would be the same.
	Total, Recent *summary.Summary `json:",omitempty"`
}

// A Lookup is a lookup with its client.
type Lookup struct {
	// Number counts the agent's lookups. It is zero for one that is still waiting.
	Number uint64
	Client *workload.Client
	*analyze.Lookup
}

// A VersionError says that the two ends speak different protocols.
type VersionError struct{ Agent, Client int }

func (e *VersionError) Error() string {
	return fmt.Sprintf("the agent speaks protocol %d and this command speaks %d; use the same dnsprobe release for both", e.Agent, e.Client)
}

// ReadRequest reads a client's first line.
func ReadRequest(r io.Reader) (*Request, error) {
	line, err := NewReader(r).line(maxRequestLen)
	if err != nil {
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
	case err != nil || event.Version == 0 || !event.valid():
		return nil, errors.New("the agent sent something that is not dnsprobe's protocol")
	case event.Error != "":
		return nil, errors.New(event.Error)
	}
	return &event, nil
}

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
	for _, s := range []*summary.Summary{e.Node, e.Total, e.Recent} {
		if s != nil && !s.Valid() {
			return false
		}
	}
	return e.Lookup == nil || e.Lookup.valid()
}

func (l *Lookup) valid() bool {
	if l.Client == nil || l.Lookup == nil || len(l.Steps) == 0 || l.Outcome > analyze.Unknown {
		return false
	}
	queries := 0
	for _, step := range l.Steps {
		if len(step.Queries) == 0 || !strings.HasPrefix(step.Name, l.Name) {
			return false
		}
		for _, q := range step.Queries {
			if queries++; q.Result > analyze.Answer || q.Latency < 0 {
				return false
			}
		}
	}
	return queries == l.Queries && l.Wasted >= 0 && l.Wasted <= queries
}
