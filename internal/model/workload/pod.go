package workload

import (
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
	Claimed     bool
	HostNetwork bool
	DNSPolicy   DNSPolicy
	DNSConfig   *DNSConfig

	// Finished is when its containers ended, or zero.
	Created, Finished time.Time
	Terminating       bool
	// ContainerStarted is when the latest of its running containers did.
	ContainerStarted time.Time
}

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
