package cluster

import (
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/hub/history"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

func TestARolloutThatIsUndoneTakesItsSettingsAlong(t *testing.T) {
	w := &watch{items: map[string]history.Items{"pods": {}, "services": {}, "endpointslices": {}}, samples: map[workload.Ref][]*sample{}}
	web := func(policy workload.DNSPolicy, age time.Duration) pod {
		return pod{Pod: &workload.Pod{Client: *kit.Client("web"), DNSPolicy: policy, Created: kit.Epoch.Add(-age)}}
	}
	policies := func() (all []workload.DNSPolicy) {
		for _, p := range w.changed().Objects().Pods {
			all = append(all, p.DNSPolicy)
		}
		return all
	}
	old, stuck := web("ClusterFirst", time.Hour), web("Default", time.Minute)
	w.setPod("old", old, false)
	w.setPod("stuck", stuck, false)
	kit.Equal(t, "during the rollout", []workload.DNSPolicy{"Default"}, policies())
	w.setPod("stuck", stuck, true)
	kit.Equal(t, "after it", []workload.DNSPolicy{"ClusterFirst"}, policies())
	w.setPod("old", old, true)
	kit.Equal(t, "workloads that are kept", 0, len(w.samples))
}
