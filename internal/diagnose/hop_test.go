package diagnose_test

import (
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/finding"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/hops"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// An incident is a story about a world. It wants the findings above info, with ! for a critical one.
type incident struct {
	name  string
	play  func(*world)
	want  string
	words string
}

// when gives the usual traffic a fault.
func when(match func(*trip) bool, fault func(*trip)) func(*world) {
	return func(w *world) {
		w.usual(func(t *trip) {
			if match(t) {
				fault(t)
			}
		})
	}
}

func always(*trip) bool                { return true }
func outside(t *trip) bool             { return t.upstream.IsValid() }
func stopAt(s stop) func(*trip)        { return func(t *trip) { t.stop = s } }
func replying(r kit.Reply) func(*trip) { return func(t *trip) { t.reply = r } }

// limit has the upstream answer so many queries a second from each node.
func limit(perSecond int) func(*trip) {
	used := map[[2]int]int{}
	return func(t *trip) {
		if key := [2]int{t.replica, int(t.at.Seconds())}; outside(t) {
			if used[key]++; used[key] > perSecond {
				t.stop = droppedByUpstream
			}
		}
	}
}

// leaving has the west replica stop after ten seconds, and the nodes learn of that some time later.
func leaving(delay time.Duration) func(*world) {
	return func(w *world) {
		w.objects.Endpoints[0].Items = w.objects.Endpoints[0].Items[:1]
		w.usual(func(t *trip) {
			if t.at > 10*time.Second+delay {
				t.replica = east
			} else if t.at > 10*time.Second && t.replica == west {
				t.stop = droppedByReplica
			}
		})
	}
}

// bothFamilies has the pods ask for A and for AAAA, and gives one of those a fault.
func bothFamilies(faulty uint16, fault func(*trip)) func(*world) {
	return func(w *world) {
		w.fault = func(t *trip) {
			if w.typ == faulty {
				fault(t)
			}
		}
		for _, w.typ = range []uint16{dns.TypeA, dns.TypeAAAA} {
			w.ask("n#.example.com", 6, 15*time.Second)
			w.ask("n#.example.org", 6, 15*time.Second)
		}
	}
}

var sites = []string{"a.example.com", "b.example.com", "c.example.org"}

// denying has the pods ask for the sites, and the upstream deny some of them for a time.
func denying(from, until time.Duration, names ...string) func(*world) {
	return func(w *world) {
		w.fault = func(t *trip) {
			if t.at > from && t.at < until && slices.Contains(names, t.name) {
				t.reply = kit.NXDomain
			}
		}
		for _, site := range sites {
			w.ask(site, 1, 30*time.Second)
		}
	}
}

// services has the pods ask for so many Services beside the usual, and gives cluster names a fault.
func services(count int, match func(*trip) bool, fault func(*trip)) func(*world) {
	return func(w *world) {
		when(func(t *trip) bool { return !outside(t) && match(t) }, fault)(w)
		for i := range count {
			w.ask(fmt.Sprint("svc", i, ".shop.svc.cozy.local"), 1, 30*time.Second)
		}
	}
}

func later(t *trip) bool { return t.at > 10*time.Second }

// incidents holds, for each finding about a hop, what triggers it and then its healthy look-alikes.
var incidents = map[finding.ID][]incident{
	"upstream-failing": {
		{"dead", when(outside, stopAt(droppedByUpstream)), "upstream-failing!", "The upstream 192.168.0.53 did not answer"},
		{"it is the only one, so it cannot be taken out", when(outside, stopAt(droppedByUpstream)), "upstream-failing!", "the path to it from east and west. "},
		{"one replica is cut off from it", when(func(t *trip) bool { return outside(t) && t.replica == west }, stopAt(droppedByUpstream)),
			"path-loss!", "Check the way from west to 192.168.0.53"},
		{"errors for everything", when(outside, replying(kit.ServFail)), "upstream-failing!", "gave SERVFAIL"},
		{"refusals, which the replicas pass on", when(outside, replying(kit.Refused)), "upstream-failing!", "192.168.0.53 gave REFUSED"},
		{"errors for AAAA alone", bothFamilies(dns.TypeAAAA, replying(kit.ServFail)), "aaaa-mismatch", "those were for AAAA"},
		{"silence for AAAA alone is no rate limit", bothFamilies(dns.TypeAAAA, stopAt(droppedByUpstream)), "aaaa-mismatch", "those were for AAAA"},
		{"errors for A alone", bothFamilies(dns.TypeA, replying(kit.ServFail)), "upstream-failing!", ""},
		{"TCP is closed", when(outside, stopAt(upstreamNotConnecting)), "upstream-failing!", "Open TCP port 53 from east and west"},
		{"the replica keeps trying TCP after its clients have left", func(w *world) {
			when(func(t *trip) bool { return outside(t) && t.at > 5*time.Second }, stopAt(upstreamNotConnecting))(w)
			for i := range 20 {
				retry := &trip{replica: east, upstream: upstreams[0], stop: upstreamNotConnecting}
				w.forward(retry, time.Duration(40+i)*time.Second, netip.MustParseAddr("10.244.0.2"), kit.Query(1, ".", dns.TypeNS))
			}
			w.lookUp(east, 70*time.Second, cart)
		}, "upstream-failing!", ""},
		{"a stub zone's server is gone", func(w *world) {
			w.usual(func(t *trip) {
				if strings.HasSuffix(t.name, ".org") {
					t.upstream, t.stop = netip.MustParseAddr("10.96.200.200"), droppedByUpstream
				}
			})
		}, "upstream-failing", "all under example.org"},
		{"one domain is broken", when(func(t *trip) bool { return strings.HasSuffix(t.name, ".org") }, replying(kit.ServFail)), "upstream-failing", "that zone's own servers"},
		{"beside a dead replica", func(w *world) {
			w.usual(func(t *trip) {
				if t.replica == west {
					t.stop = droppedByReplica
				} else if outside(t) {
					t.stop = droppedByUpstream
				}
			})
		}, "server-silent! upstream-failing!", "10.244.1.2 (kube-system/pod/dns-b on west) did not answer"},
		{"it has recovered", when(func(t *trip) bool { return outside(t) && t.at < 10*time.Second }, stopAt(droppedByUpstream)), "", "It has stopped since"},
		{"the odd loss", func(w *world) {
			when(func(t *trip) bool { return outside(t) && w.chance(0.02) }, stopAt(droppedByUpstream))(w)
		}, "", ""},
	},
	"upstream-slow": {
		{"1.2 s", when(outside, func(t *trip) { t.upstreamDelay = 1200 * time.Millisecond }), "upstream-slow", "192.168.0.53 took 1.2s"},
		{"700 ms hurts no lookup of one step", when(outside, func(t *trip) { t.upstreamDelay = 700 * time.Millisecond }), "", "192.168.0.53 took 705ms"},
		{"it cannot be seen", when(outside, func(t *trip) { t.upstream, t.serverDelay = netip.Addr{}, 1200*time.Millisecond }), "upstream-slow", "not in view"},
		{"some names take a while", func(w *world) {
			when(func(t *trip) bool { return outside(t) && w.chance(0.1) }, func(t *trip) { t.upstreamDelay = 700 * time.Millisecond })(w)
		}, "", ""},
		{"far away", when(outside, func(t *trip) { t.upstreamDelay = 150 * time.Millisecond }), "", ""},
	},
	"upstream-rate-limit": {
		{"over it", func(w *world) {
			w.fault = limit(20)
			w.ask("n#.example.com", 35, 15*time.Second)
		}, "upstream-rate-limit!", "about 20 queries a second"},
		{"under it", func(w *world) { w.fault = limit(60); w.ask("n#.example.com", 35, 15*time.Second) }, "", ""},
		{"random loss is no limit", func(w *world) {
			w.fault = func(t *trip) {
				if w.chance(0.4) {
					t.stop = droppedByUpstream
				}
			}
			w.ask("n#.example.com", 20, 15*time.Second)
			w.ask("n#.example.org", 15, 15*time.Second)
		}, "upstream-failing!", ""},
	},
	"forwarding-loop": {
		{"to its own Service", when(outside, func(t *trip) { t.upstream, t.reply = kit.Service, kit.Refused }), "forwarding-loop!", "its own address, 10.96.0.10"},
		{"a replica's own lookups", when(outside, func(t *trip) { t.upstream = kit.Service }), "", ""},
	},
	"server-overloaded": {
		{"a cap on forwarding", func(w *world) {
			when(func(t *trip) bool { return outside(t) && w.chance(0.5) }, func(t *trip) { t.upstream, t.reply = netip.Addr{}, kit.Refused })(w)
		}, "server-overloaded!", "max_concurrent"},
		{"no CPU", when(func(t *trip) bool { return t.replica == west }, func(t *trip) { t.serverDelay = 1100 * time.Millisecond }), "server-overloaded", "dns-b on west) took 1.1s"},
		{"late, and not by enough to hurt", when(func(t *trip) bool { return t.replica == west }, func(t *trip) { t.serverDelay = 90 * time.Millisecond }), "", "dns-b on west) took 90"},
		{"one burst", when(func(t *trip) bool { return t.at < 3*time.Second }, func(t *trip) { t.serverDelay = 90 * time.Millisecond }), "", ""},
		{"a policy against one name", func(w *world) {
			when(func(t *trip) bool { return t.name == "ads.test" }, func(t *trip) { t.upstream, t.reply = netip.Addr{}, kit.Refused })(w)
			w.ask("ads.test", 1, 30*time.Second)
		}, "server-failing", "REFUSED for ads.test"},
	},
	"server-failing": {
		{"no replica has the Services", services(3, later, replying(kit.ServFail)), "server-failing!", "the cluster's own names"},
		{"one has not", services(3, func(t *trip) bool { return t.replica == west }, replying(kit.ServFail)), "server-failing!", "SERVFAIL from 10.244.1.2 "},
		{"it has caught up", services(3, func(t *trip) bool { return t.at < 5*time.Second }, replying(kit.ServFail)), "", "It has stopped since"},
		{"one name, as for an alias", services(0, always, replying(kit.ServFail)), "search-stopped-early search-stopped-early", "answered servfail"},
		{"aliases to an upstream that fails", func(w *world) {
			services(3, always, func(t *trip) { t.upstream, t.reply = upstreams[0], kit.ServFail })(w)
		}, "upstream-failing!", ""},
		{"the odd error", func(w *world) {
			services(3, func(*trip) bool { return w.chance(0.02) }, replying(kit.ServFail))(w)
		}, "", ""},
	},
	"no-dns-endpoints": {
		{"rejected by IPVS", when(later, stopAt(rejectedByIPVS)), "no-dns-endpoints!", ""},
		{"the node has lost its routes", when(later, stopAt(noRouteOnNode)), "path-loss!", "that node's routes"},
		{"rejected from the start", when(always, stopAt(barredOnNode)), "no-dns-endpoints!", "as kube-proxy does"},
		{"dropped, or a capture without ICMP", func(w *world) {
			w.objects.Endpoints[0].Items = nil
			when(always, stopAt(droppedOnNode))(w)
		}, "no-dns-endpoints!", "The Service has no ready endpoint"},
		{"a few flows are still tracked", func(w *world) {
			when(func(*trip) bool { return w.chance(0.8) }, stopAt(barredOnNode))(w)
		}, "no-dns-endpoints!", ""},
		{"dropped although it has endpoints", when(func(t *trip) bool { return t.at > 10*time.Second }, stopAt(droppedOnNode)), "path-loss!", "new NetworkPolicy or firewall rule, and then kube-proxy"},
		{"a replica's queries are dropped before they show translated", when(func(t *trip) bool { return later(t) && t.replica == west }, stopAt(droppedOnNode)),
			"server-silent!", "(dns-b) does not answer"},
		{"both replicas are silent", when(always, stopAt(droppedByReplica)), "server-silent!", "10.244.0.2 and 10.244.1.2 do not answer"},
		{"one replica has a burst's retries to itself", func(w *world) {
			w.fault = func(t *trip) {
				if t.at > 10*time.Second && t.from == east && (t.at > 11*time.Second || t.replica == west) {
					t.replica, t.stop = west, droppedByReplica
				}
			}
			w.ask(cart, 3, 5*time.Second)
			for i := range 30 {
				w.lookUp(east, 10*time.Second+time.Duration(i+1)*time.Millisecond, cart)
			}
			w.lookUp(west, 30*time.Second, cart)
		}, "server-silent!", "10.244.1.2"},
		{"one node's rules are stale", when(func(t *trip) bool { return t.from == west }, stopAt(barredOnNode)), "path-loss!", "pods on west"},
	},
	"path-loss": {
		{"between the nodes", when(func(t *trip) bool { return t.from != t.replica }, stopAt(droppedBetweenNodes)), "path-loss!", "network between east and west"},
		{"one way, and not all", func(w *world) {
			when(func(t *trip) bool { return t.from == east && t.replica == west && w.chance(0.6) }, stopAt(droppedBetweenNodes))(w)
		}, "path-loss!", "from east to 10.244.1.2"},
		{"a full connection table", func(w *world) {
			when(func(t *trip) bool { return t.from == west && w.chance(0.4) }, stopAt(droppedOnNode))(w)
		}, "path-loss!", "pods on west entered that node and went no further"},
		{"a firewall behind a bridge", when(func(t *trip) bool { return t.from == west && t.at > 10*time.Second }, stopAt(droppedOnBridge)),
			"path-loss!", "pods on west entered that node and went no further"},
		{"a replica that loses everyone's", func(w *world) {
			when(func(t *trip) bool { return t.replica == west && w.chance(0.6) }, stopAt(droppedByReplica))(w)
		}, "server-silent!", "seen to reach it on west"},
		{"the odd loss", func(w *world) {
			when(func(t *trip) bool { return t.from != t.replica && w.chance(0.005) }, stopAt(droppedBetweenNodes))(w)
		}, "", ""},
	},
	"rollout-loss": {
		{"no lameduck", leaving(3 * time.Second), "rollout-loss", "10.244.1.2 went unanswered just after its last answer"},
		{"with it", leaving(0), "", ""},
		{"a node that never learns", leaving(time.Hour), "server-silent!", "no longer an endpoint"},
	},
	"replies-undelivered": {
		{"from the replica's address", when(func(t *trip) bool { return t.from == east && t.replica == east }, func(t *trip) { t.wrongSource = true }), "replies-undelivered!", "from 10.244.0.2"},
		{"fragments", func(w *world) {
			when(func(t *trip) bool { return t.from == east && strings.HasPrefix(t.name, "peers") }, func(t *trip) { t.fragmented = true })(w)
			w.ask("peers.shop.svc.cozy.local", 1, 30*time.Second)
		}, "replies-undelivered", "In 30 lookups of peers"},
		{"dropped on the pod's node", when(func(t *trip) bool { return t.from == east && t.at > 5*time.Second }, func(t *trip) { t.stranded = true }), "replies-undelivered!", "went no further"},
		{"after a long healthy time, until the capture ends", func(w *world) {
			w.fault = func(t *trip) { t.stranded = t.from == east && t.at > time.Minute }
			w.ask(cart, 2, 80*time.Second)
			w.packets[east] = until(80*time.Second, w.packets[east])
		}, "replies-undelivered!", ""},
		{"for a moment", when(func(t *trip) bool { return t.from == east && t.at > 5*time.Second && t.at < 9*time.Second }, func(t *trip) { t.stranded = true }), "", "It has stopped since"},
		{"the odd one is", func(w *world) {
			when(func(*trip) bool { return w.chance(0.01) }, func(t *trip) { t.stranded = true })(w)
		}, "", ""},
		{"BPF takes all of them to the pod unseen", func(w *world) {
			w.usual(func(*trip) {})
			w.packets[east] = slices.DeleteFunc(w.packets[east], func(p kit.Packet) bool { return p.Interface == podVeth && p.PacketType == kit.Out })
		}, "", ""},
		{"fragments that arrive", func(w *world) {
			w.usual(func(*trip) {})
			for i := range w.packets[east] {
				w.packets[east][i].Fragment = w.packets[east][i].Src.Port() == 53
			}
		}, "", ""},
	},
	"answers-disagree": {
		{"a replica denies a Service", when(func(t *trip) bool { return t.replica == west && t.name == cart }, replying(kit.NXDomain)), "answers-disagree", "Restart 10.244.1.2"},
		{"it has an old address", when(func(t *trip) bool { return t.replica == west && t.name == cart }, replying(kit.Reply{Addr: "10.96.6.6"})), "answers-disagree", "gave 10.96.6.6"},
		{"both have", when(func(t *trip) bool { return t.name == cart }, replying(kit.Reply{Addr: "10.96.6.6"})), "answers-disagree", "but the Service's address is 10.96.1.1"},
		{"upstreams", func(w *world) {
			w.fault = func(t *trip) {
				if w.chance(0.5) {
					t.upstream, t.reply = upstreams[1], kit.NXDomain
				}
			}
			w.ask("wiki.example.com", 2, 20*time.Second)
		}, "answers-disagree", "192.168.0.54 denied it"},
		{"a change within its TTL", func(w *world) {
			w.objects.Services[2].Created = kit.Epoch.Add(5 * time.Second)
			w.usual(func(t *trip) {
				// The west replica cached the old address at the start, for 25 seconds.
				if t.name == cart && (t.at < 5*time.Second || t.replica == west && t.at < 25*time.Second) {
					t.reply = kit.Reply{Addr: "10.96.6.6", TTL: 25 - uint32(t.at.Seconds())}
				}
			})
		}, "", ""},
		{"a rollout has brought a record for all", func(w *world) {
			w.fault = func(t *trip) {
				if t.upstream = (netip.Addr{}); t.at > 10*time.Second {
					t.replica = east
				} else if t.replica == west {
					t.reply = kit.NXDomain
				}
			}
			w.ask("wiki.example.com", 2, 40*time.Second)
		}, "", ""},
		{"a CDN", func(w *world) {
			w.fault = func(t *trip) { t.upstream, t.reply.Addr = upstreams[t.replica], fmt.Sprint("192.0.2.", t.replica) }
			w.ask("www.example.com", 2, 20*time.Second)
		}, "", ""},
		{"a headless Service", func(w *world) {
			w.fault = func(t *trip) { t.reply.Addr = fmt.Sprint("10.244.3.", t.replica) }
			w.ask("peers.shop.svc.cozy.local", 2, 20*time.Second)
		}, "", ""},
	},
	"names-denied": {
		{"every outside name", denying(10*time.Second, time.Hour, sites...), "names-denied", "a.example.com, b.example.com and c.example.org resolved"},
		{"for a while", denying(10*time.Second, 20*time.Second, sites...), "", "They have resolved since"},
		{"one is removed", denying(10*time.Second, time.Hour, sites[0]), "name-not-found", "no misspelling"},
		{"none ever resolved", denying(-1, time.Hour, sites...), strings.Repeat(" name-not-found", 6)[1:], ""},
		{"a filter spares as many", func(w *world) {
			denying(10*time.Second, time.Hour, sites...)(w)
			w.ask("n#.example.net", 1, 30*time.Second)
		}, strings.Repeat(" name-not-found", 3)[1:], ""},
		{"a Service that exists", func(w *world) {
			w.objects.Services[2].Created = kit.Epoch.Add(-time.Hour)
			when(func(t *trip) bool { return t.name == cart }, replying(kit.NXDomain))(w)
		}, "names-denied", "although the API server has such Services"},
		{"one that was made a moment ago", func(w *world) {
			w.objects.Services[2].Created = kit.Epoch.Add(25 * time.Second)
			when(func(t *trip) bool { return t.name == cart }, replying(kit.NXDomain))(w)
		}, "name-not-found name-not-found", ""},
		{"an outside name that lacks one type", func(w *world) {
			w.fault = func(t *trip) {
				if w.typ == dns.TypeTXT {
					t.reply = kit.Reply{}
				}
			}
			for _, w.typ = range []uint16{dns.TypeA, dns.TypeTXT} {
				w.ask(sites[0], 2, 10*time.Second)
			}
		}, "", "an optional record"},
		{"one that lacks the type", func(w *world) {
			w.objects.Services[2].Created = kit.Epoch.Add(-time.Hour)
			when(func(t *trip) bool { return t.name == cart }, replying(kit.Reply{}))(w)
		}, "name-not-found name-not-found", "no record of the type"},
	},
	"lookups-failing": {
		{"an error that no rule knows", func(w *world) {
			w.fault = func(t *trip) {
				if t.upstream = (netip.Addr{}); t.from == east && w.chance(0.5) {
					t.reply = kit.Reply{Rcode: dns.RcodeNotImplemented}
				}
			}
			w.ask("printer.example.com", 5, 30*time.Second)
		}, "lookups-failing", "NOTIMP"},
		{"a few", when(func(t *trip) bool { return outside(t) && t.at < time.Second/2 }, func(t *trip) { t.upstream, t.reply = netip.Addr{}, kit.ServFail }), "", ""},
	},
	"slow-lookups": {
		{"a path that delays", when(func(t *trip) bool { return t.from != t.replica }, func(t *trip) { t.pathDelay = 1200 * time.Millisecond }), "slow-lookups", "delayed between east and west"},
		{"all is well", when(always, func(*trip) {}), "", ""},
	},
}

func TestIncidents(t *testing.T) {
	for id, cases := range incidents {
		for _, c := range cases {
			t.Run(string(id)+"/"+c.name, func(t *testing.T) {
				for seed := range uint64(*seeds) {
					w := newWorld(seed)
					c.play(w)
					all := w.diagnose(t).Findings()
					var got []string
					for _, f := range kit.Serious(all) {
						got = append(got, string(f.ID)+map[finding.Severity]string{finding.Critical: "!"}[f.Severity])
					}
					if slices.Sort(got); strings.Join(got, " ") != c.want || !strings.Contains(fmt.Sprint(all), c.words) {
						t.Fatalf("seed %d: want %q with %q, got %q:\n%s", seed, c.want, c.words, got, outline(all))
					}
				}
			})
		}
	}
}

var seeds = flag.Int("seeds", 5, "how many worlds each incident is played in")

func TestTheTimeIsDividedBetweenTheHops(t *testing.T) {
	w := newWorld(1)
	w.usual(func(t *trip) {
		if t.serverDelay = 10 * time.Millisecond; outside(t) {
			t.upstreamDelay = 95 * time.Millisecond
		}
	})
	// web made 181 lookups, 90 of them for outside names.
	set := w.read(t)
	d := diagnose.Diagnose(set, w.objects, 0).Account.Divider()(&set.Total.Workload(workload.Ref{Namespace: "shop", Kind: "Pod", Name: "web"}).Waits)
	round := func(d time.Duration) time.Duration { return d.Round(200 * time.Millisecond) }
	kit.Equal(t, "the division", hops.WaitBreakdown{Server: 1800 * time.Millisecond, Upstream: 9 * time.Second}, hops.WaitBreakdown{
		Path: round(d.Path), Server: round(d.Server), Upstream: round(d.Upstream), Lost: d.Lost, Undivided: d.Undivided,
	})
}

func TestANodeWithoutAReplicaDoesNotBlameOne(t *testing.T) {
	w := newWorld(1)
	w.usual(func(t *trip) {
		if t.replica = west; outside(t) && w.chance(0.6) {
			t.stop = droppedByReplica // as it looks from afar while the upstream loses some
		}
	})
	serious := kit.Serious(w.diagnose(t, east).Findings())
	if len(serious) != 1 || serious[0].ID != "upstream-failing" || !strings.Contains(serious[0].Evidence, "not in view") {
		t.Errorf("got %+v", serious)
	}
}

// The replica's own node drops a query before it shows where that was going.
func TestABurstAtASilentReplicaIsOneFinding(t *testing.T) {
	w := newWorld(1)
	w.fault = func(t *trip) {
		if t.replica == east {
			t.stop = map[int]stop{east: droppedOnNode, west: droppedBetweenNodes}[t.from]
		}
	}
	for i := range 60 {
		w.lookUp(i%2, time.Duration(i%2)*3*time.Second+time.Duration(i)*time.Millisecond, cart)
	}
	w.fault = func(*trip) {}
	w.lookUp(east, 20*time.Second, cart)
	w.lookUp(west, 20*time.Second, cart)
	var found []string
	for _, f := range kit.Serious(w.diagnose(t).Findings()) {
		found = append(found, string(f.ID)+" "+f.Subject)
	}
	kit.Equal(t, "findings", []string{"server-silent 10.244.0.2"}, found)
}

func TestAnAccessRuleAgainstANodeIsNoFailingServer(t *testing.T) {
	w := newWorld(1)
	w.usual(func(t *trip) {
		if t.from == west {
			t.reply, t.upstream = kit.Refused, netip.Addr{}
		}
	})
	var found []finding.ID
	for _, f := range kit.Serious(w.diagnose(t).Findings()) {
		found = append(found, f.ID)
	}
	kit.Equal(t, "findings", []finding.ID{"dns-blocked"}, found)
}
