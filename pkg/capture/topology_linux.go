package capture

import (
	"net/netip"
	"time"

	"github.com/jsimonetti/rtnetlink/v2"
	"golang.org/x/sys/unix"
)

const (
	// topologyLifetime is how long a view of the interfaces is trusted.
	topologyLifetime = 30 * time.Second
	// addressLifetime is the same, for a packet that leaves from an address not known as ours.
	addressLifetime = time.Second
)

// A topology knows which of the node's interfaces lead to its pods, and which
// addresses are its own. It asks the kernel only when a query needs to know.
type topology struct {
	conn    *rtnetlink.Conn
	read    time.Time
	origins map[uint32]Origin // of what enters through each interface
	ports   map[uint32]bool   // the interfaces that belong to a bridge
	own     map[netip.Addr]bool
}

func newTopology() (*topology, error) {
	conn, err := rtnetlink.Dial(nil)
	if err != nil {
		return nil, err
	}
	t := &topology{conn: conn}
	if err := t.refresh(); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return t, nil
}

func (t *topology) close() error { return t.conn.Close() }

func (t *topology) place(m *Message) Origin {
	src, outgoing := m.Src.Addr(), m.Point.Direction == Outgoing
	_, known := t.origins[m.Point.Interface]
	// A packet that leaves with a full hop limit was not routed here, so it is ours unless it was bridged.
	stranger := outgoing && m.HopLimit == 64 && !t.ports[m.Point.Interface] && !t.own[src] && !src.IsLoopback()
	if age := m.Time.Sub(t.read).Abs(); !known || age > topologyLifetime || stranger && age > addressLifetime {
		// If this fails, the last view is the best there is until the next try.
		_ = t.refresh()
		t.read = m.Time
		if _, known := t.origins[m.Point.Interface]; !known {
			t.origins[m.Point.Interface] = Unplaced // gone already; do not ask again
		}
	}
	switch {
	case !outgoing:
		return t.origins[m.Point.Interface]
	case t.own[src] || src.IsLoopback():
		return FromHost
	}
	return Unplaced
}

func (t *topology) refresh() error {
	links, err := t.conn.Link.List()
	if err != nil {
		return err
	}
	routes, err := t.conn.Route.List()
	if err != nil {
		return err
	}
	addresses, err := t.conn.Address.List()
	if err != nil {
		return err
	}
	uplinks := uplinks(routes)
	t.origins, t.ports = make(map[uint32]Origin, len(links)), map[uint32]bool{}
	for i := range links {
		t.ports[links[i].Index] = links[i].Attributes.Master != nil
		t.origins[links[i].Index] = originThrough(&links[i], uplinks)
	}
	t.own = make(map[netip.Addr]bool, len(addresses))
	for _, a := range addresses {
		ip := a.Attributes.Local // on a point-to-point link, Address is the peer's
		if ip == nil {
			ip = a.Attributes.Address
		}
		if addr, ok := netip.AddrFromSlice(ip); ok {
			t.own[addr.Unmap()] = true
		}
	}
	return nil
}

// uplinks returns the interfaces through which other networks are reached:
// those with a default route, or a route to a network behind a gateway.
func uplinks(routes []rtnetlink.RouteMessage) map[uint32]bool {
	found := map[uint32]bool{}
	for _, route := range routes {
		a := route.Attributes
		toOneHost := a.Dst != nil && (route.Family == unix.AF_INET && route.DstLength == 32 || route.DstLength == 128)
		if route.Type != unix.RTN_UNICAST || toOneHost {
			continue
		}
		if route.DstLength == 0 || a.Gateway != nil || a.Via != nil {
			found[a.OutIface] = true
		}
		for _, hop := range a.Multipath {
			found[hop.Hop.IfIndex] = true
		}
	}
	delete(found, 0)
	return found
}

// originThrough says where a packet comes from that first appears on link.
// Pods are behind virtual cables, but so is the network of a node that is
// itself a container, so the kind of link alone does not tell.
func originThrough(link *rtnetlink.LinkMessage, uplinks map[uint32]bool) Origin {
	var kind string
	if link.Attributes.Info != nil {
		kind = link.Attributes.Info.Kind
	}
	cable := kind == "veth" || kind == "netkit" || kind == "tun" && link.Type == unix.ARPHRD_ETHER
	master := link.Attributes.Master
	switch {
	case link.Flags&unix.IFF_LOOPBACK != 0:
		return FromHost
	case !cable || uplinks[link.Index]:
		return FromOutside
	case master != nil && uplinks[*master]:
		return Unplaced // pods and the uplink share this bridge
	}
	return FromLocalPod
}
