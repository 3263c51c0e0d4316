package wire_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/record"
	"github.com/dnsprobe/dnsprobe/internal/recording"
	"github.com/dnsprobe/dnsprobe/internal/store"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/wire"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

var write = flag.Bool("write", false, "write the messages of this version, which must not have been released")

func golden(version int, name string) string {
	return filepath.Join("testdata", fmt.Sprint("v", version), name+".json")
}

// messages returns one of each kind, about a pod that wastes queries and is then blocked beside a neighbour.
func messages(t *testing.T) map[string]any {
	node := kit.NewNode(1, kit.Zone(map[string]kit.Reply{"api.example.com": kit.Found, "db.prod.svc.cozy.local": kit.Found}))
	web, neighbour := node.Pod("10.244.0.5", "shop", kit.Glibc), node.Pod("10.244.0.6", "shop", kit.Glibc)
	web.Repeat(10, "api.example.com").Repeat(1, "db.prod")
	neighbour.Now = 30 * time.Second
	neighbour.Repeat(4, "api.example.com.")
	node.Answer = func(kit.Question) kit.Reply { return kit.Silent }
	web.Repeat(4, "api.example.com.")

	s, directory := store.New("node1", kit.Epoch), kit.Directory(kit.Objects(`[
		{"kind": "Pod", "metadata": {"name": "web", "namespace": "shop"}, "status": {"podIP": "10.244.0.5"}},
		{"kind": "Pod", "metadata": {"name": "neighbour", "namespace": "shop"}, "status": {"podIP": "10.244.0.6"}}]`))
	kit.Read(t, node.Packets, recording.Config{Directory: directory, Sinks: pipeline.Sinks{Lookup: func(r record.Lookup) { s.AddLookups(r) }}})
	lookups, _, _ := s.Replay(store.Replay{Match: func(*workload.Client) bool { return true }})
	var first *record.Lookup
	for first = range lookups {
		break
	}

	now, target := kit.Epoch.Add(time.Minute), workload.Target{Namespace: "shop", Kind: workload.KindPod, Name: "web"}
	window, scope := record.Window{Since: kit.Epoch, Until: now}, record.Scope{Target: target, Workloads: []workload.Ref{first.Client.Workload}}
	snapshot := s.Snapshot(store.Question{Scope: scope, Window: window, Running: directory.Running()}, now)
	return map[string]any{
		"request": wire.Request{
			Version: wire.Version, Oldest: wire.Oldest, Op: wire.Summarize, Target: target, Scope: scope,
			Window: window, Now: now, Duration: time.Minute, Start: kit.Epoch, After: 7,
		},
		"hello":    wire.Event{Version: wire.Version, Start: kit.Epoch, Window: window, Gaps: record.Gaps{Ordinary: now, Notable: now}},
		"lookup":   wire.Event{Version: wire.Version, Lookup: first},
		"status":   wire.Event{Version: wire.Version, Status: &wire.Status{Lost: 1, WatchDown: true}},
		"snapshot": wire.Event{Version: wire.Version, Snapshot: snapshot},
	}
}

// missing returns the first part of some JSON that another does not have, or has with another value.
func missing(want, got any, path string) string {
	switch want := want.(type) {
	case map[string]any:
		got, _ := got.(map[string]any)
		for key, value := range want {
			if found := missing(value, got[key], path+"."+key); found != "" {
				return found
			}
		}
	case []any:
		got, _ := got.([]any)
		for i, value := range want {
			if i >= len(got) {
				return fmt.Sprint(path, " is shorter")
			}
			if found := missing(value, got[i], fmt.Sprint(path, "[", i, "]")); found != "" {
				return found
			}
		}
	default:
		if want != got {
			return fmt.Sprint(path, " is ", got, ", not ", want)
		}
	}
	return ""
}

func generic(data []byte) (value any) {
	kit.Must(0, json.Unmarshal(data, &value))
	return value
}

// An older command reads a newer agent, and the other way round, if fields are only ever added.
func TestWhatIsSentHasAllThatThisVersionPromises(t *testing.T) {
	for name, message := range messages(t) {
		sent := append(kit.Must(json.Marshal(message)), '\n')
		if *write {
			kit.Equal(t, "error", nil, os.WriteFile(golden(wire.Version, name), sent, 0o644))
		}
		kit.Equal(t, name, "", missing(generic(kit.Must(os.ReadFile(golden(wire.Version, name)))), generic(sent), ""))
	}
}

func TestEveryVersionThatIsSpokenIsUnderstood(t *testing.T) {
	for version := wire.Oldest; version <= wire.Version; version++ {
		read := func(name string) *bytes.Reader {
			// A later release adds fields.
			return bytes.NewReader(bytes.Replace(kit.Must(os.ReadFile(golden(version, name))), []byte("{"), []byte(`{"Later": [1],`), 1))
		}
		event := func(name string) *wire.Event { return kit.Must(wire.NewReader(read(name)).Next()) }

		request, l := kit.Must(wire.ReadRequest(read("request"))), event("lookup").Lookup
		kit.Equal(t, "the request", "summarize web 7 1m0s", fmt.Sprint(request.Op, " ", request.Target.Name, " ", request.After, request.Window.Until.Sub(request.Window.Since)))
		kit.Equal(t, "the greeting", kit.Epoch, event("hello").Start)
		kit.Equal(t, "the lookup", "web 10.244.0.5 api.example.com 10", fmt.Sprint(l.Client.Pod, " ", l.Lookup.Client, " ", l.Lookup.Name, " ", l.Lookup.Queries))
		kit.Equal(t, "the status", true, *event("status").Status == wire.Status{Lost: 1, WatchDown: true})

		var ids []diagnose.ID
		for _, f := range kit.Serious(diagnose.Diagnose(record.NewSet(event("snapshot").Snapshot), nil).Findings()) {
			ids = append(ids, f.ID)
		}
		kit.Equal(t, "the snapshot's findings", []diagnose.ID{"dns-blocked", "search-amplification"}, ids)
	}
}
