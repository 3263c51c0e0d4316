package identity

import (
	"path"
	"regexp"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// A place is the IDs that a cgroup's path has.
type place struct{ pod, container string }

var (
	// kubelet writes podUID with the cgroupfs driver, and kubepods-QOS-podU_I_D.slice with systemd's. A static pod has a hash.
	podFolder = regexp.MustCompile(`^(?:[a-z-]+-)?pod([0-9a-f_-]{32,36})(?:\.slice)?$`)
	// Below that, a runtime writes ID, crio-ID or, with systemd, RUNTIME-ID.scope. CRI-O's conmon is no container.
	containerFolder = regexp.MustCompile(`^(?:cri-containerd-|crio-|docker-)?([0-9a-f]{64})(?:\.scope)?$`)
)

// placeOf reads a path under the pods' cgroup. What a container makes below its own is that container's, whatever it is called.
func placeOf(folder string) (p place) {
	folders := strings.Split(path.Clean(folder), "/")
	for i, name := range folders {
		pod := podFolder.FindStringSubmatch(name)
		if pod == nil {
			continue
		}
		if p.pod = strings.ReplaceAll(pod[1], "_", "-"); i+1 < len(folders) {
			if container := containerFolder.FindStringSubmatch(folders[i+1]); container != nil {
				p.container = container[1]
			}
		}
		break
	}
	return p
}

// cgroups finds the place of a cgroup's ID.
type cgroups struct {
	// walk visits each one under the pods', with its path there.
	walk func(visit func(id uint64, folder string))
	// A container's folder goes when it ends, while its events may still be in the ring. So earlier is kept too.
	known, earlier map[uint64]place
	kept           time.Time
	// budget is in milliseconds, and holds walking to a tenth of the time.
	budget *rate.Limiter
}

func newCgroups(walk func(func(uint64, string))) *cgroups {
	return &cgroups{walk: walk, known: map[uint64]place{}, budget: rate.NewLimiter(100, 500)}
}

// find reports whether it is sure. Its place is empty for a cgroup that is gone, or is no pod's.
func (c *cgroups) find(id uint64) (_ place, sure bool) {
	const keep, maxKnown = time.Minute, 1 << 14
	for _, places := range [...]map[uint64]place{c.known, c.earlier} {
		if p, ok := places[id]; ok {
			return p, true
		}
	}
	began := time.Now()
	if c.budget.TokensAt(began) <= 0 {
		return place{}, false
	}
	if began.Sub(c.kept) > keep || len(c.known) >= maxKnown {
		c.known, c.earlier, c.kept = map[uint64]place{}, c.known, began
	}
	c.known[id] = place{}
	c.walk(func(found uint64, folder string) {
		if _, known := c.known[found]; found == id || !known && len(c.known) < maxKnown {
			c.known[found] = placeOf(folder)
		}
	})
	c.budget.ReserveN(began, min(1+int(time.Since(began).Milliseconds()), c.budget.Burst()))
	return c.known[id], true
}
