package testkit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// A Sample is one series of a scrape.
type Sample struct {
	Name   string
	Labels map[string]string
	Value  float64
}

// Samples are a scrape.
type Samples []Sample

// Sum adds up the series of a name that have some labels, given as name, value, name, value.
func (s Samples) Sum(name string, labels ...string) (sum float64) {
	for _, sample := range s.Select(name, labels...) {
		sum += sample.Value
	}
	return sum
}

// Select returns the series that [Samples.Sum] would add up.
func (s Samples) Select(name string, labels ...string) (selected Samples) {
	for _, sample := range s {
		match := sample.Name == name
		for i := 0; i < len(labels); i += 2 {
			match = match && sample.Labels[labels[i]] == labels[i+1]
		}
		if match {
			selected = append(selected, sample)
		}
	}
	return selected
}

// Parse reads Prometheus's text format.
func Parse(r io.Reader) (samples Samples, err error) {
	decoder := expfmt.SampleDecoder{Dec: expfmt.NewDecoder(r, expfmt.NewFormat(expfmt.TypeTextPlain)), Opts: &expfmt.DecodeOptions{}}
	for {
		var vector model.Vector
		if err := decoder.Decode(&vector); errors.Is(err, io.EOF) {
			return samples, nil
		} else if err != nil {
			return nil, err
		}
		for _, s := range vector {
			sample := Sample{Name: string(s.Metric[model.MetricNameLabel]), Labels: map[string]string{}, Value: float64(s.Value)}
			delete(s.Metric, model.MetricNameLabel)
			for name, value := range s.Metric {
				sample.Labels[string(name)] = string(value)
			}
			samples = append(samples, sample)
		}
	}
}

// Get fetches a page. The client may be nil.
func Get(ctx context.Context, client *http.Client, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := cmp.Or(client, &http.Client{Transport: &http.Transport{}}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return body, err
}

// Scrape fetches and parses metrics.
func Scrape(ctx context.Context, client *http.Client, url string) (Samples, error) {
	page, err := Get(ctx, client, url)
	if err != nil {
		return nil, err
	}
	return Parse(bytes.NewReader(page))
}
