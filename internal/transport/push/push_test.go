package push_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/hub/hubtest"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/push"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// delta returns one of so many lookups, of which some are hurt.
func delta(lookups int) *snapshot.Delta {
	s, random, pod := store.New("", kit.Epoch), rand.New(rand.NewPCG(1, 1)), kit.Client("web")
	s.KeepJournal()
	for i := range lookups {
		l := kit.Walk(fmt.Sprint("api-", i, ".example.com"), random, func(server netip.Addr) bool { return server == kit.Replica(0) })
		l.Start = kit.Epoch.Add(time.Duration(i) * time.Second)
		s.AddLookups(snapshot.Lookup{Client: pod, Lookup: l})
	}
	return s.Delta(kit.Epoch.Add(time.Minute), nil)
}

func TestOnlyAnAgentWritesAndOnlyForItsNode(t *testing.T) {
	c := hubtest.New(t.TempDir(), kit.Epoch.Add(time.Minute))
	defer c.Close()
	handler := push.NewReceiver(c.Hub, func(_ context.Context, token string, _ netip.Addr) (string, error) {
		if node, ok := strings.CutPrefix(token, "agent-of-"); ok {
			return node, nil
		}
		return "", push.ErrNoAgent
	}, slog.New(slog.DiscardHandler)).Handler()
	send := func(token, method, path string, body []byte) int {
		request, response := httptest.NewRequestWithContext(t.Context(), method, path, bytes.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+token)
		handler.ServeHTTP(response, request)
		return response.Code
	}
	post := func(token string, number int, body []byte) int {
		return send(token, http.MethodPost, fmt.Sprint("/v1/runs/r/deltas/", number), body)
	}
	good, empty := kit.Must(push.Pack(delta(10))), delta(1)
	// Each of these takes one byte, and 400 when it is decoded.
	empty.Buckets[0].Tallies.Workloads[0].Names = slices.Repeat([]*tally.Name{{}}, 1<<16)
	for _, c := range []struct {
		what      string
		want, got int
	}{
		{"a delta", http.StatusOK, post("agent-of-a", 1, good)},
		{"the same again", http.StatusOK, post("agent-of-a", 1, good)},
		{"a pod's", http.StatusUnauthorized, post("pod", 2, good)},
		{"a pod's turn", http.StatusUnauthorized, send("", http.MethodGet, "/v1/runs/r/turn", nil)},
		{"a read", http.StatusNotFound, send("agent-of-a", http.MethodGet, "/", nil)},
		{"half of one", http.StatusBadRequest, post("agent-of-a", 2, good[:len(good)/2])},
		{"a large one", http.StatusRequestEntityTooLarge, post("agent-of-a", 2, make([]byte, 5<<20))},
		{"one that unpacks to much", http.StatusRequestEntityTooLarge, post("agent-of-a", 2, s2.Encode(nil, bytes.Repeat([]byte("x"), 64<<20)))},
		{"one that decodes to much", http.StatusRequestEntityTooLarge, post("agent-of-a", 2, kit.Must(push.Pack(empty)))},
	} {
		kit.Equal(t, c.what, c.want, c.got)
	}

	refused := 0
	for number := range 2000 {
		if post("agent-of-flood", number+1, kit.Must(push.Pack(&snapshot.Delta{}))) == http.StatusTooManyRequests {
			refused++
		}
	}
	kit.Equal(t, "most of a flood is refused", true, refused > 1000)
	kit.Equal(t, "another node's, under the first one's run and number", http.StatusOK, post("agent-of-b", 1, good))
	for node, want := range map[string]uint64{"a": 10, "b": 10, "": 20} {
		kit.Equal(t, "the lookups of "+node, want, kit.Must(c.Ask(wire.Request{Node: node})).Total.Workloads[0].Lookups)
	}
}

func TestEveryTimeInADeltaIsShifted(t *testing.T) {
	before, after := kit.Filled[snapshot.Delta](), kit.Filled[snapshot.Delta]()
	after.Shift(time.Hour)
	// These two are the API server's.
	unshifted := []string{".Examples.Client.Started", ".Unattributed.Since"}
	var got []string
	var compare func(path string, a, b reflect.Value)
	compare = func(path string, a, b reflect.Value) {
		switch kind := a.Kind(); {
		case a.Type() == reflect.TypeFor[time.Time](), a.Type() == reflect.TypeFor[timespan.Instant](), a.Type() == reflect.TypeFor[tally.SignTimes]():
			if a.Equal(b) {
				got = append(got, path)
			}
		case kind == reflect.Pointer:
			compare(path, a.Elem(), b.Elem())
		case kind == reflect.Slice:
			compare(path, a.Index(0), b.Index(0))
		case kind == reflect.Struct:
			for field := range a.Type().Fields() {
				if field.IsExported() {
					compare(path+"."+field.Name, a.FieldByIndex(field.Index), b.FieldByIndex(field.Index))
				}
			}
		}
	}
	compare("", reflect.ValueOf(before), reflect.ValueOf(after))
	kit.Equal(t, "times that are as they were", unshifted, got)
}

// FuzzDelta takes whatever is accepted through the hub, its files and a diagnosis.
func FuzzDelta(f *testing.F) {
	for _, d := range []*snapshot.Delta{delta(1), delta(12), {}} {
		f.Add(kit.Must(s2.Decode(nil, kit.Must(push.Pack(d)))))
	}
	f.Fuzz(func(t *testing.T, plain []byte) {
		d, err := push.Unpack(s2.Encode(nil, plain))
		if err != nil {
			return
		}
		c := hubtest.New(t.TempDir(), kit.Epoch.Add(time.Minute))
		c.Receive("good", push.Cursor{Number: 1}, delta(3))
		c.Receive("fuzzed", push.Cursor{Number: 1}, d)
		kit.Equal(t, "diagnosing", nil, c.Judge(t.Context()))
		kit.Must(c.Ask(wire.Request{Detail: true}))
		c.Now = c.Now.Add(time.Hour)
		c.Tidy()
		kit.Equal(t, "storing", nil, c.Close())
	})
}
