// Command day writes a day in the life of a small cluster's DNS: one pcap for each node,
// as `tcpdump -i any port 53` records it on a node with routed veths, together with
//
//	objects.json      what kubectl get prints at the END of the day
//	objects-all.json  the same, plus every pod that ended during the day (what an agent would have known)
//	truth.json        the incident, if any, and exact counts
//
// The clients are glibc with kubelet's resolv.conf. The servers are three CoreDNS replicas with
// `cache 30` and `forward` to two upstreams. The same flags always give the same bytes.
//
// An ordinary day has noise, and -without switches each kind off, to find which one causes a finding:
//
//	loss        -loss of all queries get no response, and the client retries after 5 s
//	tail        a few upstream answers take 100 ms to 2 s
//	servfail    three outside domains give SERVFAIL for a minute or two, a few times a day
//	bydesign    lookups that are meant to fail: PTR, gRPC's SRV and TXT probes, wpad
//	churn       Deployments roll out, and CronJobs start and end
//	dnsrollout  CoreDNS rolls out once, with lameduck
//	waste       ndots:5 (without it, outside names and full Service names get a final dot)
package main

import (
	"bufio"
	"encoding/binary"
	"flag"
	"log"
	"maps"
	"math"
	"math/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

var (
	outDir     = flag.String("o", "out", "output folder")
	seed       = flag.Int64("seed", 1, "random seed")
	nNodes     = flag.Int("nodes", 6, "nodes (4 to 200)")
	nWorkloads = flag.Int("workloads", 40, "workloads (16 or more)")
	nOutside   = flag.Int("names", 60, "distinct outside names")
	hours      = flag.Float64("hours", 24, "length of the capture")
	rate       = flag.Float64("rate", 0.45, "mean lookups a second in the whole cluster; 0.45 for 24 hours is about 280 MB")
	loss       = flag.Float64("loss", 0.0003, "share of queries that are lost at random")
	without    = flag.String("without", "", "kinds of noise to leave out, with commas: loss,tail,servfail,bydesign,churn,dnsrollout,waste")
	kind       = flag.String("incident", "none", "none, node-loss, replica-slow, upstream-down, one-upstream-down, pair-loss, namespace-blocked, service-deleted or flood")
	length     = flag.Duration("length", 0, "length of the incident (default 20m; 10m for upstreams; 5m for a flood)")
	active     = flag.Bool("active", false, "the incident is still going on when the capture ends")
	ago        = flag.Duration("ago", 0, "end the incident this long before the capture ends (default: at a seeded time)")
	share      = flag.Float64("share", 0.05, "share of queries lost in node-loss, and of pairs in pair-loss")
)

func has(noise string) bool { return !slices.Contains(strings.Split(*without, ","), noise) }

// Times are microseconds since the capture began.
const (
	ms      = int64(1000)
	second  = 1000 * ms
	minute  = 60 * second
	hour    = 60 * minute
	never   = int64(math.MaxInt64 / 2)
	longAgo = -72 * hour
)

var epoch = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

func stamp(t int64) string {
	return epoch.Add(time.Duration(t) * time.Microsecond).Format(time.RFC3339)
}

var (
	end  int64      // of the capture
	plan *rand.Rand // draws the cluster, so that it is the same under every incident
	rnd  *rand.Rand // draws the traffic
)

func main() {
	flag.Parse()
	if *nNodes < 4 || *nNodes > 200 || *nWorkloads < 16 || *nOutside < 1 || *hours <= 0 || *rate <= 0 {
		log.Fatal("need 4 to 200 nodes, 16 or more workloads, and names, hours and rate above 0")
	}
	end = int64(*hours * float64(hour))
	plan, rnd = rand.New(rand.NewSource(*seed)), rand.New(rand.NewSource(*seed+2000))
	buildCluster()
	planIncident()

	check(os.MkdirAll(*outDir, 0o755))
	for _, n := range nodes {
		f, err := os.Create(filepath.Join(*outDir, n.name+".pcap"))
		check(err)
		defer f.Close()
		n.w = bufio.NewWriterSize(f, 1<<18)
		check(binary.Write(n.w, le, []uint32{0xa1b2c3d4, 4<<16 | 2, 0, 0, 262144, 276}))
	}
	traffic()
	for _, n := range nodes {
		check(n.w.Flush())
	}

	t := &truth
	t.Incident, t.Hop, t.Culprit, t.Visible, t.Flags = *kind, incident.hop, incident.culprit, true, strings.Join(os.Args[1:], " ")
	if *kind != "none" {
		t.AtFault, t.ActiveAtEnd = t.Failed+t.Slow > 0, *active
		t.From, t.To = stamp(incident.from), stamp(min(incident.to, end))
	}
	t.Victims = append([]string{}, slices.Sorted(maps.Keys(victims))...)
	for _, w := range workloads {
		if !victims[w.id()] {
			t.Bystanders = append(t.Bystanders, w.id())
		}
	}
	writeJSON("truth.json", t)
	writeJSON("objects.json", objects(false))
	writeJSON("objects-all.json", objects(true))
}
