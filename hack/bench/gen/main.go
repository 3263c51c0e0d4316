// Command gen writes a deterministic pcap of Kubernetes-like DNS traffic
// (Ethernet/IPv4/UDP, ndots:5 search-path walks, A+AAAA in parallel from one
// source port as glibc does) and prints the ground truth as JSON.
//
// A lookup is one getaddrinfo call. A wasted query is one for a search-expanded
// candidate that was answered NXDOMAIN and was followed by another candidate.
// Only whole lookups are written, so -packets is rounded down by at most 19.
package main

import (
	"bufio"
	"container/heap"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math/rand"
	"os"
	"strings"
)

const (
	external = iota // api.example.com: every suffix fails, then the name itself
	short           // svc: first suffix answers
	crossNS         // svc.ns: second suffix answers
	noDot           // svc.ns.svc.cluster.local: 4 dots, so the whole walk
	absolute        // trailing dot: no walk
	missing         // does not exist: whole walk, NXDOMAIN at the end
)

var kindNames = []string{"external", "short", "cross_namespace", "fqdn_no_dot", "absolute", "missing"}

// kindOf maps a name's rank (mod 20) to its kind.
var kindOf = [20]int{external, short, noDot, external, crossNS, absolute, external, short, external, missing,
	external, short, noDot, external, crossNS, external, noDot, short, external, absolute}

type packet struct {
	us   int64
	seq  int
	data []byte
}
type queue []packet

func (q queue) Len() int { return len(q) }
func (q queue) Less(i, j int) bool {
	return q[i].us < q[j].us || q[i].us == q[j].us && q[i].seq < q[j].seq
}
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(x any)   { *q = append(*q, x.(packet)) }
func (q *queue) Pop() any     { n := len(*q) - 1; p := (*q)[n]; *q = (*q)[:n]; return p }

// candidates lists the names a resolver in namespace ns asks for, in order.
func candidates(rank int, ns string) []string {
	search := []string{ns + ".svc.cluster.local", "svc.cluster.local", "cluster.local"}
	ext := fmt.Sprintf("api%d.vendor%d.example.com", rank, rank%97)
	svc := fmt.Sprintf("svc%d.shared%d", rank, rank%7)
	base := ext
	switch kindOf[rank%20] {
	case short:
		return []string{fmt.Sprintf("svc%d.%s", rank, search[0])}
	case crossNS:
		return []string{svc + "." + search[0], svc + "." + search[1]}
	case absolute:
		return []string{ext}
	case noDot:
		base = svc + ".svc.cluster.local"
	}
	return []string{base + "." + search[0], base + "." + search[1], base + "." + search[2], base}
}

func main() {
	out := flag.String("o", "dns.pcap", "output file")
	packets := flag.Int("packets", 2000000, "packets to write (whole lookups only)")
	pods := flag.Int("pods", 200, "pod IPs (1-60000); pod i is in namespace team<i%10>")
	names := flag.Int("names", 5000, "distinct application-level names (Zipf)")
	rate := flag.Int("rate", 1500, "lookups per second of capture time")
	seed := flag.Int64("seed", 1, "random seed")
	flag.Parse()
	if *pods < 1 || *pods > 60000 || *names < 1 || *rate < 1 {
		log.Fatal("need 1 <= pods <= 60000, names >= 1, rate >= 1")
	}
	f, err := os.Create(*out)
	if err != nil {
		log.Fatal(err)
	}
	w := bufio.NewWriterSize(f, 1<<20)
	var hdr []byte
	for _, v := range []uint32{0xa1b2c3d4, 4<<16 | 2, 0, 0, 65535, 1} {
		hdr = le.AppendUint32(hdr, v)
	}
	_, _ = w.Write(hdr) // Flush reports any error

	var t struct {
		Packets       int            `json:"packets"`
		Lookups       int            `json:"lookups"`
		Queries       int            `json:"queries"`
		Wasted        int            `json:"wasted_queries"`
		NXDomain      int            `json:"nxdomain_responses"`
		Failed        int            `json:"failed_lookups"`
		Names         int            `json:"distinct_names"`
		WireNames     int            `json:"distinct_wire_names"`
		Seconds       float64        `json:"capture_seconds"`
		LookupsByKind map[string]int `json:"lookups_by_kind"`
	}
	t.LookupsByKind = map[string]int{}
	const start = int64(1700000000) * 1e6
	var q queue
	flush := func(before int64) {
		for len(q) > 0 && q[0].us < before {
			p := heap.Pop(&q).(packet)
			hdr = hdr[:0]
			for _, v := range []int64{p.us / 1e6, p.us % 1e6, int64(len(p.data)), int64(len(p.data))} {
				hdr = le.AppendUint32(hdr, uint32(v))
			}
			_, _ = w.Write(append(hdr, p.data...))
			t.Seconds = float64(p.us-start) / 1e6
		}
	}
	emit := func(us int64, data []byte) { heap.Push(&q, packet{us, t.Packets, data}); t.Packets++ }

	r := rand.New(rand.NewSource(*seed))
	zipf := rand.NewZipf(r, 1.05, 5, uint64(*names-1))
	server := [4]byte{10, 96, 0, 10}
	seen, wire := map[int]bool{}, map[string]bool{}
	for now := start; ; {
		now += int64(r.ExpFloat64() * 1e6 / float64(*rate))
		flush(now)
		pod, rank := r.Intn(*pods), int(zipf.Uint64())
		ip := [4]byte{10, 244, byte(pod / 250), byte(pod%250 + 2)}
		kind, walk := kindOf[rank%20], candidates(rank, fmt.Sprintf("team%d", pod%10))
		if t.Packets+4*len(walk) > *packets {
			break
		}
		t.Lookups++
		t.LookupsByKind[kindNames[kind]]++
		if kind == missing {
			t.Failed++
		}
		seen[rank] = true
		at := now
		for i, name := range walk {
			wire[name] = true
			last := i == len(walk)-1
			exists := last && kind != missing
			port, id := uint16(32768+r.Intn(28232)), uint16(r.Intn(65536))
			done := at
			for j, qtype := range []uint16{1, 28} {
				sent := at + int64(20*j)
				answered := sent + 200 + int64(r.Intn(600))
				if !strings.HasSuffix(name, ".cluster.local") {
					answered += int64(r.Intn(8000))
				}
				emit(sent, frame(ip, server, port, 53, question(id+uint16(j), 0x0100, 0, 0, qtype, name)))
				emit(answered, frame(server, ip, 53, port, response(id+uint16(j), qtype, name, exists)))
				done = max(done, answered)
				t.Queries++
				if !exists {
					t.NXDomain++
				}
				if !last {
					t.Wasted++
				}
			}
			at = done + 50
		}
	}
	flush(1 << 62)
	if err := w.Flush(); err != nil {
		log.Fatal(err)
	}
	if err := f.Close(); err != nil {
		log.Fatal(err)
	}
	t.Names, t.WireNames = len(seen), len(wire)
	if err := json.NewEncoder(os.Stdout).Encode(t); err != nil {
		log.Fatal(err)
	}
}
