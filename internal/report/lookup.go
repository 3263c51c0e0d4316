package report

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// A Lookup is one entry of a trace.
type Lookup struct {
	Start Time `json:"start"`
	// DurationSeconds runs from the first query to the last response that the client waited for.
	DurationSeconds float64 `json:"duration_seconds"`
	// Client is its address.
	Client   string       `json:"client"`
	Pod      Text         `json:"pod"`
	Workload workload.Ref `json:"workload"`
	// Container and Process are there if the agent has identity on. Process is the name of a thread, which the pod chooses.
	Container string `json:"container,omitempty"`
	Process   string `json:"process,omitempty"`
	// Name is the shortest of the Spellings, which are all that fit the wire.
	Name      string   `json:"name"`
	Spellings []string `json:"spellings"`
	// Outcome is resolved, not_found, failed or unknown.
	Outcome string `json:"outcome"`
	// ResolvedAs is the name that answered.
	ResolvedAs Text `json:"resolved_as"`
	// Answer is nil unless a step was answered.
	Answer  *Answer `json:"answer" jsonschema:"nullable"`
	Queries int     `json:"queries"`
	// Wasted counts the queries for other names than the one at which the lookup ended.
	Wasted int `json:"wasted"`
	// Cached is set if the answer came from the client's own cache, so that no step shows it.
	Cached bool `json:"cached,omitempty"`
	// Partial is set if the client is on a node that was not captured.
	Partial bool   `json:"partial,omitempty"`
	Steps   []Step `json:"steps"`
}

// An Answer is what a name resolved to.
type Answer struct {
	Addresses []netip.Addr `json:"addresses"`
	Aliases   []string     `json:"aliases"`
	TTL       uint32       `json:"ttl_seconds"`
	// Omitted counts the records beyond 16 Addresses of each type and 8 Aliases.
	Omitted int `json:"omitted,omitempty"`
}

// A Step is the queries for one candidate name. Server is the one that gave its result.
type Step struct {
	Name   string   `json:"name"`
	Types  []string `json:"types"`
	Server string   `json:"server"`
	// Result is answer, nodata, nxdomain, servfail, refused, timeout or other. The last includes a response that the capture may have missed.
	Result          string  `json:"result"`
	Queries         int     `json:"queries"`
	DurationSeconds float64 `json:"duration_seconds"`
	Wasted          bool    `json:"wasted"`
	TCP             bool    `json:"tcp,omitempty"`
	// Fate is rejected if a query drew an ICMP error. It is misaddressed, unassembled or stranded if a response
	// came from another address, lacked a fragment, or got no further than the node.
	Fate string `json:"fate,omitempty"`
}

// NewLookup describes a lookup. The result shares l's slices.
func NewLookup(l *analyze.Lookup, client *workload.Client) *Lookup {
	out := &Lookup{
		Start: Time(l.Start), DurationSeconds: l.Duration.Seconds(), Client: l.Client.String(),
		Pod: Text(client.Pod), Workload: client.Workload, Container: client.Container, Process: l.Process,
		Name: l.Name, Spellings: l.Spellings, Outcome: l.Outcome.String(), ResolvedAs: Text(l.ResolvedAs),
		Queries: l.Queries, Wasted: l.Wasted, Cached: l.Cached, Partial: l.Partial, Steps: make([]Step, len(l.Steps)),
	}
	if l.Outcome == analyze.Resolved && !l.Cached {
		out.Answer = &Answer{orEmpty(l.Records.Addrs), orEmpty(l.Records.Aliases), l.Answer.TTL, l.Records.Omitted}
	}
	for i := range l.Steps {
		s := &l.Steps[i]
		decisive := max(0, slices.IndexFunc(s.Queries, func(q analyze.Query) bool { return q.Result == s.Result }))
		out.Steps[i] = Step{
			Name: s.Name, Server: s.Queries[decisive].Server.String(), Result: s.Result.String(),
			Queries: len(s.Queries), DurationSeconds: s.Duration.Seconds(), Wasted: s.Name != l.FinalName(),
			TCP: slices.ContainsFunc(s.Queries, func(q analyze.Query) bool { return q.TCP }),
		}
		for _, q := range s.Queries {
			out.Steps[i].Fate = cmp.Or(q.Fate.String(), out.Steps[i].Fate)
		}
		for _, typ := range s.Types() {
			out.Steps[i].Types = append(out.Steps[i].Types, dns.Type(typ).String())
		}
	}
	return out
}

// Who returns the lookup's client as a target.
func (l *Lookup) Who() string {
	switch {
	case l.Pod != "":
		return (&workload.Client{Workload: l.Workload, Pod: string(l.Pod)}).String()
	case l.Workload.Reserved():
		return l.Client + " " + l.Workload.Name
	}
	return l.Client
}

// Asker returns its container and process, as far as they are known.
func (l *Lookup) Asker() string {
	if l.Process == "" {
		return l.Container
	}
	return l.Container + "[" + l.Process + "]"
}
