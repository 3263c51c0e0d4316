package gateway

import "sync"

// These bound one replica's open requests by tenants. Each has a relay process within its agent's memory limit, and an agent takes 16
// connections, so two replicas leave some for administrators. A trace follows up to 100 nodes.
const (
	perTenantOnNode = 3
	perNode         = 6
	perTenant       = 200
	inAll           = 1000
)

// A share is a tenant's, a node's, both or neither.
type share struct{ tenant, node string }

type quota struct {
	mu   sync.Mutex
	used map[share]int
}

// take reserves room for a request. One with cluster-wide rights, which has no tenant, needs none.
func (q *quota) take(tenant, node string) (release func(), ok bool) {
	if tenant == "" {
		return func() {}, true
	}
	limits := map[share]int{{tenant, node}: perTenantOnNode, {"", node}: perNode, {tenant, ""}: perTenant, {}: inAll}
	q.mu.Lock()
	defer q.mu.Unlock()
	for s, limit := range limits {
		if q.used[s] >= limit {
			return nil, false
		}
	}
	if q.used == nil {
		q.used = map[share]int{}
	}
	for s := range limits {
		q.used[s]++
	}
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		for s := range limits {
			if q.used[s]--; q.used[s] == 0 {
				delete(q.used, s)
			}
		}
	}, true
}
