package diagnose_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/names"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

const objectsText = `
- {kind: Pod, metadata: {name: web, namespace: shop}, status: {podIP: 10.244.0.5, hostIP: 192.168.0.1}}
- {kind: Pod, metadata: {name: neighbour, namespace: shop}, status: {podIP: 10.244.0.6}}
- {kind: Pod, metadata: {name: low, namespace: shop}, status: {podIP: 10.244.0.7}, spec: {dnsConfig: {options: [{name: ndots, value: "1"}]}}}
- {kind: Pod, metadata: {name: meshed, namespace: shop}, status: {podIP: 10.244.0.8}, spec: {containers: [{name: istio-proxy, env: [{name: ISTIO_META_DNS_CAPTURE, value: "true"}]}]}}
- {kind: Pod, metadata: {name: sidecar, namespace: shop}, status: {podIP: 10.244.0.9}, spec: {containers: [{name: istio-proxy}]}}
- {kind: Pod, metadata: {name: exporter, namespace: ops}, spec: {hostNetwork: true}}
- {kind: Service, metadata: {name: kube-dns, namespace: kube-system}, spec: {clusterIP: 10.96.0.10}}
- {kind: Service, metadata: {name: mysql, namespace: shop}, spec: {type: ExternalName, externalName: 192.0.2.50}}
- {kind: Service, metadata: {name: db, namespace: prod}}
- {kind: Service, metadata: {name: brokers, namespace: shop}, spec: {clusterIP: None}}
- {kind: EndpointSlice, metadata: {namespace: shop, labels: {kubernetes.io/service-name: brokers}},
   endpoints: [{hostname: b-0, conditions: {ready: false}}, {hostname: b-1}]}
`

// A scene is a node with a few pods, and a zone that a test may add to.
type scene struct {
	*kit.Node
	zone                map[string]kit.Reply
	web, neighbour, low *kit.Pod
	objects             *workload.Objects
}

func newScene() *scene {
	s := &scene{
		zone:    map[string]kit.Reply{"*.example.com": kit.Found, "example.com": kit.Found, "cart.shop.svc.cozy.local": kit.Found, "db.prod.svc.cozy.local": kit.Found},
		objects: kit.Objects(objectsText),
	}
	s.Node = kit.NewNode(1, kit.Zone(s.zone))
	s.web, s.neighbour, s.low = s.Pod("10.244.0.5", "shop", kit.Glibc), s.Pod("10.244.0.6", "shop", kit.Glibc), s.Pod("10.244.0.7", "shop", kit.Glibc)
	s.low.Ndots = 1
	return s
}

// when makes the server give a reply to the questions that match.
func (s *scene) when(match func(kit.Question) bool, reply kit.Reply) {
	usual := s.Answer
	s.Answer = func(q kit.Question) kit.Reply {
		if match(q) {
			return reply
		}
		return usual(q)
	}
}

func (s *scene) using(resolver kit.Resolver) *kit.Pod {
	s.web.Resolver = resolver
	return s.web
}

// read reads the scene as a capture, in which a neighbour is served at the start and the end.
func (s *scene) read(t *testing.T) *snapshot.Set {
	t.Helper()
	s.neighbour.Repeat(4, "cart")
	s.neighbour.Now = max(s.neighbour.Now, s.web.Now, s.low.Now) + 7*time.Second
	s.neighbour.Repeat(4, "cart")
	return kit.Read(t, s.Packets, source.Files{Directory: kit.Directory(s.objects)})
}

func (s *scene) diagnose(t *testing.T) diagnose.Diagnosis {
	t.Helper()
	return diagnose.Diagnose(s.read(t), s.objects, 0)
}

func (s *scene) hostPod() *kit.Pod {
	host := s.Pod("192.168.0.1", "", kit.Glibc)
	host.Search, host.Ndots, host.Nameserver = []string{"corp.test"}, 1, netip.MustParseAddr("192.168.0.53")
	return host
}

func (s *scene) lengthenSearch() {
	config := &workload.DNSConfig{}
	for i := range 7 {
		config.Searches = append(config.Searches, fmt.Sprint("team-", i, ".platform.eu-central.corp.test"))
	}
	s.objects.Pods[0].DNSConfig, s.web.Search = config, append(s.web.Search, config.Searches...)
}

func (s *scene) askSRV(name string) {
	s.objects.Services[2].Ports = []workload.Port{{Name: "sql", Protocol: "tcp"}}
	s.web.Types = []uint16{dns.TypeSRV}
	s.web.Repeat(3, name)
}

func (s *scene) listAllServices() {
	s.zone["cart.shop.svc.cozy.local"] = kit.Reply{Addr: "10.96.1.1"}
	s.objects.Endpoints, s.objects.Services[0].DNS = nil, true
	s.objects.Services = append(s.objects.Services, &workload.Service{Namespace: "default", Name: "kubernetes"})
}

// raceNameservers has musl ask an outside server for a Service, and cluster DNS too, which answers after some time.
func (s *scene) raceNameservers(delay time.Duration) {
	usual, outside := s.Answer, netip.MustParseAddr("192.168.0.53")
	s.Answer, s.web.Nameserver = func(kit.Question) kit.Reply { return kit.NXDomain }, outside
	s.using(kit.Musl).Repeat(4, "cart")
	s.Answer = usual
	for _, p := range s.Packets {
		var query dns.Msg
		if kit.Must(0, query.Unpack(p.Payload)); !query.Response && p.PacketType == kit.In && query.Question[0].Name == "cart.shop.svc.cozy.local." {
			p.Dst, p.IPID = netip.AddrPortFrom(kit.Service, 53), p.IPID+1000
			response := p
			response.At, response.Src, response.Dst, response.PacketType = p.At+delay, p.Dst, p.Src, kit.Out
			response.Payload = kit.Must(kit.Response(&query, kit.Found).Pack())
			s.Packets = append(s.Packets, p, response)
		}
	}
}

func reverse(pod *kit.Pod, addresses int, format string) {
	pod.Types = []uint16{dns.TypePTR}
	for i := range addresses {
		pod.Repeat(1, kit.Must(dns.ReverseAddr(fmt.Sprintf(format, i))))
	}
}

// A story is what happens on a node, the findings that it must give and no
// others, with * for info, and some of their words.
type story struct {
	name  string
	play  func(*scene)
	want  string
	words string
}

// stories holds, for each finding, what triggers it and then its nearest false positives.
var stories = map[finding.ID][]story{
	"search-amplification": {
		{"an external name", func(s *scene) { s.web.Repeat(10, "api.example.com") }, "search-amplification", "wasted 80 of 100 queries"},
		{"just enough", func(s *scene) { s.web.Repeat(10, "db.prod.svc") }, "search-amplification", "6 queries a lookup where 2 would do"},
		{"a name under the node's suffix", func(s *scene) {
			s.zone["wiki.corp.test"] = kit.Found
			s.web.Repeat(10, "wiki")
		}, "search-amplification", `write wiki as "wiki.corp.test." with`},
		{"a name that blocks a lower ndots", func(s *scene) { s.web.Repeat(10, "api.example.com").Repeat(1, "db.prod.svc") },
			"search-amplification", "Respell 1 name, so that ndots can go down to 2: write db.prod.svc as db.prod.svc.cozy.local."},
		{"the shortest name, and still waste", func(s *scene) { s.web.Families = kit.Parallel; s.web.Repeat(10, "cart") },
			"search-amplification search-past-answer*", `Reuse connections, or write cart as "cart.shop.svc.cozy.local." with`},
		{"too few lookups", func(s *scene) { s.web.Repeat(9, "api.example.com") }, "search-amplification*", ""},
		{"a lower ndots has been rolled out", func(s *scene) {
			s.objects.Pods[2].Workload = s.objects.Pods[0].Workload
			s.web.Repeat(20, "api.example.com")
			s.low.Now = s.web.Now
			s.low.Repeat(3, "api.example.com")
		}, "search-amplification*", "None: the change is in place"},
		{"the new pods have not asked for the old ones' names", func(s *scene) {
			s.objects.Pods[2].Workload = s.objects.Pods[0].Workload
			s.web.Repeat(20, "once.example.com")
			s.low.Now = s.web.Now + 5*time.Second
			s.low.Repeat(3, "api.example.com")
		}, "search-amplification*", "None: the change is in place"},
		{"A and AAAA", func(s *scene) { s.web.Repeat(40, "cart") }, "", ""},
	},
	"name-not-found": {
		{"a typo", func(s *scene) { s.web.Repeat(8, "api.exampel.com") }, "name-not-found", "not found in 8 lookups (80 queries)"},
		{"a broken zone", func(s *scene) { s.zone["bad.test"] = kit.ServFail; s.web.Repeat(8, "bad.test.") }, "upstream-failing", "all for names under bad.test"},
		{"it is written in a variable, and the pod exits", func(s *scene) {
			pod := s.objects.Pods[0]
			pod.Settings = []workload.Setting{{Container: "app", Field: "env", Variable: "TOKEN", Value: "secret"}, {Container: "app", Field: "env", Variable: "DB", Value: "postgres://u:secret@Ledger:5432/x"}}
			pod.Exit, pod.UnreadySince, pod.Restarts = workload.Exit{At: kit.Epoch.Add(time.Second), Code: 1}, kit.Epoch, 4
			s.web.Repeat(1, "ledger")
		}, "name-not-found", "Ledger was not found in 1 lookup (10 queries). It is in container app's env DB. shop/pod/web ended with exit code 1"},
		{"the pod runs out of memory", func(s *scene) {
			pod := s.objects.Pods[0]
			pod.Exit, pod.UnreadySince = workload.Exit{At: kit.Epoch.Add(time.Second), Code: 137, Reason: "OOMKilled"}, kit.Epoch
			s.web.Repeat(1, "ledger")
		}, "", ""},
		{"a pod that exits has asked for a proxy on its way", func(s *scene) {
			pod := s.objects.Pods[0]
			pod.Exit, pod.UnreadySince = workload.Exit{At: kit.Epoch.Add(2 * time.Second), Code: 1}, kit.Epoch
			s.web.Repeat(1, "wpad").Repeat(1, "cart")
		}, "name-not-found*", "tried in case it exists"},
		{"a slip of the keys", func(s *scene) { s.web.Repeat(3, "brokres") }, "name-not-found", "a near miss of brokers"},
		{"names that fail by design", func(s *scene) {
			s.web.Repeat(20, "web").Repeat(20, "metadata.google.internal.").Repeat(20, "9.2.0.192.zen.test.")
		}, "name-not-found* name-not-found* name-not-found*", "the machine's own name"},
		{"seldom", func(s *scene) { s.web.Repeat(7, "api.exampel.com") }, "name-not-found*", ""},
		{"it appears later", func(s *scene) {
			s.web.Repeat(8, "late.test.")
			s.zone["late.test"] = kit.Found
			s.web.Repeat(1, "late.test.")
		}, "name-not-found*", "cached for 30s"},
	},
	"broken-alias": {
		{"an address as an ExternalName", func(s *scene) { s.web.Repeat(8, "mysql") }, "broken-alias", "an EndpointSlice with 192.0.2.50"},
		{"a CNAME", func(s *scene) {
			s.zone["old.test"] = kit.Reply{Rcode: dns.RcodeNameError, Alias: "gone.test"}
			s.web.Repeat(8, "old.test.")
		}, "broken-alias", "an alias for gone.test"},
		{"a target without IPv6", func(s *scene) {
			s.zone["mysql.shop.svc.cozy.local"] = kit.Reply{Alias: "db.example.com", Addr: "192.0.2.1"}
			s.web.Repeat(8, "mysql")
		}, "", ""},
	},
	"search-list-broken": {
		{"too long for musl", func(s *scene) { s.lengthenSearch(); s.web.Repeat(8, "cart.").Repeat(8, "db.prod.") }, "search-list-broken", "the pod has 11"},
		{"glibc copes", func(s *scene) { s.lengthenSearch(); s.web.Repeat(8, "cart") }, "", ""},
		{"a lone dot", func(s *scene) {
			s.using(kit.Musl).Repeat(8, "api.example.com")
			s.Packets = slices.DeleteFunc(s.Packets, func(p kit.Packet) bool { return p.Src.Port() == 53 && bytes.Contains(p.Payload, []byte("com\x00")) })
			for i, p := range s.Packets {
				s.Packets[i].Payload = bytes.Replace(p.Payload, []byte("com\x00"), []byte("com.\x00"), 1)
			}
		}, "search-list-broken", "a lone dot"},
	},
	"search-leak": {
		{"a resolver of its own", func(s *scene) {
			s.web.Nameserver = netip.MustParseAddr("192.168.0.53")
			s.web.Repeat(8, "api.example.com")
		}, "search-amplification* search-leak", "at 192.168.0.53"},
		{"with final dots", func(s *scene) {
			s.web.Nameserver = netip.MustParseAddr("192.168.0.53")
			s.web.Repeat(8, "api.example.com.")
		}, "", ""},
		{"a node cache", func(s *scene) {
			s.web.Nameserver = netip.MustParseAddr("169.254.20.10")
			s.web.Repeat(8, "api.example.com")
		}, "search-amplification*", ""},
	},
	"wrong-cluster-domain": {
		{"hard-coded", func(s *scene) { s.web.Repeat(8, "db.prod.svc.cluster.local") }, "wrong-cluster-domain", "domain is cozy.local"},
		{"both are served", func(s *scene) {
			s.zone["db.prod.svc.cluster.local"] = kit.Found
			s.web.Repeat(8, "db.prod.svc.cluster.local.")
		}, "", ""},
		{"another cluster's", func(s *scene) { s.web.Repeat(8, "db.prod.svc.clusterset.local") }, "name-not-found", ""},
	},
	"wrong-namespace": {
		{"a short name", func(s *scene) { s.web.Repeat(8, "db") }, "wrong-namespace", "Use db.prod."},
		{"no such Service", func(s *scene) { s.web.Repeat(8, "redis") }, "name-not-found", ""},
		{"no right to list Services", func(s *scene) { s.objects.Services = nil; s.web.Repeat(8, "db") }, "name-not-found", ""},
	},
	"client-does-not-search": {
		{"nginx", func(s *scene) { s.web.Repeat(8, "db.prod.svc.") }, "client-does-not-search", "db.prod.svc.cozy.local"},
		{"HAProxy, and no right to list Services", func(s *scene) { s.objects.Services = nil; s.web.Repeat(8, "cart.shop.") }, "client-does-not-search", "cart.shop.svc.cozy.local"},
		{"one label", func(s *scene) { s.web.Repeat(8, "db.") }, "client-does-not-search", "db.prod.svc.cozy.local"},
		{"a missing external name", func(s *scene) { s.web.Repeat(8, "gone.test.") }, "name-not-found", ""},
	},
	"ndots-too-low": {
		{"musl fails", func(s *scene) { s.low.Resolver = kit.Musl; s.low.Repeat(8, "db.prod.svc") }, "ndots-too-low", "raise ndots to 3"},
		{"glibc leaks", func(s *scene) { s.low.Repeat(8, "db.prod") }, "ndots-too-low search-amplification*", "went upstream as written"},
		{"Erlang ignores ndots", func(s *scene) { s.using(kit.Erlang).Repeat(8, "db.prod") }, "search-amplification*", ""},
		{"the last step of a failed walk", func(s *scene) { s.web.Repeat(8, "gone.prod.svc") }, "name-not-found", ""},
	},
	"headless-record-missing": {
		{"absent", func(s *scene) { s.web.Repeat(8, "b-7.brokers.shop.svc") }, "headless-record-missing", "b-7 is absent"},
		{"not ready", func(s *scene) { s.web.Repeat(8, "b-0.brokers") }, "headless-record-missing", "not ready"},
		{"another subdomain", func(s *scene) {
			s.objects.Endpoints[0].Items = append(s.objects.Endpoints[0].Items, workload.Endpoint{Pod: "b-2", Ready: true})
			s.web.Repeat(3, "b-2.brokers")
		}, "headless-record-missing", "serviceName, or the pod's subdomain, to brokers"},
		{"scaled to zero", func(s *scene) { s.objects.Endpoints[0].Items = nil; s.web.Repeat(20, "brokers") }, "headless-record-missing*", "scaled to zero"},
		{"unpublished", func(s *scene) { s.web.Repeat(8, "b-1.brokers.shop.svc.cozy.local.") }, "headless-record-missing", "had not published"},
		{"start-up", func(s *scene) {
			s.web.Repeat(8, "b-1.brokers")
			s.zone["b-1.brokers.shop.svc.cozy.local"] = kit.Found
			s.web.Repeat(1, "b-1.brokers")
		}, "headless-record-missing*", "negative TTL"},
	},
	"malformed-name": {
		{"a label at the limit", func(s *scene) { s.web.Repeat(8, strings.Repeat("a", 63)) }, "malformed-name", "exactly 63 bytes"},
		{"a port", func(s *scene) { s.web.Repeat(8, "db.prod:5432") }, "malformed-name", "port"},
		{"a variable", func(s *scene) { s.web.Repeat(8, "db.${ns}") }, "malformed-name", "not expanded"},
		{"as it was typed", func(s *scene) {
			s.objects.Pods[0].Settings = []workload.Setting{{Container: "app", Value: "connect $(DB_HOST) 5432"}}
			s.web.Repeat(3, `$\(db_host\)`)
		}, "malformed-name", "$(DB_HOST) is a variable"},
		{"a slip", func(s *scene) { s.web.Repeat(8, "db.prod.svc.cozy.locla") }, "malformed-name", "near miss"},
		{"a long label that exists", func(s *scene) { s.web.Repeat(8, strings.Repeat("a", 63)+".example.com.") }, "", ""},
		{"an underscore", func(s *scene) { s.web.Repeat(8, "my_db") }, "name-not-found", ""},
	},
	"wrong-dns-policy": {
		{"Default", func(s *scene) { s.objects.Pods[0].DNSPolicy = workload.DNSDefault; s.web.Repeat(3, "brokers.shop.svc") }, "wrong-dns-policy", "Set dnsPolicy: ClusterFirst"},
		{"an outside name", func(s *scene) { s.objects.Pods[0].DNSPolicy = workload.DNSDefault; s.web.Repeat(3, "gone.test.") }, "name-not-found*", ""},
	},
	"srv-port-missing": {
		{"no such port", func(s *scene) { s.askSRV("_peer._tcp.db.prod") }, "srv-port-missing", "no port named peer. It has sql."},
		{"the Service is found by its address", func(s *scene) {
			types := s.web.Types
			s.askSRV("_sql-tls._tcp.db.prod")
			s.web.Types = types
			s.web.Repeat(1, "db.prod")
		}, "name-not-found*", "an optional record"},
	},
	"service-captures-name": {
		{"it was outside", func(s *scene) {
			s.zone["partner.dev"] = kit.Found
			s.web.Repeat(3, "partner.dev")
			s.zone["partner.dev.svc.cozy.local"] = kit.Reply{Addr: "10.96.3.3"}
			s.web.Repeat(20, "partner.dev")
		}, "service-captures-name", "20 lookups went to that Service, at 10.96.3.3"},
		{"it always was a Service", func(s *scene) { s.zone["partner.dev.svc.cozy.local"] = kit.Found; s.web.Repeat(3, "partner.dev") }, "", ""},
	},
	"only-ipv6-answer": {
		{"it has lost its A record", func(s *scene) {
			s.web.Repeat(3, "example.com.")
			s.zone["example.com"] = kit.Reply{Addr: "2001:db8::1"}
			s.web.Repeat(3, "example.com.")
		}, "only-ipv6-answer", "It had one at other times"},
		{"the pod has IPv6", func(s *scene) {
			s.objects.Pods[0].Addrs = append(s.objects.Pods[0].Addrs, netip.MustParseAddr("fd00::5"))
			s.zone["example.com"] = kit.Reply{Addr: "2001:db8::1"}
			s.web.Repeat(8, "example.com.")
		}, "", ""},
	},
	"answer-made-up": {
		{"a wildcard behind the cluster's domain", func(s *scene) {
			s.listAllServices()
			s.zone["api.example.com.shop.svc.cozy.local"] = kit.Reply{Addr: "203.0.113.9"}
			s.web.Repeat(3, "api.example.com")
		}, "answer-made-up", "to 203.0.113.9"},
		{"a Service that has gone since", func(s *scene) {
			s.listAllServices()
			s.zone["old.shop.svc.cozy.local"] = kit.Reply{Addr: "10.96.7.7"}
			s.web.Repeat(3, "old")
		}, "", ""},
	},
	"second-nameserver": {
		{"its denial comes first", func(s *scene) { s.raceNameservers(5 * time.Millisecond) }, "second-nameserver", "192.168.0.53 denied the name before"},
	},
	"host-network-policy": {
		{"the default policy", func(s *scene) { s.hostPod().Repeat(8, "db.prod.svc") }, "host-network-policy", "ops/pod/exporter"},
		{"a node daemon's missing name", func(s *scene) { s.hostPod().Repeat(8, "ntp.test") }, "name-not-found", ""},
	},
	"search-stopped-early": {
		{"musl at NODATA", func(s *scene) {
			s.zone["*.corp.test"] = kit.Reply{}
			s.using(kit.Musl).Repeat(8, "api.example.com")
		}, "search-stopped-early", "corp.test, which answered nodata"},
		{"a lower ndots cures it", func(s *scene) {
			s.zone["*.corp.test"] = kit.Reply{}
			s.using(kit.Musl).Repeat(8, "api.example.com")
		}, "search-stopped-early", "Set ndots:2 for this workload only. The same lookups would take 16 queries, not 64. It should also cure api.example.com"},
		{"a policy refuses the first suffix", func(s *scene) {
			s.zone["*.com.shop.svc.cozy.local"] = kit.Refused
			for range 3 {
				s.using(kit.Musl).Repeat(1, "example.com").Repeat(1, "cart")
			}
		}, "search-stopped-early", "that is consistent with a DNS policy"},
		{"a cache has the answer", func(s *scene) {
			s.using(kit.CAres).Cache = &kit.Cache{}
			s.web.Repeat(4, "api.example.com")
		}, "search-amplification*", ""},
		{"glibc goes on", func(s *scene) { s.zone["*.corp.test"] = kit.Reply{}; s.web.Repeat(1, "api.example.com") }, "", ""},
		{"AAAA only, of an IPv4 Service", func(s *scene) { s.web.Types = []uint16{dns.TypeAAAA}; s.using(kit.Musl).Repeat(4, "cart") }, "name-not-found*", "no record of the type"},
	},
	"wildcard-capture": {
		{"external names", func(s *scene) {
			s.zone["*.corp.test"] = kit.Reply{Addr: "192.0.2.9"}
			s.web.Repeat(1, "api.example.com").Repeat(1, "github.com")
		}, "search-amplification* wildcard-capture", "192.0.2.9"},
		{"hosts behind one load balancer", func(s *scene) {
			s.zone["*.eu.corp.test"] = kit.Found
			s.web.Repeat(1, "db.eu").Repeat(1, "wiki.eu").Repeat(1, "git.eu")
		}, "search-amplification*", ""},
	},
	"partial-view": {
		{"autopath", func(s *scene) {
			s.zone["api.example.com.shop.svc.cozy.local"] = kit.Reply{Alias: "api.example.com", Addr: "192.0.2.1"}
			s.web.Repeat(8, "api.example.com")
		}, "partial-view*", "autopath"},
		{"a mesh", func(s *scene) { s.Pod("10.244.0.8", "shop", kit.Go).Repeat(1, "cart") }, "partial-view*", "mesh proxy"},
		{"a sidecar that leaves DNS alone", func(s *scene) { s.Pod("10.244.0.9", "shop", kit.Go).Repeat(1, "cart") }, "", ""},
		{"an ExternalName Service", func(s *scene) {
			s.zone["pay.shop.svc.cozy.local"] = kit.Reply{Alias: "pay.example.com", Addr: "192.0.2.1"}
			s.web.Repeat(8, "pay")
		}, "", ""},
	},
	"dns-blocked": {
		{"one pod", func(s *scene) {
			s.when(func(q kit.Question) bool { return q.Client == s.web.Addr }, kit.Silent)
			s.web.Repeat(8, "cart")
		}, "dns-blocked", "from shop/pod/web to 10.96.0.10 went unanswered"},
		{"refused", func(s *scene) {
			s.when(func(q kit.Question) bool { return q.Client == s.web.Addr }, kit.Refused)
			s.using(kit.Musl).Repeat(8, "cart")
		}, "dns-blocked", "Corefile's acl"},
		{"dropped on the node, and then let through", func(s *scene) {
			usual := s.Answer
			s.Answer = func(kit.Question) kit.Reply { return kit.Silent }
			s.web.Repeat(8, "cart.")
			s.Packets = slices.DeleteFunc(s.Packets, func(p kit.Packet) bool { return p.Dst.Addr() != kit.Service })
			s.Answer = func(kit.Question) kit.Reply { return kit.Found }
			s.web.Repeat(1, "cart.")
			s.Answer = usual
		}, "path-loss", "a NetworkPolicy or firewall rule that blocks the pod"},
		{"one name is ignored", func(s *scene) { s.zone["slow.test"] = kit.Silent; s.web.Repeat(8, "slow.test") }, "upstream-failing", "under slow.test"},
	},
	"server-silent": {
		{"one replica", func(s *scene) {
			s.when(func(q kit.Question) bool { return q.Server == kit.Replicas[0] }, kit.Silent)
			s.using(kit.Go).Repeat(12, "cart")
		}, "server-silent", "10.244.8.2 did not answer"},
		{"a burst during a rollout", func(s *scene) {
			lost := 0
			s.when(func(kit.Question) bool { lost++; return lost <= 2 }, kit.Silent)
			s.web.Repeat(12, "cart")
		}, "", ""},
	},
	"pair-loss": {
		{"AAAA is lost at first", func(s *scene) {
			s.when(func(q kit.Question) bool { return q.Type == dns.TypeAAAA && q.Attempt == 0 && q.Name == "example.com" }, kit.Silent)
			s.web.Repeat(8, "example.com.")
		}, "pair-loss", "insert_failed"},
		{"from separate ports", func(s *scene) {
			s.when(func(q kit.Question) bool { return q.Type == dns.TypeAAAA && q.Attempt == 0 && q.Name == "example.com" }, kit.Silent)
			s.using(kit.Go).Repeat(8, "example.com.")
		}, "server-silent", ""},
	},
	"aaaa-mismatch": {
		{"NXDOMAIN for AAAA", func(s *scene) {
			s.when(func(q kit.Question) bool { return q.Type == dns.TypeAAAA && q.Name == "example.com" }, kit.NXDomain)
			s.web.Repeat(8, "example.com.")
		}, "aaaa-mismatch", "In 8 lookups of example.com"},
		{"NODATA for AAAA", func(s *scene) { s.web.Repeat(8, "example.com.") }, "", ""},
	},
	"truncated-without-tcp": {
		{"old musl", func(s *scene) {
			s.zone["big.test"] = kit.Reply{Addr: "192.0.2.1", Truncated: true}
			s.using(kit.Musl).Repeat(8, "big.test.")
		}, "truncated-without-tcp", "big.test"},
		{"glibc falls back", func(s *scene) {
			s.zone["big.test"] = kit.Reply{Addr: "192.0.2.1", Truncated: true}
			s.web.Repeat(8, "big.test.")
		}, "", ""},
	},
	"search-past-answer": {
		{"curl", func(s *scene) { s.web.Families = kit.Parallel; s.web.Repeat(9, "cart") }, "search-amplification* search-past-answer*", "took 36 of the workload's 54 queries"},
		{"Ruby stops at NODATA", func(s *scene) { s.using(kit.Ruby).Families = kit.InTurn; s.web.Repeat(9, "cart") }, "", ""},
	},
	"library-probes": {
		{"gRPC", func(s *scene) { s.web.Types = []uint16{dns.TypeTXT}; s.web.Repeat(20, "_grpc_config.cart") }, "library-probes*", "cost 100 queries"},
		{"another SRV name", func(s *scene) { s.web.Types = []uint16{dns.TypeSRV}; s.web.Repeat(8, "_ldap._tcp.test") }, "name-not-found*", "an optional record"},
	},
	"repeated-lookups": {
		{"within the TTL", func(s *scene) { s.web.Repeat(60, "cart") }, "repeated-lookups*", "59 of 60 lookups"},
		{"once for each TTL", func(s *scene) {
			for range 60 {
				s.web.Repeat(1, "cart").Now += 30e9
			}
		}, "", ""},
	},
	"reverse-flood": {
		{"pod addresses", func(s *scene) { reverse(s.web, 40, "10.244.3.%d") }, "reverse-flood", "10.244.0.0/16"},
		{"a mail server", func(s *scene) { reverse(s.web, 40, "198.51.100.%d") }, "", ""},
		{"a few", func(s *scene) { reverse(s.web, 5, "10.244.3.%d") }, "", ""},
	},
}

func TestFindings(t *testing.T) {
	for id, cases := range stories {
		for _, c := range cases {
			t.Run(string(id)+"/"+c.name, func(t *testing.T) {
				s := newScene()
				c.play(s)
				d := s.diagnose(t)
				all := d.Findings()
				var got []string
				for _, f := range all {
					got = append(got, string(f.ID)+map[finding.Severity]string{finding.Info: "*"}[f.Severity])
					if f.Evidence == "" || f.Fix == "" || f.Risk == "" || f.Next == "" || strings.Contains(fmt.Sprint(f), "secret") {
						t.Errorf("incomplete: %+v", f)
					}
				}
				slices.Sort(got)
				if strings.Join(got, " ") != c.want || !strings.Contains(fmt.Sprint(all), c.words) {
					t.Errorf("want %q with %q, got:\n%s", c.want, c.words, outline(all))
				}
			})
		}
	}
}

func TestOneDirectionProvesNoLoss(t *testing.T) {
	s := newScene()
	s.web.Repeat(20, "api.example.com")
	s.low.Repeat(20, "cart")
	packets := slices.DeleteFunc(s.Packets, func(p kit.Packet) bool { return p.Src.Port() == 53 })
	packets = append(packets, kit.Packet{At: 60e9, Src: packets[0].Src, Dst: packets[0].Dst, Payload: packets[0].Payload})

	set := kit.Read(t, packets, source.Files{Directory: pods.NewAddressDirectory(pods.Defaults{})})
	kit.Equal(t, "findings", nil, diagnose.Diagnose(set, nil, 0).Findings())
}

func TestPodsThatAreLongGoneLeaveRoomForABlockedOne(t *testing.T) {
	s := newScene()
	for i := range 2100 {
		job := s.Pod(fmt.Sprintf("10.245.%d.%d", i/250, i%250+1), "shop", kit.Go)
		job.Now = time.Duration(i) * 40 * time.Second
		job.Lookup("cart")
		s.web.Now, s.neighbour.Now = job.Now, job.Now
	}
	s.when(func(q kit.Question) bool { return q.Client == s.web.Addr }, kit.Silent)
	s.web.Repeat(8, "cart")
	s.neighbour.Repeat(8, "cart")
	set := kit.Read(t, s.Packets, source.Files{Directory: pods.NewAddressDirectory(pods.Defaults{})})
	serious := kit.Serious(diagnose.Diagnose(set, nil, 0).Findings())
	kit.Equal(t, "findings", "1 dns-blocked 10.244.0.5", fmt.Sprint(len(serious), " ", serious[0].ID, " ", serious[0].Affected[0].Name))
}

func TestAReplicaThatAnswersNoneOfAFloodLosesAll(t *testing.T) {
	s := newScene()
	s.web.Repeat(300, "cart")
	s.when(func(q kit.Question) bool { return q.Server == kit.Replicas[0] }, kit.Silent)
	for i := range 600 {
		thread := *s.web
		thread.Now += time.Duration(i) * time.Millisecond
		thread.Lookup(fmt.Sprint("n", i, ".example.com."))
	}
	s.web.Now += 20 * time.Second
	s.neighbour.Now = s.web.Now
	loss, _ := s.diagnose(t).Account.Loss()
	kit.Equal(t, "loss", map[netip.Addr]float64{kit.Replicas[0]: 1, kit.Replicas[1]: 0, kit.Service: 0}, loss)
}

// Calls for one name take each other's steps when many hang at once. The name is still found at the first suffix.
func TestLossIsNoFaultOfTheSearchList(t *testing.T) {
	for _, resolver := range []kit.Resolver{kit.Go, kit.Glibc} {
		for _, lost := range []int{10, 40, 70, 95} {
			s, random := newScene(), rand.New(rand.NewPCG(1, 1))
			s.when(func(q kit.Question) bool { return q.Client == s.web.Addr && random.IntN(100) < lost }, kit.Silent)
			for i := range 2000 {
				thread := *s.using(resolver)
				thread.Now = time.Duration(i)*20*time.Millisecond + time.Duration(random.IntN(20_000))*time.Microsecond
				thread.Lookup("cart")
			}
			s.web.Now = 100 * time.Second
			for _, f := range s.diagnose(t).Findings() {
				if strings.HasPrefix(string(f.ID), "search-") {
					t.Errorf("resolver %d, with %d%% lost: %s", resolver, lost, outline([]finding.Finding{f}))
				}
			}
		}
	}
}

func TestEveryFindingIsDocumented(t *testing.T) {
	var documented []finding.ID
	for _, heading := range regexp.MustCompile(`(?m)^### (\S+)$`).FindAllSubmatch(kit.Must(os.ReadFile("../../docs/findings.md")), -1) {
		documented = append(documented, finding.ID(heading[1]))
	}
	documented = slices.DeleteFunc(documented, func(id finding.ID) bool { return id == names.NewlyFailing }) // tested with its baseline
	slices.Sort(documented)
	kit.Equal(t, "IDs", slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(stories)), maps.Keys(incidents)))), documented)
}

func outline(findings []finding.Finding) (text string) {
	for _, f := range findings {
		text += fmt.Sprintf("%s %s, active %t, at %s %v, %d hurt: %s\n", f.Severity, f.ID, f.Active, f.Hop, f.Where, f.Hurt, f.Evidence)
	}
	return text
}
