package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

const namesPerNode = 100

// A fleet is fake agents, named by their number.
type fleet struct {
	// behave returns what an agent says, and after how long.
	behave func(node int) (line []byte, delay time.Duration, err error)

	// answer, if set, replaces the line.
	answer func(node int, request *wire.Request) []byte

	mu                sync.Mutex
	dials, open, peak int
}

func (f *fleet) dial(ctx context.Context, agent Agent) (io.ReadWriteCloser, error) {
	line, delay, err := f.behave(kit.Must(strconv.Atoi(agent.Node)))
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dials++; err != nil {
		return nil, err
	}
	f.open++
	f.peak = max(f.peak, f.open)
	client, server := net.Pipe()
	go func() {
		if request, err := wire.ReadRequest(server); err == nil && f.answer != nil {
			line = f.answer(kit.Must(strconv.Atoi(agent.Node)), request)
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
		f.mu.Lock()
		f.open--
		f.mu.Unlock()
		_, _ = server.Write(line)
		_ = server.Close()
	}()
	return client, nil
}

func (f *fleet) gather(t testing.TB, nodes int) (*snapshot.Set, error) {
	agents := make([]Agent, nodes)
	for i := range agents {
		agents[i] = Agent{Node: strconv.Itoa(i), Ready: true}
	}
	options := GatherOptions{Timeout: 15 * time.Second, Progress: func(string, int64, int64, string) {}}
	return gather(t.Context(), f.dial, agents, nil, snapshot.Scope{}, options)
}

// summaryOf returns an answer with names that no other node has.
func summaryOf(node int) []byte {
	s := tally.New(tally.AgentLimits)
	for i := range namesPerNode {
		s.Add(kit.Lookup(fmt.Sprintf("n%d-%d.example.com", node, i), analyze.NXDomain), kit.Client(fmt.Sprint("w", i%10)))
	}
	return answerWith(&snapshot.Snapshot{Total: s})
}

func answerWith(snap *snapshot.Snapshot) []byte {
	var answer bytes.Buffer
	kit.Must(0, wire.Write(&answer, wire.Event{Snapshot: snap}))
	return answer.Bytes()
}

func heap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// The clock here is synctest's, so the times are exact and take none.
func TestAThousandAgents(t *testing.T) {
	kit.Bubble(t, func(t *testing.T) {
		f := &fleet{behave: func(node int) ([]byte, time.Duration, error) {
			switch node % 50 {
			case 1:
				return nil, 0, errors.New("no route")
			case 2:
				return nil, time.Hour, nil
			case 3:
				return summaryOf(node)[:500], 0, nil
			case 4, 5, 6:
				return summaryOf(node), 10 * time.Second, nil
			}
			return summaryOf(node), 200 * time.Millisecond, nil
		}}
		began, before := time.Now(), heap()
		tallies := kit.Must(f.gather(t, 1000))
		took, grew := time.Since(began), heap()-before

		errs := map[string]int{}
		for _, node := range tallies.Nodes {
			errs[node.Err]++
		}
		kit.Equal(t, "nodes", map[string]int{"": 940, "no route": 20, errSilent.Error(): 20, errHungUp.Error(): 20}, errs)
		var total tally.Counts
		for _, w := range tallies.Total.Workloads {
			total.Add(w.Counts)
		}
		kit.Equal(t, "lookups", 940*namesPerNode, total.Lookups)
		synctest.Wait()
		// One that was given up may be counted a moment longer than its successor.
		if took > time.Minute || grew > 64<<20 || f.peak > concurrency+20 || f.open != 0 {
			t.Errorf("took %v and %d MiB, with %d streams at once and %d left", took, grew>>20, f.peak, f.open)
		}
	})
}

func TestWhenNoAgentAnswers(t *testing.T) {
	kit.Bubble(t, func(t *testing.T) {
		f, began := &fleet{behave: func(int) ([]byte, time.Duration, error) { return nil, time.Hour, nil }}, time.Now()
		_, err := f.gather(t, 5000)
		kit.Equal(t, "error", errSilent, err)
		kit.Equal(t, "the time taken", 15*time.Second, time.Since(began))

		idle := summaryOf(0)
		// Nodes that are down together are often named alike.
		f.behave = func(node int) ([]byte, time.Duration, error) {
			if node < 100 {
				return nil, time.Hour, nil
			}
			return idle, 0, nil
		}
		kit.Equal(t, "nodes", 1000, len(kit.Must(f.gather(t, 1000)).Nodes))
	})
}

func TestWhatNoAgentWouldAllow(t *testing.T) {
	denied := &fleet{behave: func(int) ([]byte, time.Duration, error) {
		return nil, 0, &PermissionError{"create", execResource, "dnsprobe"}
	}}
	if _, err := denied.gather(t, 1000); !strings.Contains(fmt.Sprint(err), "cannot create pods/exec") || denied.dials > concurrency {
		t.Errorf("got %v after %d requests", err, denied.dials)
	}
	newer := &fleet{behave: func(int) ([]byte, time.Duration, error) { return []byte(`{"Version": 9}` + "\n"), 0, nil }}
	if _, err := newer.gather(t, 3); !strings.Contains(fmt.Sprint(err), "this command needs an upgrade") {
		t.Errorf("got %v", err)
	}
}

func TestAnAgentThatIsTooOldIsListedBesideTheOthers(t *testing.T) {
	refusal := []byte(`{"Version": 2, "Snapshot": {"Total": {}}}` + "\n")
	f := &fleet{behave: func(node int) ([]byte, time.Duration, error) {
		if node == 0 {
			return refusal, 0, nil
		}
		return summaryOf(node), 0, nil
	}}
	set := kit.Must(f.gather(t, 2))
	kit.Equal(t, "the nodes' errors", []string{fmt.Sprint("the agent needs an upgrade: the agent speaks protocol 2 and this command speaks ", wire.Version), ""}, []string{set.Nodes[0].Err, set.Nodes[1].Err})
	kit.Equal(t, "workloads", 10, len(set.Clients()))
}
