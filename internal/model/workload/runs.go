package workload

import (
	"regexp"
	"strings"
)

// A series is a system that makes new objects for every run, and labels their pods with what the runs have in common.
type series struct {
	kind, label string
	// sign, if set, is a label that the pod has to have too, since label is a common word.
	sign string
	// run, if set, is the label with the name of one run. Where both agree, the run has no definition but its own.
	run string
}

// allSeries is in order of preference. The sources are Tekton's "Labels and Annotations", KEDA's scale_jobs.go,
// the Spark operator's and Spark's constants, Airflow's pod_generator.py and pod.py, and Argo's workflowpod.go.
// Airflow comes after Spark, whose pods it may start.
var allSeries = []series{
	{kind: "Pipeline", label: "tekton.dev/pipeline", run: "tekton.dev/pipelineRun"},
	{kind: "Task", label: "tekton.dev/task", run: "tekton.dev/taskRun"},
	{kind: "Task", label: "tekton.dev/taskRun", run: "tekton.dev/taskRun"},
	{kind: "ScaledJob", label: "scaledjob.keda.sh/name"},
	{kind: "ScheduledSparkApplication", label: "sparkoperator.k8s.io/scheduled-app-name"},
	{kind: "SparkApplication", label: "sparkoperator.k8s.io/app-name", run: "sparkoperator.k8s.io/app-name"},
	{kind: "SparkApplication", label: "spark-app-name"},
	{kind: "DAG", label: "dag_id", sign: "kubernetes_executor"},
	{kind: "DAG", label: "dag_id", sign: "kubernetes_pod_operator"},
	// Argo puts the first two on a Workflow, and on its pods only if podMetadata says so.
	{kind: "CronWorkflow", label: "workflows.argoproj.io/cron-workflow"},
	{kind: "WorkflowTemplate", label: "workflows.argoproj.io/workflow-template"},
	{kind: "Workflow", label: "workflows.argoproj.io/workflow", run: "workflows.argoproj.io/workflow"},
}

// runSuffix matches what generateName adds, which has no vowels, or the Unix time that a CronWorkflow does.
var runSuffix = regexp.MustCompile(`-([bcdfghjklmnpqrstvwxz2456789]{5}|\d{10})$`)

// SeriesOf returns the workload of a pod that is part of a run.
func SeriesOf(namespace string, labels map[string]string) (Ref, bool) {
	for _, s := range allSeries {
		name := labels[s.label]
		if name == "" || s.sign != "" && labels[s.sign] == "" {
			continue
		}
		if s.run != "" && labels[s.run] == name {
			name = runSuffix.ReplaceAllString(name, "")
		}
		return Ref{namespace, s.kind, name}, true
	}
	return Ref{}, false
}

// runLabels holds, by a target's kind, the labels that name a run which is not its pods' controller.
var runLabels = map[string][]string{
	"pipelinerun":      {"tekton.dev/pipelineRun"},
	"sparkapplication": {"sparkoperator.k8s.io/app-name", "spark-app-selector"},
	"dagrun":           {"run_id"},
}

// namesRun reports whether the target is the run that a client is part of.
func (t Target) namesRun(c *Client) bool {
	for _, label := range runLabels[strings.TrimSuffix(t.Kind, "s")] {
		if c.Labels[label] == t.Name {
			return true
		}
	}
	return false
}
