package main

import (
	"bufio"
	"fmt"
	"log"
	"net/netip"
	"slices"
	"strings"
)

type addr [4]byte

func (a addr) String() string { return netip.AddrFrom4(a).String() }

var (
	dnsService = addr{10, 96, 0, 10}
	upstreams  = []addr{{192, 168, 77, 1}, {192, 168, 77, 2}}
)

type node struct {
	name    string
	index   int
	ip      addr
	lastIP  int        // host-local IPAM hands out addresses in turn, and wraps around
	freeAt  [255]int64 // when each address is free again
	ifindex int        // of the newest veth
	w       *bufio.Writer
}

type pod struct {
	name, owner string // the owner is its ReplicaSet, StatefulSet or Job
	w           *workload
	node        *node
	ip          addr
	ifindex     int
	from, to    int64

	// For CoreDNS only.
	cache    map[question]cached
	downFrom [2]int64 // when health checks marked each upstream down, or 0
	probedTo [2]int64
}

type workload struct {
	ns, kind, name string
	ndots          int
	weight         float64
	calls          []question // what the application looks up, most frequent first
	rare           []question // what it looks up although it is bound to fail
	pods           []*pod
}

func (w *workload) id() string { return w.ns + "/" + strings.ToLower(w.kind) + "/" + w.name }

func (w *workload) running(t int64) (pods []*pod) {
	for _, p := range w.pods {
		if p.from <= t && t < p.to {
			pods = append(pods, p)
		}
	}
	return pods
}

type question struct {
	name  string
	qtype uint16 // in a call, typeA stands for getaddrinfo: A and AAAA together
}

const typeA, typeNS, typeSOA, typePTR, typeTXT, typeAAAA, typeSRV = 1, 2, 6, 12, 16, 28, 33
const noError, servFail, nxDomain = 0, 2, 3

var (
	nodes     []*node
	workloads []*workload
	coredns   = &workload{ns: "kube-system", kind: "Deployment", name: "coredns"}
	services  = map[string]addr{}       // by full name
	outside   = map[string]bool{}       // names that exist on the internet
	flaky     = map[string][][2]int64{} // outside name: its spells of SERVFAIL
	allPods   []*pod
)

func (w *workload) service() string { return w.name + "." + w.ns + ".svc.cluster.local" }

func suffix(n int) string {
	const letters = "bcdfghjklmnpqrstvwxz2456789"
	b := make([]byte, n)
	for i := range b {
		b[i] = letters[plan.Intn(len(letters))]
	}
	return string(b)
}

func addPod(w *workload, owner, name string, n *node, from, to int64) {
	p := &pod{name: name, owner: owner, w: w, node: n, from: from, to: to, cache: map[question]cached{}}
	w.pods = append(w.pods, p)
	allPods = append(allPods, p)
}

// deploy gives a Deployment one generation of pods for each gap between its rollouts.
// The replicas are replaced 20 s apart, and each old pod outlives its successor's start by 10 s.
func deploy(w *workload, replicas int, rollouts []int64, place func(i int) *node) {
	edges := slices.Concat([]int64{longAgo}, rollouts, []int64{never})
	for g := range len(edges) - 1 {
		rs := w.name + "-" + suffix(10)
		for i := range replicas {
			shift := int64(i) * 20 * second
			addPod(w, rs, rs+"-"+suffix(5), place(i), edges[g]+shift, edges[g+1]+shift+10*second)
		}
	}
}

// sometimes draws the times of something that happens perDay times a day on average.
func sometimes(perDay float64) (times []int64) {
	for t := int64(0); ; {
		if t += 5*minute + int64(plan.ExpFloat64()*float64(24*hour)/perDay); t > end-5*minute {
			return times
		}
		times = append(times, t)
	}
}

func buildCluster() {
	for i := range *nNodes {
		nodes = append(nodes, &node{name: fmt.Sprint("node", i+1), index: i + 1, ip: addr{192, 168, 77, byte(11 + i)}, lastIP: 1, ifindex: 2})
	}
	anyNode := func(int) *node { return nodes[plan.Intn(len(nodes))] }

	// CoreDNS runs on the first three nodes, before and after its rollout.
	rollout := []int64{end/10 + plan.Int63n(end/10)}
	if !has("dnsrollout") {
		rollout = nil
	}
	deploy(coredns, 3, rollout, func(i int) *node { return nodes[i] })

	var outsideNames []string
	for i := range *nOutside {
		name := fmt.Sprintf("%s.vendor%d.%s", []string{"api", "auth", "eu-west-1.storage"}[i%3], i/2, []string{"com", "net", "io"}[i/2%3])
		outsideNames, outside[name] = append(outsideNames, name), true
	}
	for _, name := range []string{outsideNames[7%*nOutside], outsideNames[20%*nOutside], outsideNames[33%*nOutside]} {
		for _, t := range sometimes(4) {
			if to := t + minute + plan.Int63n(minute); has("servfail") {
				flaky[name] = append(flaky[name], [2]int64{t, to})
			}
		}
	}

	spaces := []string{"shop", "pay", "search", "media", "auth", "data", "ops", "mail"}
	apps := []string{"web", "api", "worker", "db", "sync"}
	var served []*workload
	for i := range *nWorkloads {
		w := &workload{ns: spaces[i%8], name: apps[i/8%5], kind: "Deployment", ndots: 5, weight: 1 / float64(3+plan.Intn(30))}
		if i >= 40 {
			w.ns += fmt.Sprint(i / 40)
		}
		if w.name == "db" && i%2 == 0 {
			w.kind = "StatefulSet"
		} else if w.name == "sync" && i%8 < 6 {
			w.kind = "CronJob"
		}
		if i%7 == 3 {
			w.ndots = 2
		}
		if workloads = append(workloads, w); w.kind != "CronJob" {
			services[w.service()] = addr{10, 96, byte(1 + i/250), byte(1 + i%250)}
			served = append(served, w)
		}
		switch w.kind {
		case "Deployment":
			replicas, rollouts := 1+plan.Intn(4), sometimes(1)
			if !has("churn") {
				rollouts = nil
			}
			deploy(w, replicas, rollouts, anyNode)
		case "StatefulSet":
			for j := range 2 {
				addPod(w, w.name, fmt.Sprint(w.name, "-", j), anyNode(j), longAgo, never)
			}
		case "CronJob":
			w.weight *= 5
			every := []int64{5 * minute, 15 * minute, hour}[i%3]
			for t := int64(0); t < end && has("churn"); t += every {
				job := fmt.Sprint(w.name, "-", epoch.Unix()/60+t/minute)
				addPod(w, job, job+"-"+suffix(5), anyNode(0), t+2*second, t+20*second+plan.Int63n(40*second))
			}
		}
	}

	// Each application calls a Service next door, two elsewhere, and some outside names.
	dot := ""
	if !has("waste") {
		dot = "."
	}
	for i, w := range workloads {
		a, b := served[plan.Intn(len(served))], served[plan.Intn(len(served))]
		names := []string{"api", a.name + "." + a.ns, b.service() + dot}
		if !has("waste") {
			names[1] = a.service() + dot
		}
		if _, ok := services["api."+w.ns+".svc.cluster.local"]; !ok {
			names[0] = "web"
		}
		for range 1 + 2**nOutside / *nWorkloads {
			names = append(names, outsideNames[plan.Intn(len(outsideNames))]+dot)
		}
		plan.Shuffle(4, func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			w.calls = append(w.calls, question{name, typeA})
		}
		if has("bydesign") {
			switch i % 20 {
			case 1: // gRPC looks for a balancer and a service config.
				w.rare = []question{{"_grpclb._tcp." + a.service(), typeSRV}, {"_grpc_config." + a.service(), typeTXT}}
			case 6: // A server logs the names of its few peers.
				for j := range 5 {
					w.rare = append(w.rare, question{fmt.Sprintf("%d.0.20.172.in-addr.arpa.", 10+j), typePTR})
				}
			case 12: // An HTTP library looks for a proxy.
				w.rare = []question{{"wpad", typeA}}
			}
		}
	}

	// Hand out addresses and veths in the order in which the pods start.
	slices.SortStableFunc(allPods, func(a, b *pod) int { return int(a.from - b.from) })
	for _, p := range allPods {
		n := p.node
		for tries := 0; ; tries++ {
			if n.lastIP = 2 + (n.lastIP-1)%253; n.freeAt[n.lastIP] <= max(p.from, 0) {
				break
			} else if tries > 253 {
				log.Fatal("too many pods on a node: raise -nodes")
			}
		}
		n.freeAt[n.lastIP] = p.to + 10*second
		n.ifindex++
		p.ip, p.ifindex = addr{10, 244, byte(n.index), byte(n.lastIP)}, n.ifindex
	}
}
