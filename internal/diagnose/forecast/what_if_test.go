package forecast_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

func (s *scene) whatIf(t *testing.T) forecast.WhatIf {
	set := s.read(t)
	return forecast.Compare(set, map[workload.Ref]*forecast.Forecast{web: forecastOf(set)})
}

func TestANodeCacheKeepsAnswersAndDenialsForItsOwnTimes(t *testing.T) {
	for _, c := range []struct {
		ttl     uint32
		answers uint64
	}{{1, 10}, {20, 3}, {3600, 2}} {
		s := newScene()
		s.zone["cart.shop.svc.cozy.local"] = kit.Reply{Addr: "10.96.1.1", TTL: c.ttl}
		// Every 2 s for a minute, so that what is kept for 5 s is asked for 10 times.
		for i := range 30 {
			s.web.Now = time.Duration(i) * 2 * time.Second
			s.web.Lookup("cart")
			s.web.Lookup("api.example.com")
		}
		cache := s.whatIf(t).Changes[0]
		const denials = 1 + 3*2 // cart's AAAA, and both types under three suffixes
		kit.Equal(t, fmt.Sprint("with a TTL of ", c.ttl), forecast.Load{Client: 360, Server: c.answers + 10*denials}, cache.Load)
		kit.Equal(t, "outside names, which are kept for 30 s", 2*4, cache.Bypassing)
	}
}

// autopath makes a scene's server search as CoreDNS's plugin does.
func (s *scene) autopath() {
	plain := s.Answer
	s.Answer = func(q kit.Question) kit.Reply {
		stem, first := strings.CutSuffix(q.Name, ".shop.svc.cozy.local")
		if reply := plain(q); !first || reply != kit.NXDomain {
			return reply
		}
		for _, suffix := range []string{".svc.cozy.local", ".cozy.local", ".corp.test", ""} {
			if reply := plain(kit.Question{Name: stem + suffix}); reply != kit.NXDomain {
				if reply.Addr != "" {
					reply.Alias = stem + suffix
				}
				return reply
			}
		}
		return kit.NXDomain
	}
}

func TestAutopathIsWhatClientsWouldSend(t *testing.T) {
	for _, families := range []kit.Families{kit.Paired, kit.Parallel, kit.InTurn} {
		play := func(s *scene) (sent uint64) {
			if s.web.Families = families; families != kit.Paired {
				s.web.Resolver = kit.CAres
			}
			s.zone["odd.example.com.corp.test"] = kit.Reply{}
			for _, name := range []string{"cart", "db.prod", "db.prod.svc.cozy.local", "api.example.com", "odd.example.com", "example.com.", "gone.test"} {
				sent += uint64(s.web.Lookup(name).Queries)
				s.web.Now += 10 * time.Second
			}
			return sent
		}
		before, after := newScene(), newScene()
		after.autopath()
		play(before)
		kit.Equal(t, fmt.Sprint("queries with families ", families), play(after), before.whatIf(t).Changes[1].Client)
		kit.Equal(t, "once it is in place", "autopath", after.whatIf(t).Withheld[0].Change)
	}
}

func TestAutopathNamesWhomItMayHarm(t *testing.T) {
	s := newScene()
	s.objects = kit.Objects(`
- {kind: Pod, metadata: {name: web, namespace: shop}, status: {podIP: 10.244.0.5}}
- {kind: Pod, metadata: {name: own, namespace: shop}, status: {podIP: 10.244.0.6}, spec: {dnsConfig: {searches: [team.test]}}}
- {kind: Pod, metadata: {name: lost, namespace: shop}, status: {podIP: 10.244.0.7}}`)
	s.web.Repeat(3, "api.example.com")
	own := s.Pod("10.244.0.6", "shop", kit.Glibc)
	own.Search = append(own.Search, "team.test")
	own.Repeat(3, "api.example.com")
	s.Pod("10.244.0.7", "shop", kit.Glibc).Repeat(3, "gone.test")
	c := s.whatIf(t).Changes[1]
	kit.Equal(t, "harmed and unhelped", "1 own 1 lost", fmt.Sprint(len(c.Harmed), " ", c.Harmed[0].Workload.Name, " ", len(c.Unhelped), " ", c.Unhelped[0].Workload.Name))
}

func TestANodeCacheInPlaceWithholdsBoth(t *testing.T) {
	s := newScene()
	s.web.Nameserver = netip.MustParseAddr("169.254.20.10")
	s.web.Repeat(3, "api.example.com")
	w := s.whatIf(t)
	kit.Equal(t, "forecasts and reasons", [2]int{0, 2}, [2]int{len(w.Changes), len(w.Withheld)})
}
