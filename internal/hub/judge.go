package hub

import (
	"context"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// judgeEvery is the pace of diagnoses, unless they would take more than a fifth of the time.
const judgeEvery = 5 * time.Second

// A verdict is what the metrics need of the latest diagnosis.
type verdict struct {
	at     time.Time
	took   time.Duration
	status diagnose.Status
	// recent is the errors and delays of the minutes that findings judge.
	recent diagnose.Harm
	// answer is what was judged. It is kept only in a cluster that is too large to be called.
	answer *snapshot.History
	// servers and workloads hold the active findings.
	servers   []finding.Finding
	workloads map[workload.Ref][]finding.Finding
}

func (h *Hub) judge(ctx context.Context) {
	for {
		began := time.Now()
		_ = h.Judge(ctx) // the verdict is then unknown
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(judgeEvery-time.Since(began), min(4*time.Since(began), 2*judgeEvery))):
		}
	}
}

// Judge runs the diagnosis of report -A, and opens and closes the alarms.
func (h *Hub) Judge(ctx context.Context) error {
	began := time.Now()
	answer, err := h.History(ctx, &wire.Request{})
	if err != nil {
		h.verdict.Store(&verdict{at: h.cfg.Now(), status: diagnose.Unknown})
		return err
	}
	set := answer.Set()
	d := diagnose.Diagnose(set, h.presentObjects(set), forecast.DefaultMinObservation)
	// Until its agents are back, a hub that has restarted cannot tell that a fault has ended.
	if h.alarms.Update(&d, set.Total.End, h.turns.pace(), h.Ready()) {
		h.hasten()
	}

	v := &verdict{at: set.Total.End, status: d.Verdict.Status, recent: diagnose.RecentHarm(set), servers: d.Servers, workloads: d.Workloads}
	if v.took = time.Since(began); h.turns.nodes() > maxCalled {
		v.answer = answer
	}
	h.verdict.Store(v)
	h.diagnosed.Store(h.cfg.Now().Unix())
	return nil
}

// judged returns the answer to a plain report -A, if that has been worked out since the nodes' last turn. A new one would know little more.
func (h *Hub) judged(r *wire.Request) *snapshot.History {
	v := h.verdict.Load()
	plain := r.Op == wire.Summarize && r.Scope.IsAll() && !r.Tenant.Confined() && r.Node == "" && !r.Detail && !r.Latest && r.Lately <= snapshot.Retention
	if now := h.cfg.Now(); v == nil || !plain || !r.WindowAt(now).IsZero() || now.Sub(v.at) > h.turns.pace() {
		return nil
	}
	return v.answer
}

func (h *Hub) presentObjects(set *snapshot.Set) *workload.Objects {
	h.mu.Lock()
	items := h.items
	h.mu.Unlock()
	all := items.Objects()
	all.Pods = append(h.history.Replicas(timespan.Of(set.Total.Start, set.Total.End)), all.Pods...)
	return all
}

// Ready reports whether the hub is worth asking: it knows the pods, and has heard their nodes or waited long enough for them.
func (h *Hub) Ready() bool {
	const patience = 20 * time.Second // an agent tries again within 15
	h.mu.Lock()
	defer h.mu.Unlock()
	_, unheard := h.roster.Heard(timespan.InstantOf(h.started))
	return h.items != nil && (unheard == 0 || h.cfg.Now().Sub(h.started) > patience)
}
