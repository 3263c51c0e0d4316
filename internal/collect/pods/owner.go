package pods

import (
	"sync/atomic"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// An owner is an [analyze.Identity.Owner]. It stays the same while its client is replaced, so the analyzer keeps what it has learned.
type owner struct {
	client   atomic.Pointer[workload.Client]
	settings *analyze.Settings
}

func newOwner(client *workload.Client, settings *analyze.Settings) *owner {
	o := &owner{settings: settings}
	o.client.Store(client)
	return o
}

func standIn(ref workload.Ref) *workload.Client {
	return &workload.Client{Key: workload.ClientKey{ID: ref.Name}, Workload: ref}
}

// OwnerOf returns the client behind an owner that came from [Directory.Identify].
func OwnerOf(o any) *workload.Client {
	if o, ok := o.(*owner); ok {
		return o.client.Load()
	}
	return standIn(workload.Unknown)
}

// ClientOf returns the client of a lookup.
func ClientOf(l *analyze.Lookup) *workload.Client { return OwnerOf(l.Owner) }
