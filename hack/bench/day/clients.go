package main

import (
	"math"
	"slices"
	"strings"
)

// A socket stays with one replica, as its conntrack entry does.
type socket struct {
	p, replica *pod
	port       uint16
}

func dial(p *pod, t int64) socket {
	// A replica is an endpoint from 3 s after its start until its 5 s of lameduck begin.
	ready := slices.DeleteFunc(coredns.running(t), func(r *pod) bool { return t < r.from+3*second || t > r.to-5*second })
	return socket{p, ready[rnd.Intn(len(ready))], port()}
}

// exchange sends one query, and returns its answer and when that reached the pod, or never.
// racing marks the second query of a pair on a new socket.
func (s socket) exchange(t int64, id uint16, q question, racing bool) (answer, int64) {
	p, r := s.p, s.replica
	if t < end {
		truth.Queries++
	}
	d := newDatagram(p.ip, dnsService, s.port, 53, query(id, q))
	if during("namespace-blocked", t) && p.w.ns == incident.ns ||
		during("pair-loss", t) && p.node == incident.node && racing && chance(*share) {
		p.node.see(t, p.ifindex, in, d) // It enters the node, and goes no further.
		hit = true
		return answer{}, never
	}
	// Of the losses between nodes, half are queries and half are responses.
	lostOnWire := func() bool {
		if during("node-loss", t) && p.node == incident.node && chance(*share/2) {
			hit = true
			return true
		}
		return randomLoss(1.0 / 3)
	}
	dnat := func() { d.dst = r.ip }
	if p.node == r.node {
		t = p.node.route(t, p.ifindex, r.ifindex, &d, dnat)
	} else if t = p.node.route(t, p.ifindex, uplink, &d, dnat); lostOnWire() {
		return answer{}, never
	} else {
		t = r.node.route(t+wire, uplink, r.ifindex, &d, nil)
	}
	// The replica's socket buffer overflows.
	if during("flood", t) && chance(0.05) {
		hit = true
		return answer{}, never
	} else if t >= r.to || randomLoss(1.0/2) {
		return answer{}, never
	}
	a, ttl, t := serve(r, t, id, q)
	d = newDatagram(r.ip, p.ip, 53, s.port, response(id, q, a, ttl))
	undo := func() { d.src = dnsService }
	if p.node == r.node {
		return a, p.node.route(t, r.ifindex, p.ifindex, &d, undo)
	} else if t = r.node.route(t, r.ifindex, uplink, &d, nil); lostOnWire() {
		return answer{}, never
	}
	return a, p.node.route(t+wire, uplink, p.ifindex, &d, undo)
}

const wire, timeout = 150, 5 * second

type result int

const (
	found result = iota
	denied
	failed // SERVFAIL
	silent
)

// step asks for one candidate name as glibc does, in two attempts. A and AAAA go together from one socket.
// If only one of them is answered, both are sent again after the timeout, one after the other.
// After SERVFAIL, the next attempt comes at once, from a new socket.
func step(p *pod, t int64, q question) (result, int64) {
	qs := []question{q}
	if q.qtype == typeA {
		qs = append(qs, question{q.name, typeAAAA})
	}
	ids := []uint16{uint16(rnd.Intn(65536)), uint16(rnd.Intn(65536))}
	s, fresh, inTurn, res := dial(p, t), true, false, silent
	for attempt := 0; attempt < 2; attempt++ {
		var got []answer
		sent, last := t, t
		for i, q := range qs {
			a, at := s.exchange(sent, ids[i], q, i == 1 && fresh)
			if sent += 30; at < t+timeout {
				got, last = append(got, a), max(last, at)
				if inTurn {
					sent = at + 40
				}
			} else if inTurn {
				break
			}
		}
		fresh = false
		usable := slices.DeleteFunc(slices.Clone(got), func(a answer) bool { return a.rcode == servFail })
		if t += timeout + 4*ms; len(got) == len(qs) {
			t = last + 60
		}
		switch {
		case len(got) < len(qs) && len(usable) > 0 && !inTurn:
			inTurn = true
			attempt--
		case slices.ContainsFunc(usable, func(a answer) bool { return a.data != nil }):
			return found, t
		case len(usable) > 0:
			return denied, t
		case len(got) == len(qs):
			s, fresh, res = dial(p, t), true, failed
		default:
			res = silent
		}
	}
	return res, t
}

// lookup makes one call: it walks the search list, and notes how the application fared.
func lookup(p *pod, start int64, call question) {
	bare, absolute := strings.CutSuffix(call.name, ".")
	names := []string{bare}
	if !absolute {
		names = []string{bare + "." + p.w.ns + ".svc.cluster.local", bare + ".svc.cluster.local", bare + ".cluster.local", bare + ".corp.test"}
		if strings.Count(bare, ".") >= p.w.ndots {
			names = slices.Insert(names, 0, bare)
		} else {
			names = append(names, bare)
		}
	}
	hit = false
	t, res, skipSuffixes := start, silent, false
	for _, name := range names {
		if skipSuffixes && name != bare || t >= p.to {
			continue
		}
		if res, t = step(p, t, question{name, call.qtype}); res == found {
			break
		}
		skipSuffixes = skipSuffixes || res == silent && name != bare
	}

	truth.Calls++
	bad, slow := res != found && !slices.Contains(p.w.rare, call), t-start >= second
	if p.to <= end {
		truth.CallsOfEndedPods++
	}
	switch {
	case hit && bad:
		truth.Failed++
	case hit && slow:
		truth.Slow++
	case bad:
		truth.BackgroundFailed++
	case slow:
		truth.BackgroundSlow++
	case res != found:
		truth.FailedByDesign++
	}
	if hit && (bad || slow) {
		victims[p.w.id()] = true
	}
}

func traffic() {
	var total float64
	var upTo []float64
	for _, w := range workloads {
		total += w.weight
		upTo = append(upTo, total)
	}
	// A CronJob's share is used only while it runs, so the real rate is somewhat under -rate.
	nextFlood := never
	if *kind == "flood" {
		nextFlood = incident.from
	}
	for t := int64(0); ; {
		daily := 1 - 0.4*math.Cos(2*math.Pi*float64(t-3*hour)/float64(24*hour)) // quietest at 03:00
		t += int64(rnd.ExpFloat64() * float64(second) / (*rate * 1.5 * daily))
		// In a flood, one pod asks for its Service 100 times a second. The replicas slow down and drop 5%.
		for ; nextFlood < min(t, incident.to, end, floodPodEnd()); nextFlood += around(10*ms, 0.2) {
			flush(nextFlood)
			lookup(incident.pod, nextFlood, question{"api", typeA})
		}
		if t >= end {
			break
		}
		flush(t)
		i, _ := slices.BinarySearch(upTo, rnd.Float64()*total)
		w := workloads[i]
		pods := w.running(t)
		if len(pods) == 0 {
			continue
		}
		call := w.calls[int(float64(len(w.calls))*math.Pow(rnd.Float64(), 2))]
		if len(w.rare) > 0 && chance(0.1) {
			call = w.rare[rnd.Intn(len(w.rare))]
		}
		lookup(pods[rnd.Intn(len(pods))], t, call)
	}
	flush(never)
}

func floodPodEnd() int64 {
	if *kind != "flood" {
		return 0
	}
	return incident.pod.to
}
