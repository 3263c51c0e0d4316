package names

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// This file has the evidence that an application needs a name, and where the name is written.

// answers returns when each name answered, for anyone.
func answers(s *tally.Summary) map[string]timespan.Span {
	found := map[string]timespan.Span{}
	for _, w := range s.Workloads {
		for _, n := range w.Names {
			if n.Outcome == analyze.Resolved && !n.Folded {
				found[n.ResolvedAs()] = found[n.ResolvedAs()].Union(n.Span())
			}
		}
	}
	return found
}

// answered returns the name that the workload's lookups of a failing one have found at other times, or another's have, and when.
func (s *subject) answered(n *tally.Name) (full string, when timespan.Span) {
	for _, name := range slices.Concat(s.Expansions(n)[1:], []string{n.Name}) {
		if when = s.answers[name]; !when.IsZero() {
			return name, when
		}
	}
	return "", when
}

// suffers says how a pod of the workload has fared since it asked for a name in vain, if that is badly.
func (s *subject) suffers(n *tally.Name) string {
	const (
		// soon allows for a program that retries a few times before it exits. Kubernetes keeps times to the second below.
		soon, rounding = 30 * time.Second, time.Second
		// startUp is longer than most pods take to turn ready.
		startUp = time.Minute
	)
	if s.Ref == workload.Host {
		return "" // any of them may have asked
	}
	for _, pod := range s.cluster.Pods(s.Ref) {
		// The objects may have been saved a few restarts after the last lookup that was seen.
		exitsAfter := pod.Exit.At.Sub(n.Last) > -rounding && (pod.Exit.At.Sub(n.Last) < soon || pod.Exit.At.After(s.tallies.End) && n.Lookups > 1)
		switch unready := pod.UnreadySince; {
		case pod.Crashes() && exitsAfter && pod.Exit.Reason != "OOMKilled":
			return fmt.Sprintf("%s ended with %s just after asking, and has restarted %s", pod, pod.Exit, phrase.Count(pod.Restarts, "time"))
		case unready.IsZero() || pod.Terminating || !pod.Finished.IsZero() || pod.Crashes() || n.Last.Before(unready):
		case unready.Sub(pod.Started) > soon && unready.Sub(n.First) > -rounding && unready.Sub(n.First) < startUp:
			return fmt.Sprintf("%s turned unready just after the first of those lookups", pod)
		case unready.Sub(pod.Started) <= soon && n.Last.Sub(pod.Started) > startUp && n.Lookups >= noticeable:
			return fmt.Sprintf("%s has not been ready since it started, and keeps asking", pod)
		}
	}
	return ""
}

// isLastResort reports whether the workload has resolved nothing since it first asked for a name.
func (s *subject) isLastResort(n *tally.Name) bool {
	return !slices.ContainsFunc(s.names, func(o *tally.Name) bool { return o.Outcome == analyze.Resolved && o.Last.After(n.First) })
}

// nearMiss returns a name that resolves or is a Service's, and of which a failing one is a slip of the keys, or "".
func (s *subject) nearMiss(n *tally.Name) string {
	const shortest = 5 // among shorter names, any is near another
	label, rest, _ := strings.Cut(n.Name, ".")
	for _, name := range s.clusterNames(n) {
		if labels := strings.SplitN(name, ".", 4); len(labels) == 4 && labels[2] == "svc" && labels[0] == label && len(label) >= shortest {
			for _, service := range s.cluster.ServicesIn(labels[1]) {
				if oneSlip(label, service.Name) {
					return strings.TrimSuffix(service.Name+"."+rest, ".")
				}
			}
		}
	}
	for _, o := range s.names {
		if o.Outcome == analyze.Resolved && len(n.Name) >= shortest && (oneSlip(n.Name, o.Name) || oneSlip(n.Name, o.ResolvedAs())) {
			return o.Name
		}
	}
	return ""
}

// unescape undoes the backslashes that a name on the wire has before printable characters.
var unescape = strings.NewReplacer(`\(`, "(", `\)`, ")", `\;`, ";", `\@`, "@", `\"`, `"`, `\'`, "'", `\ `, " ", `\\`, `\\`)

// typed returns a name as a search of the manifest would find it. DNS ignores case, so only the manifest shows that.
func (s *subject) typed(n *tally.Name) string {
	typed, _ := s.written(n)
	return typed
}

// written also says where the workload's pods have the name.
func (s *subject) written(n *tally.Name) (typed string, places []string) {
	typed = unescape.Replace(n.Name)
	if n.Folded || s.cluster.Pods(s.Ref) == nil {
		return typed, nil
	}
	whole := regexp.MustCompile(`(?i)(?:^|[^\w.-])(` + regexp.QuoteMeta(typed) + `)\.?(?:$|[^\w.-])`)
	for _, pod := range s.cluster.Pods(s.Ref) {
		for _, setting := range pod.Settings {
			if match := whole.FindStringSubmatch(setting.Value); match != nil {
				place := strings.TrimSpace(fmt.Sprintf("container %s's %s %s", setting.Container, setting.Field, setting.Variable))
				if typed = match[1]; s.Ref == workload.Host {
					place += " in " + pod.Workload.String()
				}
				places = append(places, place)
			}
		}
	}
	return typed, sortedSet(places)
}
