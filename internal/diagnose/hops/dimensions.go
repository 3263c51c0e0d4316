package hops

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/dnsprobe/dnsprobe/internal/diagnose/locate"
	"github.com/dnsprobe/dnsprobe/internal/model/ledger"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
)

// The dimensions in which a fault can be located.
const (
	dimNode locate.Dim = iota
	dimNamespace
	dimWorkload
	dimPod
	dimAsked
	dimServer
	// dimCrosses says whether the server is on another node. It makes one cause of a broken overlay's many pairs of nodes.
	dimCrosses
	dimOutside
	dimZone
	dimType
	dimForwarder
)

// dimNames are the keys of a finding's Where.
var dimNames = [locate.MaxDims]string{"node", "namespace", "workload", "pod", "asked", "server", "route", "names", "zone", "type", "forwarder"}

// valueOf returns a row's value in a dimension, or nil if that is not known.
func (a *Account) valueOf(r row, dim locate.Dim) any {
	who := r.Leg == ledger.ClientLeg && r.Sender != nil && r.Sender.Workload != workload.Other
	switch {
	case dim == dimNode:
		return r.node
	case dim == dimOutside:
		return phrase.Either(r.Outside, "outside", "cluster")
	case dim == dimAsked && r.Asked.IsValid():
		return r.Asked
	// Every query that stays untranslated is lost, so that address would always seem the worst of servers.
	case dim == dimServer && r.Server.IsValid() && !a.untranslated(r):
		return r.Server
	case dim == dimCrosses && r.Server.IsValid() && a.serverNode(r) != "":
		return phrase.Either(a.serverNode(r) == r.node.name, "within a node", "between nodes")
	case dim == dimZone && r.Zone != "":
		return r.Zone
	case dim == dimZone && !r.Has(ledger.Probe|ledger.Unzoned) && r.Symptom != ledger.Unconnected:
		return phrase.Either(r.Outside, "(other)", "(cluster)")
	case dim == dimType && !r.Has(ledger.Probe) && r.Symptom != ledger.Unconnected:
		return phrase.Either(r.Has(ledger.AAAA), "AAAA", "other")
	case dim == dimForwarder && r.Leg == ledger.UpstreamLeg && r.Sender != nil:
		return r.Sender.Forwarder
	case !who || dim < dimNamespace || dim > dimPod:
		return nil
	case r.Sender.Neighbour != 0 || r.Sender.Workload.Reserved() || dim == dimPod:
		return r.client()
	case dim == dimWorkload || r.Sender.Workload.Namespace == "":
		return r.Sender.Workload
	}
	return r.Sender.Workload.Namespace
}

func (a *Account) table(good rows, dims ...locate.Dim) *locate.Table {
	return &locate.Table{Dims: dims, Good: a.trials(good, dims...)}
}

// trials numbers the values of some rows in some dimensions, or in all.
func (a *Account) trials(rs rows, dims ...locate.Dim) []locate.Row {
	if dims == nil {
		for dim := range locate.Dim(locate.MaxDims) {
			dims = append(dims, dim)
		}
	}
	trials := make([]locate.Row, len(rs))
	for i, r := range rs {
		if trials[i].Span, trials[i].Count = r.Span, float64(r.Count); i > 0 && r.Key == rs[i-1].Key {
			trials[i].Place = trials[i-1].Place
			continue
		}
		for _, dim := range dims {
			if v := a.valueOf(r, dim); v != nil {
				if a.values[v] == 0 {
					a.values[v] = locate.Value(len(a.values) + 1)
				}
				trials[i].Place[dim] = a.values[v]
			}
		}
	}
	return trials
}

// where describes a fault's slice. A slice that is one node's or one workload's says so too, since either may be the cause.
func (f *fault) where() map[string]string {
	const maxValues = 8
	where := map[string]string{}
	for dim := range locate.Dim(locate.MaxDims) {
		tie := (dim == dimNode || dim == dimWorkload) && f.Slice.By(dimNode, dimNamespace, dimWorkload, dimPod)
		if !f.Slice.By(dim) && !tie {
			continue
		}
		values := chiefNames(f.rows, func(r row) string { return describe(f.valueOf(r, dim)) })
		if len(values) > maxValues {
			values = append(values[:maxValues], "…")
		}
		if key := dimNames[dim]; len(values) == 1 || len(values) > 1 && f.Slice.By(dim) {
			where[phrase.Either(f.external && dim == dimServer, "upstream", key)] = strings.Join(values, ",")
		}
	}
	return where
}

func describe(value any) string {
	switch v := value.(type) {
	case *node:
		return v.name
	case client:
		if v.Neighbour != 0 {
			return ""
		}
		return (&workload.Client{Workload: v.Workload, Pod: v.Pod}).String()
	case string:
		return snapshot.Known(v)
	case netip.Addr, workload.Ref:
		return fmt.Sprint(v)
	}
	return ""
}
