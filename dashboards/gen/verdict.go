package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
)

// withVerdict adds the row that every dashboard opens with. It is the hub's, and so of the whole cluster whatever is chosen.
func withVerdict(b *dashboard.DashboardBuilder) *dashboard.DashboardBuilder {
	const height = 5
	verdict := stat.NewPanelBuilder().Title("Verdict").Description("What dnsprobe report -A says now, of the whole cluster.").
		Unit("none").Datasource(datasource).Span(4).Height(height).NoValue("no hub").
		TextMode(common.BigValueTextModeName).ColorMode(common.BigValueColorModeBackground).GraphMode(common.BigValueGraphModeNone).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		ColorScheme(dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdFixed).FixedColor("gray")).
		WithTarget(target(0, value{expr: "max by (status) (dnsprobe_hub_verdict) == 1"}).Instant().LegendFormat("{{status}}"))
	for _, color := range [][2]string{{"healthy", "green"}, {"degraded", "orange"}, {"failing", "red"}} {
		verdict.OverrideByName(color[0], []dashboard.DynamicConfigValue{{Id: "color", Value: map[string]string{"mode": "fixed", "fixedColor": color[1]}}})
	}
	const sentences = "severity, summary, victims, what_next"
	faults := ranking(16, "Faults", "What is alerted on now, in the words of its beginning.", sentences, value{expr: "max by (" + sentences + ") (dnsprobe_hub_fault) == 1"})
	return b.WithPanel(verdict).
		WithPanel(headline("Hurt lookups", "The share of the cluster's lookups in the last ten minutes that failed, or waited a second or more.",
			share, ratio("sum(dnsprobe_hub_recent_hurt_lookups)", "sum(dnsprobe_hub_recent_lookups)")).Height(height)).
		WithPanel(faults.Height(height).NoValue("none"))
}
