package source

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

const (
	// jitter is how far the end of one file can reach past the start of the next.
	jitter = 10 * time.Millisecond
	// maxPause is the longest gap over which files are taken for one node's without a client in common. No lookup lasts longer.
	maxPause = time.Minute
	maxView  = 1 << 16
	// maxCopies is ample for the sightings of a few queries on all of a node's interfaces.
	maxCopies = 16
)

// A piece is a file, and where it stands among its node's.
type piece struct {
	*input
	// opening is its first message, which is in packet number openedAt.
	opening  fingerprint
	openedAt uint64
	packets  uint64
	// within is an earlier piece that has its first packets too. offset counts the packets before its own first: of that piece, and later of the chain.
	within *piece
	offset int64
	// skip counts its packets that earlier pieces have.
	skip   uint64
	series string
	chain  *chain
}

// A fingerprint is the same for the same sighting of a message, which no other node can have.
type fingerprint struct {
	at       int64
	src, dst netip.AddrPort
	id       uint16
}

func fingerprintOf(m *capture.Message) fingerprint {
	return fingerprint{m.Time.UnixNano(), m.Src, m.Dst, m.ID}
}

// A distances holds the highest hop limit with which each client's queries were seen. It is the same throughout a node's files.
type distances map[netip.Addr]uint8

func (v distances) note(client netip.Addr, hopLimit uint8) {
	// These addresses are the same on every node.
	if seen, known := v[client]; hopLimit > seen && (known || len(v) < maxView) && !client.IsLoopback() && !client.IsLinkLocalUnicast() {
		v[client] = hopLimit
	}
}

// agreement counts the clients that are as near in another view, less those that are not.
// Those that are equally far say nothing, for they may be on a third node.
func (v distances) agreement(other distances) (n int) {
	for client, here := range v {
		switch there, known := other[client]; {
		case known && here != there:
			n--
		case known && (here == 64 || here == 128 || here == 255): // as it left its sender
			n++
		}
	}
	return n
}

// arrange sorts files into nodes, and returns the time at which the last ends. It leaves a lone file unread if it can.
//
// Two files are of one node if they hold the very same packet, or if one takes
// up where the other left off and they see clients from the same distance.
func arrange(inputs []*input, cfg *Files) (chains []*chain, end time.Time, err error) {
	pieces := make([]*piece, len(inputs))
	for i, in := range inputs {
		pieces[i] = &piece{input: in, series: lastNumber.ReplaceAllString(in.name, "$1")}
		pieces[i].chain = &chain{pieces: []*piece{pieces[i]}, view: distances{}}
	}
	if !cfg.rereads() {
		return []*chain{pieces[0].chain}, end, nil
	}
	if err := outline(pieces); err != nil {
		return nil, end, err
	}

	byStart := slices.Clone(pieces)
	slices.SortStableFunc(byStart, func(a, b *piece) int { return a.chain.first.Compare(b.chain.first) })
	var silent []*chain
	for _, p := range byStart {
		switch {
		case p.chain.first.IsZero():
			silent = append(silent, p.chain)
		case p.within == nil:
			chains = append(chains, p.chain)
		}
	}
	for _, p := range byStart {
		p.joinOverlapped()
	}
	// Files that are numbered alike go first, so that those of two nodes that took turns are not mixed.
	chains = follow(chains, func(a, b *chain) bool { return a.series() == b.series() })
	chains = follow(chains, func(a, b *chain) bool { return b.view.agreement(a.view) > 0 || a.stem() == b.stem() })
	for _, c := range silent {
		if i := slices.IndexFunc(chains, func(o *chain) bool { return o.series() == c.series() && len(o.pieces) > 1 }); i >= 0 {
			chains[i].append(c)
		} else {
			chains = append(chains, c)
		}
	}

	for _, c := range chains {
		if c.last.After(end) {
			end = c.last
		}
	}
	slices.SortStableFunc(chains, func(a, b *chain) int { return cmp.Compare(a.pieces[0].index, b.pieces[0].index) })
	if len(chains) > 1 {
		inputs[0].total += inputs[0].size // for divide
	}
	return chains, end, nil
}

// outline reads the files for their times, their views and their overlaps. Errors past a file's header show in a later pass.
func outline(pieces []*piece) error {
	openings := map[int64][]*piece{} // by their times
	for _, p := range pieces {
		source, err := p.source(nil)
		if err != nil {
			return err
		}
		if m, err := source.Next(); err == nil {
			p.opening, p.openedAt, p.chain.first = fingerprintOf(m), source.Stats().Packets, m.Time
			openings[p.opening.at] = append(openings[p.opening.at], p)
		}
		p.close()
	}

	// overlaps holds the later pieces that each has the opening of, and their offsets.
	chains, overlaps := make([]*chain, len(pieces)), make([]map[*piece]int64, len(pieces))
	for i, p := range pieces {
		chains[i] = p.chain
	}
	err := eachAtOnce(chains, func(i int) (err error) {
		overlaps[i], err = pieces[i].outline(openings)
		return err
	})
	for i, p := range pieces {
		for later, offset := range overlaps[i] {
			if later.within == nil {
				later.within, later.offset = p, offset
			}
		}
	}
	return err
}

func (p *piece) outline(openings map[int64][]*piece) (overlaps map[*piece]int64, err error) {
	source, err := p.source(nil)
	if err != nil {
		return nil, err
	}
	defer p.close()
	c, overlaps := p.chain, map[*piece]int64{}
	for m, err := source.Next(); err == nil; m, err = source.Next() {
		if m.Time.After(c.last) {
			c.last = m.Time
		}
		// The file may begin between two sightings of one query.
		if !m.Response && m.Signal == capture.NoSignal && m.Time.Sub(c.first) > time.Millisecond && source.Stats().Packets > maxCopies {
			c.view.note(m.Src.Addr(), m.HopLimit)
		}
		for _, later := range openings[m.Time.UnixNano()] {
			if _, known := overlaps[later]; !known && later.opening == fingerprintOf(m) && p.precedes(later) {
				overlaps[later] = int64(source.Stats().Packets) - int64(later.openedAt)
			}
		}
	}
	p.packets = source.Stats().Packets
	return overlaps, nil
}

func (p *piece) precedes(o *piece) bool {
	return cmp.Or(cmp.Compare(p.opening.at, o.opening.at), cmp.Compare(p.index, o.index)) < 0
}

// joinOverlapped adds a piece to the chain of the one that it overlaps, which has joined it already.
func (p *piece) joinOverlapped() {
	if p.within == nil {
		return
	}
	c := p.within.chain
	p.offset += p.within.offset
	p.skip = uint64(max(0, max(c.reach, int64(c.pieces[0].packets))-p.offset))
	c.reach = max(c.reach, p.offset+int64(p.packets))
	c.append(p.chain)
}

func (c *chain) append(o *chain) {
	for _, p := range o.pieces {
		p.chain, c.pieces = c, append(c.pieces, p)
	}
	if o.last.After(c.last) {
		c.last = o.last
	}
	for client, hopLimit := range o.view {
		c.view.note(client, hopLimit)
	}
}

// follow appends each chain, in the order of their starts, to the related one that it is likeliest to continue.
func follow(chains []*chain, related func(earlier, later *chain) bool) (joined []*chain) {
	for _, c := range chains {
		var best *chain
		most := -1
		for _, o := range joined {
			pause := c.first.Sub(o.last)
			if pause < -jitter || !related(o, c) {
				continue
			}
			if n := c.view.agreement(o.view); n > most && (n > 0 || pause < maxPause) {
				best, most = o, n
			}
		}
		if best == nil {
			joined = append(joined, c)
		} else {
			best.append(c)
		}
	}
	return joined
}

var (
	numbers    = regexp.MustCompile(`\d+`)
	lastNumber = regexp.MustCompile(`\d+(\D*)$`)
)

// series returns the first file's path without the number that tcpdump -C or -G would have put in it.
func (c *chain) series() string { return c.pieces[0].series }

// stem returns that path without any numbers, such as those of a date.
func (c *chain) stem() string { return numbers.ReplaceAllString(c.pieces[0].name, "") }
