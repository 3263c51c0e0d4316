package pods

import (
	"cmp"
	"maps"
	"net/netip"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// A cgroup is a pod's.
type cgroup struct {
	pod workload.ClientKey
	kube.Containers
	// owners holds those of its containers by name. Each was made from the pod's client as of.
	owners map[string]*owner
	of     *workload.Client
}

// ExpectLabels says that queries will come with their processes, so that pods on the host network can be told apart. It has to precede any pod.
func (d *Directory) ExpectLabels() { d.cgroups = map[string]*cgroup{} }

func (d *Directory) putContainers(pod workload.ClientKey, containers kube.Containers) {
	// A container that restarts in a loop has a new ID each time.
	const maxIDs = 64
	d.mu.Lock()
	defer d.mu.Unlock()
	switch c := d.cgroups[containers.Pod]; {
	case d.cgroups == nil:
	case c == nil || c.pod != pod && (d.pods[c.pod] == nil || !d.pods[c.pod].running()):
		d.cgroups[containers.Pod] = &cgroup{pod: pod, Containers: containers, owners: map[string]*owner{}}
	case c.pod == pod:
		if len(c.Names) < maxIDs {
			maps.Copy(containers.Names, c.Names)
		}
		c.Containers = containers
	}
}

// IdentifyProcess is an [analyze.Config.IdentifyProcess]. Where a label says nothing that can be believed, it goes by the address.
func (d *Directory) IdentifyProcess(p *capture.Process, addr netip.Addr, host bool, at time.Time) analyze.Identity {
	identity, known, mayCome := d.identifyProcess(p, host, at)
	if !known {
		identity = d.Identify(addr, host, at)
		identity.Pending = identity.Pending || mayCome
	}
	return identity
}

func (d *Directory) identifyProcess(p *capture.Process, host bool, at time.Time) (_ analyze.Identity, known, mayCome bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c, news := d.cgroups[p.Pod], d.expecting && d.now().Sub(at) < publishDelay
	if c == nil || d.pods[c.pod] == nil {
		return analyze.Identity{}, false, news && p.Pod != ""
	}
	pod := d.pods[c.pod].owner
	client := pod.client.Load()
	if client.HostNetwork != host {
		return analyze.Identity{}, false, false
	}
	name := cmp.Or(c.Names[p.Container], c.Sole)
	return analyze.Identity{Owner: c.owner(name, client, pod.settings), Settings: pod.settings, Pending: name == "" && news, LocalPod: !host}, true, false
}

// owner returns that of a container, whose name is empty until the pod's status has it.
func (c *cgroup) owner(name string, pod *workload.Client, settings *analyze.Settings) *owner {
	within := func(name string) *workload.Client {
		client := *pod
		client.Key.Container, client.Container, client.Mesh = name, name, false // what a proxy answers is seen now
		return &client
	}
	if c.of != pod {
		for name, o := range c.owners {
			o.client.Store(within(name))
		}
		c.of = pod
	}
	if c.owners[name] == nil {
		c.owners[name] = newOwner(within(name), settings)
	}
	return c.owners[name]
}
