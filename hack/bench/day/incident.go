package main

import (
	"log"
	"math/rand"
	"strings"
)

var incident struct {
	from, to int64
	node     *node
	pod      *pod // the slow replica, or the client that floods
	ns       string
	service  string
	hop      string
	culprit  []string
}

func during(k string, t int64) bool { return *kind == k && incident.from <= t && t < incident.to }

func planIncident() {
	in, r := &incident, rand.New(rand.NewSource(*seed+1000))
	d := length.Microseconds()
	if d == 0 {
		d = 20 * minute
		if strings.HasSuffix(*kind, "upstream-down") {
			d = 10 * minute
		} else if *kind == "flood" {
			d = 5 * minute
		}
	}
	// By default it falls after CoreDNS's rollout, and well before the end.
	in.from = (end*3/10 + r.Int63n(end*4/10)) / second * second
	in.to = in.from + d
	if *active {
		in.from, in.to = end-d, never
	} else if *ago > 0 {
		in.to = end - ago.Microseconds()
		in.from = in.to - d
	}
	w := workloads[r.Intn(16)] // a Deployment
	in.hop, in.culprit = "none", []string{}
	switch *kind {
	case "none":
	case "node-loss", "pair-loss": // on a node that has no DNS pod
		in.node = nodes[3+r.Intn(len(nodes)-3)]
		in.hop, in.culprit = map[string]string{"node-loss": "path", "pair-loss": "node"}[*kind], []string{in.node.name}
	case "replica-slow":
		in.pod = coredns.running(in.from)[r.Intn(3)]
		in.hop, in.culprit = "server", []string{in.pod.ip.String(), in.pod.name}
	case "upstream-down":
		in.hop, in.culprit = "upstream", []string{upstreams[0].String(), upstreams[1].String()}
	case "one-upstream-down":
		in.hop, in.culprit = "upstream", []string{upstreams[0].String()}
	case "namespace-blocked":
		in.ns = w.ns
		in.hop, in.culprit = "path", []string{w.ns + "/"}
	case "service-deleted": // and created again when the incident ends
		in.service = "api." + w.ns + ".svc.cluster.local"
		in.hop, in.culprit = "records", []string{"api." + w.ns}
	case "flood":
		in.pod = w.running(in.from)[0]
		in.hop, in.culprit = "client", []string{w.id(), in.pod.name, in.pod.ip.String()}
	default:
		log.Fatalf("no such incident: %s", *kind)
	}
}
