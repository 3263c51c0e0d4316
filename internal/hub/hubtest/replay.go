package hubtest

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// A recording is one node's file, as it is being played.
type recording struct {
	*capture.Source
	file     *os.File
	next     *capture.Message
	pipeline *pipeline.Pipeline
}

func openRecording(path string) (r *recording, err error) {
	r = &recording{}
	if r.file, err = os.Open(path); err != nil {
		return nil, err
	}
	if r.Source, err = capture.Read(r.file, capture.Config{Signals: true, Records: true}); err == nil {
		err = r.advance()
	}
	return r, err
}

func (r *recording) advance() (err error) {
	if r.next, err = r.Next(); err != nil {
		r.next = nil
		_ = r.file.Close()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, capture.ErrTruncated) {
		return nil
	}
	return err
}

// Replay gives each capture to an agent that is named after it. They analyse it as a command would, so that only the way of the counts differs.
// They push at some pace, and each is called after they have.
func Replay(dir string, paths []string, directory *pods.Directory, pace time.Duration, each func(*Cluster)) (*Cluster, error) {
	var start, end time.Time
	var surveys []*analyze.Survey
	for _, path := range paths {
		survey := analyze.NewSurvey()
		r, err := openRecording(path)
		for ; err == nil && r.next != nil; err = r.advance() {
			if survey.Add(r.next); start.IsZero() || r.next.Time.Before(start) {
				start = r.next.Time
			}
			if r.next.Time.After(end) {
				end = r.next.Time
			}
		}
		if err != nil {
			return nil, err
		}
		survey.Finish()
		surveys = append(surveys, survey)
	}

	c := New(dir, start)
	var recordings []*recording
	for i, elsewhere := range analyze.Divide(surveys) {
		r, err := openRecording(paths[i])
		if err != nil {
			return nil, err
		}
		node, _, _ := strings.Cut(filepath.Base(paths[i]), ".")
		r.pipeline = pipeline.New(pipeline.Config{Directory: directory, Store: c.StartAgent(node).Store, Elsewhere: elsewhere, Recorded: true})
		recordings = append(recordings, r)
	}
	for end = end.Add(time.Microsecond); c.Now.Before(end); each(c) {
		if c.Now = c.Now.Add(pace); c.Now.After(end) {
			c.Now = end
		}
		for _, r := range recordings {
			for r.next != nil && r.next.Time.Before(c.Now) {
				r.pipeline.Add(r.next)
				if err := r.advance(); err != nil {
					return nil, err
				}
			}
			if c.Now.Equal(end) {
				r.pipeline.Flush()
			}
			r.pipeline.Count(r.Stats(), c.Now.Add(-1))
		}
		c.Push()
	}
	return c, nil
}
