// Package pods says who used an address at some time: which pod, of which workload, with which resolver
// settings. It learns that from a watch on one node's pods, or from a file's objects.
package pods

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const (
	// publishDelay is ample for a pod's address to reach the API after its first query.
	publishDelay = 5 * time.Second
	// afterlife is how long a deleted pod is remembered. One that was deleted by
	// force still runs, and the lookups of any may still be open.
	afterlife = time.Minute
	// recordedSkew allows for a capture whose clock is behind the kubelet's.
	recordedSkew = 30 * time.Second
	maxAddresses = 1 << 16
	maxStrays    = 1024
	maxUsual     = 4096
)

// A Directory maps an address and a time to a client. It is safe for concurrent use.
type Directory struct {
	defaults      Defaults
	host, unknown *owner
	now           func() time.Time
	skew          time.Duration
	// strict is set if lookups are shown to tenants. A doubtful one then goes to [Unknown], and not to whom it probably belongs.
	strict bool

	mu        sync.Mutex
	pods      map[workload.ClientKey]*lease
	leases    map[netip.Addr][]*lease // oldest first
	hostAddrs map[netip.Addr]bool
	// addresses, if not nil, makes each stranger a workload of its own.
	addresses map[netip.Addr]*owner
	knowsHost bool
	// expecting is set while news of pods can come, and awaited counts the pods that lack an address.
	expecting bool
	awaited   int
	// resumed is when the watch last came back.
	resumed time.Time
	// watched is set if there is a watch, whether or not it works, and recorded if the pods are those in a file.
	watched, recorded bool
	links             links
	// strays holds when each address last made a lookup that went to [Unknown].
	strays map[netip.Addr]time.Time
	// cgroups is nil unless queries come with labels.
	cgroups map[string]*cgroup
	// usual holds the settings that pods without a dnsConfig share.
	usual map[usualKey]*analyze.Settings
}

type usualKey struct {
	namespace   string
	policy      workload.DNSPolicy
	hostNetwork bool
}

// A lease is a pod's use of its addresses.
type lease struct {
	*owner
	started time.Time
	// unattributed is as in [Presence].
	unattributed time.Time
	addrs        []netip.Addr
	// finished is when its containers ended, and deleted when it left the API.
	finished, deleted time.Time
	// claimed is as in [Pod].
	terminating, claimed bool
	sandbox
}

func (t *lease) running() bool { return t.finished.IsZero() && t.deleted.IsZero() }

// NewDirectory returns a directory that knows no pods.
func NewDirectory(defaults Defaults) *Directory {
	return &Directory{
		defaults: defaults, now: time.Now,
		host:    newOwner(standIn(workload.Host), defaults.Host),
		unknown: newOwner(standIn(workload.Unknown), defaults.Stranger),
		pods:    map[workload.ClientKey]*lease{}, leases: map[netip.Addr][]*lease{}, hostAddrs: map[netip.Addr]bool{},
		strays: map[netip.Addr]time.Time{}, usual: map[usualKey]*analyze.Settings{},
	}
}

// NewStrictDirectory returns one that is fit for tenants. It believes no annotation, since a pod's owner can write those.
func NewStrictDirectory(defaults Defaults) *Directory {
	d := NewDirectory(defaults)
	d.strict = true
	return d
}

// Strict reports whether the directory is fit for tenants.
func (d *Directory) Strict() bool { return d.strict }

// NewAddressDirectory returns a directory in which each address is a workload.
func NewAddressDirectory(defaults Defaults) *Directory {
	d := NewDirectory(defaults)
	d.addresses = map[netip.Addr]*owner{}
	return d
}

// NewHostDirectory is like [NewAddressDirectory], but for this machine's own addresses, which are [Host].
func NewHostDirectory(defaults Defaults) *Directory {
	d := NewAddressDirectory(defaults)
	d.knowsHost = true
	return d
}

// NewPodDirectory returns a directory for inside a pod, in which that is the host.
func NewPodDirectory(pod *workload.Client, settings *analyze.Settings) *Directory {
	d := NewDirectory(Defaults{})
	pod.Key.ID = pod.Pod
	d.host = newOwner(pod, settings)
	return d
}

// NewRecordedDirectory returns a directory of the pods in a file.
func NewRecordedDirectory(objects *workload.Objects, defaults Defaults) *Directory {
	d := NewDirectory(defaults)
	d.skew, d.recorded = recordedSkew, true
	for _, pod := range objects.Pods {
		d.put(pod)
		d.hostAddrs[pod.HostIP] = true
	}
	for _, node := range objects.Nodes {
		for _, addr := range node.Addrs {
			d.hostAddrs[addr] = true
		}
	}
	return d
}

// Identify is an [analyze.Config.Identify]. Its owners are for [ClientOf].
func (d *Directory) Identify(addr netip.Addr, host bool, at time.Time) analyze.Identity {
	d.mu.Lock()
	defer d.mu.Unlock()

	t, sure := d.leaseAt(addr, host, at)
	var client *owner
	pending := false
	switch {
	case d.addresses != nil && (!host || !d.knowsHost):
		client = d.address(addr)
	case t != nil && d.vouchesFor(t, at):
		// A pod on its way out may have passed its address to one that we know nothing of yet.
		client = t.owner
		doubtful := d.expecting && !sure && d.awaited > 0
		if pending = doubtful && d.now().Sub(at) < publishDelay; doubtful && d.strict {
			client, pending = d.unknown, true
		}
	case t == nil && (host || d.hostAddrs[addr]):
		client = d.host
	default:
		client, pending = d.unknown, d.expecting && (d.awaited > 0 || d.now().Sub(at) < publishDelay)
	}
	identity := analyze.Identity{Owner: client, Settings: client.settings, Pending: pending, LocalPod: t != nil}
	for i := 0; t != nil && i < len(t.addrs); i++ {
		if t.addrs[i].Is4() != addr.Is4() {
			identity.Twin = t.addrs[i]
		}
	}
	return identity
}

// leaseAt returns the pod that had addr at some time, if any, and whether no later pod could have had it.
func (d *Directory) leaseAt(addr netip.Addr, host bool, at time.Time) (_ *lease, sure bool) {
	var latest *lease
	for _, t := range d.leases[addr] {
		switch started := t.started; {
		case at.Before(started) && (latest != nil || at.Before(started.Add(-d.skew))):
		case t.claimed && (host || latest != nil && latest.running() && !latest.terminating):
		case at.Before(t.finished):
			return t, true
		case !t.finished.IsZero() && at.Sub(t.finished) > time.Second+d.skew: // the API rounds down
		default:
			latest = t
		}
	}
	if latest == nil {
		return nil, false
	}
	return latest, latest.running() && !latest.terminating
}

func (d *Directory) address(addr netip.Addr) *owner {
	client := d.addresses[addr]
	if client == nil {
		if len(d.addresses) >= maxAddresses {
			return d.unknown
		}
		client = newOwner(standIn(workload.Ref{Kind: workload.KindAddress, Name: addr.String()}), d.defaults.Stranger)
		d.addresses[addr] = client
	}
	return client
}

// NoteUnattributed remembers that a lookup went to [Unknown], in case its address
// turns out to be a pod's. It reports whether it may be that of a pod of which there will be no news:
// one that was gone when the file was saved, or that comes and goes while the watch is down.
func (d *Directory) NoteUnattributed(addr netip.Addr, at time.Time) (orphan bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.watched {
		return d.recorded
	}
	if _, known := d.strays[addr]; !known && len(d.strays) >= maxStrays {
		clear(d.strays) // a pod that is still asking comes back at once
	}
	d.strays[addr] = at
	return !d.expecting || at.Before(d.resumed) || len(d.leases[addr]) > 0
}

// WatchDown reports whether pods should be watched, and cannot be.
func (d *Directory) WatchDown() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.watched && !d.expecting
}

// Running returns the workloads that have a pod which can make lookups.
func (d *Directory) Running() []workload.Presence {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.forget()
	found := map[workload.Ref]workload.Presence{}
	for _, t := range d.pods {
		if !t.running() {
			continue
		}
		ref := t.client.Load().Workload
		p := found[ref]
		p.Workload, p.Mesh = ref, p.Mesh || t.client.Load().Mesh && d.cgroups == nil
		if p.Pods++; p.Pods == 1 || t.started.Before(p.Since) {
			p.Since = t.started
		}
		if t.unattributed.After(p.Unattributed) {
			p.Unattributed = t.unattributed
		}
		found[ref] = p
	}
	return slices.SortedFunc(maps.Values(found), func(a, b workload.Presence) int { return a.Workload.Compare(b.Workload) })
}
