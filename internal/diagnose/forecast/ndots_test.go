package forecast_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/coverage"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report/patch"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

var web = workload.Ref{Namespace: "shop", Kind: "Pod", Name: "web"}

// A scene is a node with one pod.
type scene struct {
	*kit.Node
	zone    map[string]kit.Reply
	web     *kit.Pod
	objects *workload.Objects
	bounds  snapshot.Bounds
}

func newScene() *scene {
	s := &scene{
		zone:    map[string]kit.Reply{"*.example.com": kit.Found, "example.com": kit.Found, "cart.shop.svc.cozy.local": kit.Found, "db.prod.svc.cozy.local": kit.Found},
		objects: kit.Objects(`{kind: Pod, metadata: {name: web, namespace: shop}, status: {podIP: 10.244.0.5}}`),
	}
	s.Node = kit.NewNode(1, kit.Zone(s.zone))
	s.web = s.Pod("10.244.0.5", "shop", kit.Glibc)
	return s
}

func (s *scene) read(t *testing.T) *snapshot.Set {
	t.Helper()
	return kit.Read(t, s.Packets, source.Files{Directory: kit.Directory(s.objects), Bounds: s.bounds})
}

func (s *scene) forecast(t *testing.T) *forecast.Forecast {
	t.Helper()
	return forecastOf(s.read(t))
}

func forecastOf(set *snapshot.Set) *forecast.Forecast {
	return forecast.Ndots(set, set.Total.Workload(web), 0)
}

func TestForecastIsWhatAResolverWouldSend(t *testing.T) {
	names := []string{"cart", "db.prod", "db.prod.svc", "db.prod.svc.cozy.local", "example.com", "a.b.example.com", "a.b.c.d.example.com", "example.com.", "gone.test"}
	s := newScene()
	for _, name := range names {
		s.web.Repeat(2, name)
	}
	rows := s.forecast(t).Rows
	kit.Equal(t, "rows", 5, len(rows))
	for _, row := range rows {
		pod, sent := newScene().web, 0
		pod.Ndots = row.Ndots
		for _, name := range names {
			sent += 2 * pod.Lookup(name).Queries
		}
		kit.Equal(t, fmt.Sprint("queries under ndots:", row.Ndots), uint64(sent), row.Queries)
	}
	kit.Equal(t, "at risk", "[db.prod db.prod.svc gone.test] [db.prod.svc] []", fmt.Sprint(rows[0].AtRisk, rows[1].AtRisk, rows[2].AtRisk))
}

func TestRecommendation(t *testing.T) {
	for names, want := range map[string]string{
		"api.example.com":                     "2 true []",
		"api.example.com example.com":         "1 true []",
		"api.example.com example.com db.prod": "2 true [db.prod]",
		"api.example.com db.prod.svc":         "0 false [db.prod.svc]",
		// A Service that is not there yet will be, and musl would then not find it.
		"example.com payments.prod":   "0 false [payments.prod]",
		"api.example.com db-0.db.dev": "0 false [db-0.db.dev]",
		"api.example.com api.exampel.com gone.co.uk gone.prod.svc.cozy.local gone.prod.": "2 true []",
		"cart db.prod.svc": "0 false []",
		// On the wire this is also b-1.brokers, which would break.
		"example.com b-1.brokers.shop.svc.cozy.local.": "0 false [b-1.brokers]",
	} {
		s := newScene()
		s.zone["b-1.brokers.shop.svc.cozy.local"] = kit.Found
		for name := range strings.FieldsSeq(names) {
			s.web.Repeat(10, name)
		}
		f := s.forecast(t)
		kit.Equal(t, names, want, fmt.Sprint(f.Recommended, f.Safe, f.Rewrite))
	}
}

func TestAnOutageIsNotCuredByNdots(t *testing.T) {
	for resolved, want := range map[int]string{0: "[api.example.com]", 20: "[]"} {
		s := newScene()
		s.web.Resolver = kit.Musl
		s.web.Repeat(resolved, "api.example.com")
		s.zone["*.corp.test"] = kit.ServFail
		s.web.Repeat(8, "api.example.com")
		kit.Equal(t, fmt.Sprint("cures after ", resolved, " lookups resolved"), want, fmt.Sprint(s.forecast(t).Rows[1].Cures))
	}
}

func TestNeverSafeOnAPartialView(t *testing.T) {
	other := func(change func(*snapshot.Snapshot)) func(*snapshot.Set) {
		return func(set *snapshot.Set) {
			snap := &snapshot.Snapshot{Total: tally.New(tally.Limits{Workloads: 1, Names: 8}), Running: []workload.Presence{{Workload: web, Pods: 1}}}
			snap.Total.Cover(kit.Epoch, kit.Epoch.Add(time.Hour))
			change(snap)
			set.Add(snap)
		}
	}
	pod := &workload.Client{Workload: web, Pod: "web"}
	for want, spoil := range map[string]func(*snapshot.Set){
		"did not answer":               func(set *snapshot.Set) { set.AddMissing("node2", io.EOF) },
		"mesh":                         func(set *snapshot.Set) { set.Total.Workload(web).Mesh = true },
		"dropped":                      other(func(s *snapshot.Snapshot) { s.Total.Capture.Dropped = 1 }),
		"cannot watch":                 other(func(s *snapshot.Snapshot) { s.WatchDown = true }),
		"which pod had the address":    other(func(s *snapshot.Snapshot) { s.Total.Orphans, s.Running = 1, nil }),
		"could not watch":              other(func(s *snapshot.Snapshot) { s.Total.Unwatched = 9 * time.Second }),
		"begins only at":               other(func(s *snapshot.Snapshot) { s.Remembers, s.Running = kit.Epoch, nil }),
		"before its address was known": other(func(s *snapshot.Snapshot) { s.Running[0].Unattributed = kit.Epoch }),
		"taken for forwarded":          other(func(s *snapshot.Snapshot) { s.Total.AddForwarded(&analyze.ForwardedQuery{}, pod) }),
		"names had to be evicted": other(func(s *snapshot.Snapshot) {
			for i := range 100 {
				s.Total.Add(kit.Lookup(fmt.Sprint("n", i, ".example.com"), analyze.Answer), pod)
			}
		}),
		"counted as (other)": other(func(s *snapshot.Snapshot) {
			s.Total.Add(kit.Lookup("a.test", analyze.Answer), kit.Client("first"))
			s.Total.Add(kit.Lookup("db.prod", analyze.Answer), pod)
		}),
	} {
		s := newScene()
		s.web.Repeat(10, "api.example.com")
		set := s.read(t)
		other(func(*snapshot.Snapshot) {})(set)
		kit.Equal(t, "safe, beside a node that has nothing to add", true, forecastOf(set).Safe)

		spoil(set)
		f := forecastOf(set)
		if _, err := patchFor(web, nil, f); f.Safe || strings.Contains(strings.ToLower(f.Risk()), "safe") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v and %s", want, err, f.Risk())
		}
	}
}

func TestObservedIsTheShortestWatchOnAnyOfItsNodes(t *testing.T) {
	watched := func(d time.Duration, podAge time.Duration) *snapshot.Snapshot {
		s := &snapshot.Snapshot{Total: tally.New(tally.AgentLimits), Running: []workload.Presence{{Workload: web, Pods: 1, Since: kit.Epoch.Add(-podAge)}}}
		s.Total.Cover(kit.Epoch.Add(-d), kit.Epoch)
		return s
	}
	const day = 24 * time.Hour
	kit.Equal(t, "an agent has just restarted", time.Minute, coverage.Of(snapshot.NewSet(watched(day, 2*day), watched(time.Minute, 2*day)), web).Observed)
	kit.Equal(t, "the workload is new", time.Hour, coverage.Of(snapshot.NewSet(watched(day, time.Hour), watched(day, time.Minute)), web).Observed)
	kit.Equal(t, "it has just scaled up", day, coverage.Of(snapshot.NewSet(watched(day, 2*day), watched(day, time.Minute)), web).Observed)
}

func TestAWindowNeverOverrulesWhatIsKnownFromOutsideIt(t *testing.T) {
	s := newScene()
	s.web.Repeat(1, "db.prod.svc").Now += time.Hour
	s.web.Repeat(10, "api.example.com")
	kit.Equal(t, "error", nil, s.bounds.Since.Parse("10s"))
	set := s.read(t)
	_, err := patchFor(web, nil, forecastOf(set))
	if lookups := set.Total.Workload(web).Lookups; lookups != 10 || !strings.Contains(fmt.Sprint(err), "first write in full: db.prod.svc") {
		t.Errorf("got %d lookups and %v", lookups, err)
	}
}

func TestAPatchStatesAShortObservation(t *testing.T) {
	for pause, short := range map[time.Duration]bool{time.Second: true, time.Hour: false} {
		s := newScene()
		s.web.Repeat(5, "api.example.com").Now += pause
		s.web.Repeat(5, "api.example.com")
		written := string(kit.Must(patchFor(workload.Ref{Kind: "Deployment"}, nil, s.forecast(t))))
		kit.Equal(t, written, short, strings.Contains(written, "of observation, which is short"))
	}
}

func TestPatch(t *testing.T) {
	s := newScene()
	s.web.Repeat(10, "api.example.com")
	f := s.forecast(t)
	config := &workload.DNSConfig{Options: []workload.DNSOption{{Name: "ndots", Value: new("5")}, {Name: "edns0"}}}

	_, written, _ := strings.Cut(string(kit.Must(patchFor(workload.Ref{Kind: "CronJob"}, config, f))), "\nspec:")
	kit.Equal(t, "patch", `
  jobTemplate:
    spec:
      template:
        spec:
          dnsConfig:
            options:
            - name: edns0
            - name: ndots
              value: "2"
`, written)
	if _, err := patchFor(workload.Ref{Kind: "Job"}, config, f); err == nil {
		t.Error("a Job, whose template cannot change, got a patch")
	}
}

func TestNothingMoreToGainAfterThePatch(t *testing.T) {
	s := newScene()
	s.web.Repeat(10, "api.example.com")
	s.web.Now, s.web.Ndots = s.web.Now+10e9, 2
	s.web.Repeat(10, "api.example.com")
	set := s.read(t)
	set.Total.Workload(web).Settings.Ndots = 2 // as the new pod's spec says
	f := forecastOf(set)
	kit.Equal(t, "recommendation and rows", "0 [{1 40 [] []} {2 40 [] []}]", fmt.Sprint(f.Recommended, f.Rows))
}

func TestALowerValueHasToBeWorthItsRisk(t *testing.T) {
	for rare, want := range map[int]int{2: 2, 3: 1} {
		s := newScene()
		s.web.Repeat(500, "api.example.com").Repeat(rare, "example.com")
		kit.Equal(t, fmt.Sprint("ndots with ", rare, " lookups of a name with one dot"), want, s.forecast(t).Recommended)
	}
}

func TestNothingIsSafeBeforeTheLeastObservation(t *testing.T) {
	for watched, safe := range map[time.Duration]bool{23 * time.Hour: false, 24 * time.Hour: true} {
		s := newScene()
		s.web.Repeat(5, "api.example.com").Now += watched
		s.web.Repeat(5, "api.example.com")
		set := s.read(t)
		f := forecast.Ndots(set, set.Total.Workload(web), forecast.DefaultMinObservation)
		_, err := patchFor(workload.Ref{Kind: "Deployment"}, nil, f)
		words := strings.ToLower(f.Advice() + f.Risk())
		kit.Equal(t, fmt.Sprint("after ", watched, ": ", words, err), []any{2, safe, safe, safe, safe},
			[]any{f.Recommended, f.Safe, err == nil, strings.Contains(words, "safe"), strings.Contains(words, "set ndots")})
	}
}

func TestAPeriodThatWasAskedForAndNotCapturedIsAHole(t *testing.T) {
	for since, safe := range map[string]bool{"5s": true, "1d": false} {
		s := newScene()
		s.web.Repeat(10, "api.example.com")
		kit.Equal(t, "error", nil, s.bounds.Since.Parse(since))
		kit.Equal(t, "safe since "+since, safe, s.forecast(t).Safe)
	}
}

func TestAPodThatIsNotInTheObjectsIsAHole(t *testing.T) {
	s := newScene()
	s.Pod("10.244.0.9", "shop", kit.Musl).Repeat(1, "db.prod.svc")
	s.web.Repeat(10, "api.example.com")
	set := s.read(t)
	kit.Equal(t, "safe", false, forecastOf(set).Safe)
	kit.Equal(t, "blind spots", []string{"1 lookup went to (unknown), since it is not known which pod had the address then"}, coverage.BlindSpots(set))
}

func patchFor(ref workload.Ref, config *workload.DNSConfig, f *forecast.Forecast) ([]byte, error) {
	single, err := patch.For(ref, f, func(workload.Ref) (*workload.Template, error) {
		return &workload.Template{Ref: ref, DNSConfig: config}, nil
	})
	if err != nil {
		return nil, err
	}
	return single.YAML(), nil
}
