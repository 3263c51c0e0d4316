package main

import (
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

// The dashboards' UIDs. Links and bookmarks depend on them.
const (
	clusterUID  = "dnsprobe-cluster"
	workloadUID = "dnsprobe-workload"
	serversUID  = "dnsprobe-servers"
)

// Grafana's units.
const (
	count     = "short"
	perSec    = "cps"
	share     = "percentunit"
	seconds   = "s"
	times     = "suffix:×"
	byteCount = "bytes"
	cores     = "suffix: cores"
)

var datasource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

func newDashboard(uid, title, description string, variables ...cog.Builder[dashboard.VariableModel]) *dashboard.DashboardBuilder {
	b := dashboard.NewDashboardBuilder("dnsprobe / "+title).
		Uid(uid).Description(description).Tags([]string{"dnsprobe"}).
		Time("now-1h", "now").Refresh("1m").Tooltip(dashboard.DashboardCursorSyncCrosshair).
		Link(dashboard.NewDashboardLinkBuilder("dnsprobe").Type(dashboard.DashboardLinkTypeDashboards).
			Tags([]string{"dnsprobe"}).IncludeVars(true).KeepTime(true)).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"))
	for _, v := range variables {
		b.WithVariable(v)
	}
	return withVerdict(b.WithVariable(variable("node", "Node", "node", "dnsprobe_build_info")))
}

// variable allows several values, which also makes Grafana escape each for a regular expression.
func variable(name, title, label, series string) cog.Builder[dashboard.VariableModel] {
	query := "label_values(" + series + ", " + label + ")"
	return dashboard.NewQueryVariableBuilder(name).Label(title).Datasource(datasource).
		Query(dashboard.StringOrMap{String: &query}).Definition(query).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc).
		Multi(true).IncludeAll(true).AllValue(".*").
		Current(dashboard.VariableOption{
			Text: dashboard.StringOrArrayOfString{String: new("All")}, Value: dashboard.StringOrArrayOfString{String: new("$__all")},
		})
}

func workloadVariables() []cog.Builder[dashboard.VariableModel] {
	const inNamespaces = `workload_namespace=~"$namespace"`
	return []cog.Builder[dashboard.VariableModel]{
		variable("namespace", "Namespace", "workload_namespace", "dnsprobe_queries_total"),
		variable("kind", "Kind", "workload_kind", series("queries_total", inNamespaces)),
		variable("workload", "Workload", "workload", series("queries_total", inNamespaces, `workload_kind=~"$kind"`)),
	}
}

// A value is one query of a panel: a line of a graph, or a column of a table.
type value struct{ name, expr, unit string }

func target(i int, v value) *prometheus.DataqueryBuilder {
	return prometheus.NewDataqueryBuilder().Datasource(datasource).RefId(refID(i)).Expr(v.expr)
}

func refID(i int) string { return string(rune('A' + i)) }

func headline(title, description, unit, expr string) *stat.PanelBuilder {
	return stat.NewPanelBuilder().Title(title).Description(description).Unit(unit).Datasource(datasource).
		Span(4).Height(4).NoValue("-").ColorMode(common.BigValueColorModeNone).GraphMode(common.BigValueGraphModeNone).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		WithTarget(target(0, value{expr: expr}).Instant())
}

func graph(span uint32, title, description, unit string, lines ...value) cog.Builder[dashboard.Panel] {
	b := timeseries.NewPanelBuilder().Title(title).Description(description).Unit(unit).Datasource(datasource).
		Span(span).Height(8).Min(0).FillOpacity(10).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
	for i, line := range lines {
		b.WithTarget(target(i, line).Range().LegendFormat(line.name))
	}
	return b
}

// ranking is a table with a column for each of some labels and values, sorted by the first value.
// A value with no name is hidden. A row that names a workload links to it.
func ranking(span uint32, title, description, labels string, columns ...value) *table.PanelBuilder {
	b := table.NewPanelBuilder().Title(title).Description(description).Unit(count).Datasource(datasource).Span(span).Height(9).NoValue("-")
	order, names, hidden := map[string]int{}, map[string]string{}, map[string]bool{"Time": true}
	for label := range strings.SplitSeq(labels, ", ") {
		order[label], names[label] = len(order), strings.TrimPrefix(label, "workload_")
	}
	for i, column := range columns {
		b.WithTarget(target(i, column).Instant().Format(prometheus.PromQueryFormatTable))
		field := "Value"
		if len(columns) > 1 {
			field += " #" + refID(i)
		}
		if column.name == "" {
			hidden[field] = true
			continue
		}
		order[field], names[field] = len(order), column.name
		b.OverrideByName(column.name, []dashboard.DynamicConfigValue{{Id: "unit", Value: column.unit}})
	}
	if columns[0].name != "" {
		b.SortBy([]cog.Builder[common.TableSortByFieldState]{common.NewTableSortByFieldStateBuilder().DisplayName(columns[0].name).Desc(true)})
	}
	if strings.Contains(labels, byWorkload) {
		b.OverrideByName("workload", []dashboard.DynamicConfigValue{{Id: "links", Value: []map[string]string{{
			"title": "Open this workload",
			"url": "/d/" + workloadUID + "?${__url_time_range}&${datasource:queryparam}&${node:queryparam}" +
				"&var-namespace=${__data.fields.namespace:percentencode}&var-kind=${__data.fields.kind:percentencode}" +
				"&var-workload=${__data.fields.workload:percentencode}",
		}}}})
	}
	return b.WithTransformation(dashboard.DataTransformerConfig{Id: "merge", Options: map[string]any{}}).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: map[string]any{
			"indexByName": order, "renameByName": names, "excludeByName": hidden,
		}})
}
