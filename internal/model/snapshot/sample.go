package snapshot

import (
	"cmp"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// Tallies merge, but timelines are judged node by node, and thousands do not fit into a laptop.
// So a set keeps a sample of them, in which the nodes with most trouble come first.

const (
	// quietPaths and troubledPaths bound the timelines of a class. A path takes about 330 bytes.
	quietPaths, troubledPaths = 100_000, 200_000
	// unabridged is how many snapshots a set wants whole, however little they hold.
	unabridged = 100
	// minTrouble is the fewest lost, late or failed queries from which a node's timeline can show a fault.
	minTrouble = 8
	// LatestPeriod is what "now" means for a server's loss.
	LatestPeriod = time.Minute
)

// A class of nodes has room of its own, since a fault is placed by comparing one class with another.
type class struct{ serves, troubled bool }

// A sample is the nodes of one class that keep their timelines, by falling trouble.
type sample struct {
	nodes []sampled
	paths int
	// full is set once a node has had to leave.
	full bool
}

type sampled struct {
	*Node
	trouble uint64
	paths   int
}

// Rest is what is left of the timelines that are not in the sample.
type Rest struct {
	Nodes int
	// Latest holds how many queries of their [LatestPeriod] were answered and lost, by route.
	Latest []Path `json:",omitempty"`
	// Troubled holds all trouble by workload and route, to the second. It serves only to name a fault's victims.
	Troubled []Path `json:",omitempty"`

	places map[restKey]int
}

type restKey struct {
	Route
	// victim is the zero value in Latest.
	victim workload.Ref
}

func measure(timeline []Slice) (c class, trouble uint64, paths int) {
	for _, slice := range timeline {
		paths += len(slice.Paths)
		for i := range slice.Paths {
			p := &slice.Paths[i]
			if c.serves = c.serves || p.Leg != ClientLeg; p.Troubled() {
				trouble += p.Lost + p.Slow + p.Failed
			}
		}
	}
	c.troubled = trouble >= minTrouble
	return c, trouble, paths
}

// admit puts a node into its sample, and moves those for which that leaves no room to the rest.
func (s *Set) admit(node *Node) {
	c, trouble, paths := measure(node.Timeline)
	in, room := s.samples[c], quietPaths
	if c.troubled {
		room = troubledPaths
	}
	place, _ := slices.BinarySearchFunc(in.nodes, trouble, func(o sampled, trouble uint64) int { return cmp.Or(cmp.Compare(trouble, o.trouble), -1) })
	in.nodes, in.paths = slices.Insert(in.nodes, place, sampled{node, trouble, paths}), in.paths+paths
	for in.paths > room && len(in.nodes) > 1 {
		last := in.nodes[len(in.nodes)-1]
		in.nodes, in.paths = in.nodes[:len(in.nodes)-1], in.paths-last.paths
		s.Rest.take(last.Node)
		in.full = true
	}
	s.samples[c] = in
}

// Bar returns the trouble from which the timeline of a node without a server is still wanted, or zero if all are.
func (s *Set) Bar() uint64 {
	switch troubled := s.samples[class{troubled: true}]; {
	case troubled.full:
		return 2 * troubled.nodes[len(troubled.nodes)-1].trouble // less is most likely the same fault
	case len(s.Nodes) >= unabridged:
		return minTrouble
	}
	return 0
}

func (r *Rest) valid() bool {
	return !slices.ContainsFunc(r.Troubled, func(p Path) bool { return p.Client == nil })
}

func (r *Rest) merge(o *Rest) {
	r.Nodes += o.Nodes
	for i := range o.Latest {
		r.addLatest(&o.Latest[i])
	}
	for i := range o.Troubled {
		r.addTroubled(&o.Troubled[i])
	}
}

func (r *Rest) take(node *Node) {
	r.Nodes++
	for _, slice := range node.Timeline {
		for i := range slice.Paths {
			p := &slice.Paths[i]
			if slice.Dropping {
				continue
			}
			if slice.End.Time().After(node.End.Add(-LatestPeriod)) {
				r.addLatest(p)
			}
			if p.Client != nil && p.Troubled() {
				r.addTroubled(p)
			}
		}
	}
	node.Timeline = nil
}

func (r *Rest) addLatest(p *Path) {
	r.add(&r.Latest, restKey{Route: p.Route}, &Flow{Answered: p.Answered, Lost: p.Lost})
}

func (r *Rest) addTroubled(p *Path) {
	f := p.Flow
	f.Answers, f.Losses, f.Delays = f.Answers.wholeSeconds(), f.Losses.wholeSeconds(), f.Delays.wholeSeconds()
	if sum := r.add(&r.Troubled, restKey{p.Route, p.Client.Workload}, &f); sum != nil && sum.Client == nil {
		sum.Client = &workload.Client{Workload: p.Client.Workload}
	}
}

// add returns the path that the flow went to, or nil if there was no room.
func (r *Rest) add(paths *[]Path, key restKey, flow *Flow) *Path {
	i, known := r.places[key]
	if !known && len(*paths) >= quietPaths {
		return nil // the set's notes say that the counts are a sample's
	}
	if r.places == nil {
		r.places = map[restKey]int{}
	}
	if !known {
		i, r.places[key], *paths = len(*paths), len(*paths), append(*paths, Path{Route: key.Route})
	}
	(*paths)[i].Add(flow)
	return &(*paths)[i]
}

// Abridge leaves out what adds little to a hundred other nodes' snapshots, and takes most of the
// bytes: the last digits of its times, and the timeline of a node that has no server and less trouble than bar.
func (s *Snapshot) Abridge(bar uint64) {
	for _, tallies := range []*tally.Summary{s.Total, s.Recent, s.Outside} {
		if tallies != nil {
			tallies.Coarsen()
		}
	}
	if c, trouble, _ := measure(s.Timeline); !c.serves && trouble < bar {
		s.Rest = new(Rest)
		s.Rest.take(&Node{End: s.Total.End, Timeline: s.Timeline})
		s.Timeline = nil
	}
}
