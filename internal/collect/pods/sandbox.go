package pods

import (
	"net"
	"net/netip"
	"slices"
	"time"
)

// News of pods can be late, or not come at all, while an address passes to another pod. The node itself shows
// that: a pod's link, such as its veth, is made before its address is published, and goes when the pod does.
// So a query from a known address on a later link is not that pod's, whatever the API server last said.

const (
	// catchUp is ample for a watch that has come back to deliver what it missed.
	catchUp = 2 * time.Second
	// maxLinks is ten times what a node with Kubernetes's limit of pods has.
	maxLinks = 4096
)

// A sandbox is what ties a lease to the node's interfaces.
type sandbox struct {
	// confirmed is when its addresses were published, and containerStarted is as in [Pod].
	confirmed, containerStarted time.Time
	// link is the index of its interface, once it has sent a query through one of its own.
	link uint32
	// replaced is since when its address has been on a later link.
	replaced time.Time
}

// links knows by when each of the node's interfaces existed.
type links struct {
	// list is nil unless pods are watched.
	list    func() ([]net.Interface, error)
	existed map[uint32]time.Time
}

// refresh notes the present interfaces. It forgets the others, which is safe: one that is not known counts as new.
func (l *links) refresh(now time.Time) {
	all, err := l.list()
	if err != nil {
		return
	}
	existed := make(map[uint32]time.Time, len(all))
	for _, device := range all {
		existed[uint32(device.Index)] = l.since(uint32(device.Index), now)
	}
	l.existed = existed
}

// since returns by when a link existed, given that it does at some time.
func (l *links) since(index uint32, at time.Time) time.Time {
	if earlier, known := l.existed[index]; known {
		return earlier
	}
	if l.existed == nil || len(l.existed) >= maxLinks {
		l.existed = map[uint32]time.Time{}
	}
	l.existed[index] = at
	return at
}

// confirm gives a lease its sandbox: that of the one that it updates, which may be nil, unless the pod may have a new one.
func (d *Directory) confirm(t, old *lease, containerStarted time.Time) {
	if old != nil && slices.Equal(old.addrs, t.addrs) && old.claimed == t.claimed {
		// Some network plugins give a sandbox that is made again the same address. Its containers then start again.
		restarted := containerStarted.After(old.containerStarted) && containerStarted.Add(publishDelay).After(old.replaced)
		if t.sandbox = old.sandbox; !restarted {
			return
		}
	}
	t.sandbox = sandbox{confirmed: d.now(), containerStarted: containerStarted}
	if d.links.list != nil && len(t.addrs) > 0 {
		d.links.refresh(t.confirmed)
	}
}

// NoteLink says that a query from an address came in through a pod's own interface. It has to precede [Directory.Identify] for that query.
func (d *Directory) NoteLink(addr netip.Addr, link uint32, at time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.links.list == nil {
		return
	}
	for _, t := range d.leases[addr] {
		switch {
		case t.link == link:
			t.replaced = time.Time{} // the other was a forgery, or a later hop
		case !t.replaced.IsZero() || t.claimed: // an annotation can be older than the link
		case at.After(t.confirmed) && d.links.since(link, at).After(t.confirmed):
			t.replaced = at
		case t.link == 0:
			t.link = link
		}
	}
}

// vouchesFor reports whether a lookup from a lease's address is sure enough to be that pod's.
func (d *Directory) vouchesFor(t *lease, at time.Time) bool {
	switch {
	case !t.replaced.IsZero() && !at.Before(t.replaced):
		return false
	case !d.watched || d.expecting && d.now().Sub(d.resumed) >= catchUp:
		return true
	}
	// Without news, only its link speaks for a pod. Even an index can be given out again, which is too much doubt for tenants.
	return t.link != 0 && t.confirmed.Before(at) && !d.strict && (!d.expecting || t.confirmed.Before(d.resumed))
}
