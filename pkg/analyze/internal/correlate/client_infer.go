package correlate

import (
	"slices"
	"strings"

	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/dnsname"
	"github.com/dnsprobe/dnsprobe/pkg/analyze/internal/resolver"
)

// votesNeeded is how many walks in a row it takes to believe what separate calls, or a cache, could have feigned.
const votesNeeded = 3

// maxMisreadings is far more than it takes to learn a list. Then a client's names merely begin alike.
const maxMisreadings = 256

// An inference is a client's search list and ndots: the given ones, completed from its walks.
//
// Traffic may add to what was given, and replace what plainly is another
// client's. It never takes a suffix away or lowers a given ndots, since a cache,
// a lost packet or a resolver that ignores ndots makes a walk look just so.
type inference struct {
	search []string
	ndots  int
	// confirmed is set once a walk has followed search.
	confirmed bool
	// complete is set once a walk has gone from the last of the given suffixes to the bare name.
	complete bool
	// learned is set once search or ndots differs from what was given.
	learned bool
	// ndotsGiven is set while the given settings hold, and ndotsBounded once ndots is known not to be higher.
	ndotsGiven, ndotsBounded bool
	// higherVotes counts the walks that speak for a higher ndots than the given one.
	higherVotes int

	// misreadings counts the lookups that were linked as steps of another, since a walk last made sense.
	misreadings int

	// rival is a search list for which there is some evidence, but not enough.
	rival      []string
	rivalStem  string
	rivalVotes int
}

func newInference(given *resolver.Settings) inference {
	if given == &noSettings {
		return inference{ndots: 1} // the default of resolv.conf(5)
	}
	return inference{search: given.Search, ndots: given.Ndots, ndotsGiven: true, ndotsBounded: true}
}

// adoptCluster takes suffix, if it is NS.svc.DOMAIN, for the start of kubelet's
// search list, and reports whether that is news.
func (in *inference) adoptCluster(suffix string) bool {
	namespace, domain := dnsname.SplitClusterSuffix(suffix)
	if namespace == "" || len(in.search) > 1 && in.search[0] == suffix && in.search[1] == suffix[len(namespace)+1:] {
		return false
	}
	search := resolver.ClusterSearch(namespace, domain)
	if i := slices.Index(in.search, domain); i >= 0 {
		search = append(search, in.search[i+1:]...) // the node's suffixes are the same in every namespace
	}
	in.adopt(search)
	return true
}

func (in *inference) adopt(search []string) {
	if len(in.search) > 0 && in.search[0] != search[0] {
		in.ndotsGiven = false // it came with the list that was wrong
	}
	in.search, in.learned, in.confirmed, in.complete, in.rivalVotes = search, true, false, false, 0
}

// learnDomain finds the cluster domain in a name that exists in the client's own namespace.
func (cl *client) learnDomain(s step) {
	if len(cl.search) > 0 || cl.given.Namespace == "" || s.result() < resolver.NoData {
		return
	}
	if i := strings.LastIndex(s.name(), "."+cl.given.Namespace+".svc."); i > 0 {
		cl.adoptCluster(s.name()[i+1:])
	}
}

// A observedSuffixes is the suffixes that a call of several steps went through.
type observedSuffixes struct {
	stem     string
	suffixes []string
	// bareFirst and bareLast say where it asked for the stem itself.
	bareFirst, bareLast bool
	// clean is set if it met no trouble and had room for any suffix, so that it skipped none.
	clean bool
	// prompted is set if its second step followed a denial. After an error, it may as well be another call's first.
	prompted bool
	atOnce   bool
}

func suffixesOf(c *call, steps []mergedStep) observedSuffixes {
	t := observedSuffixes{
		stem: c.stem, bareFirst: steps[0].name() == c.stem, bareLast: steps[len(steps)-1].name() == c.stem,
		clean: dnsname.FitsAnySuffix(c.stem), prompted: steps[0].onWire.Conclusive(), atOnce: c.atOnce,
	}
	for i, s := range steps {
		if suffix, _ := dnsname.CutStem(s.name(), c.stem); suffix != "" {
			t.suffixes = append(t.suffixes, suffix)
		}
		t.clean = t.clean && (i == len(steps)-1 || s.onWire.Conclusive())
	}
	return t
}

// learn revises the settings after a call of several steps that they do not explain.
// If whole, the capture has missed none of its steps.
func (in *inference) learn(c *call, steps []mergedStep, whole bool) {
	for i := 1; i < len(steps); i++ {
		in.adoptCluster(dnsname.ClusterSteps(steps[i-1].name(), steps[i].name()))
	}
	t := suffixesOf(c, steps)
	if len(t.suffixes) == 0 || t.bareFirst && t.bareLast {
		return // two lookups
	}
	// So are db and db.prod, from a client that does not search, unless ndots is 0 or prod can be its first suffix.
	_, domain := dnsname.SplitClusterSuffix(t.suffixes[0])
	notKubelets := len(in.search) == 0 && c.client.given.Namespace != "" && len(t.suffixes) == 1 && domain == ""
	if notKubelets || t.bareFirst && dnsname.Dots(t.stem) == 0 && in.ndotsGiven && in.ndots > 0 {
		return
	}
	if whole {
		in.learnSearch(t)
	}
	if len(in.search) > 0 && t.suffixes[0] == in.search[0] && !t.atOnce {
		in.learnNdots(t)
	}
}

func (in *inference) learnSearch(t observedSuffixes) {
	askedBare := t.bareFirst || t.bareLast
	allKnown := !slices.ContainsFunc(t.suffixes, func(suffix string) bool { return !slices.Contains(in.search, suffix) })
	extends := len(t.suffixes) > len(in.search) && slices.Equal(t.suffixes[:len(in.search)], in.search)
	beganMidList := slices.Index(in.search, t.suffixes[0]) > 0
	switch {
	case allKnown:
	case len(in.search) == 0 && in.adoptCluster(t.suffixes[0]):
	case extends && (len(in.search) > 0 || askedBare || t.atOnce):
		in.adopt(t.suffixes)
	case !t.clean, beganMidList:
		// It may have skipped suffixes.
	case len(t.suffixes) > 1 && askedBare:
		in.adopt(t.suffixes)
	default:
		in.vote(t, askedBare)
	}
}

// vote counts suffixes that two separate calls could have left as well. Unless
// they asked for the bare name, the votes have to come from different names.
func (in *inference) vote(t observedSuffixes, askedBare bool) {
	if !slices.Equal(t.suffixes, in.rival) {
		in.rival, in.rivalVotes = t.suffixes, 0
	}
	if askedBare || t.stem != in.rivalStem {
		in.rivalVotes++
	}
	in.rivalStem = t.stem
	if in.rivalVotes >= votesNeeded {
		in.adopt(t.suffixes)
	}
}

// learnNdots takes the order in which a name was tried.
func (in *inference) learnNdots(t observedSuffixes) {
	const kubeletNdots = 5
	before, dots := in.ndots, dnsname.Dots(t.stem)
	namespace, _ := dnsname.SplitClusterSuffix(in.search[0])
	switch {
	case t.bareFirst:
		if !in.ndotsGiven && dots > 0 && t.prompted {
			in.ndots, in.ndotsBounded = min(in.ndots, dots), true
		}
	case dots < in.ndots:
	case in.ndotsGiven:
		// A cached denial of the bare name looks the same, unless that name comes last.
		if t.bareLast {
			in.higherVotes++
		}
		if in.higherVotes >= votesNeeded {
			in.ndots, in.ndotsGiven = dots+1, false
		}
	case namespace != "" && dots >= 2 && !in.ndotsBounded:
		// Those who lower kubelet's value lower it to 1 or 2.
		in.ndots = max(kubeletNdots, dots+1)
	default:
		in.ndots = dots + 1
	}
	in.learned = in.learned || in.ndots != before
}
