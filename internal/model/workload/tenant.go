package workload

import "time"

// A Tenant is someone who may see one namespace and nothing else. The zero value may see all.
type Tenant struct {
	Namespace string `json:",omitempty"`
	// Since is when that was made. An earlier namespace of its name may have been someone else's.
	Since time.Time `json:",omitzero"`
}

// Confined reports whether anything is hidden from the tenant.
func (t Tenant) Confined() bool { return t.Namespace != "" }

// Sees reports whether the tenant may see a workload's pods, of which the oldest started at some time.
func (t Tenant) Sees(ref Ref, started time.Time) bool {
	// A node's clock may be behind the API server's. Deleting a namespace takes longer than this.
	const skew = 5 * time.Second
	return !t.Confined() || ref.Namespace == t.Namespace && !started.Before(t.Since.Add(-skew))
}
