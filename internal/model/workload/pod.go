package workload

import (
	"fmt"
	"net/netip"
	"time"
)

// A Pod is what dnsprobe uses of one, at about a twentieth of its size.
type Pod struct {
	Client
	Node   string
	HostIP netip.Addr
	Addrs  []netip.Addr
	// Claimed is set if Addrs are from an annotation, which the pod's owner could have written.
	Claimed   bool
	DNSPolicy DNSPolicy
	DNSConfig *DNSConfig

	// Finished is when its containers ended, or zero.
	Created, Finished time.Time
	Terminating       bool
	// ContainerStarted is when the latest of its running containers did.
	ContainerStarted time.Time

	// The rest is evidence for findings, which only the commands read.

	// UnreadySince is zero while it is ready.
	UnreadySince time.Time
	Restarts     int
	// Exit is the latest failure of a container.
	Exit     Exit
	Settings []Setting
}

// Crashes reports whether a container has failed, and the pod has not been ready since.
func (p *Pod) Crashes() bool { return !p.Exit.At.IsZero() && !p.UnreadySince.IsZero() }

// An Exit is how a container ended.
type Exit struct {
	At     time.Time
	Code   int
	Reason string
}

func (e Exit) String() string {
	if e.Reason == "" || e.Reason == "Error" {
		return fmt.Sprint("exit code ", e.Code)
	}
	return e.Reason
}

// A Setting is a text in a container's spec that may hold a name. Its value may be a secret, and is never shown.
type Setting struct {
	Container string
	// Field is command, args or env. Variable is set for the last.
	Field    Field
	Variable string
	Value    string
}

// A Field is one of a container's spec.
type Field string

// A DNSPolicy is a pod's dnsPolicy. The empty one means ClusterFirst.
type DNSPolicy string

// The other policies.
const (
	DNSClusterFirstWithHostNet DNSPolicy = "ClusterFirstWithHostNet"
	DNSDefault                 DNSPolicy = "Default"
	DNSNone                    DNSPolicy = "None"
)

// A DNSConfig is a pod's dnsConfig, and is written as that is.
type DNSConfig struct {
	Nameservers []string    `json:"nameservers,omitempty"`
	Searches    []string    `json:"searches,omitempty"`
	Options     []DNSOption `json:"options,omitempty"`
}

// A DNSOption is one of those of resolv.conf.
type DNSOption struct {
	Name  string  `json:"name,omitempty"`
	Value *string `json:"value,omitempty"`
}
