//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
	"golang.org/x/crypto/bcrypt"
	"k8s.io/client-go/util/cert"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
)

func uninstall(t testing.TB) {
	t.Helper()
	kubectl(t, "delete", "-k", "deploy/daemonset", "--ignore-not-found")
}

func TestHelm(t *testing.T) {
	uninstall(t)
	home, ns := newNamespace(t, "observability"), newNamespace(t, "charted")
	ns.apply(deployment("web", "node1"))
	ns.await("deploy/web")
	helm := func(args ...string) { run(t, "", append([]string{"helm", "-n", home.name}, args...)...) }

	helm("install", "dnsprobe", "test/e2e/testdata/released-chart", "--wait", "--set", "maxSeries=3000")
	helm("upgrade", "dnsprobe", "deploy/helm", "--wait", "--reuse-values")
	contains(t, home.kubectl("get", "daemonset/dnsprobe", "-o", "json"), "--max-series=3000", "fargate", `"runAsNonRoot": true`, "NET_RAW")
	home.await("daemonset/dnsprobe")
	ns.lookUp("deploy/web", glibc, 8, "gone.private.example.com")
	ns.awaitCounts(map[string]counts{"Deployment/web": {8, 80, 64, 80}})
	home.await("statefulset/dnsprobe-hub")
	_, said, _ := try("", binary, "report", "-A")
	contains(t, said, "Using the agents in namespace observability")
	ns.workload("deploy/web", 8, "--agent-namespace", home.name)

	helm("upgrade", "dnsprobe", "deploy/helm", "--wait", "--set", "listenPort=19054,metricNames=domain,dashboards.enabled=true")
	home.await("daemonset/dnsprobe")
	ns.lookUp("deploy/web", glibc, 8, "gone.private.example.com")
	ns.workload("deploy/web", 16) // the hub has kept the first
	samples := scrape(t, nodes["node1"]+":19054")
	testkit.Equal(t, "the hotspot, by its domain", 80, samples.Sum("dnsprobe_hotspot_nxdomain_total", "name", "example.com"))
	contains(t, home.kubectl("get", "configmaps", "-l", "grafana_dashboard=1", "-o", "jsonpath={.items[0].data}"), "dnsprobe-cluster.json")

	t.Run("with the gateway, TLS and a password", func(t *testing.T) {
		certificate, key, err := cert.GenerateSelfSignedCertKey(nodes["node1"], nil, nil)
		testkit.Equal(t, "error", nil, err)
		home.kubectl("create", "secret", "generic", "web", "--from-literal=tls.crt="+string(certificate), "--from-literal=tls.key="+string(key),
			"--from-literal=web-config.yaml={tls_server_config: {cert_file: tls.crt, key_file: tls.key}, basic_auth_users: {prometheus: "+
				string(testkit.Must(bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)))+"}}")
		helm("upgrade", "dnsprobe", "deploy/helm", "--wait", "--set", "gateway.enabled=true,gateway.hostNetwork=true,web.configSecret=web,privateNamespaces={charted},"+
			"podSecurityContext.runAsUser=0,podSecurityContext.runAsNonRoot=false")
		home.await("daemonset/dnsprobe")
		ns.lookUp("deploy/web", glibc, 8, "gone.private.example.com")
		awaitGateway(t)
		ns.workload("deploy/web", 24)

		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(certificate)
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
		for _, url := range []string{"http://", "https://", "https://prometheus:wrong@"} {
			if samples, err := testkit.Scrape(t.Context(), client, url+nodes["node1"]+":19053/metrics"); err == nil && len(samples) > 0 {
				t.Errorf("%s is served", url)
			}
		}
		samples := testkit.Must(testkit.Scrape(t.Context(), client, "https://prometheus:secret@"+nodes["node1"]+":19053/metrics"))
		testkit.Equal(t, "the hotspot, without its name", 80, samples.Sum("dnsprobe_hotspot_nxdomain_total", "workload", "web", "name", "(other)"))
	})

	helm("uninstall", "dnsprobe", "--wait", "--cascade=foreground")
	kubectl(t, "wait", "--for=delete", apiService, "--timeout=60s")
	testkit.Equal(t, "what is left", "", kubectl(t, "get", "daemonsets,statefulsets,secrets,pods,clusterroles,clusterrolebindings,roles,rolebindings,configmaps,apiservices",
		"-A", "-l", "app.kubernetes.io/name in (dnsprobe, dnsprobe-gateway, dnsprobe-hub)", "-o", "name"))
}

// TestREADME follows the README's instructions, with a registry on the loopback of the test and of each node.
func TestREADME(t *testing.T) {
	const address = "127.0.0.1:5000"
	uninstall(t)
	server := &http.Server{Handler: registry.New(registry.Logger(log.New(io.Discard, "", 0))), ReadHeaderTimeout: time.Minute}
	t.Cleanup(func() { _ = server.Close() })
	for _, netns := range []string{"/proc/self/ns/net", netnsOf(t, "node1"), netnsOf(t, "node2")} {
		testkit.Netns(netns).Do(t, func() error {
			listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
			if err == nil {
				go func() { _ = server.Serve(listener) }()
			}
			return err
		})
	}
	shop := newNamespace(t, "shop")
	shop.apply(controller("Deployment", "web", "", podSpec("node2", "client steady 1 1000 api.example.com")))
	t.Cleanup(func() {
		run(t, "", "helm", "uninstall", "dnsprobe", "-n", "dnsprobe", "--wait", "--ignore-not-found")
		kubectl(t, "delete", "namespace", "dnsprobe", "--ignore-not-found")
	})

	readme, err := os.ReadFile("README.md")
	testkit.Equal(t, "error", nil, err)
	block := regexp.MustCompile("(?s)## Install on a cluster.*?```sh\n(.*?)```").FindSubmatch(readme)
	if block == nil {
		t.Fatal("the README has no instructions")
	}
	t.Setenv("ARCHS", runtime.GOARCH) // another takes minutes to compile
	output := run(t, "", "sh", "-ec", strings.ReplaceAll(string(block[1]), "registry.example.com", address))
	contains(t, output, "api.example.com  resolved  10 queries, 8 wasted", "shop/deployment/web")
}
