package workload

import (
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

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
	pods      map[ClientKey]*tenancy
	tenants   map[netip.Addr][]*tenancy // oldest first
	hostAddrs map[netip.Addr]bool
	// addresses, if not nil, makes each stranger a workload of its own.
	addresses map[netip.Addr]*owner
	knowsHost bool
	// expecting is set while news of pods can come, and awaited counts the pods that lack an address.
	expecting bool
	awaited   int
	// watched is set if there is a watch, whether or not it works.
	watched bool
	// strays holds when each address last made a lookup that went to [Unknown].
	strays map[netip.Addr]time.Time
	// usual holds the settings that pods without a dnsConfig share.
	usual map[usualKey]*analyze.Settings
}

type usualKey struct {
	namespace string
	policy    corev1.DNSPolicy
}

// A tenancy is a pod's use of its addresses.
type tenancy struct {
	*owner
	started time.Time
	// unattributed is as in [Presence].
	unattributed time.Time
	addrs        []netip.Addr
	// finished is when its containers ended, and deleted when it left the API.
	finished, deleted time.Time
	// claimed is as in [Pod].
	terminating, claimed bool
}

func (t *tenancy) running() bool { return t.finished.IsZero() && t.deleted.IsZero() }

// NewDirectory returns a directory that knows no pods.
func NewDirectory(defaults Defaults) *Directory {
	return &Directory{
		defaults: defaults, now: time.Now,
		host:    newOwner(standIn(Host), defaults.Host),
		unknown: newOwner(standIn(Unknown), defaults.Stranger),
		pods:    map[ClientKey]*tenancy{}, tenants: map[netip.Addr][]*tenancy{}, hostAddrs: map[netip.Addr]bool{},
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
func NewPodDirectory(pod *Client, settings *analyze.Settings) *Directory {
	d := NewDirectory(Defaults{})
	pod.Key.ID = pod.Pod
	d.host = newOwner(pod, settings)
	return d
}

// NewRecordedDirectory returns a directory of the pods in a file.
func NewRecordedDirectory(objects *Objects, defaults Defaults) *Directory {
	d := NewDirectory(defaults)
	d.skew = recordedSkew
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

	client, sure := d.tenant(addr, host, at)
	pending, guest := false, client != nil
	switch {
	case d.addresses != nil && (!host || !d.knowsHost):
		client = d.address(addr)
	case client != nil:
		// A pod on its way out may have passed its address to one that we know nothing of yet.
		doubtful := d.expecting && !sure && d.awaited > 0
		if pending = doubtful && d.now().Sub(at) < publishDelay; doubtful && d.strict {
			client, pending = d.unknown, true
		}
	case host || d.hostAddrs[addr]:
		client = d.host
	default:
		client, pending = d.unknown, d.expecting && (d.awaited > 0 || d.now().Sub(at) < publishDelay)
	}
	return analyze.Identity{Owner: client, Settings: client.settings, Pending: pending, Guest: guest}
}

// tenant returns the pod that had addr at some time, if any, and whether no later pod could have had it.
func (d *Directory) tenant(addr netip.Addr, host bool, at time.Time) (client *owner, sure bool) {
	var latest *tenancy
	for _, t := range d.tenants[addr] {
		switch started := t.started; {
		case at.Before(started) && (latest != nil || at.Before(started.Add(-d.skew))):
		case t.claimed && (host || latest != nil && latest.running() && !latest.terminating):
		case at.Before(t.finished):
			return t.owner, true
		case !t.finished.IsZero() && at.Sub(t.finished) > time.Second+d.skew: // the API rounds down
		default:
			latest = t
		}
	}
	if latest == nil {
		return nil, false
	}
	return latest.owner, latest.running() && !latest.terminating
}

func (d *Directory) address(addr netip.Addr) *owner {
	client := d.addresses[addr]
	if client == nil {
		if len(d.addresses) >= maxAddresses {
			return d.unknown
		}
		client = newOwner(standIn(Ref{Kind: KindAddress, Name: addr.String()}), d.defaults.Stranger)
		d.addresses[addr] = client
	}
	return client
}

// NoteUnattributed remembers that a lookup went to [Unknown], in case its address
// turns out to be a pod's. It reports whether pods cannot be watched, although they should be.
func (d *Directory) NoteUnattributed(addr netip.Addr, at time.Time) (watchDown bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.watched {
		return false
	}
	if _, known := d.strays[addr]; !known && len(d.strays) >= maxStrays {
		clear(d.strays) // a pod that is still asking comes back at once
	}
	d.strays[addr] = at
	return !d.expecting
}

// Running returns the workloads that have a pod which can make lookups.
func (d *Directory) Running() []Presence {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.forget()
	found := map[Ref]Presence{}
	for _, t := range d.pods {
		if !t.running() {
			continue
		}
		ref := t.client.Load().Workload
		p := found[ref]
		p.Workload, p.Mesh = ref, p.Mesh || t.client.Load().Mesh
		if p.Pods++; p.Pods == 1 || t.started.Before(p.Since) {
			p.Since = t.started
		}
		if t.unattributed.After(p.Unattributed) {
			p.Unattributed = t.unattributed
		}
		found[ref] = p
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Presence) int { return a.Workload.Compare(b.Workload) })
}

// put adds or updates a pod.
func (d *Directory) put(pod *Pod) {
	if pod.HostNetwork {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()

	t := &tenancy{started: pod.Started, addrs: pod.Addrs, finished: pod.Finished, terminating: pod.Terminating, claimed: pod.Claimed}
	if t.claimed && d.strict {
		t.addrs, t.claimed = nil, false
	}
	if old := d.pods[pod.Key]; old == nil {
		t.owner = newOwner(&pod.Client, d.settingsOf(pod))
	} else {
		d.unlist(pod.Key)
		t.owner, t.unattributed = old.owner, old.unattributed // a pod's DNS settings cannot change
		if len(t.addrs) == 0 {
			t.addrs, t.claimed = old.addrs, old.claimed // a pod may lose its address before we have counted its lookups
		}
		if !reflect.DeepEqual(t.client.Load(), &pod.Client) {
			t.client.Store(&pod.Client)
		}
	}
	for _, addr := range t.addrs {
		if at := d.strays[addr]; at.After(t.started) {
			t.unattributed = at
		}
		delete(d.strays, addr)
	}
	d.list(pod.Key, t)
}

func (d *Directory) settingsOf(pod *Pod) *analyze.Settings {
	if pod.DNSConfig != nil {
		return d.defaults.podSettings(pod)
	}
	key := usualKey{pod.Workload.Namespace, pod.DNSPolicy}
	if d.usual[key] == nil {
		if len(d.usual) >= maxUsual {
			clear(d.usual)
		}
		d.usual[key] = d.defaults.podSettings(pod)
	}
	return d.usual[key]
}

// retire marks as deleted the pods that satisfy gone.
func (d *Directory) retire(gone func(ClientKey) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, t := range d.pods {
		if t.deleted.IsZero() && gone(key) {
			if t.awaited() {
				d.awaited--
			}
			t.deleted = d.now()
		}
	}
	d.forget()
}

func (d *Directory) forget() {
	for key, t := range d.pods {
		if !t.deleted.IsZero() && d.now().Sub(t.deleted) > afterlife {
			d.unlist(key)
		}
	}
}

func (t *tenancy) awaited() bool { return len(t.addrs) == 0 && t.running() }

func (d *Directory) list(key ClientKey, t *tenancy) {
	d.pods[key] = t
	if t.awaited() {
		d.awaited++
	}
	for _, addr := range t.addrs {
		d.tenants[addr] = append(d.tenants[addr], t)
		slices.SortStableFunc(d.tenants[addr], func(a, b *tenancy) int { return a.started.Compare(b.started) })
	}
}

func (d *Directory) unlist(key ClientKey) {
	t := d.pods[key]
	delete(d.pods, key)
	if t.awaited() {
		d.awaited--
	}
	for _, addr := range t.addrs {
		if d.tenants[addr] = slices.DeleteFunc(d.tenants[addr], func(o *tenancy) bool { return o == t }); len(d.tenants[addr]) == 0 {
			delete(d.tenants, addr)
		}
	}
}

func (d *Directory) expect(news bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.watched, d.expecting = true, news
}
