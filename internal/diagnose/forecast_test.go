package diagnose_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/summary"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/workload"
)

func TestForecastIsWhatAResolverWouldSend(t *testing.T) {
	names := []string{"cart", "db.prod", "db.prod.svc", "db.prod.svc.cozy.local", "example.com", "a.b.example.com", "a.b.c.d.example.com", "example.com.", "gone.test"}
	s := newScene()
	for _, name := range names {
		s.web.Repeat(2, name)
	}
	rows := s.diagnose(t).Forecasts[web].Rows
	kit.Equal(t, "rows", 5, len(rows))
	for _, row := range rows {
		pod, sent := newScene().web, 0
		pod.Ndots = row.Ndots
		for _, name := range names {
			sent += 2 * pod.Lookup(name).Queries
		}
		kit.Equal(t, fmt.Sprint("queries under ndots:", row.Ndots), uint64(sent), row.Queries)
	}
	kit.Equal(t, "at risk", "[db.prod db.prod.svc] [db.prod.svc] []", fmt.Sprint(rows[0].AtRisk, rows[1].AtRisk, rows[2].AtRisk))
}

func TestRecommendation(t *testing.T) {
	for names, want := range map[string]string{
		"api.example.com":                     "2 true []",
		"api.example.com example.com":         "1 true []",
		"api.example.com example.com db.prod": "2 true [db.prod]",
		"api.example.com db.prod.svc":         "0 false [db.prod.svc]",
		"cart db.prod.svc":                    "0 false []",
		// On the wire this is also b-1.brokers, which would break.
		"example.com b-1.brokers.shop.svc.cozy.local.": "0 false [b-1.brokers]",
	} {
		s := newScene()
		s.zone["b-1.brokers.shop.svc.cozy.local"] = kit.Found
		for name := range strings.FieldsSeq(names) {
			s.web.Repeat(10, name)
		}
		f := s.diagnose(t).Forecasts[web]
		kit.Equal(t, names, want, fmt.Sprint(f.Recommended, f.Safe, f.Rewrite))
	}
}

func TestNeverSafeOnAPartialView(t *testing.T) {
	for want, spoil := range map[string]func(*scene, *summary.Limits, *diagnose.Input){
		"evicted": func(s *scene, limits *summary.Limits, _ *diagnose.Input) {
			limits.Names = 8
			for i := range 100 {
				s.web.Repeat(1, fmt.Sprint("n", i, ".example.com."))
			}
		},
		"dropped":        func(s *scene, _ *summary.Limits, _ *diagnose.Input) { s.dropped = 1 },
		"did not answer": func(_ *scene, _ *summary.Limits, in *diagnose.Input) { in.Incomplete = true },
		"mesh": func(s *scene, _ *summary.Limits, _ *diagnose.Input) {
			s.objects.Pods[0].Spec.Containers = []corev1.Container{{Name: "istio-proxy"}}
		},
	} {
		s, limits, in := newScene(), summary.ReportLimits, diagnose.Input{}
		s.web.Repeat(10, "api.example.com")
		spoil(s, &limits, &in)
		in.Total = s.summarize(t, limits)
		in.Recent = in.Total
		d := diagnose.Diagnose(in)
		_, err := diagnose.Patch(web, &corev1.PodSpec{}, d.Forecasts[web])
		if text := fmt.Sprint(d.Workloads[web]); d.Forecasts[web].Safe || strings.Contains(strings.ToLower(text), "safe") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v and %s", want, err, text)
		}
	}
}

func TestPatch(t *testing.T) {
	s := newScene()
	s.web.Repeat(10, "api.example.com")
	f := s.diagnose(t).Forecasts[web]
	spec := &corev1.PodSpec{DNSConfig: &corev1.PodDNSConfig{Options: []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("5")}, {Name: "edns0"}}}}

	_, patch, _ := strings.Cut(string(kit.Must(diagnose.Patch(workload.Ref{Kind: "CronJob"}, spec, f))), "\nspec:")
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
`, patch)
	if _, err := diagnose.Patch(workload.Ref{Kind: "Job"}, spec, f); err == nil {
		t.Error("a Job, whose template cannot change, got a patch")
	}
}

func TestNothingMoreToGainAfterThePatch(t *testing.T) {
	s := newScene()
	s.web.Repeat(10, "api.example.com")
	s.web.Now, s.web.Ndots = s.web.Now+10e9, 2
	s.web.Repeat(10, "api.example.com")
	tallies := s.summarize(t, summary.ReportLimits)
	tallies.Workload(web).Settings.Ndots = 2 // as the new pod's spec says
	f := diagnose.Diagnose(diagnose.Input{Total: tallies, Recent: tallies}).Forecasts[web]
	kit.Equal(t, "recommendation and rows", "0 [{1 40 [] []} {2 40 [] []}]", fmt.Sprint(f.Recommended, f.Rows))
}
