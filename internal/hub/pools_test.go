package hub

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// keptApart returns the nodes of a large cluster that ever are. In its second minute, a fault adds some loss at each node and replica.
func keptApart(loss func(node, replica int) float64) map[string]bool {
	const nodes, pace, replicas, stepsEach = 2000, 10 * time.Second, 5, 30
	p, random, apart := newPools(), rand.New(rand.NewPCG(1, 2)), map[string]bool{}
	for i := range nodes * int(2*time.Minute/pace) {
		node, at := i%nodes, time.Duration(i)*pace/nodes
		var l ledger.Ledger
		for replica := range replicas {
			share, bad := min(max(float64(at-time.Minute)/float64(pace), 0), 1), uint64(0)
			for range stepsEach {
				if random.Float64() < 0.0003+share*loss(node, replica) {
					bad++
				}
			}
			l = append(l,
				ledger.Entry{Key: ledger.Key{Server: kit.Replica(replica), Margin: ledger.ByRoute}, Runs: []ledger.Run{{Count: stepsEach - bad}}},
				ledger.Entry{Key: ledger.Key{Server: kit.Replica(replica), Symptom: ledger.Silence, Effect: ledger.Delayed}, Runs: []ledger.Run{{Count: bad}}})
		}
		if where := p.place(fmt.Sprint("node", node), &snapshot.Delta{Buckets: []snapshot.Bucket{{Ledger: l}}}, nodes, kit.Epoch.Add(at)); !where.Pool {
			apart[where.Name] = true
		}
	}
	return apart
}

func TestAFaultOnManyNodesKeepsFewApart(t *testing.T) {
	shares := map[bool]float64{true: 1}
	for name, c := range map[string]struct {
		loss func(node, replica int) float64
		most int
	}{
		"a silent replica":   {func(node, replica int) float64 { return shares[replica == 0] + shares[node == 1500]/20 }, maxApart / 2},
		"a zone loses a lot": {func(node, _ int) float64 { return shares[node%4 == 1]/10 + shares[node == 1500] }, maxApart + int(time.Minute/swapEvery)},
	} {
		apart := keptApart(c.loss)
		if !apart["node1500"] || len(apart) > c.most {
			t.Errorf("%s: %d nodes were kept apart; the worst of all: %v", name, len(apart), apart["node1500"])
		}
	}
}
