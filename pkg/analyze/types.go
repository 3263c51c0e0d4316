package analyze

import (
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/exchange"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/lookup"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

// What an [Analyzer] reports.
type (
	// A Lookup is one call by an application.
	Lookup = lookup.Lookup
	// A Step is its queries for one candidate name.
	Step = lookup.Step
	// A Query is one question sent to a server.
	Query = lookup.Query
	// An Outcome is how a lookup ended.
	Outcome = lookup.Outcome
	// A Result is what came of a query or a step.
	Result = resolver.Result
	// A Fate is why a query came to nothing, where the wire shows more than silence.
	Fate = exchange.Fate
	// A ForwardedQuery is one that a server on the node sent upstream.
	ForwardedQuery = exchange.ForwardedQuery
	// A ServedQuery is one that came to a server on the node.
	ServedQuery = exchange.ServedQuery
	// A Response is what one server said to a question.
	Response = exchange.Response
	// A FailedConnection is a TCP connection to a DNS port that never opened.
	FailedConnection = exchange.FailedConnection
)

// What it is told.
type (
	// An Identity is what the caller knows about a client.
	Identity = exchange.Identity
	// Settings are the parts of a resolv.conf that shape a lookup.
	Settings = resolver.Settings
)

// The outcomes.
const (
	Resolved = lookup.Resolved
	NotFound = lookup.NotFound
	Failed   = lookup.Failed
	Unknown  = lookup.Unknown
)

// The results. A later one tells the client more.
const (
	Unseen   = resolver.Unseen
	Timeout  = resolver.Timeout
	Other    = resolver.Other
	Refused  = resolver.Refused
	ServFail = resolver.ServFail
	NXDomain = resolver.NXDomain
	NoData   = resolver.NoData
	Answer   = resolver.Answer
)

// The fates.
const (
	Ordinary      = exchange.Ordinary
	Rejected      = exchange.Rejected
	Filtered      = exchange.Filtered
	Misaddressed  = exchange.Misaddressed
	Unassembled   = exchange.Unassembled
	DroppedOnNode = exchange.DroppedOnNode
	Unreachable   = exchange.Unreachable
)

// SourceTraffic is the source of settings that were inferred.
const SourceTraffic = resolver.SourceTraffic

// ClusterSearch returns the suffixes that kubelet gives a pod in a namespace, before the node's own.
func ClusterSearch(namespace, domain string) []string {
	return resolver.ClusterSearch(namespace, domain)
}
