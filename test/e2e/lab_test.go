//go:build e2e

// Package e2e tests the shipped image, manifests and binary on the lab cluster.
// hack/e2e starts the cluster, and runs these tests inside its network.
package e2e

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

const (
	domain = "mycompany.local"
	image  = "lab.test/client:1"
	binary = "bin/dnsprobe"
	// anyObservation lets a test see a patch without waiting for a day.
	anyObservation = "--min-observation=0"
)

var (
	state = os.Getenv("MINICLUSTER_STATE")
	nodes = map[string]string{"node1": "192.168.77.11", "node2": "192.168.77.12"}
)

func TestMain(m *testing.M) {
	// Everything below talks to whatever cluster and addresses it finds.
	if state == "" || os.Getenv("KUBECONFIG") != filepath.Join(state, "admin.conf") {
		fmt.Println("these tests run only inside the lab cluster: use make e2e")
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// try runs a command, and returns its standard output and error.
func try(stdin string, command ...string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errOut
	err = cmd.Run()
	return out.String(), errOut.String(), err
}

func run(t testing.TB, stdin string, command ...string) string {
	t.Helper()
	stdout, stderr, err := try(stdin, command...)
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(command, " "), err, stdout, stderr)
	}
	return strings.TrimSpace(stdout)
}

func kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return run(t, "", append([]string{"kubectl"}, args...)...)
}

func netnsOf(t testing.TB, node string) string {
	t.Helper()
	pid, err := os.ReadFile(filepath.Join(state, node, "pid"))
	if err != nil {
		t.Fatal(err)
	}
	return "/proc/" + strings.TrimSpace(string(pid)) + "/ns/net"
}

func onNode(t testing.TB, node string, command ...string) {
	t.Helper()
	run(t, "", append([]string{"nsenter", "--net=" + netnsOf(t, node)}, command...)...)
}

func contains(t testing.TB, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

// drop makes a node drop the packets that match, until the test ends or the result is called.
func drop(t testing.TB, node, match string, hooks ...string) (undo func()) {
	t.Helper()
	table := "lab_" + regexp.MustCompile(`\W`).ReplaceAllString(match, "")
	onNode(t, node, "nft", "add table ip "+table)
	for _, hook := range hooks {
		onNode(t, node, "nft", fmt.Sprintf("add chain ip %[1]s on_%[2]s { type filter hook %[2]s priority -10; }; add rule ip %[1]s on_%[2]s %[3]s drop", table, hook, match))
	}
	undo = func() { onNode(t, node, "nft", "add table ip "+table+"; delete table ip "+table) }
	t.Cleanup(undo)
	return undo
}

const toDNS = " meta l4proto {tcp,udp} th dport 53"

// install deploys the shipped manifests unchanged, and starts every agent afresh.
func install(t testing.TB) {
	t.Helper()
	kubectl(t, "delete", "daemonset", "-n", "dnsprobe", "dnsprobe", "--ignore-not-found", "--cascade=foreground")
	kubectl(t, "apply", "-k", "deploy/daemonset")
	awaitAgents(t)
}

func awaitAgents(t testing.TB) {
	t.Helper()
	kubectl(t, "rollout", "status", "-n", "dnsprobe", "daemonset/dnsprobe", "--timeout=90s")
}

// A namespace is deleted when its test ends.
type namespace struct {
	testing.TB
	name string
}

func newNamespace(t testing.TB, name string) namespace {
	t.Helper()
	kubectl(t, "wait", "--for=delete", "namespace/"+name, "--timeout=60s")
	kubectl(t, "create", "namespace", name)
	t.Cleanup(func() {
		kubectl(t, "delete", "-n", name, "cronjobs,jobs,deployments,statefulsets,pods", "--all", "--wait=false")
		kubectl(t, "delete", "namespace", name, "--wait=false")
	})
	testkit.Eventually(t, 30*time.Second, func() error {
		_, _, err := try("", "kubectl", "get", "-n", name, "serviceaccount/default")
		return err
	})
	return namespace{t, name}
}

func (n namespace) kubectl(args ...string) string {
	n.Helper()
	return kubectl(n, append([]string{"-n", n.name}, args...)...)
}

func (n namespace) apply(manifests ...string) {
	n.Helper()
	run(n, strings.Join(manifests, "\n---\n"), "kubectl", "-n", n.name, "apply", "-f", "-")
}

// await waits for Deployments and StatefulSets, given as TYPE/NAME.
func (n namespace) await(workloads ...string) {
	n.Helper()
	for _, w := range workloads {
		n.kubectl("rollout", "status", w, "--timeout=120s")
	}
}

// pod returns a field of the running pod of an app.
func (n namespace) pod(app, field string) string {
	n.Helper()
	return n.kubectl("get", "pods", "-l", "app="+app, "--sort-by=.metadata.creationTimestamp", "-o", "jsonpath={.items[-1]"+field+"}")
}

// The resolvers in the test image, as commands that take a name.
const (
	glibc  = "getent ahosts"
	golang = "client lookup"
	musl   = "musl-lookup"
)

// script looks a name up so many times, and prints how many of those failed.
func script(resolver string, times int, name string) string {
	return fmt.Sprintf("f=0; for i in $(seq %d); do %s %s >/dev/null 2>&1 || f=$((f+1)); done; echo $f", times, resolver, name)
}

// lookUp makes lookups in a pod or workload, and returns how many failed, as text.
func (n namespace) lookUp(target, resolver string, times int, name string) string {
	n.Helper()
	return n.kubectl("exec", target, "--", "sh", "-c", script(resolver, times, name))
}

// lookUpAtOnce is for lookups that may each wait for timeouts.
func (n namespace) lookUpAtOnce(target string, times int, name string) {
	n.Helper()
	n.kubectl("exec", target, "--", "sh", "-c", fmt.Sprintf("for i in $(seq %d); do %s %s & done; wait", times, glibc, name))
}

// podSpec returns the YAML of a pod's spec on a node, which sleeps unless it has a command.
func podSpec(node, command string, more ...string) string {
	command = cmp.Or(command, `trap "exit 0" TERM; sleep 100000 & wait`)
	return fmt.Sprintf(`{nodeName: %q, terminationGracePeriodSeconds: 1, containers: [{name: c, image: %s, command: [sh, -c, %q]}], %s}`,
		node, image, command, strings.Join(more, ", "))
}

func deployment(name, node string, more ...string) string {
	return controller("Deployment", name, "", podSpec(node, "", more...))
}

func controller(kind, name, fields, spec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %[2]s}, spec: {%[3]s selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: %[4]s}}}`, kind, name, fields, spec)
}

func pod(name, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %[1]s}}, spec: %s}`, name, spec)
}

func service(name, app, fields string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {%s selector: {app: %s}, ports: [{port: 80}]}}`, name, fields, app)
}

const (
	runOnce   = "restartPolicy: Never"
	impatient = `dnsConfig: {options: [{name: timeout, value: "1"}]}`
)

// replicas returns the address of CoreDNS on each node.
func replicas(t testing.TB) map[string]string {
	t.Helper()
	found := map[string]string{}
	for node := range nodes {
		found[node] = kubectl(t, "get", "pods", "-n", "kube-system", "-l", "k8s-app=kube-dns", "--field-selector=spec.nodeName="+node, "-o", "jsonpath={.items[0].status.podIP}")
	}
	return found
}

// addRecord adds a line to the outside world's zone until the test ends. probe is a name that it covers.
func addRecord(t testing.TB, record, probe string) {
	t.Helper()
	path := filepath.Join(state, "root.zone")
	original, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	write := func(extra string) {
		zone := regexp.MustCompile(`admin.test. \d+`).ReplaceAllString(string(original), fmt.Sprint("admin.test. ", time.Now().UnixMilli()/100%1e9))
		if err := os.WriteFile(path, []byte(zone+extra), 0o644); err != nil {
			t.Fatal(err)
		}
		testkit.Eventually(t, 10*time.Second, func() error {
			if out, _, _ := try("", "busybox", "nslookup", "-type=a", probe, "192.168.77.1"); strings.Contains(out, "NXDOMAIN") != (extra == "") {
				return fmt.Errorf("the zone has not been reloaded: %s", out)
			}
			return nil
		})
	}
	t.Cleanup(func() { write("") })
	write(record + "\n")
}
