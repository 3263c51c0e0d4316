package pods

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

var address = netip.MustParseAddr("10.0.0.7")

func newPod(name string, started time.Time, addrs ...netip.Addr) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(started)}}
	for _, addr := range addrs {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: addr.String()})
	}
	return pod
}

func finish(pod *corev1.Pod, at time.Time) *corev1.Pod {
	pod.Status.Phase = corev1.PodSucceeded
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(at)}}}}
	return pod
}

// who names the client, with a question mark while that is pending.
func who(d *Directory, addr netip.Addr, at time.Time) string {
	identity := d.Identify(addr, false, at)
	client := OwnerOf(identity.Owner)
	if identity.Pending {
		return client.Workload.Name + "?"
	}
	return client.Workload.Name
}

func TestAddressReuse(t *testing.T) {
	now := noon
	d := NewDirectory(Defaults{})
	d.now = func() time.Time { return now }
	d.expect(true)
	at := func(seconds float64) time.Time { return noon.Add(time.Duration(seconds * float64(time.Second))) }

	d.put(kube.NewPod(newPod("job", noon)))
	equal(t, "before its address is published", "(unknown)?", who(d, address, at(0.5)))
	now = at(3)
	d.put(kube.NewPod(finish(newPod("job", noon, address), at(2))))
	equal(t, "once it is, and the pod has finished", "job", who(d, address, at(0.5)))
	equal(t, "in the second that the API rounded off", "job", who(d, address, at(2.9)))

	now = at(60)
	d.put(kube.NewPod(newPod("next", at(59))))
	equal(t, "a finished pod's stale address", "(unknown)?", who(d, address, now))
	v6 := netip.MustParseAddr("fd00::7")
	d.put(kube.NewPod(newPod("next", at(59), address, v6)))
	equal(t, "the new pod", "next next", who(d, address, now)+" "+who(d, v6, now))
	equal(t, "the old pod's time", "job", who(d, address, at(1)))
	equal(t, "running workloads", []workload.Presence{{Workload: workload.Ref{Namespace: "shop", Kind: workload.KindPod, Name: "next"}, Pods: 1, Since: at(59)}}, d.Running())

	leaving := newPod("next", at(59), address)
	leaving.DeletionTimestamp = new(metav1.NewTime(now))
	d.put(kube.NewPod(leaving))
	equal(t, "a terminating pod", "next", who(d, address, now))
	d.put(kube.NewPod(newPod("third", now)))
	equal(t, "a terminating pod that may have a successor", "next?", who(d, address, now))

	stranger := netip.MustParseAddr("10.9.9.9")
	d.put(kube.NewPod(newPod("third", now, netip.MustParseAddr("10.0.0.8"))))
	equal(t, "a stranger, after a while", "(unknown)", who(d, stranger, at(50)))
	equal(t, "the node", true, d.Identify(stranger, true, now).Owner == d.host)
}

func TestChurnLeavesNothingBehind(t *testing.T) {
	now := noon
	d := NewDirectory(Defaults{})
	d.now = func() time.Time { return now }
	for i := range 2000 {
		now = now.Add(time.Second)
		pod := newPod(fmt.Sprint("p", i), now, netip.AddrFrom4([4]byte{10, 0, 0, byte(i % 3)}))
		_ = store{d}.Add(pod)
		equal(t, "the client", pod.Name, who(d, kube.NewPod(pod).Addrs[0], now))
		_ = store{d}.Delete(pod)
	}
	now = now.Add(2 * afterlife)
	equal(t, "what is left", "[] 0 0 0", fmt.Sprint(d.Running(), len(d.pods), len(d.leases), d.awaited))
}

func TestAPodThatJoinsAMeshLater(t *testing.T) {
	d, pod := NewDirectory(Defaults{}), newPod("web", noon, address)
	d.put(kube.NewPod(pod))
	pod.Annotations = map[string]string{"ambient.istio.io/redirection": "enabled"}
	d.put(kube.NewPod(pod))
	client, _ := d.leaseAt(address, false, noon)
	equal(t, "meshed", true, OwnerOf(client.owner).Mesh)
}

func TestARelabelledPodIsTheSameClient(t *testing.T) {
	d, pod := NewDirectory(Defaults{}), newPod("web", noon, address)
	d.put(kube.NewPod(pod))
	before := d.Identify(address, false, noon)
	key := OwnerOf(before.Owner).Key
	pod.Labels = map[string]string{"role": "leader"}
	d.put(kube.NewPod(pod))
	equal(t, "the analyzer is told the same", true, d.Identify(address, false, noon) == before)
	equal(t, "the key", key, OwnerOf(before.Owner).Key)
	equal(t, "the labels", pod.Labels, OwnerOf(before.Owner).Labels)
}

func TestLookupsBeforeAnAddressWasPublished(t *testing.T) {
	d := NewDirectory(Defaults{})
	d.expect(false)
	other := address.Next()
	equal(t, "the watch is down", true, d.NoteUnattributed(address, noon.Add(time.Second)))
	d.NoteUnattributed(other, noon.Add(-time.Hour))
	d.put(kube.NewPod(newPod("late", noon, address)))
	d.put(kube.NewPod(newPod("successor", noon, other)))
	running := d.Running()
	equal(t, "unattributed", []time.Time{noon.Add(time.Second), {}}, []time.Time{running[0].Unattributed, running[1].Unattributed})
}

func TestAddressesFromAnnotations(t *testing.T) {
	for key, value := range map[string]string{
		"cni.projectcalico.org/podIPs":      "10.0.0.7/32,fd00::7/128",
		"ovn.kubernetes.io/ip_address":      "10.0.0.7,fd00::7",
		"k8s.ovn.org/pod-networks":          `{"default": {"ip_addresses": ["10.0.0.7/23", "fd00::7/64"]}, "other": {"ip_addresses": ["10.5.0.1/24"]}}`,
		"k8s.v1.cni.cncf.io/network-status": `[{"name": "sriov", "ips": ["10.5.0.1"]}, {"name": "main", "ips": ["10.0.0.7", "fd00::7"], "default": true}]`,
	} {
		d, pod := NewDirectory(Defaults{}), newPod("early", noon)
		pod.Annotations = map[string]string{key: value}
		equal(t, key, "[10.0.0.7 fd00::7]", fmt.Sprint(kube.NewPod(pod).Addrs))
		d.put(kube.NewPod(pod))
		equal(t, "the client", "early", who(d, address, noon))
		equal(t, "the node's own address", true, d.Identify(address, true, noon).Owner == d.host)
		d.put(kube.NewPod(newPod("owner", noon.Add(-time.Hour), address)))
		equal(t, "a running pod's address", "owner", who(d, address, noon))
	}
}

func TestAStrictDirectoryGivesNoLookupToTheWrongTenant(t *testing.T) {
	d, claimant := NewStrictDirectory(Defaults{}), newPod("claimant", noon)
	d.expecting, claimant.Annotations = true, map[string]string{"cni.projectcalico.org/podIPs": address.String()}
	d.put(kube.NewPod(claimant))
	equal(t, "an address that is only claimed", true, d.Identify(address, false, noon).Owner == d.unknown)

	leaving := kube.NewPod(newPod("leaving", noon, address))
	d.put(leaving)
	equal(t, "a running pod's", "leaving", who(d, address, noon))
	leaving.Terminating = true
	d.put(leaving)
	equal(t, "one that a new pod may have been given", true, d.Identify(address, false, noon).Owner == d.unknown)
}
