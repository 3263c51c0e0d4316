// Command gen writes the Grafana dashboards, and the copies of them and of the
// Prometheus rules that kustomize and Helm need. Run it with make generate.
package main

import (
	"bytes"
	"encoding/json"
	"log"
	"os"
	"path/filepath"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

func main() {
	log.SetFlags(0)
	files, err := generate(".")
	if err != nil {
		log.Fatal(err)
	}
	for path, content := range files {
		if err := os.WriteFile(path, content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generate returns the files by their path from the repository's root.
func generate(root string) (map[string][]byte, error) {
	rules, err := os.ReadFile(filepath.Join(root, "dashboards", "rules.yaml"))
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{
		"deploy/helm/files/rules.yaml":                         append([]byte(generated), rules...),
		"deploy/components/prometheusrule/prometheusrule.yaml": prometheusRule(rules),
	}
	for _, builder := range []*dashboard.DashboardBuilder{clusterDashboard(), workloadDashboard(), serversDashboard()} {
		board, err := builder.Build()
		if err != nil {
			return nil, err
		}
		for i, p := range board.Panels {
			p.Panel.Id = new(uint32(i + 1))
		}
		var indented, compact bytes.Buffer
		encoder := json.NewEncoder(&indented)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(board); err != nil {
			return nil, err
		}
		if err := json.Compact(&compact, indented.Bytes()); err != nil {
			return nil, err
		}
		files["dashboards/"+*board.Uid+".json"] = indented.Bytes()
		files["deploy/helm/files/"+*board.Uid+".json"] = append(compact.Bytes(), '\n')
	}
	return files, nil
}

const generated = "# Generated from dashboards/rules.yaml by make generate. DO NOT EDIT.\n"

func prometheusRule(rules []byte) []byte {
	out := []byte(generated + `apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: dnsprobe
  namespace: dnsprobe
  labels:
    app.kubernetes.io/name: dnsprobe
spec:
`)
	for line := range bytes.Lines(rules) {
		if len(bytes.TrimSpace(line)) > 0 {
			out = append(out, "  "...)
		}
		out = append(out, line...)
	}
	return out
}
