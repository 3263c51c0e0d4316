package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

var victims = map[string]bool{}

var truth struct {
	Incident    string   `json:"incident"`
	AtFault     bool     `json:"dns_at_fault"`
	ActiveAtEnd bool     `json:"active_at_end"`
	From        string   `json:"from,omitempty"`
	To          string   `json:"to,omitempty"`
	Hop         string   `json:"hop"`
	Culprit     []string `json:"culprit"`
	Victims     []string `json:"victims"`
	Bystanders  []string `json:"bystanders"`
	Visible     bool     `json:"visible"`
	Calls       int      `json:"calls"`
	Failed      int      `json:"failed_calls"` // because of the incident
	Slow        int      `json:"slow_calls"`   // a second or more, because of the incident

	BackgroundFailed int    `json:"background_failed_calls"`
	BackgroundSlow   int    `json:"background_slow_calls"`
	FailedByDesign   int    `json:"failed_by_design"`
	CallsOfEndedPods int    `json:"calls_of_ended_pods"`
	Queries          int    `json:"queries"`
	Packets          int64  `json:"packets"`
	Flags            string `json:"flags"`
}

type object = map[string]any

func podObject(p *pod) object {
	w := p.w
	labels, ownerKind := object{"app": w.name}, w.kind
	spec := object{"nodeName": p.node.name, "dnsPolicy": "ClusterFirst", "containers": []object{{"name": "c", "image": "example.test/" + w.name}}}
	switch w.kind {
	case "Deployment":
		ownerKind, labels["pod-template-hash"] = "ReplicaSet", strings.TrimPrefix(p.owner, w.name+"-")
	case "CronJob":
		ownerKind, labels["job-name"], labels["batch.kubernetes.io/job-name"] = "Job", p.owner, p.owner
	}
	if w == coredns {
		labels["k8s-app"], spec["dnsPolicy"] = "kube-dns", "Default"
	} else if w.ndots != 5 {
		spec["dnsConfig"] = object{"options": []object{{"name": "ndots", "value": fmt.Sprint(w.ndots)}}}
	}
	phase, ready, state := "Running", "True", object{"running": object{"startedAt": stamp(p.from)}}
	if p.to <= end {
		phase, ready = "Succeeded", "False"
		state = object{"terminated": object{"exitCode": 0, "startedAt": stamp(p.from), "finishedAt": stamp(p.to + second)}}
	}
	return object{"apiVersion": "v1", "kind": "Pod", "spec": spec,
		"metadata": object{"name": p.name, "generateName": p.owner + "-", "namespace": w.ns, "uid": w.ns + "-" + p.name, "labels": labels,
			"creationTimestamp": stamp(p.from - 2*second),
			"ownerReferences":   []object{{"apiVersion": map[bool]string{true: "batch/v1", false: "apps/v1"}[ownerKind == "Job"], "kind": ownerKind, "name": p.owner, "uid": w.ns + "-" + p.owner, "controller": true}}},
		"status": object{"phase": phase, "hostIP": p.node.ip.String(), "podIP": p.ip.String(), "podIPs": []object{{"ip": p.ip.String()}},
			"startTime": stamp(p.from - 2*second), "conditions": []object{{"type": "Ready", "status": ready}},
			"containerStatuses": []object{{"name": "c", "ready": ready == "True", "state": state}}}}
}

func serviceObjects(w *workload, name string, ip addr, selector object, port object, created int64) []object {
	endpoints := []object{}
	for _, p := range w.running(end) {
		endpoints = append(endpoints, object{"addresses": []string{p.ip.String()}, "conditions": object{"ready": true}, "nodeName": p.node.name,
			"targetRef": object{"kind": "Pod", "name": p.name, "namespace": w.ns}})
	}
	return []object{
		{"apiVersion": "v1", "kind": "Service", "metadata": object{"name": name, "namespace": w.ns, "labels": selector, "creationTimestamp": stamp(created)},
			"spec": object{"type": "ClusterIP", "clusterIP": ip.String(), "clusterIPs": []string{ip.String()}, "selector": selector, "ports": []object{port}}},
		{"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4", "endpoints": endpoints, "ports": []object{port},
			"metadata": object{"name": name + "-x7k2p", "namespace": w.ns, "labels": object{"kubernetes.io/service-name": name}, "creationTimestamp": stamp(created)}},
	}
}

// objects lists the cluster at the end of the day. Of the pods that have ended, only a CronJob's last three remain, unless all is set.
func objects(all bool) object {
	var items []object
	for _, w := range append([]*workload{coredns}, workloads...) {
		for i, p := range w.pods {
			if all || p.to > end || w.kind == "CronJob" && i >= len(w.pods)-3 {
				items = append(items, podObject(p))
			}
		}
		ip, ok := services[w.service()]
		created := longAgo
		if w.service() == incident.service {
			ok, created = incident.to < end, incident.to
		}
		if ok {
			items = append(items, serviceObjects(w, w.name, ip, object{"app": w.name}, object{"port": 80, "protocol": "TCP"}, created)...)
		}
	}
	items = append(items, serviceObjects(coredns, "kube-dns", dnsService, object{"k8s-app": "kube-dns"}, object{"name": "dns", "port": 53, "protocol": "UDP"}, longAgo)...)
	for _, n := range nodes {
		items = append(items, object{"apiVersion": "v1", "kind": "Node", "metadata": object{"name": n.name, "creationTimestamp": stamp(longAgo)},
			"spec":   object{"podCIDR": fmt.Sprintf("10.244.%d.0/24", n.index)},
			"status": object{"addresses": []object{{"type": "InternalIP", "address": n.ip.String()}}, "conditions": []object{{"type": "Ready", "status": "True"}}}})
	}
	return object{"apiVersion": "v1", "kind": "List", "items": items}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func writeJSON(name string, v any) {
	b, err := json.MarshalIndent(v, "", " ")
	check(err)
	check(os.WriteFile(filepath.Join(*outDir, name), append(b, '\n'), 0o644))
}
