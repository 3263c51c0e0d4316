package wire_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// blockedPod returns the snapshot of a pod that wastes queries, and is then blocked beside a neighbour.
func blockedPod(t testing.TB) *snapshot.Snapshot {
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
	kit.Read(t, node.Packets, source.Files{Directory: directory, Sinks: pipeline.Sinks{Lookup: func(r snapshot.Lookup) { s.AddLookups(r) }}})

	now := kit.Epoch.Add(time.Minute)
	scope := snapshot.Scope{Target: workload.Target{Namespace: "shop", Kind: workload.KindPod, Name: "web"}}
	return s.Snapshot(store.Question{Scope: scope, Window: snapshot.Window{Since: kit.Epoch, Until: now}, Running: directory.Running()}, now)
}

func TestASnapshotIsJudgedAfterItsJourney(t *testing.T) {
	var sent bytes.Buffer
	kit.Equal(t, "error", nil, wire.Write(&sent, wire.Event{Snapshot: blockedPod(t)}))
	var ids []finding.ID
	for _, f := range kit.Serious(diagnose.Diagnose(snapshot.NewSet(kit.Must(wire.NewReader(&sent).Next()).Snapshot), nil, 0).Findings()) {
		ids = append(ids, f.ID)
	}
	kit.Equal(t, "findings", []finding.ID{"dns-blocked", "search-amplification"}, ids)
}

func TestAnotherVersionIsRefusedAtBothEnds(t *testing.T) {
	for version, want := range map[int]string{wire.Version - 1: "this command needs an upgrade", wire.Version + 1: "the agent needs an upgrade"} {
		_, err := wire.ReadRequest(bytes.NewReader(kit.Must(json.Marshal(wire.Request{Version: version}))))
		kit.Equal(t, fmt.Sprint(err), true, strings.HasPrefix(fmt.Sprint(err), want))
	}
	for version, want := range map[int]string{wire.Version - 1: "the agent needs an upgrade", wire.Version + 1: "this command needs an upgrade"} {
		_, err := wire.NewReader(strings.NewReader(fmt.Sprintf(`{"Version": %d, "Lookup": "another shape"}`+"\n", version))).Next()
		kit.Equal(t, fmt.Sprint(err), true, strings.HasPrefix(fmt.Sprint(err), want))
	}
}

// shape describes what of a type can be sent.
func shape(typ reflect.Type) string {
	switch typ.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return typ.Kind().String() + " " + shape(typ.Elem())
	case reflect.Array:
		return fmt.Sprint(typ.Len(), " ", shape(typ.Elem()))
	case reflect.Struct:
		var fields []string
		for field := range typ.Fields() {
			if field.IsExported() {
				fields = append(fields, field.Name+" "+shape(field.Type))
			}
		}
		return fmt.Sprint(fields)
	default:
		return typ.Kind().String()
	}
}

func TestTheVersionGoesWithTheTypes(t *testing.T) {
	sum := sha256.Sum256([]byte(shape(reflect.TypeFor[wire.Request]()) + shape(reflect.TypeFor[wire.Event]())))
	kit.Equal(t, "the protocol; if this version has been released, raise it", "3 42db4737", fmt.Sprintf("%d %x", wire.Version, sum[:4]))
}
