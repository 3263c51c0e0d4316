//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

func awaitGateway(t testing.TB) {
	t.Helper()
	kubectl(t, "wait", "--for=create", apiService, "--timeout=90s")
	kubectl(t, "wait", "--for=condition=Available", apiService, "--timeout=90s")
}

const apiService = "apiservice/" + wire.APIVersion + "." + wire.APIGroup

// installGateway starts the agents afresh, with a gateway that lasts as long as the test.
func installGateway(t testing.TB) {
	t.Helper()
	kubectl(t, "delete", "daemonset", "-n", "dnsprobe", "dnsprobe", "--ignore-not-found", "--cascade=foreground")
	kubectl(t, "apply", "-k", "deploy/tenants")
	useGateway(t)
}

func useGateway(t testing.TB) {
	t.Helper()
	t.Cleanup(func() {
		kubectl(t, "delete", "--ignore-not-found", "-f", "deploy/components/gateway/rbac.yaml", "-f", "deploy/components/gateway/gateway.yaml")
		kubectl(t, "wait", "--for=delete", apiService, "--timeout=60s")
	})
	awaitAgents(t)
	kubectl(t, "rollout", "status", "-n", "dnsprobe", "deploy/dnsprobe-gateway")
	awaitGateway(t)
}

// developer returns the flag that makes a command run as someone who may edit the namespace and nothing else,
// and all that the cluster has sent her.
func (n namespace) developer() (flag string, received *testkit.Buffer) {
	n.Helper()
	direct := n.kubeconfigOf("developer")
	n.kubectl("create", "rolebinding", "developer", "--clusterrole=edit", "--serviceaccount="+n.name+":developer")
	config := testkit.Must(clientcmd.BuildConfigFromFlags("", strings.TrimPrefix(direct, "--kubeconfig=")))
	config.DisableCompression = true

	received = &testkit.Buffer{}
	proxy := httputil.NewSingleHostReverseProxy(testkit.Must(url.Parse(config.Host)))
	proxy.Transport, proxy.FlushInterval = testkit.Must(rest.TransportFor(config)), -1
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Accept-Encoding")
		var sent bytes.Buffer
		// An aborted stream ends the handler with a panic.
		defer func() {
			_, _ = received.Write(sent.Bytes())
			// A snapshot is compressed, and could not be searched.
			if event, err := wire.NewReader(&sent).Next(); err == nil {
				_ = json.NewEncoder(received).Encode([]any{event.Snapshot, event.History})
			}
		}()
		proxy.ServeHTTP(recording{w, &sent}, r)
	}))
	n.Cleanup(server.Close)
	kubectl(n, direct, "config", "set-cluster", "recorded", "--server="+server.URL)
	kubectl(n, direct, "config", "set-context", "--current", "--cluster=recorded")
	return direct, received
}

type recording struct {
	http.ResponseWriter
	copy io.Writer
}

func (r recording) Write(p []byte) (int, error) {
	_, _ = r.copy.Write(p)
	return r.ResponseWriter.Write(p)
}

func (r recording) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func TestTenants(t *testing.T) {
	installGateway(t)
	tenantsSeeOnlyTheirOwn(t, "node1")
}

func TestTenantsOfAHub(t *testing.T) {
	installHub(t, "../test/e2e/testdata/tenants-with-hub")
	useGateway(t)
	contains(t, tenantsSeeOnlyTheirOwn(t, wire.HubName), `"Pools"`)
}

// tenantsSeeOnlyTheirOwn tries the gateway's way to an agent, or to the hub. It returns all that the tenant was sent.
func tenantsSeeOnlyTheirOwn(t *testing.T, agent string) string {
	// Whatever is the neighbour's has this word in it.
	const secret = "zebra"
	hers, theirs := newNamespace(t, "team"), newNamespace(t, secret+"s")
	hers.apply(deployment("web", "node1", impatient), service("cart", "web", ""))
	theirs.apply(deployment(secret+"-api", "node1", impatient), deployment(secret+"-locked", "node1", impatient), service(secret+"-db", "db", ""))
	hers.await("deploy/web")
	theirs.await("deploy/"+secret+"-api", "deploy/"+secret+"-locked")
	developer, received := hers.developer()
	web := hers.pod("web", ".metadata.name")
	dnsprobe := func(t *testing.T, args ...string) string {
		t.Helper()
		stdout, stderr, err := try("", append([]string{binary, developer}, args...)...)
		testkit.Equal(t, stderr, nil, err)
		return stdout + stderr
	}

	t.Run("she traces, reports and finds callers", func(t *testing.T) {
		trace := start(t, binary, developer, "trace", web, "-o", "json")
		trace.await("Tracing", 1)
		theirs.lookUp("deploy/"+secret+"-api", glibc, 9, secret+"-db")
		theirs.lookUp("deploy/"+secret+"-api", glibc, 9, "cart.team")
		hers.lookUp(web, glibc, 10, "api.example.com")
		hers.lookUp(web, golang, 2, "cart")
		trace.await(`"outcome"`, 12)
		trace.interrupt()
		testkit.Equal(t, "lookups", map[string]int{web + " api.example.com resolved 10": 10, web + " cart resolved 2": 2}, traced(t, trace.stdout.String()))

		namespace{t, hers.name}.workload("deploy/web", 12, developer)
		contains(t, dnsprobe(t, "trace", "deploy/web", "--since=5m", "--duration=1s"), "12 lookups", "DNS is healthy")
		contains(t, dnsprobe(t, "report", "--patch", anyObservation, "deploy/web"), "ndots")
		contains(t, dnsprobe(t, "callers", "svc/cart"), "resolved for 1 workload", "callers outside namespace team were not looked for")
		contains(t, run(t, "", binary, "callers", "svc/cart", "-n", hers.name), "resolved for 2 workloads")
	})

	t.Run("she learns of a fault, and not of her neighbour", func(t *testing.T) {
		drop(t, "node1", "ip saddr "+theirs.pod(secret+"-locked", ".status.podIP")+toDNS, "forward", "input")
		for node := range nodes {
			drop(t, node, "ip daddr 192.168.77.1"+toDNS, "forward")
		}
		var loads []*process
		for _, w := range [][3]string{{hers.name, "web", "v%d.cdn.example.com."}, {theirs.name, secret + "-api", "v%d." + secret + ".com."}, {theirs.name, secret + "-locked", secret + "-db"}} {
			loads = append(loads, start(t, "kubectl", "exec", "-n", w[0], "deploy/"+w[1], "--", "client", "crowd", "5", "12", w[2]))
		}
		testkit.Eventually(t, time.Minute, func() error {
			if all := run(t, "", binary, "report", "-A"); !strings.Contains(all, "dns-blocked") || !strings.Contains(all, "upstream-failing") {
				return fmt.Errorf("the administrator sees:\n%s", all)
			}
			return nil
		})
		contains(t, dnsprobe(t, "report", "-v"), "the upstream 192.168.77.1 fails")
		dnsprobe(t, "report", "-o", "html")
		dnsprobe(t, "trace", "--failed", "--since=5m", "--duration=1s")
		for _, load := range loads {
			_ = load.wait()
		}
		contains(t, received.String(), "cdn.example.com", `"Ledger"`)
		for _, word := range []string{secret, snapshot.Hash(secret + ".com"), "coredns"} {
			if i := strings.Index(received.String(), word); i >= 0 {
				t.Errorf("she was sent %.200q", received.String()[max(0, i-100):])
			}
		}
	})

	t.Run("she is refused the rest", func(t *testing.T) {
		refuses(t, []string{developer, "trace", "-n", theirs.name, "deploy/" + secret + "-api"}, "permission denied")
		refuses(t, []string{developer, "report", "-A"}, "need cluster-wide rights")
		refuses(t, []string{developer, "trace", "node/node1"}, "need cluster-wide rights")
		for path, request := range map[string]string{
			"/namespaces/" + theirs.name: `{"Version": 3, "Op": "summarize"}`,
			"":                           `{"Version": 3, "Op": "summarize"}`,
			"/namespaces/" + hers.name:   `{"Version": 3, "Op": "trace", "Target": {"Namespace": "(host)"}, "Tenant": {"Namespace": "(host)"}}`,
		} {
			_, said, _ := try(request, "kubectl", developer, "create", "--raw", wire.APIPath+path+"/agents/"+agent+"/proxy", "-f", "-")
			contains(t, said, "Forbidden")
		}
	})

	t.Run("she cannot use up the traces", func(t *testing.T) {
		for range 2 {
			start(t, binary, developer, "trace", web).await("Tracing", 1)
		}
		refuses(t, []string{developer, "trace", web, "--duration=5s"}, "already has 2 traces")
		run(t, "", binary, "trace", "-n", hers.name, web, "--duration=1s")
	})

	t.Run("a pod cannot call the gateway", func(t *testing.T) {
		for address := range strings.FieldsSeq(kubectl(t, "get", "pods", "-n", "dnsprobe", "-l", "app.kubernetes.io/name=dnsprobe-gateway", "-o", "jsonpath={..podIP}")) {
			said := hers.kubectl("exec", web, "--", "sh", "-c", `curl -sk -H "X-Remote-User: admin" -H "X-Remote-Group: system:masters" `+
				`-H "Authorization: Bearer $(cat /var/run/secrets/kubernetes.io/serviceaccount/token)" https://`+address+":10250"+wire.APIPath+"/agents")
			contains(t, said, `"code":401`)
		}
	})

	t.Run("a right to list everything does not stand in her way", func(t *testing.T) {
		kubectl(t, "create", "clusterrole", "list-all", "--verb=get,list,watch", "--resource=*.*")
		t.Cleanup(func() { kubectl(t, "delete", "clusterrole", "list-all") })
		namespace{t, hers.name}.bind("developer", "clusterrole", "list-all")
		contains(t, dnsprobe(t, "report"), "team/deployment/web")
	})

	t.Run("the older roles still work", func(t *testing.T) {
		ns := namespace{t, hers.name}
		operator := ns.kubeconfigOf("operator")
		ns.bind("operator", "clusterrole", "dnsprobe-reader")
		ns.bind("operator", "role", "dnsprobe-user", "-n", "dnsprobe")
		contains(t, run(t, "", binary, "report", operator, "-A"), secret)
	})
	return received.String()
}
