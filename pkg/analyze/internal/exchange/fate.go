package exchange

// A Fate is why a query came to nothing, where the wire shows more than silence.
type Fate uint8

// The fates.
const (
	// Ordinary is that of a query which was answered, or met with silence.
	Ordinary Fate = iota
	// Rejected is a TCP reset, or an ICMP error from the address that was asked: nothing listens there. The result is [Refused].
	Rejected
	// Filtered is a firewall's rejection on the way, such as kube-proxy's for a Service with no endpoint. The result is [Refused].
	Filtered
	// Misaddressed is a response that the client did not take, because it came from another address than the one asked. The result is [Timeout].
	Misaddressed
	// Unassembled is a response in fragments that the client never got whole. The result is [Timeout].
	Unassembled
	// DroppedOnNode is a response that came into the client's node and went no further. The result is [Timeout].
	DroppedOnNode
	// Unreachable is an ICMP error that is not about the port: there is no way to the address. The result is [Refused].
	Unreachable
)

func (f Fate) String() string {
	switch f {
	case Rejected, Filtered, Unreachable:
		return "rejected"
	case Misaddressed:
		return "misaddressed"
	case Unassembled:
		return "unassembled"
	case DroppedOnNode:
		return "stranded"
	}
	return ""
}

// ICMPError reports whether the query was turned away before any DNS server read it.
func (f Fate) ICMPError() bool { return f == Rejected || f == Filtered || f == Unreachable }

// Undelivered reports whether a response was sent, and did not reach the application.
func (f Fate) Undelivered() bool { return f == Misaddressed || f == Unassembled || f == DroppedOnNode }
