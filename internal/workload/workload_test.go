package workload

import (
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

var noon = time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)

func parsePod(t *testing.T, text string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", CreationTimestamp: metav1.NewTime(noon)}}
	if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestOwners(t *testing.T) {
	owned := func(kind, name, labels string) string {
		return `metadata: {name: p, labels: {` + labels + `}, ownerReferences: [{kind: ` + kind + `, name: ` + name + `, controller: true}]}`
	}
	minute := strconv.FormatInt(noon.Unix()/60, 10)
	for pod, want := range map[string]string{
		owned("ReplicaSet", "web-6d5f7", "pod-template-hash: 6d5f7"):          "deployment/web",
		owned("ReplicaSet", "web-6d5f7", "rollouts-pod-template-hash: 6d5f7"): "rollout/web",
		owned("ReplicaSet", "web-6d5f7", ""):                                  "replicaset/web-6d5f7",
		owned("Job", "backup-"+minute, ""):                                    "cronjob/backup",
		owned("Job", "backup-20260105", ""):                                   "job/backup-20260105",
		owned("Job", "migrate", ""):                                           "job/migrate",
		owned("StrimziPodSet", "kafka", ""):                                   "strimzipodset/kafka",

		`metadata: {name: debug}`:                               "pod/debug",
		`metadata: {name: runner-x7k2p, generateName: runner-}`: "pod/runner",
		`{metadata: {name: etcd-n1, annotations: {kubernetes.io/config.mirror: x}}, spec: {nodeName: n1}}`: "pod/etcd",
	} {
		equal(t, pod, want, NewPod(parsePod(t, pod)).Workload.Target())
	}
}

func TestTargets(t *testing.T) {
	web := &NewPod(parsePod(t, `metadata: {name: web-6d5f7-x, labels: {app: web, pod-template-hash: 6d5f7},
  ownerReferences: [{kind: ReplicaSet, name: web-6d5f7, controller: true}]}`)).Client
	for _, c := range []struct {
		arg, selector string
		want          bool
	}{
		{"web-6d5f7-x", "", true}, {"po/web-6d5f7-x", "", true}, {"web", "", false},
		{"deploy/web", "", true}, {"Deployments.apps/web", "", true}, {"rs/web-6d5f7", "", true}, {"sts/web", "", false},
		{"other/deployment/web", "", false}, {"", "app in (web,db)", true}, {"", "app!=web", false},
	} {
		target, err := ParseTarget(c.arg, c.selector)
		if err != nil {
			t.Fatal(err)
		}
		match, _ := target.Matcher()
		equal(t, c.arg+c.selector, c.want, match(web))
	}
	for _, bad := range [][2]string{{"a/shop/deploy/web", ""}, {"deploy/", ""}, {"web", "app=web"}, {"", "=="}} {
		if _, err := ParseTarget(bad[0], bad[1]); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
