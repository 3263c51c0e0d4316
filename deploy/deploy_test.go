// Package deploy has no code. Its tests hold the chart and the plain manifests to each other.
package deploy

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

func run(t *testing.T, command ...string) (string, error) {
	t.Helper()
	kit.Need(t, command[0])
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Env = append(cmd.Environ(), "KUBECONFIG=/dev/null")
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func helm(t *testing.T, values ...string) (string, error) {
	t.Helper()
	return run(t, "helm", "template", "dnsprobe", "helm", "--namespace=dnsprobe", "--set="+strings.Join(values, ","))
}

// objects returns manifests by kind and name, without the namespace, which Helm leaves to its user.
func objects(manifests string) map[string]map[string]any {
	found := map[string]map[string]any{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var o unstructured.Unstructured
		if err := decoder.Decode(&o.Object); errors.Is(err, io.EOF) {
			return found
		} else if kit.Must(0, err); o.Object != nil && o.GetKind() != "Namespace" {
			if o.GetKind() == "ConfigMap" { // the chart's copies are compact
				data, _, _ := unstructured.NestedStringMap(o.Object, "data")
				for name, text := range data {
					var board any
					kit.Must(0, yaml.Unmarshal([]byte(text), &board))
					o.Object["data"].(map[string]any)[name] = board
				}
			}
			found[o.GetKind()+"/"+o.GetNamespace()+"/"+o.GetName()] = o.Object
		}
	}
}

func TestTheChartEqualsTheManifests(t *testing.T) {
	for dir, values := range map[string][]string{
		"with-hub":      nil,
		"with-identity": {"identity.enabled=true"},
		"daemonset":     {"hub.enabled=false"},
		"tenants":       {"hub.enabled=false", "gateway.enabled=true"},
		"monitored":     {"podMonitor.enabled=true", "prometheusRule.enabled=true", "dashboards.enabled=true"},
	} {
		kit.Equal(t, dir, objects(kit.Must(run(t, "kubectl", "kustomize", dir))), objects(kit.Must(helm(t, values...))))
	}
}

func TestValues(t *testing.T) {
	for value, want := range map[string]string{
		"image.repository=r.example.com/d,image.tag=7":   "r.example.com/d:7",
		"dnsPorts={53,5353}":                             "--port=5353",
		"listenPort=9000":                                "containerPort: 9000",
		"metricNames=off":                                "--metric-names=off",
		"maxSeries=1000000":                              "--max-series=1000000",
		"logLookups={failed,slow}":                       "--log-lookups=failed,slow",
		"image.digest=sha256:" + strings.Repeat("a", 64): "dnsprobe:dev@sha256:aaaa",
		"podLabels.team=net":                             "team: net",
		"podAnnotations.note=x":                          "note: x",
		"updateStrategy.type=OnDelete":                   "updateStrategy:\n    type: OnDelete\n  template",
		"extraArgs={--port=54}":                          `- "--port=54"`,
		"extraEnv[0].name=GOGC,extraEnv[0].value=off":    "name: GOGC",
		"affinity.podAffinity.x=y":                       "- fargate",
		"podSecurityContext.runAsUser=0,podSecurityContext.runAsNonRoot=false":                "runAsNonRoot: false\n        runAsUser: 0\n        seccompProfile",
		"securityContext.runAsUser=0":                                                         "readOnlyRootFilesystem: true\n            runAsUser: 0",
		"privateNamespaces={bank}":                                                            "--private-namespace=bank",
		"podMonitor.enabled=true,podMonitor.scheme=https,podMonitor.basicAuth.username.key=u": "key: u\n      scheme: https",
		"hub.retention=30d":                                                                   "--retention=30d",
		"hub.persistence.size=20Gi":                                                           "--volume-size=20Gi",
		"hub.persistence.storageClass=fast":                                                   `storageClassName: "fast"`,
		"hub.persistence.existingClaim=mine":                                                  `claimName: "mine"`,
		"hub.persistence.enabled=false":                                                       "name: data\n          emptyDir",
		"hub.resources.limits.memory=2Gi":                                                     "memory: 2Gi",
		"hub=null":                                                                            "--hub=",
		"prometheusRule.enabled=true,prometheusRule.alertLabels.team=net":                     "team: net",
		"prometheusRule.enabled=true,prometheusRule.severities.DnsprobePathLoss=p1":           "severity: p1",
		"prometheusRule.enabled=true,prometheusRule.severities.warning=ticket":                "severity: ticket",
		"prometheusRule.enabled=true,prometheusRule.severities.critical=page":                 `"critical" }}page{{ else }}warning{{`,
		"priorityClassName=high":                                                              "high",
		"gateway.enabled=true,gateway.hostNetwork=true":                                       "containerPort: 19443",
		"gateway.enabled=true,gateway.port=8443":                                              "--listen=:8443",
		"gateway.enabled=true,gateway.priorityClassName=high":                                 `priorityClassName: "high"`,
		"nodeSelector.pool=dns":                                                               "pool: dns",
		"tolerations[0].key=gpu":                                                              "key: gpu",
		"resources.limits.memory=1Gi":                                                         "memory: 1Gi",
	} {
		if out, err := helm(t, value); err != nil || !strings.Contains(out, want) {
			t.Errorf("%s: no %q in: %v, %s", value, want, err, out)
		}
	}
	for _, value := range []string{"metricNames=some", "dnsPorts={70000}", "maxSeries=1", "logLookups={all}", "listenport=1", "hub.retention=2w"} {
		if out, err := helm(t, value); err == nil || !strings.Contains(out, "schema") {
			t.Errorf("%s was not refused by the schema: %s", value, fmt.Sprint(err, out))
		}
	}
}

func TestTheGatewayLeavesItsRegistrationAndUserToTheCluster(t *testing.T) {
	for name, object := range objects(kit.Must(helm(t, "gateway.enabled=true"))) {
		if strings.HasPrefix(name, "APIService/") || strings.HasSuffix(name, "-gateway") && strings.Contains(fmt.Sprint(object), "runAsUser") {
			t.Errorf("%s: %v", name, object)
		}
	}
}
