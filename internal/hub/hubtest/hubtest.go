// Package hubtest runs a hub and its agents' stores on a clock of its own, with no network between them.
package hubtest

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/metrics"
	"github.com/dnsprobe/dnsprobe/internal/collect/store"
	"github.com/dnsprobe/dnsprobe/internal/hub"
	"github.com/dnsprobe/dnsprobe/internal/hub/alarm"
	"github.com/dnsprobe/dnsprobe/internal/hub/history"
	"github.com/dnsprobe/dnsprobe/internal/hub/roster"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/timespan"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/push"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// A Cluster is those. It is not safe for concurrent use.
type Cluster struct {
	*hub.Hub
	// Config is that of the next [Cluster.Restart].
	Config hub.Config
	Now    time.Time
	Agents map[string]*Agent
	Log    kit.Buffer
	Events []alarm.Event
	// Join is as the width in a [push.Ack].
	Join time.Duration

	pods  map[string]*roster.Pod
	items history.Items
	runs  int
}

// An Agent is one run of a node's.
type Agent struct {
	*store.Store
	// Lax is set if it is not fit for tenants.
	Lax    bool
	Labels snapshot.Labels
	run    string
	made   uint64
}

// New returns one whose hub has its files in a directory.
func New(dir string, now time.Time) *Cluster {
	c := &Cluster{Now: now, Agents: map[string]*Agent{}, pods: map[string]*roster.Pod{}, items: history.Items{}}
	log := slog.New(slog.NewJSONHandler(&c.Log, nil))
	c.Config = hub.Config{
		Dir: dir, Limits: history.Limits{Retention: 14 * 24 * time.Hour, Bytes: 4 << 30}, Log: log, Now: func() time.Time { return c.Now },
		Alarms: alarm.Config{Names: metrics.Authenticated, Log: log, Announce: func(e alarm.Event) bool { c.Events = append(c.Events, e); return true }},
	}
	c.open()
	return c
}

func (c *Cluster) open() {
	c.Hub = hub.Open(c.Config)
	c.SetPods(slices.Collect(maps.Values(c.pods)))
	c.SetWatching(true)
	c.Hub.SetObjects(c.items)
}

// Restart closes the hub, lets meanwhile do something, and opens it again.
func (c *Cluster) Restart(meanwhile func()) {
	_ = c.Close() // a test sees what comes of it
	meanwhile()
	c.open()
}

// StartAgent gives a node a new one.
func (c *Cluster) StartAgent(node string) *Agent {
	c.runs++
	c.Agents[node] = &Agent{Store: store.New(node, c.Now), run: fmt.Sprint(c.runs)}
	c.Agents[node].KeepJournal()
	return c.Agents[node]
}

// StartPod says that one runs on a node from now on.
func (c *Cluster) StartPod(node string, pod *workload.Client) {
	p := &roster.Pod{
		Node: node, Namespace: pod.Workload.Namespace, Name: pod.Pod, Workload: pod.Workload, HostNetwork: pod.HostNetwork,
		Ran: timespan.Span{First: timespan.InstantOf(c.Now), Last: timespan.Forever},
	}
	c.pods[pod.String()] = p
	c.SetPod(p)
}

// EndPod says that it has ended.
func (c *Cluster) EndPod(pod *workload.Client) {
	p := c.pods[pod.String()]
	p.Ran.Last = timespan.InstantOf(c.Now)
	c.SetPod(p)
	delete(c.pods, pod.String())
}

// SetObjects says what the cluster's are from now on.
func (c *Cluster) SetObjects(objects *workload.Objects) {
	c.items = history.Items{"all": objects}
	c.Hub.SetObjects(c.items)
}

// Push sends every agent's delta, in the form in which it crosses the network.
func (c *Cluster) Push() {
	for _, node := range slices.Sorted(maps.Keys(c.Agents)) {
		a := c.Agents[node]
		d := a.Delta(c.Now, nil)
		if d.Strict, d.Labels = !a.Lax, a.Labels; c.Join > 0 {
			d.Join(c.Join)
		}
		for _, piece := range d.Split(push.MaxRows) {
			a.made++
			c.Receive(node, push.Cursor{Run: a.run, Number: a.made}, kit.Must(push.Unpack(kit.Must(push.Pack(piece)))))
		}
	}
}

// Ask returns the hub's answer, as a command gets it.
func (c *Cluster) Ask(request wire.Request) (*snapshot.History, error) {
	var sent bytes.Buffer
	request.Op = wire.Summarize
	err := request.Confine()
	if err == nil {
		err = c.Answer(context.Background(), &request, func(e wire.Event) error { return wire.Write(&sent, e) })
	}
	if err != nil {
		return nil, err
	}
	event, err := wire.NewReader(&sent).Next()
	if err != nil {
		return nil, err
	}
	return event.History, nil
}
