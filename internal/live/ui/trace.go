package ui

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/live"
	"github.com/dnsprobe/dnsprobe/internal/model/tally"
	"github.com/dnsprobe/dnsprobe/internal/phrase"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/report/html"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
)

// A traced is a lookup as the page's script takes it.
type traced struct {
	Time    string   `json:"time"`
	Pod     string   `json:"pod"`
	Name    string   `json:"name"`
	Outcome string   `json:"outcome"`
	Slow    bool     `json:"slow"`
	Cost    string   `json:"cost"`
	Steps   []string `json:"steps"`
}

func newTraced(l *report.Lookup) traced {
	t := traced{
		Time: time.Time(l.Start).Local().Format("15:04:05.000"), Pod: text.Escape(strings.TrimSpace(path.Base(l.Who()) + " " + l.Asker())), Name: text.Escape(l.Name),
		Outcome: report.Outcome(l.Outcome), Slow: l.DurationSeconds >= tally.HurtWait.Seconds(), Cost: phrase.Count(l.Queries, "query"), Steps: []string{},
	}
	if l.Outcome != live.Waiting {
		t.Cost += ", " + phrase.Seconds(l.DurationSeconds)
	}
	for _, s := range l.Steps {
		step := fmt.Sprintf("%s %s: %s from %s after %s", s.Name, strings.Join(s.Types, "+"), s.Result, s.Server, phrase.Seconds(s.DurationSeconds))
		if s.Wasted {
			step += " (wasted)"
		}
		t.Steps = append(t.Steps, text.Escape(step))
	}
	return t
}

// trace sends a workload's lookups as server-sent events.
func (s *Server) trace(w http.ResponseWriter, request *http.Request, view html.View) {
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(event string, value any) {
		data, _ := json.Marshal(value) // text and flags only
		_, _ = fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, data)
	}
	tail, said := s.views.Follow(request.Context(), questionOf(view)), ""
	for tick := time.Tick(250 * time.Millisecond); ; {
		lookups, state, ended := tail.Take()
		if lookups != nil {
			items := make([]traced, len(lookups))
			for i, l := range lookups {
				items[i] = newTraced(l)
			}
			send("lookups", items)
		}
		if state != said {
			said = state
			send("state", text.Escape(state))
		}
		if ended {
			send("end", nil)
		}
		if http.NewResponseController(w).Flush() != nil || ended {
			return
		}
		select {
		case <-request.Context().Done():
			return
		case <-tick:
		}
	}
}
