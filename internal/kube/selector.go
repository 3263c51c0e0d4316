package kube

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// Matcher returns a function that reports whether a client is among a target's.
func Matcher(t workload.Target) (func(*workload.Client) bool, error) {
	selector, err := labels.Parse(t.Selector)
	if err != nil {
		return nil, fmt.Errorf("bad selector; write it as for kubectl, like app=web: %w", err)
	}
	return func(c *workload.Client) bool {
		return t.Includes(c) && (t.Selector == "" || c.Pod != "" && selector.Matches(labels.Set(c.Labels)))
	}, nil
}
