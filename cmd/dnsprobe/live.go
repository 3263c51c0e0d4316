package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/live"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/transport/client"
)

// A liveQuery is a query that ui or top asks again and again, narrowed in many ways.
type liveQuery struct {
	gatherer
	// watch is set with -i.
	watch *source.Watch
}

func newLiveQuery(s streams) liveQuery {
	return liveQuery{gatherer: gatherer{query: query{streams: s}, latest: true}}
}

func (l *liveQuery) register(cmd *cobra.Command) {
	l.gatherer.register(cmd)
	l.registerMinObservation(cmd)
}

// open returns the views once the first is there, so that a mistake is an error on the command line.
func (l *liveQuery) open(cmd *cobra.Command, args []string) (*live.Views, error) {
	ctx := cmd.Context()
	if err := l.prepare(cmd, args); err != nil {
		return nil, err
	}
	name, err := l.start(ctx)
	if err != nil {
		return nil, err
	}
	views := live.New(ctx, live.Source{
		Name: name, Start: phrase.Upper(l.subject()), Moving: !l.recorded(), OnCluster: !l.local(), MinObservation: l.minObservation, Gather: l.answer, Trace: l.trace,
	})
	defer l.status.Clear()
	_, err = views.Await(ctx, live.Question{}, l.status.Progress)
	return views, err
}

// start gets the source ready, and returns its name.
func (l *liveQuery) start(ctx context.Context) (name string, err error) {
	switch {
	case l.device != "":
		l.input.defaults = new(l.input.ownDefaults())
		l.watch, err = source.StartWatch(ctx, l.device, l.input.ports, l.input.directory(pods.NewHostDirectory))
		return "the interface " + l.device, err
	case l.client != nil:
		return l.rest.Host, nil
	}
	var names []string
	for _, path := range l.paths {
		if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
			return "", fmt.Errorf("-r %s: each view reads the capture anew, so it has to be a file; for traffic as it happens, use -i", path)
		}
		names = append(names, filepath.Base(path))
	}
	return phrase.List(names), nil
}

func (l *liveQuery) subject() string {
	switch {
	case l.target == workload.Target{}:
		return "all workloads"
	case l.target.IsWide():
		return "the namespace " + l.target.Namespace
	}
	return "the target " + l.target.String()
}

// narrowed returns a copy for one question.
func (l *liveQuery) narrowed(ctx context.Context, q live.Question, status *live.Status) (n *liveQuery, err error) {
	n = new(*l)
	if n.status = status; q.Since+q.Until != "" {
		n.bounds = snapshot.Bounds{}
	}
	for bound, text := range map[*snapshot.Bound]string{&n.bounds.Since: q.Since, &n.bounds.Until: q.Until} {
		if text == "" {
			continue
		}
		if err := bound.Parse(text); err != nil {
			return nil, fmt.Errorf("%q is no time: %w", text, err)
		}
	}
	if q.Workload != "" {
		if n.target, err = workload.ParseTarget(q.Workload, ""); err != nil {
			return nil, err
		}
		n.target.Namespace = cmp.Or(n.target.Namespace, q.Namespace, l.target.Namespace)
	} else if q.Namespace != "" {
		n.target = workload.Target{Namespace: q.Namespace, Selector: l.target.Selector}
	}
	if l.client != nil {
		// A client finds its way to the agents once, and for one namespace.
		if err := n.newClient(); err != nil {
			return nil, err
		}
	}
	if n.target.Kind == workload.KindService && (n.client != nil || n.input.objects != nil) {
		err = n.resolveTarget(ctx)
	}
	return n, err
}

func (l *liveQuery) answer(ctx context.Context, q live.Question, status *live.Status) (*live.Data, error) {
	n, err := l.narrowed(ctx, q, status)
	if err != nil {
		return nil, err
	}
	data := &live.Data{Template: n.templateOf(ctx)}
	if q.Name == "" {
		if data.Set, err = n.gatherSet(ctx, true); data.Set != nil {
			data.Objects = n.objects(ctx, data.Set)
		}
	} else {
		query, wrong := parseCallers(q.Name)
		if wrong != nil {
			return nil, wrong
		}
		fallback := cmp.Or(n.target.Namespace, n.usualNamespace)
		if query.Service != "" {
			query.Namespace = cmp.Or(query.Namespace, n.target.Namespace)
		}
		data.Query, n.target, n.lately = &query, workload.Target{Namespace: q.Namespace}, allKept
		data.Set, err = n.gatherCallers(ctx, &query, fallback, func() (*snapshot.Set, error) { return n.gatherSet(ctx, false) })
	}
	if data.Set == nil {
		return nil, err
	}
	// A lookup is counted up to two minutes late.
	data.Final = n.recorded() || n.bounds.EndsEarly() && time.Since(data.Set.Total.End) > 2*time.Minute
	return data, err
}

func (l *liveQuery) gatherSet(ctx context.Context, detail bool) (*snapshot.Set, error) {
	if l.watch == nil {
		return l.gather(ctx, detail)
	}
	scope, err := l.scope()
	if err != nil {
		return nil, err
	}
	return l.watch.Set(scope, l.bounds)
}

// scope returns the target's workloads, for -i.
func (l *liveQuery) scope() (snapshot.Scope, error) {
	scope := snapshot.Scope{Target: l.target}
	match, err := kube.Matcher(l.target)
	if err != nil || l.target.IsWide() || l.input.objects == nil {
		return scope, err
	}
	for _, pod := range l.input.objects.Pods {
		if match(&pod.Client) {
			scope.Workloads = append(scope.Workloads, pod.Workload)
		}
	}
	if scope.Workloads == nil && l.target.Name == "" {
		err = fmt.Errorf("no %s in --objects", l.target)
	}
	return scope, err
}

func (l *liveQuery) trace(ctx context.Context, q live.Question, status *live.Status, show func(snapshot.Lookup, bool)) error {
	n, err := l.narrowed(ctx, q, status)
	if err != nil {
		return err
	}
	ended := func(l snapshot.Lookup) { show(l, false) }
	if n.recorded() {
		_, err := n.read(ctx, source.Files{Sinks: pipeline.Sinks{Lookup: ended}})
		return err
	}
	if !n.bounds.EndsEarly() {
		_ = n.bounds.Since.Parse("1m") // enough to begin with a screenful
	}
	if n.watch != nil {
		scope, err := n.scope()
		if err != nil {
			return err
		}
		return n.watch.Trace(ctx, scope, n.bounds, ended)
	}
	_, err = n.client.Trace(ctx, client.TraceOptions{Target: n.target, Bounds: n.bounds, Lookup: func(l *snapshot.Lookup) error {
		show(*l, l.Number == 0)
		return nil
	}})
	return err
}
