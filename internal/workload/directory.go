package workload

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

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
)

// A Directory maps an address and a time to a client. It is safe for concurrent use.
type Directory struct {
	defaults      Defaults
	host, unknown *Client
	now           func() time.Time
	skew          time.Duration

	mu        sync.Mutex
	pods      map[types.UID]*tenancy
	tenants   map[netip.Addr][]*tenancy // oldest first
	hostAddrs map[netip.Addr]bool
	// addresses, if not nil, makes each stranger a workload of its own.
	addresses map[netip.Addr]*Client
	// expecting is set while news of pods can come, and awaited counts the pods that lack an address.
	expecting bool
	awaited   int
}

// A tenancy is a pod's use of its addresses.
type tenancy struct {
	client *Client
	addrs  []netip.Addr
	// finished is when its containers ended, and deleted when it left the API.
	finished, deleted time.Time
	terminating       bool
}

func (t *tenancy) running() bool { return t.finished.IsZero() && t.deleted.IsZero() }

// NewDirectory returns a directory that knows no pods.
func NewDirectory(defaults Defaults) *Directory {
	return &Directory{
		defaults: defaults, now: time.Now,
		host:    &Client{Workload: Host, settings: defaults.Host},
		unknown: &Client{Workload: Unknown, settings: defaults.Stranger},
		pods:    map[types.UID]*tenancy{}, tenants: map[netip.Addr][]*tenancy{}, hostAddrs: map[netip.Addr]bool{},
	}
}

// NewAddressDirectory returns a directory in which each address is a workload.
func NewAddressDirectory(defaults Defaults) *Directory {
	d := NewDirectory(defaults)
	d.addresses = map[netip.Addr]*Client{}
	return d
}

// NewRecordedDirectory returns a directory of the pods in a file.
func NewRecordedDirectory(objects *Objects, defaults Defaults) *Directory {
	d := NewDirectory(defaults)
	d.skew = recordedSkew
	var hostAddrs []string
	for i := range objects.Pods {
		d.put(&objects.Pods[i])
		hostAddrs = append(hostAddrs, objects.Pods[i].Status.HostIP)
	}
	for i := range objects.Nodes {
		for _, address := range objects.Nodes[i].Status.Addresses {
			hostAddrs = append(hostAddrs, address.Address)
		}
	}
	for _, text := range hostAddrs {
		if addr, err := netip.ParseAddr(text); err == nil {
			d.hostAddrs[addr] = true
		}
	}
	return d
}

// Identify is an [analyze.Config.Identify]. Its owners are for [ClientOf].
func (d *Directory) Identify(addr netip.Addr, host bool, at time.Time) analyze.Identity {
	d.mu.Lock()
	defer d.mu.Unlock()

	client, sure := d.tenant(addr, at)
	pending := false
	switch {
	case d.addresses != nil:
		client = d.address(addr)
	case client != nil:
		// A pod on its way out may have passed its address to one that we know nothing of yet.
		pending = d.expecting && !sure && d.awaited > 0 && d.now().Sub(at) < publishDelay
	case host || d.hostAddrs[addr]:
		client = d.host
	default:
		client, pending = d.unknown, d.expecting && (d.awaited > 0 || d.now().Sub(at) < publishDelay)
	}
	return analyze.Identity{Owner: client, Settings: client.settings, Pending: pending}
}

// tenant returns the pod that had addr at some time, if any, and whether no later pod could have had it.
func (d *Directory) tenant(addr netip.Addr, at time.Time) (client *Client, sure bool) {
	var latest *tenancy
	for _, t := range d.tenants[addr] {
		switch started := t.client.Started; {
		case at.Before(started) && (latest != nil || at.Before(started.Add(-d.skew))):
		case at.Before(t.finished):
			return t.client, true
		case !t.finished.IsZero() && at.Sub(t.finished) > time.Second+d.skew: // the API rounds down
		default:
			latest = t
		}
	}
	if latest == nil {
		return nil, false
	}
	return latest.client, latest.running() && !latest.terminating
}

func (d *Directory) address(addr netip.Addr) *Client {
	client := d.addresses[addr]
	if client == nil {
		if len(d.addresses) >= maxAddresses {
			return d.unknown
		}
		client = &Client{Workload: Ref{Kind: KindAddress, Name: addr.String()}, settings: d.defaults.Stranger}
		d.addresses[addr] = client
	}
	return client
}

// Running returns the workloads that have a pod which can make lookups.
func (d *Directory) Running() []Ref {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.forget()
	refs := map[Ref]bool{}
	for _, t := range d.pods {
		if t.running() {
			refs[t.client.Workload] = true
		}
	}
	return slices.SortedFunc(maps.Keys(refs), Ref.Compare)
}

// put adds or updates a pod, of which it keeps only what a [Client] holds.
func (d *Directory) put(pod *corev1.Pod) {
	if pod.Spec.HostNetwork {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()

	uid := uidOf(pod)
	t := &tenancy{client: NewClient(pod, d.defaults), addrs: podAddrs(pod), terminating: pod.DeletionTimestamp != nil}
	if Finished(pod) {
		t.finished = finishTime(pod)
	}
	if old := d.pods[uid]; old != nil {
		d.unlist(uid)
		if len(t.addrs) == 0 {
			t.addrs = old.addrs // a pod may lose its address before we have counted its lookups
		}
		if same := *old.client; same.Workload == t.client.Workload && same.Mesh == t.client.Mesh &&
			same.Started.Equal(t.client.Started) && maps.Equal(same.Labels, t.client.Labels) {
			t.client = old.client // so that the analyzer keeps what it has learned
		}
	}
	d.list(uid, t)
}

// uidOf also serves for files that were written by hand.
func uidOf(pod *corev1.Pod) types.UID {
	if pod.UID == "" {
		return types.UID(pod.Namespace + "/" + pod.Name)
	}
	return pod.UID
}

// retire marks as deleted the pods that satisfy gone.
func (d *Directory) retire(gone func(types.UID) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for uid, t := range d.pods {
		if t.deleted.IsZero() && gone(uid) {
			if t.awaited() {
				d.awaited--
			}
			t.deleted = d.now()
		}
	}
	d.forget()
}

func (d *Directory) forget() {
	for uid, t := range d.pods {
		if !t.deleted.IsZero() && d.now().Sub(t.deleted) > afterlife {
			d.unlist(uid)
		}
	}
}

func (t *tenancy) awaited() bool { return len(t.addrs) == 0 && t.running() }

func (d *Directory) list(uid types.UID, t *tenancy) {
	d.pods[uid] = t
	if t.awaited() {
		d.awaited++
	}
	for _, addr := range t.addrs {
		d.tenants[addr] = append(d.tenants[addr], t)
		slices.SortStableFunc(d.tenants[addr], func(a, b *tenancy) int { return a.client.Started.Compare(b.client.Started) })
	}
}

func (d *Directory) unlist(uid types.UID) {
	t := d.pods[uid]
	delete(d.pods, uid)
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
	d.expecting = news
}
