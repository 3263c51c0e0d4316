package alarm

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/metrics"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// words are what is said of a finding. They are stored, and put together anew under the settings for privacy of the day.
type words struct {
	ID       finding.ID
	Severity finding.Severity
	Hop      finding.Hop
	// Opening is the start of the Headline, which holds no name.
	Opening, Headline, Next string
	// Name and Nameless are as in the finding.
	Name     string
	Nameless bool
	Since    time.Time
	// Affected has those that suffer most, and Victims counts them all in words.
	Affected []workload.Ref
	Victims  string
	// Namespaces are those of all of them. Own is set if the fault is theirs, and no server's or node's.
	Namespaces []string
	Own        bool
	Node       string
}

func wordsOf(f *finding.Finding) words {
	w := words{
		ID: f.ID, Severity: f.Severity, Hop: f.Hop, Headline: diagnose.Headline(*f), Next: f.Next, Name: f.Name, Nameless: f.Nameless,
		Since: time.Time(f.FirstSeen).UTC().Truncate(time.Second), Own: f.OfWorkloads || f.Hop == finding.InWorkload,
		Affected: slices.Clone(f.Affected[:min(len(f.Affected), maxVictims)]), Victims: diagnose.Workloads(f.Affected, 3),
	}
	if w.Opening, _ = diagnose.Opening(*f); f.OnlyCosts {
		w.Opening = "DNS could be cheaper"
		w.Headline = w.Opening + ": " + f.Summary + "."
	}
	for _, ref := range f.Affected {
		w.Namespaces = append(w.Namespaces, ref.Namespace)
	}
	if w.Namespaces = slices.Compact(slices.Sorted(slices.Values(w.Namespaces))); !w.Own && !strings.Contains(f.Where["node"], ",") {
		w.Node = f.Where["node"]
	}
	return w
}

// owner returns as much of a workload as all have in common whose own fault it is.
func (w *words) owner() (ref workload.Ref) {
	switch {
	case !w.Own || len(w.Namespaces) != 1 || w.Affected[0].Reserved():
	case len(w.Affected) == 1:
		ref = w.Affected[0]
	default:
		ref.Namespace = w.Namespaces[0]
	}
	return ref
}

func (w *words) command() string { return commandFor(w.owner()) }

func commandFor(ref workload.Ref) string {
	switch {
	case ref.Name != "":
		return phrase.Command("dnsprobe", "report", "-n", ref.Namespace, ref.Target())
	case ref.Namespace != "":
		return phrase.Command("dnsprobe", "report", "-n", ref.Namespace)
	}
	return "dnsprobe report -A"
}

// A text is the sentences that may hold names. next is empty if those are hidden.
type text struct{ summary, next string }

// text shows names as the agents' metrics would.
func (a *Alarms) text(w *words, authenticated bool) text {
	privacy := a.cfg.Names
	if len(w.Namespaces) == 0 {
		privacy = a.cfg.Private.Limit(privacy, workload.Unknown)
	}
	for _, namespace := range w.Namespaces {
		// A reserved workload has its name for a namespace.
		privacy = a.cfg.Private.Limit(privacy, workload.Ref{Namespace: namespace, Kind: namespace, Name: namespace})
	}
	if w.Nameless || privacy == metrics.FullNames || privacy == metrics.Authenticated && authenticated {
		return text{w.Headline, w.Next}
	}
	if domain := privacy.Apply(w.Name); privacy == metrics.DomainsOnly && domain != "" {
		return text{summary: fmt.Sprintf("%s: %s, under %s.", w.Opening, w.ID, domain)}
	}
	return text{summary: fmt.Sprintf("%s: %s.", w.Opening, w.ID)}
}

// Labels are the values for [LabelNames].
type Labels [9]string

// LabelNames are those of a fault's series. Alertmanager's default message is an alert's labels in the order of their
// names, and nothing else. So the sentences are labels, and the last three are named to come in the order of a verdict.
var LabelNames = []string{"alert", "finding", "severity", "workload_namespace", "workload_kind", "workload", "summary", "victims", "what_next"}

func (a *Alarms) labels(w *words, authenticated bool) Labels {
	text, owner := a.text(w, authenticated), w.owner()
	next := "Run: " + w.command()
	if text.next != "" {
		next = "Next: " + text.next + ". " + next
	}
	victims := fmt.Sprintf("Since %s UTC, for %s.", w.Since.Format(time.DateTime), w.Victims)
	return Labels{AlertFor(w.ID, w.Hop), string(w.ID), string(w.Severity), owner.Namespace, owner.Kind, owner.Name, text.summary, victims, next}
}

// alerts holds the names of those that go by a finding's ID.
var alerts = map[finding.ID]string{
	"forwarding-loop": "DnsprobeForwardingLoop", "no-dns-endpoints": "DnsprobeNoEndpoints",
	"server-overloaded": "DnsprobeServerOverloaded", "server-silent": "DnsprobeServerSilent", "rollout-loss": "DnsprobeRolloutLoss",
	"replies-undelivered": "DnsprobeRepliesUndelivered", "dns-blocked": "DnsprobeLookupsFailing", "wildcard-capture": "DnsprobeWildcardCapture",

	"name-not-found": missingName, "wrong-namespace": missingName, "wrong-cluster-domain": missingName, "malformed-name": missingName,
	"headless-record-missing": missingName, "srv-port-missing": missingName, "broken-alias": missingName,
}

const missingName = "DnsprobeNewMissingName"

// AlertFor returns the name of the alert for a finding. One that has none of its own goes by its hop.
func AlertFor(id finding.ID, hop finding.Hop) string {
	switch {
	case alerts[id] != "":
		return alerts[id]
	case hop == finding.AtUpstream:
		return "DnsprobeUpstreamFailing"
	case hop == finding.AtServer:
		return "DnsprobeServerFailing"
	case hop == finding.OnPath:
		return "DnsprobePathLoss"
	}
	return "DnsprobeLookupsFailing"
}

// An Event is one for Kubernetes, about a workload or a node.
type Event struct {
	About workload.Ref
	// Fault is set if it is about one. Warning is set if that has opened.
	Fault, Warning  bool
	Reason, Message string
}

// events returns those for an alarm that has opened or closed. Whoever may view a namespace reads its Events,
// so the sentence is there only if it can name nothing of another, and has DNS names only in the namespace that asked for them.
func (a *Alarms) events(known *alarm) (events []Event) {
	const maxWorkloads = 3
	w := &known.Said
	add := func(about workload.Ref, sentence, command string) {
		e := Event{About: about, Fault: known.Fault, Warning: known.Fault, Reason: "DNSFindingOpened", Message: sentence + " Run: " + command}
		if !known.Closed.IsZero() {
			e.Warning, e.Reason, e.Message = false, "DNSFindingClosed", "Over: "+sentence
		}
		events = append(events, e)
	}
	plain := fmt.Sprintf("%s: %s.", w.Opening, w.ID)
	if w.Node != "" {
		add(workload.Ref{Kind: workload.KindNode, Name: w.Node}, plain, "dnsprobe report -A")
	}
	for _, ref := range w.Affected[:min(len(w.Affected), maxWorkloads)] {
		switch {
		case ref.Reserved():
		case w.owner().Namespace != "":
			add(ref, a.text(w, true).summary, commandFor(ref))
		default:
			add(ref, plain, commandFor(ref))
		}
	}
	return events
}
