package kube

import (
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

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
		target, err := workload.ParseTarget(c.arg, c.selector)
		if err != nil {
			t.Fatal(err)
		}
		match, _ := Matcher(target)
		equal(t, c.arg+c.selector, c.want, match(web))
	}
	for _, bad := range [][2]string{{"a/shop/deploy/web", ""}, {"deploy/", ""}, {"web", "app=web"}, {"", "=="}} {
		target, err := workload.ParseTarget(bad[0], bad[1])
		if _, badSelector := Matcher(target); err == nil && badSelector == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestRunsAreGroupedAndStillTargets(t *testing.T) {
	for _, c := range []struct{ owner, labels, workload, run string }{
		{"Workflow, name: etl-x7k2p", "workflows.argoproj.io/workflow: etl-x7k2p", "workflow/etl", "workflow/etl-x7k2p"},
		{"Workflow, name: etl-1767607200", "workflows.argoproj.io/workflow: etl-1767607200", "workflow/etl", "workflow/etl-1767607200"},
		{"Workflow, name: daily-email", "workflows.argoproj.io/workflow: daily-email", "workflow/daily-email", "workflow/daily-email"},
		{"TaskRun, name: ci-r4bcd-test", "tekton.dev/pipeline: ci, tekton.dev/pipelineRun: ci-r4bcd, tekton.dev/task: go", "pipeline/ci", "pipelinerun/ci-r4bcd"},
		{"TaskRun, name: pr-r4bcd-test", "tekton.dev/pipeline: pr-r4bcd, tekton.dev/pipelineRun: pr-r4bcd", "pipeline/pr", "taskrun/pr-r4bcd-test"},
		{"TaskRun, name: lint-r4bcd", "tekton.dev/task: golint, tekton.dev/taskRun: lint-r4bcd", "task/golint", "taskrun/lint-r4bcd"},
		{"Job, name: mail-x7k2p", "scaledjob.keda.sh/name: mail", "scaledjob/mail", "job/mail-x7k2p"},
		{"Pod, name: pi-1a2b-driver", "spark-app-name: pi, spark-app-selector: spark-1a2b", "sparkapplication/pi", "sparkapplication/spark-1a2b"},
		{"SparkApplication, name: pi-17", "sparkoperator.k8s.io/scheduled-app-name: pi, sparkoperator.k8s.io/app-name: pi-17", "scheduledsparkapplication/pi", "sparkapplication/pi-17"},
		{"", `dag_id: usage_daily, run_id: manual__1, kubernetes_executor: "True"`, "dag/usage_daily", "dagrun/manual__1"},
		{"", "dag_id: usage_daily", "pod/p", "p"},
		{"StatefulSet, name: thrift", "spark-app-name: pi", "statefulset/thrift", "sts/thrift"},
	} {
		owners := ""
		if c.owner != "" {
			owners = "{controller: true, kind: " + c.owner + "}"
		}
		pod := NewPod(parsePod(t, "metadata: {name: p, labels: {"+c.labels+"}, ownerReferences: ["+owners+"]}"))
		equal(t, c.labels, c.workload, pod.Workload.Target())
		for arg, want := range map[string]bool{c.workload: true, c.run: true, c.run + "x": false} {
			target, _ := workload.ParseTarget(arg, "")
			match, _ := Matcher(target)
			equal(t, arg, want, match(&pod.Client))
		}
	}
}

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
