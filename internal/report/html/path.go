package html

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/hops"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// maxBoxes is how many a tier has. The last then stands for all the rest.
const maxBoxes = 7

// A path is the picture of the way from nodes to servers to upstreams. Only findings give it colour, so it never disagrees with the verdict.
type path struct {
	Tiers []*tier
	Note  string
}

// A tier is one column of boxes, with the lines that lead to it.
type tier struct {
	Title string
	Boxes []*box
	Lines []line
	// unit is what its boxes count, and index finds each by its own name, also where it is one of the rest.
	unit  string
	index map[string]*box
}

type box struct {
	Name, About, Link string
	Figures           []string
	State             state
	fares             hops.Fares
	y                 float64
}

type line struct {
	From, To float64
	State    state
}

// A state is the worst that a finding says of something. It is a class in the style sheet too.
type state string

const (
	well    state = ""
	earlier state = "earlier"
)

var states = []state{well, earlier, state(finding.Warning), state(finding.Critical)}

func stateOf(f *finding.Finding) state {
	switch {
	case f == nil || f.Severity == finding.Info:
		return well
	case !f.Active:
		return earlier
	}
	return state(f.Severity)
}

func (s state) rank() int { return slices.Index(states, s) }

func (s *state) worsen(o state) { *s = states[max(s.rank(), o.rank())] }

// Words says a state for those who see no colour.
func (s state) Words() string {
	return map[state]string{earlier: "had a fault", state(finding.Warning): "degraded", state(finding.Critical): "failing"}[s]
}

func (t *tier) box(name string) *box {
	if t.index[name] == nil {
		t.index[name] = &box{Name: name}
		t.Boxes = append(t.Boxes, t.index[name])
	}
	return t.index[name]
}

func (c *content) newPath() *path {
	newTier := func(title, unit string) *tier { return &tier{Title: title, unit: unit, index: map[string]*box{}} }
	nodes, servers, upstreams := newTier("Nodes", "step"), newTier("Servers", "step"), newTier("Upstreams", "query")
	links, strays := c.Diagnosis.Account.Links(c.focus()), uint64(0)
	links = slices.DeleteFunc(links, func(l hops.Link) bool {
		if l.Untranslated && l.Fault == nil && l.Node != "" {
			strays += l.Total()
		}
		return l.Untranslated && l.Fault == nil || !l.Server.IsValid()
	})
	if len(links) == 0 {
		return nil
	}
	// involved is the worst fault on any of a box's lines, which keeps it from being one of the rest.
	involved := map[*box]state{}
	for _, l := range links {
		var end *box
		server := servers.box(l.Server.String())
		if l.Node == "" {
			end = upstreams.box(l.Upstream.String())
		} else {
			end = nodes.box(l.Node)
			server.fares.Add(l.Fares)
		}
		end.fares.Add(l.Fares)
		for _, b := range []*box{server, end} {
			worst := involved[b]
			worst.worsen(stateOf(l.Fault))
			involved[b] = worst
		}
	}
	for _, f := range c.Report.AllFindings() {
		at, names := map[finding.Hop]*tier{finding.AtServer: servers, finding.AtUpstream: upstreams, finding.OnPath: nodes}[f.Hop], f.Servers
		if f.Hop == finding.OnPath && !f.OfWorkloads {
			names = strings.Split(f.Where["node"], ",")
		}
		// A finding about a name knows its hop from the errors that it got.
		if names == nil && at != nil && f.Hop != finding.OnPath {
			for _, b := range at.Boxes {
				if b.fares.Errors > 0 {
					names = append(names, b.Name)
				}
			}
		}
		for _, name := range names {
			if at != nil && at.index[name] != nil {
				at.index[name].State.worsen(stateOf(&f))
			}
		}
	}

	p := &path{}
	for _, t := range []*tier{nodes, servers, upstreams} {
		if len(t.Boxes) > 0 {
			c.arrange(t, involved)
			p.Tiers = append(p.Tiers, t)
		}
	}
	for _, l := range links {
		if server := servers.index[l.Server.String()]; l.Node == "" {
			upstreams.connect(server, upstreams.index[l.Upstream.String()], stateOf(l.Fault))
		} else {
			servers.connect(nodes.index[l.Node], server, stateOf(l.Fault))
		}
	}
	if strays > 0 {
		p.Note = "Not drawn: " + phrase.Count(strays, "step") + " lost before it was seen which replica had them."
	}
	return p
}

// arrange puts the boxes of a tier in order, sums up those that have no room, and gives each its words.
func (c *content) arrange(t *tier, involved map[*box]state) {
	slices.SortFunc(t.Boxes, func(a, b *box) int {
		return cmp.Or(cmp.Compare(b.State.rank(), a.State.rank()), cmp.Compare(involved[b].rank(), involved[a].rank()), cmp.Compare(b.fares.Total(), a.fares.Total()), cmp.Compare(a.Name, b.Name))
	})
	var rest []*box
	if len(t.Boxes) > maxBoxes {
		t.Boxes, rest = t.Boxes[:maxBoxes-1], slices.Clone(t.Boxes[maxBoxes-1:])
	}
	// Those that are shown keep their places from one refresh to the next.
	slices.SortFunc(t.Boxes, func(a, b *box) int { return cmp.Compare(a.Name, b.Name) })
	for _, b := range t.Boxes {
		if addr, err := netip.ParseAddr(b.Name); err != nil || t.Title == "Nodes" {
			b.Link = c.Link("node", b.Name)
		} else {
			b.Link = c.Link("server", b.Name)
			b.About = strings.Trim(strings.TrimPrefix(c.Diagnosis.Cluster.Describe(addr), b.Name), " ()")
		}
	}
	if rest != nil {
		all := &box{Name: fmt.Sprintf("%s more", phrase.Number(uint64(len(rest))))}
		for _, b := range rest {
			all.fares.Add(b.fares)
			all.State.worsen(b.State)
			t.index[b.Name] = all
		}
		t.Boxes = append(t.Boxes, all)
	}
	for i, b := range t.Boxes {
		b.y, b.Figures = round(100*(float64(i)+0.5)/float64(len(t.Boxes))), figures(b.fares, t.unit)
	}
}

func figures(f hops.Fares, unit string) (all []string) {
	if f.Total() > 0 {
		all = append(all, phrase.Count(f.Total(), unit))
	}
	if f.Answered > 0 {
		all = append(all, phrase.Seconds((f.Wait / time.Duration(f.Answered)).Seconds()))
	}
	share := func(n uint64, what string) {
		if percent := 100 * float64(n) / float64(f.Total()); n > 0 {
			all = append(all, phrase.Either(percent < 1, fmt.Sprintf("%.2g%%", percent), phrase.Percent(n, f.Total()))+" "+what)
		}
	}
	share(f.Lost, "lost")
	share(f.Errors, "errors")
	return all
}

// connect keeps the worse lines last, so that they are drawn on top.
func (t *tier) connect(from, to *box, s state) {
	i := slices.IndexFunc(t.Lines, func(l line) bool { return l.From == from.y && l.To == to.y })
	if i < 0 {
		i, t.Lines = len(t.Lines), append(t.Lines, line{From: from.y, To: to.y})
	}
	t.Lines[i].State.worsen(s)
	slices.SortStableFunc(t.Lines, func(a, b line) int { return cmp.Compare(a.State.rank(), b.State.rank()) })
}
