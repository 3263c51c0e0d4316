package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
)

// Agents can say only what they saw. Which nodes should have been watched, the API server has to say.

// unfinished selects the pods that can make lookups.
var unfinished = fields.AndSelectors(
	fields.OneTermNotEqualSelector("status.phase", string(corev1.PodSucceeded)),
	fields.OneTermNotEqualSelector("status.phase", string(corev1.PodFailed)))

// agentless returns the nodes that run pods and have no agent. Unless all are wanted,
// it leaves out those on which no pod of a workload that runs elsewhere can have been.
func (c *Client) agentless(ctx context.Context, installed map[string]Agent, all bool) ([]string, error) {
	found := map[string]bool{}
	note := func(pod *corev1.Pod) {
		if _, watched := installed[pod.Spec.NodeName]; !watched && pod.Spec.NodeName != "" {
			found[pod.Spec.NodeName] = true
		}
	}
	// The nodes are far fewer than the pods, and most often all have an agent.
	var candidates []string
	err := eachPage(ctx, metav1.ListOptions{}, func(ctx context.Context, options metav1.ListOptions) (string, error) {
		page, err := c.metadata.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).List(ctx, options)
		if err != nil {
			return "", err
		}
		for _, node := range page.Items {
			if _, watched := installed[node.Name]; !watched && (all || !standsApart(node.Labels)) {
				candidates = append(candidates, node.Name)
			}
		}
		return page.Continue, nil
	})
	selectors := []fields.Selector{unfinished}
	if err == nil && len(candidates) <= concurrency {
		selectors = nil
		for _, node := range candidates {
			selectors = append(selectors, fields.AndSelectors(unfinished, fields.OneTermEqualSelector("spec.nodeName", node)))
		}
	}
	for _, selector := range selectors {
		if err := c.eachPod(ctx, metav1.NamespaceAll, metav1.ListOptions{FieldSelector: selector.String()}, note); err != nil {
			return nil, err
		}
	}
	if err == nil {
		return slices.DeleteFunc(candidates, func(node string) bool { return !found[node] }), nil
	}
	return slices.Sorted(maps.Keys(found)), nil
}

// standsApart recognises a node that runs no Linux image, or that Fargate has made for one pod.
func standsApart(labels map[string]string) bool {
	return labels[corev1.LabelOSStable] == string(corev1.Windows) || labels["eks.amazonaws.com/compute-type"] == "fargate"
}

// addUnwatched lists in a set the nodes that run pods without an agent, and those that are known to have left during its period.
// anywhere says that the pods in question may be on any node now, and not only on those that are in the set.
func (c *Client) addUnwatched(ctx context.Context, set *snapshot.Set, installed map[string]Agent, window snapshot.Window, anywhere bool) {
	if c.confined || c.ephemeral != nil {
		return
	}
	listed := map[string]bool{}
	for _, node := range set.Nodes {
		listed[node.Name] = true
	}
	nodes, err := c.agentless(ctx, installed, anywhere)
	if err != nil {
		set.AddMissing("any node without an agent", err).PastOnly = !anywhere
	}
	for _, node := range nodes {
		if !listed[node] {
			listed[node], set.AddMissing(node, c.pick(installed, node).notReady()).PastOnly = true, !anywhere
		}
	}
	for node, left := range c.departures(ctx) {
		if !listed[node] && left.After(cmp.Or(window.Since, set.Total.Start)) {
			err := fmt.Errorf("it left the cluster at %s, and what its agent saw went with it", left.Local().Format(time.DateTime))
			set.AddMissing(node, err).PastOnly = left.Before(set.Total.End)
		}
	}
}

// departures returns when nodes left. Events last for an hour by default, so it can never show that none did.
func (c *Client) departures(ctx context.Context) map[string]time.Time {
	left := map[string]time.Time{}
	// A report says which nodes it covers, and so stands without these.
	_ = eachPage(ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=Node,reason=RemovingNode"}, func(ctx context.Context, options metav1.ListOptions) (string, error) {
		page, err := c.api.Events(metav1.NamespaceDefault).List(ctx, options)
		if err != nil {
			return "", err
		}
		for _, event := range page.Items {
			if node := event.InvolvedObject.Name; event.LastTimestamp.After(left[node]) {
				left[node] = event.LastTimestamp.Time
			}
		}
		return page.Continue, nil
	})
	return left
}
