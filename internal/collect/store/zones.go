package store

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
)

// maxZones is enough for the broken domains of a healthy day. Trouble with more is the upstream's.
const maxZones = 8

// zones are the domains whose forwarded queries have been lost of late. They get
// paths of their own, so that one broken domain can be told from a failing upstream.
type zones []zone

type zone struct {
	name string
	lost time.Time
}

// of returns the zone that holds a name, or "". If its query was lost, the name can begin one.
func (zs *zones) of(name string, at time.Time, lost bool) string {
	if i := slices.IndexFunc(*zs, func(z zone) bool { return isUnder(name, z.name) }); i >= 0 {
		if lost {
			(*zs)[i].lost = at
		}
		return (*zs)[i].name
	}
	if !lost || name == "." {
		return ""
	}
	*zs = slices.DeleteFunc(*zs, func(z zone) bool { return at.Sub(z.lost).Abs() > snapshot.RecentPeriod })
	if len(*zs) == maxZones {
		return ""
	}
	*zs = append(*zs, zone{cmp.Or(tally.Domain(name), name), at})
	return (*zs)[len(*zs)-1].name
}

func isUnder(name, zone string) bool {
	stem, ok := strings.CutSuffix(name, zone)
	return ok && (stem == "" || strings.HasSuffix(stem, "."))
}
