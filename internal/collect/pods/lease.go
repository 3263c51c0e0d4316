package pods

import (
	"maps"
	"reflect"
	"slices"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// put adds or updates a pod.
func (d *Directory) put(pod *workload.Pod) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if pod.HostNetwork && d.cgroups == nil {
		return
	}

	t := &lease{started: pod.Started, addrs: pod.Addrs, finished: pod.Finished, terminating: pod.Terminating, claimed: pod.Claimed}
	if t.claimed && d.strict || pod.HostNetwork {
		t.addrs, t.claimed = nil, false
	}
	old := d.pods[pod.Key]
	if old == nil {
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
	d.confirm(t, old, pod.ContainerStarted)
	for _, addr := range t.addrs {
		if at := d.strays[addr]; at.After(t.started) {
			t.unattributed = at
		}
		delete(d.strays, addr)
	}
	d.list(pod.Key, t)
}

func (d *Directory) settingsOf(pod *workload.Pod) *analyze.Settings {
	if pod.DNSConfig != nil {
		return d.defaults.podSettings(pod)
	}
	key := usualKey{pod.Workload.Namespace, pod.DNSPolicy, pod.HostNetwork}
	if d.usual[key] == nil {
		if len(d.usual) >= maxUsual {
			clear(d.usual)
		}
		d.usual[key] = d.defaults.podSettings(pod)
	}
	return d.usual[key]
}

// retire marks as deleted the pods that satisfy gone.
func (d *Directory) retire(gone func(workload.ClientKey) bool) {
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
	maps.DeleteFunc(d.cgroups, func(_ string, c *cgroup) bool { return d.pods[c.pod] == nil })
}

func (t *lease) awaited() bool {
	return len(t.addrs) == 0 && t.running() && !t.client.Load().HostNetwork
}

func (d *Directory) list(key workload.ClientKey, t *lease) {
	d.pods[key] = t
	if t.awaited() {
		d.awaited++
	}
	for _, addr := range t.addrs {
		d.leases[addr] = append(d.leases[addr], t)
		slices.SortStableFunc(d.leases[addr], func(a, b *lease) int { return a.started.Compare(b.started) })
	}
}

func (d *Directory) unlist(key workload.ClientKey) {
	t := d.pods[key]
	delete(d.pods, key)
	if t.awaited() {
		d.awaited--
	}
	for _, addr := range t.addrs {
		if d.leases[addr] = slices.DeleteFunc(d.leases[addr], func(o *lease) bool { return o == t }); len(d.leases[addr]) == 0 {
			delete(d.leases, addr)
		}
	}
}

func (d *Directory) expect(news bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if news && d.watched && !d.expecting {
		d.resumed = d.now()
	}
	d.watched, d.expecting = true, news
}
