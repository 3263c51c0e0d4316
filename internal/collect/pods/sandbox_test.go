package pods

import (
	"net"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dnsprobe/dnsprobe/internal/kube"
)

// A node has one pod, first, on its link 5.
type node struct {
	*Directory
	clock   time.Time
	present []net.Interface
}

func newNodeWithPod(d *Directory) *node {
	n := &node{Directory: d, clock: noon, present: []net.Interface{{Index: 5}}}
	d.now, d.links.list = func() time.Time { return n.clock }, func() ([]net.Interface, error) { return n.present, nil }
	d.expect(true)
	d.put(kube.NewPod(newPod("first", noon, address)))
	return n
}

// ask lets ten seconds pass, and names the client of a query through a link. Zero is one that pods share.
func (n *node) ask(link uint32) string {
	if n.clock = n.clock.Add(10 * time.Second); link != 0 {
		n.NoteLink(address, link, n.clock)
	}
	return who(n.Directory, address, n.clock)
}

func TestAnAddressThatChangesHandsUnseen(t *testing.T) {
	for name, newDirectory := range map[string]func(Defaults) *Directory{"default": NewDirectory, "strict": NewStrictDirectory} {
		for _, noticed := range []bool{false, true} {
			n := newNodeWithPod(newDirectory(Defaults{}))
			equal(t, name+": before", "first", n.ask(5))
			n.expect(!noticed)
			n.present = []net.Interface{{Index: 6}}
			if got := n.ask(6); got != "(unknown)" && got != "(unknown)?" {
				t.Errorf("%s: the newcomer's lookup went to %s", name, got)
			}
			equal(t, name+": it is a hole", true, n.NoteUnattributed(address, n.clock))

			n.expect(true)
			_ = store{n.Directory}.Replace([]any{newPod("second", n.clock.Add(-time.Second), address)}, "")
			equal(t, name+": once the news has come", "second", n.ask(6))
		}
	}
}

func TestWhoIsVouchedForWhileTheWatchIsDown(t *testing.T) {
	for name, c := range map[string]struct {
		directory *Directory
		link      uint32
		want      string
	}{
		"a pod on the link that it had": {NewDirectory(Defaults{}), 5, "first"},
		"not to tenants":                {NewStrictDirectory(Defaults{}), 5, "(unknown)"},
		"nor on a shared link":          {NewDirectory(Defaults{}), 0, "(unknown)"},
	} {
		n := newNodeWithPod(c.directory)
		n.expect(false)
		equal(t, name, c.want, n.ask(c.link))
		n.expect(true)
		equal(t, name+", afterwards", "first", n.ask(c.link))
	}
}

func TestALaterLinkDoesNotCostAPodItsName(t *testing.T) {
	n := newNodeWithPod(NewDirectory(Defaults{}))
	n.ask(5)
	n.ask(9)
	equal(t, "after a neighbour forged its address", "first", n.ask(5))

	n.present = []net.Interface{{Index: 7}}
	n.ask(7)
	pod := newPod("first", noon, address)
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(n.clock.Add(-time.Second))}}}}
	n.put(kube.NewPod(pod))
	equal(t, "in a new sandbox with the same address", "first", n.ask(7))
}
