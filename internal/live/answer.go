package live

import (
	"bytes"
	"encoding/gob"
	"errors"
	"sync"

	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/callers"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/report/redact"
)

// An Answer has a report or, for a question with a name, callers.
type Answer struct {
	Data
	Report    *report.Report
	Diagnosis diagnose.Diagnosis
	Callers   *report.Callers

	// Whoever shares an answer holds this while using it.
	sync.Mutex
}

func (v *Views) judge(data Data) *Answer {
	a := &Answer{Data: data}
	if data.Query != nil {
		a.Callers = report.NewCallers(data.Set, *data.Query)
		return a
	}
	a.Diagnosis = diagnose.Diagnose(data.Set, data.Objects, v.MinObservation)
	a.Report = report.New(data.Set, a.Diagnosis)

	// On a cluster each is a request.
	templates := map[workload.Ref]func() (*workload.Template, error){}
	a.Template = func(ref workload.Ref) (*workload.Template, error) {
		if templates[ref] == nil {
			templates[ref] = sync.OnceValues(func() (*workload.Template, error) { return data.Template(ref) })
		}
		return templates[ref]()
	}
	return a
}

// Redacted returns an answer with made-up names. It redacts some more values too, as [redact.All] does.
func (v *Views) Redacted(a *Answer, more ...any) (*Answer, error) {
	if a.Callers != nil {
		return redactCallers(a, more)
	}
	data := a.Data
	if data.Objects != nil { // other answers share them
		var copied bytes.Buffer
		data.Objects = &workload.Objects{}
		if err := errors.Join(gob.NewEncoder(&copied).Encode(a.Objects), gob.NewDecoder(&copied).Decode(data.Objects)); err != nil {
			return nil, err
		}
	}
	var err error
	if data.Set, err = redact.All(a.Set, append(more, data.Objects)...); err != nil {
		return nil, err
	}
	return v.judge(data), nil
}

// redactCallers keeps the callers that were found, since a made-up glob need not match the made-up names.
func redactCallers(a *Answer, more []any) (*Answer, error) {
	q := *a.Query
	resolved, failed := callers.Find(a.Set, q)
	set, err := redact.All(a.Set, append(more, &q.Namespace, &q.Service, &q.Pattern, &q.Within, &resolved, &failed)...)
	if err != nil {
		return nil, err
	}
	c := report.NewCallers(set, q)
	if c.Callers, c.Failed = resolved, failed; c.Coverage.Complete && !a.Callers.Coverage.Complete {
		c.Coverage.Complete, c.Coverage.Holes = false, []string{"the reason is redacted"}
	}
	return &Answer{Data: Data{Set: set, Query: &q}, Callers: c}, nil
}
