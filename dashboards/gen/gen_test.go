package main

import (
	"encoding/json"
	"image"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/hub/alarm"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

const root = "../.."

func read(path string) string { return string(kit.Must(os.ReadFile(filepath.Join(root, path)))) }

// find returns the first group of each match.
func find(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestCommittedFilesAreCurrent(t *testing.T) {
	for path, content := range kit.Must(generate(root)) {
		if read(path) != string(content) {
			t.Errorf("%s is out of date; run make generate", path)
		}
	}
}

func TestPanels(t *testing.T) {
	for _, board := range kit.Dashboards(t, "..") {
		var taken []image.Rectangle
		for _, p := range board.Panels {
			area := image.Rect(p.GridPos.X, p.GridPos.Y, p.GridPos.X+p.GridPos.W, p.GridPos.Y+p.GridPos.H)
			if area.Empty() || area.Max.X > 24 || slices.ContainsFunc(taken, area.Overlaps) {
				t.Errorf("%s: %q at %v overlaps another panel, or the edge", board.UID, p.Title, area)
			}
			taken = append(taken, area)
			if p.Description == "" || len(p.Targets) > 0 && p.FieldConfig.Defaults.Unit == "" {
				t.Errorf("%s: %q lacks a description or a unit", board.UID, p.Title)
			}
			for _, target := range p.Targets {
				if regexp.MustCompile(`\[\d+\w\]|\bjob[=!]`).MatchString(target.Expr) {
					t.Errorf("%s: %q depends on a fixed interval or a job name", board.UID, p.Title)
				}
				rules := find(`(\w+:dnsprobe_[\w:]+)`, target.Expr)
				kit.Equal(t, p.Title+": rules with a fallback", rules, find(`(\w+:dnsprobe_[\w:]+)\{[^}]*\}\) or sum`, target.Expr))
				for _, rule := range rules {
					kit.Equal(t, rule+" exists", true, strings.Contains(read("dashboards/rules.yaml"), "record: "+rule+"\n"))
				}
			}
		}
	}
}

func TestLinksAndVariablesExist(t *testing.T) {
	boards, variables := kit.Dashboards(t, ".."), map[string][]string{}
	for _, board := range boards {
		for _, v := range board.Templating.List {
			variables[board.UID] = append(variables[board.UID], v.Name)
		}
	}
	links := 0
	for _, board := range boards {
		for _, name := range find(`\$\{?([a-zA-Z]\w*)`, read("dashboards/"+board.UID+".json")) {
			if !slices.Contains(variables[board.UID], name) {
				t.Errorf("%s uses $%s, which it does not define", board.UID, name)
			}
		}
		for _, p := range board.Panels {
			for _, url := range find(`"url": "(.*?)"`, string(p.FieldConfig.Overrides)) {
				links++
				target := find(`^/d/([\w-]+)`, url)[0]
				for _, name := range append(find(`var-(\w+)=`, url), find(`\$\{(\w+):queryparam`, url)...) {
					if !slices.Contains(variables[target], name) {
						t.Errorf("%q links to %s with %s, which is no variable there", p.Title, target, name)
					}
				}
				for _, field := range find(`__data.fields.(\w+)`, url) {
					if !strings.Contains(string(p.Transformations), ": "+string(kit.Must(json.Marshal(field)))) {
						t.Errorf("%q links with the column %s, which it does not have", p.Title, field)
					}
				}
			}
		}
	}
	if links == 0 {
		t.Error("no links")
	}
}

func TestEveryAlertIsTestedAndDocumented(t *testing.T) {
	rules := read("dashboards/rules.yaml")
	faults, others, _ := strings.Cut(rules, "name: dnsprobe.alerts")
	var runbooks []string
	for _, alert := range find(`alert: (\w+)`, rules) {
		runbooks = append(runbooks, "docs/alerts.md#"+strings.ToLower(alert))
	}
	kit.Equal(t, "runbook links", runbooks, find(`runbook: (\S+)`, rules))
	kit.Equal(t, "runbook URLs", runbooks, find(`runbook_url: https://github.com/dnsprobe/dnsprobe/blob/main/(\S+)`, rules))
	set := func(all []string) []string { return slices.Compact(slices.Sorted(slices.Values(all))) }
	kit.Equal(t, "runbook entries", set(find(`alert: (\w+)`, rules)), set(find(`(?m)^### (Dnsprobe\w+)`, read("docs/alerts.md"))))

	for _, alert := range find(`alert: (\w+)`, others) {
		expectations := strings.Join(find(`alertname: `+alert+`\b[\s,]+exp_alerts:\s*(\[\]|\S)`, read("dashboards/rules_test.yaml")), " ")
		if !strings.Contains(expectations, "[]") || !strings.Contains(expectations, "-") {
			t.Errorf("%s is not tested both firing and not firing", alert)
		}
	}

	// The rules for faults are one rule under each name that the hub can give.
	var named, bodies []string
	for _, id := range find(`(?m)^### ([a-z-]+)$`, read("docs/findings.md")) {
		for _, hop := range []finding.Hop{finding.InWorkload, finding.OnPath, finding.AtServer, finding.AtUpstream} {
			named = append(named, alarm.AlertFor(finding.ID(id), hop))
		}
	}
	kit.Equal(t, "alerts for faults", set(named), set(find(`alert: (\w+)`, faults)))
	for _, rule := range strings.Split(faults, "- alert: ")[1:] {
		name, _, _ := strings.Cut(rule, "\n")
		rule, _, _ = strings.Cut(rule, "runbook:")
		bodies = append(bodies, strings.ReplaceAll(rule, name, ""))
	}
	kit.Equal(t, "their forms", 1, len(set(bodies)))
}

func TestRules(t *testing.T) {
	kit.Need(t, "promtool")
	if out, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", "../rules_test.yaml").CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}
