package live_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/live"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func setOf(nodes int) *snapshot.Set {
	set := snapshot.NewSet(store.New("node", time.Now()).Snapshot(store.Question{}, time.Now()))
	for i := 1; i < nodes; i++ {
		set.Nodes = append(set.Nodes, &snapshot.Node{Name: fmt.Sprint("node", i)})
	}
	return set
}

func TestTheDearerAQuestionTheRarer(t *testing.T) {
	for _, c := range []struct {
		nodes int
		takes time.Duration
		final bool
		want  int32
	}{{2, 0, false, 100}, {2, 12 * time.Second, false, 5}, {5000, 0, false, 2}, {2, 0, true, 1}} {
		synctest.Test(t, func(t *testing.T) {
			var asked atomic.Int32
			views := live.New(t.Context(), live.Source{Moving: true, Gather: func(context.Context, live.Question, *live.Status) (*live.Data, error) {
				asked.Add(1)
				time.Sleep(c.takes)
				return &live.Data{Set: setOf(c.nodes), Final: c.final}, nil
			}})
			for range 5 * 60 { // three tabs look each second
				for range 3 {
					views.Get(t.Context(), live.Question{}, 0)
				}
				synctest.Wait()
				time.Sleep(time.Second)
			}
			time.Sleep(time.Hour) // and then nobody
			kit.Equal(t, fmt.Sprint("questions in five minutes, for ", c), c.want, asked.Load())
		})
	}
}

func TestAFailedRefreshKeepsTheAnswerAndItsAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		views := live.New(t.Context(), live.Source{Moving: true, Gather: func(context.Context, live.Question, *live.Status) (*live.Data, error) {
			if down.Load() {
				return nil, errors.New("down")
			}
			return &live.Data{Set: setOf(1)}, nil
		}})
		first := views.Get(t.Context(), live.Question{}, time.Second)
		for _, c := range []struct {
			down bool
			want string
		}{{true, "true down 1m0s"}, {false, "false <nil> 0s"}} {
			down.Store(c.down)
			time.Sleep(time.Minute)
			state := views.Get(t.Context(), live.Question{}, time.Second)
			kit.Equal(t, "whether it is the same, the error and the age", c.want, fmt.Sprint(state.Answer == first.Answer, state.Err, state.Age))
		}
	})
}

func TestATraceIsBoundedAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		views := live.New(t.Context(), live.Source{Trace: func(ctx context.Context, _ live.Question, _ *live.Status, show func(snapshot.Lookup, bool)) error {
			for range 1000 {
				show(snapshot.Lookup{Client: kit.Client("web"), Lookup: kit.Lookup("db", analyze.Answer)}, false)
			}
			<-ctx.Done()
			return nil
		}})
		for i := range 5 {
			tail := views.Follow(t.Context(), live.Question{})
			synctest.Wait()
			want := "300 1,000 lookups so far. 700 came too fast to be shown; dnsprobe trace shows all."
			if i == 4 {
				want = "0 The trace has failed: 4 traces are open already; close one, and come back."
			}
			lookups, state, _ := tail.Take()
			kit.Equal(t, "the tail", want, fmt.Sprint(len(lookups), " ", state))
		}
	})
}
