package main

import (
	"hash/crc32"
	"math"
	"strings"
)

func chance(p float64) bool        { return rnd.Float64() < p }
func randomLoss(part float64) bool { return has("loss") && chance(*loss*part) }
func port() uint16                 { return uint16(32768 + rnd.Intn(28232)) }

// around draws from a log-normal distribution.
func around(median int64, sigma float64) int64 {
	return int64(float64(median) * math.Exp(sigma*rnd.NormFloat64()))
}

// hit is set when the incident touches the lookup that is being simulated.
var hit bool

func upstreamIsDown(u int, t int64) bool {
	return during("upstream-down", t) || u == 0 && during("one-upstream-down", t)
}

// askUpstream sends one query from a replica, masqueraded as its node. It returns never if no response comes.
func askUpstream(r *pod, u int, t int64, id uint16, q question) (answer, int64) {
	n, inner, outer := r.node, port(), port()
	d := newDatagram(r.ip, upstreams[u], inner, 53, query(id, q))
	t = n.route(t, r.ifindex, uplink, &d, func() { d.src, d.sport = n.ip, outer })
	if upstreamIsDown(u, t) {
		hit = true
		return answer{}, never
	} else if randomLoss(1) {
		return answer{}, never
	}
	// Most answers come from the upstream's cache, one in ten needs recursion, and one in 200 is really slow.
	wait := around(2*ms, 0.5)
	if has("tail") && chance(0.005) {
		wait = min(around(400*ms, 0.8), 1900*ms)
	} else if has("tail") && chance(0.1) {
		wait = around(35*ms, 0.8)
	}
	a, sum := answer{rcode: nxDomain}, crc32.ChecksumIEEE([]byte(q.name))
	if outside[q.name] || q.name == "" {
		a.rcode = noError
		switch {
		case q.qtype == typeA:
			a.data = []byte{198, 18, byte(sum >> 8), byte(sum)}
		case q.qtype == typeAAAA && sum%2 == 0:
			a.data = []byte{0x20, 1, 0xd, 0xb8, 14: byte(sum >> 8), byte(sum)}
		case q.qtype == typeNS:
			a.data = appendName(nil, "a.root-servers.net")
		}
	}
	for _, spell := range flaky[q.name] {
		if spell[0] <= t && t < spell[1] {
			a = answer{rcode: servFail}
		}
	}
	d = newDatagram(upstreams[u], n.ip, 53, outer, response(id, q, a, 60))
	return a, n.route(t+wait, uplink, r.ifindex, &d, func() { d.dst, d.dport = r.ip, inner })
}

// forward acts as CoreDNS's plugin: a random upstream that is not marked down, 2 s for each try, no new try after 5 s.
// After a timeout it asks that upstream for ". NS" until it answers, and marks it down after three failures.
func forward(r *pod, t int64, id uint16, q question) (answer, int64) {
	down := func(u int) bool { return r.downFrom[u] != 0 && r.downFrom[u] <= t && t < r.probedTo[u] }
	for u, deadline := rnd.Intn(2), t+5*second; t < deadline; u = 1 - u {
		if down(u) && !down(1-u) {
			u = 1 - u
		}
		if a, at := askUpstream(r, u, t, id, q); at != never {
			return a, at
		}
		if t += 2 * second; t > r.probedTo[u] {
			r.downFrom[u] = t + 4*second
			for r.probedTo[u] = t; r.probedTo[u] < end; r.probedTo[u] += 1500 * ms {
				if _, at := askUpstream(r, u, r.probedTo[u], uint16(rnd.Intn(65536)), question{"", typeNS}); at != never {
					break
				}
			}
		}
	}
	return answer{rcode: servFail}, t
}

type cached struct {
	answer
	from, to int64
}

// serve returns a replica's answer, its TTL, and when it is sent.
func serve(r *pod, t int64, id uint16, q question) (answer, uint32, int64) {
	t += around(200, 0.5)
	if during("replica-slow", t) && r == incident.pod {
		t, hit = t+min(around(500*ms, 0.5), 4*second), true
	} else if during("flood", t) {
		t, hit = t+around(60*ms, 0.8), true
	}
	if strings.HasSuffix(q.name, ".cluster.local") {
		ip, ok := services[q.name]
		if q.name == incident.service && during("service-deleted", t) {
			ok, hit = false, true
		}
		if !ok {
			return answer{rcode: nxDomain}, 30, t
		} else if q.qtype == typeA {
			return answer{data: ip[:]}, 30, t
		}
		return answer{}, 30, t
	}
	if c, ok := r.cache[q]; ok && c.from <= t && t < c.to {
		return c.answer, uint32((c.to-t)/second + 1), t
	}
	a, t := forward(r, t, id, q)
	keep := 30 * second
	if a.rcode == servFail {
		keep = 5 * second
	}
	r.cache[q] = cached{a, t, t + keep}
	return a, 30, t + around(100, 0.3)
}
