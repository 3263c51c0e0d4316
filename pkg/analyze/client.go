package analyze

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// A client is what is known about the resolver behind one address: what the
// caller said, corrected by what the traffic shows.
type client struct {
	owner any
	given *Settings
	seen  instant
	// shedAt is when its open lookups were last evicted.
	shedAt instant
	// answered is set once it has had a response.
	answered bool

	search []string
	ndots  int
	// confirmed is set once a walk has followed search.
	confirmed bool
	// learned is set once search or ndots differs from what was given.
	learned bool
	// ndotsBounded is set once ndots is known not to be higher.
	ndotsBounded bool
	// keepsPort is set once a walk has stayed on one socket, as those of c-ares do.
	keepsPort bool

	// rival is a search list for which there is some evidence, but not enough.
	rival      []string
	rivalStem  string
	rivalVotes int
}

var noSettings Settings

// identify asks who the chain's client is, and finds what is known about it.
func (a *Analyzer) identify(c *chain) {
	first := c.first()
	addr := first.client.Addr()
	if a.cfg.Identify != nil {
		c.identity = a.cfg.Identify(addr, first.host, timeOf(first.query.at))
	}
	given := cmp.Or(c.identity.Settings, &noSettings)
	known := a.clients[addr]
	if c.client = known; known == nil || known.owner != c.identity.Owner || known.given != given {
		if c.client = newClient(c.identity.Owner, given); known != nil || len(a.clients) < a.cfg.MaxQueries/2 {
			a.clients[addr] = c.client
		} else {
			a.stats.EvictedPeers++
		}
	}
	c.client.seen = a.now

	// One address can have two lists: the node's, and that of a host-network pod.
	// A name that does not begin a walk of the learned one starts from the given one.
	if cl := c.client; cl.learned && len(given.Search) > 0 && cl.search[0] != given.Search[0] && !strings.HasSuffix(first.name, cl.search[0]) {
		c.client = newClient(cl.owner, given)
	}
}

func newClient(owner any, given *Settings) *client {
	cl := &client{owner: owner, given: given, search: given.Search, ndots: 1, shedAt: never}
	if given != &noSettings {
		cl.ndots, cl.ndotsBounded = given.Ndots, true
	}
	return cl
}

func (cl *client) settings() Settings {
	s := *cl.given
	s.Search, s.Ndots = cl.search, cl.ndots
	if cl.learned || s.Source == "" {
		s.Source = SourceTraffic
	}
	return s
}

func (cl *client) attempts() int { return cmp.Or(cl.given.Attempts, defaultAttempts) }

// isTimeout reports whether d is the client's timeout, which is a whole number of seconds.
func (cl *client) isTimeout(d time.Duration) bool {
	late := d + 10*time.Millisecond - cmp.Or(cl.given.Timeout, max(time.Second, d.Round(time.Second)))
	return late > 0 && late < pairWindow/2
}

// noteStep learns what it can from q's following a step, in time for the walks that run beside it.
func (cl *client) noteStep(previous *step, q *exchange) {
	cl.keepsPort = cl.keepsPort || q.client == previous.queries[0].client
	if !cl.confirmed {
		cl.adoptCluster(clusterSteps(previous.name, q.name))
	}
}

// adoptCluster takes suffix, if it is NS.svc.DOMAIN, for the start of kubelet's
// search list, and reports whether that is news.
func (cl *client) adoptCluster(suffix string) bool {
	namespace, domain := splitClusterSuffix(suffix)
	if namespace == "" || len(cl.search) > 1 && cl.search[0] == suffix && cl.search[1] == suffix[len(namespace)+1:] {
		return false
	}
	search := ClusterSearch(namespace, domain)
	if i := slices.Index(cl.search, domain); i >= 0 {
		search = append(search, cl.search[i+1:]...) // the node's suffixes are the same in every namespace
	}
	cl.adopt(search)
	return true
}

func (cl *client) adopt(search []string) {
	cl.search, cl.learned, cl.confirmed, cl.rivalVotes = search, true, false, 0
}

// learnDomain finds the cluster domain in a name that exists in the client's own namespace.
func (cl *client) learnDomain(s *step) {
	if len(cl.search) > 0 || cl.given.Namespace == "" || s.result() < NoData {
		return
	}
	if i := strings.LastIndex(s.name, "."+cl.given.Namespace+".svc."); i > 0 {
		cl.adoptCluster(s.name[i+1:])
	}
}

// learn revises the settings after a chain of several steps that they do not explain.
func (cl *client) learn(c *chain, whole bool) {
	for i := 1; i < len(c.steps); i++ {
		cl.adoptCluster(clusterSteps(c.steps[i-1].name, c.steps[i].name))
	}
	var suffixes []string
	bare, denied := 0, true
	for i := range c.steps {
		if suffix, _ := cutStem(c.steps[i].name, c.stem); suffix != "" {
			suffixes = append(suffixes, suffix)
		} else {
			bare++
		}
		denied = denied && (i == len(c.steps)-1 || c.steps[i].result().Conclusive())
	}
	if bare > 1 {
		return // two lookups
	}
	if whole {
		// Only a walk that met no trouble and had room for any suffix shows the whole list.
		const short = maxNameLen - 100
		cl.learnSearch(c, suffixes, denied && len(c.stem) < short)
	}
	if slices.Contains(cl.search, suffixes[0]) && !c.atOnce {
		cl.learnNdots(dots(c.stem), c.steps[0].name == c.stem, suffixes[0] == cl.search[0])
	}
}

func (cl *client) learnSearch(c *chain, suffixes []string, clean bool) {
	n := min(len(suffixes), len(cl.search))
	agrees := slices.Equal(suffixes[:n], cl.search[:n])
	endsBare := c.last().name == c.stem
	switch {
	case len(cl.search) == 0 && cl.adoptCluster(suffixes[0]):
	case agrees && len(suffixes) <= len(cl.search) && (len(suffixes) == len(cl.search) || !clean || !endsBare):
		// It is a part of what is known.
	case agrees && n > 0 && len(suffixes) > n, len(cl.search) == 0 && (c.askedBare() || c.atOnce):
		cl.adopt(suffixes)
	case !clean || slices.Contains(cl.search[min(1, n):], suffixes[0]):
		// It may have skipped suffixes, or begun before the capture did.
	case len(suffixes) > 1 && c.askedBare():
		cl.adopt(suffixes)
	default:
		cl.vote(suffixes, c.stem, c.askedBare())
	}
}

// vote counts a chain that two separate calls could have made as well. It takes
// three in a row to change the list, and different names if none was bare.
func (cl *client) vote(suffixes []string, stem string, askedBare bool) {
	const votesNeeded = 3
	if !slices.Equal(suffixes, cl.rival) {
		cl.rival, cl.rivalVotes = suffixes, 0
	}
	if askedBare || stem != cl.rivalStem {
		cl.rivalVotes++
	}
	if cl.rivalStem = stem; cl.rivalVotes >= votesNeeded {
		cl.adopt(suffixes)
	}
}

// learnNdots takes the order in which a name with so many dots was tried.
func (cl *client) learnNdots(dots int, bareFirst, fromStart bool) {
	const kubeletNdots = 5
	before := cl.ndots
	switch namespace, _ := splitClusterSuffix(cl.search[0]); {
	case bareFirst && fromStart:
		cl.ndots, cl.ndotsBounded = min(cl.ndots, dots), true
	case bareFirst || dots < cl.ndots:
	case namespace != "" && dots >= 2 && !cl.ndotsBounded:
		// Those who lower kubelet's value lower it to 1 or 2.
		cl.ndots = max(kubeletNdots, dots+1)
	default:
		cl.ndots = dots + 1
	}
	cl.learned = cl.learned || cl.ndots != before
}
