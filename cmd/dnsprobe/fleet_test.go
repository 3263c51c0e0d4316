package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// A member is a Deployment of one pod, on musl.
type member struct {
	namespace, name, labels string
	// ndots is in its dnsConfig, unless it is zero.
	ndots int
	asks  map[string]int
}

var fleetZone = map[string]kit.Reply{
	"*.example.com": kit.Found, "db.prod.svc.cozy.local": kit.Found, "db.shop.svc.cozy.local": kit.Found, "wiki.corp.test": kit.Found,
	"legacy.prod.svc.cozy.local": kit.Found, "pay.shop.svc.cozy.local": {Addr: "192.0.2.7", Alias: "pay.vendor.example"},
	"down.example.org": kit.ServFail, "example.com": kit.Found,
}

// fleetFlags returns those that read a recording of some members.
func fleetFlags(t *testing.T, members ...member) string {
	node, objects := kit.NewNode(1, kit.Zone(fleetZone)), ""
	for i, m := range members {
		address, namespace, options := fmt.Sprint("10.244.0.", 5+i), cmp.Or(m.namespace, "shop"), `{name: timeout, value: "1"}`
		pod := node.Pod(address, namespace, kit.Musl)
		if m.ndots > 0 {
			pod.Ndots, options = m.ndots, fmt.Sprintf(`%s, {name: ndots, value: "%d"}`, options, m.ndots)
		}
		for name, times := range m.asks {
			pod.Repeat(times, name)
		}
		objects += fmt.Sprintf(`- {kind: Pod, status: {podIP: %s}, spec: {dnsConfig: {options: [%s]}}, metadata: {name: %s-h-x, namespace: %s,
   labels: {pod-template-hash: h, %s}, ownerReferences: [{kind: ReplicaSet, name: %[3]s-h, controller: true}]}}`+"\n", address, options, m.name, namespace, m.labels)
	}
	return " " + written(t, node) + " --objects " + saved(t, objects)
}

const patchAll = "report -A --patch --min-observation 0"

var outsider = map[string]int{"api.example.com": 20}

// build runs kustomize on an overlay, beside a base with some Deployments and a folder with the patches.
func build(t *testing.T, overlay, patches string, metadata ...string) string {
	t.Helper()
	kit.Need(t, "kubectl")
	dir, base := t.TempDir(), ""
	for _, m := range metadata {
		base += `{apiVersion: apps/v1, kind: Deployment, metadata: {` + m + `}, spec: {template: {spec: {dnsConfig: {searches: [kept]}}}}}` + "\n---\n"
	}
	for name, content := range map[string]string{
		"kustomization.yaml": "{resources: [base], " + overlay + "}", "base/kustomization.yaml": "resources: [all.yaml]", "base/all.yaml": base, "dns/kustomization.yaml": patches,
	} {
		kit.Must(0, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		kit.Must(0, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	built, err := exec.CommandContext(t.Context(), "kubectl", "kustomize", dir).CombinedOutput()
	kit.Equal(t, string(built), nil, err)
	return string(built)
}

func TestTheComponentFitsBothLayouts(t *testing.T) {
	flags := fleetFlags(t, member{name: "web.v1", asks: outsider})
	component, stream := kit.Must(execute(t, patchAll+" -o kustomize"+flags)), kit.Must(execute(t, patchAll+flags))
	for layout, built := range map[string]string{
		"the overlay has the namespace": build(t, "namespace: shop, components: [dns]", component, "name: web.v1", "name: web-v1"),
		"the base has it":               build(t, "components: [dns]", component, "name: web.v1, namespace: shop", "name: web.v1, namespace: prod"),
		"as a stream":                   build(t, "patches: [{path: dns/kustomization.yaml}]", stream, "name: web.v1, namespace: shop", "name: other"),
	} {
		for text, want := range map[string]int{"name: ndots": 1, "name: timeout": 1, "- kept": 2, "thisIsAPatch": 0} {
			kit.Equal(t, layout+": "+text, want, strings.Count(built, text))
		}
	}
	empty := kit.Must(execute(t, "report -A --patch -o kustomize"+flags))
	kit.Equal(t, "patched after too short a time", false, strings.Contains(build(t, "namespace: shop, components: [dns]", empty, "name: web.v1"), "ndots"))
}

func TestAPatchNeverReachesANamesake(t *testing.T) {
	component, said, _ := executeWithNotices(t, patchAll+" -o kustomize"+fleetFlags(t,
		member{name: "web", asks: outsider}, member{namespace: "live", name: "web", asks: map[string]int{"api.example.com": 20, "db.prod.svc": 1}}))
	has(t, said, "shop/deployment/web has a namesake elsewhere")
	kit.Equal(t, "the other is patched", false, strings.Contains(build(t, "namespace: live, components: [dns]", component, "name: web"), "ndots"))
}

func TestThePatchesAreTheWholeWantedState(t *testing.T) {
	// Beside many outside names, the last step down to ndots:1 saves little. It must not seem to save more once the others are cheap.
	asks := map[string]int{"api.example.com": 30, "example.com": 1}
	for _, format := range []string{"text", "json", "kustomize", "sh"} {
		command := patchAll + " -o " + format
		first := kit.Must(execute(t, command+fleetFlags(t, member{name: "web", asks: asks}, member{name: "api", asks: outsider}, member{name: "nightly", asks: outsider})))
		second := kit.Must(execute(t, command+fleetFlags(t, member{name: "api", ndots: 2, asks: outsider}, member{name: "nightly", ndots: 2}, member{name: "web", ndots: 1, asks: asks})))
		kit.Equal(t, format, first, second)
	}
}

func TestWhatIsSaidBesideThePatches(t *testing.T) {
	file, said, err := executeWithNotices(t, patchAll+fleetFlags(t,
		member{name: "web", asks: outsider}, member{name: "api", asks: outsider}, member{name: "fine", ndots: 2, asks: map[string]int{"api.example.com": 9, "db.prod": 9}},
		member{name: "chart", labels: "app.kubernetes.io/managed-by: Helm", asks: outsider},
		member{name: "broken", ndots: 2, asks: map[string]int{"db.prod.svc": 1}}))
	kit.Equal(t, "error", nil, err)
	has(t, said, `shop/deployment/chart belongs to Helm, which can undo a patch; have that set dnsConfig: {"options":[{"name":"timeout","value":"1"},{"name":"ndots","value":"2"}]}`,
		"2 workloads to lower, and 2 to keep", "WARNING: shop/deployment/broken has ndots:2, which is NOT SAFE for db.prod.svc")
	has(t, file, "# WARNING: the ndots of shop/deployment/broken", "name: broken")
	kit.Equal(t, "caveats and warnings", []int{1, 1, 0}, []int{strings.Count(said+file, "A rare job"), strings.Count(said, "WARNING"), strings.Count(file, "chart")})
}

func TestTheScriptGoesToTheSameCluster(t *testing.T) {
	script := kit.Must(execute(t, patchAll+" -o sh --context it's --as bob --as-group sre --as-group ops --token secret"+fleetFlags(t, member{name: "web", asks: outsider})))
	out := kit.Must(exec.CommandContext(t.Context(), "sh", "-c", `kubectl() { printf '%s\n' "$@"; }; `+script).Output())
	kit.Equal(t, "kubectl's arguments", []string{
		"--context=it's", "--as=bob", "--as-group=sre", "--as-group=ops", "patch", "-n", "shop", "deployment/web", "--type=merge", "-p",
		`{"spec":{"template":{"spec":{"dnsConfig":{"options":[{"name":"timeout","value":"1"},{"name":"ndots","value":"2"}]}}}}}`,
	}, strings.Fields(string(out)))
}

func TestWasteByOwner(t *testing.T) {
	flags := "--owner-label team" + fleetFlags(t,
		member{name: "web", labels: "team: zebra", asks: outsider}, member{name: "api", labels: "team: zebra", asks: outsider},
		member{name: "cart", labels: "team: ant", asks: map[string]int{"api.example.com": 30}}, member{name: "stray", asks: map[string]int{"db": 5}})
	var got []string
	for _, o := range reportOf(t, flags).Owners {
		got = append(got, fmt.Sprint(o.Name, " ", len(o.Workloads), o.Wasted))
	}
	kit.Equal(t, "owners", []string{"zebra 2 320", "ant 1 240", " 1 0"}, got)
	for _, format := range []string{"text", "markdown", "html"} {
		has(t, kit.Must(execute(t, "report -o "+format+" "+flags)), "Waste by team", "zebra", "none")
		kit.Equal(t, "an owner in a redacted "+format, false, strings.Contains(kit.Must(execute(t, "report --redact -o "+format+" "+flags)), "zebra"))
	}
	_, said, _ := executeWithNotices(t, "report "+flags+" --owner-label Team")
	has(t, said, "no workload in the report has the label Team")
	_, err := execute(t, "report "+flags+" --owner-label team=zebra")
	has(t, fmt.Sprint(err), "takes the key of a label")
}
