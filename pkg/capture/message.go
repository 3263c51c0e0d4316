package capture

import (
	"net/netip"
	"time"
)

// A Message is one DNS message as captured. A node sees the same message on
// each interface that it crosses, and reports it each time.
type Message struct {
	Time     time.Time
	Src, Dst netip.AddrPort
	TCP      bool

	// Point is where the message was seen, and Origin what that implies.
	Point  Point
	Origin Origin
	// Process is the one that sent a query. No [Source] knows that, but its caller may.
	Process *Process
	// HopLimit is the IPv4 TTL or the IPv6 hop limit.
	HopLimit uint8
	// Tag is equal in all copies of one transmission, whatever translates their
	// addresses, and differs in a retransmission: it is the IPv4 ID or the TCP
	// sequence number. It is zero if the packet has neither.
	Tag uint32

	ID        uint16
	Response  bool
	Truncated bool
	Rcode     uint8
	// EDNS reports that the message has additional records, which in a query
	// means an OPT record.
	EDNS bool

	// Name is the question's name in lower case with no final dot, "." for the
	// root, or empty if the message has no question. It is printable ASCII:
	// other bytes, and dots inside a label, are written \DDD.
	Name string
	Type uint16

	Answer Answer
	// Fragmented reports that this was the first of several IP fragments.
	Fragmented bool

	// Signal is set if this is no DNS message, and From may be then.
	Signal Signal
	From   netip.Addr
}

// A Process is the sender of some queries. It never changes.
type Process struct {
	// Cgroup and PID tell it from others. PID is zero if only its cgroup is known.
	Cgroup uint64
	PID    uint32
	// Name is that of its thread, written like [Message.Name], or empty.
	Name string
	// Pod and Container are their IDs in the cgroup's path, or empty.
	Pod, Container string
}

// Answer is the little of a response's records that diagnosis needs.
type Answer struct {
	// Found reports that the response holds a record of the type asked for.
	Found bool
	// TTL is how many seconds the response may be cached, negative ones too.
	TTL uint32
	// Addr is the lowest address in the response, which record rotation does not change.
	Addr netip.Addr
	// Alias is the target of the first CNAME record, written like [Message.Name].
	Alias string
	// Canonical is the target of the last one.
	Canonical string
	// Records is set if [Config.Records] is, and the response has more addresses or aliases than the fields above.
	Records *Records `json:"-"`
}

// Limits of [Records].
const (
	maxAddrs   = 16
	maxAliases = 8
)

// Records are the first 16 addresses and 8 aliases of a response, in its order. They never change.
type Records struct {
	Addrs   []netip.Addr
	Aliases []string
	// Omitted counts the answer's other records, including those that were not captured.
	Omitted int
}

// A Point is a place at which packets are seen.
type Point struct {
	// Interface is a positive index, or zero if the capture does not say.
	Interface uint32
	Direction Direction
}

// Direction is the way in which a packet crosses an interface.
type Direction uint8

// The directions. Ethernet captures do not record one.
const (
	Undirected Direction = iota
	Incoming
	// Bridged is incoming, but addressed to another station, as on a bridge port.
	Bridged
	Outgoing
)

// Origin says where a message comes from, given that this is its first copy.
type Origin uint8

// The origins. Only live capture knows the node's interfaces, so every message
// from a file is Unplaced. So is every response.
const (
	Unplaced Origin = iota
	// FromHost is a process in the node's own network namespace.
	FromHost
	// FromLocalPod is a pod, container or virtual machine on the node.
	FromLocalPod
	// FromOutside is another machine.
	FromOutside
	// InsidePod is for a query that never left its pod, and for its response. It goes with a [Process].
	InsidePod
)
