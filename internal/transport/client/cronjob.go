package client

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
)

// maxJobs bounds the Jobs whose owner is remembered.
const maxJobs = 4096

// matcher is [workload.Target.Matcher], but counts as a CronJob's the Jobs that
// were made from it by hand. Only the Job shows that, and not its pods.
func (c *Client) matcher(ctx context.Context, target workload.Target) (func(*workload.Client) bool, error) {
	match, err := kube.Matcher(target)
	if err != nil || target.Kind != "CronJob" {
		return match, err
	}
	return func(client *workload.Client) bool {
		job := client.Workload
		inNamespace := target.Namespace == "" || target.Namespace == job.Namespace
		return match(client) || job.Kind == "Job" && inNamespace && c.cronJobOf(ctx, job) == target.Name
	}, nil
}

// cronJobOf returns the name of the CronJob that owns a Job, or "" if there is none or the Job cannot be read.
func (c *Client) cronJobOf(ctx context.Context, job workload.Ref) string {
	if name, known := c.cronJobs.Get(job); known {
		return name.(string)
	}
	var name string
	object, err := c.object(ctx, job)
	if err == nil {
		for _, owner := range object.GetOwnerReferences() {
			if owner.Kind == "CronJob" {
				name = owner.Name
			}
		}
	} else if !apierrors.IsNotFound(err) && ctx.Err() == nil {
		c.notice("Cannot tell whether %s is a run of the CronJob: %v.", job, err)
	}
	c.cronJobs.Add(job, name)
	return name
}
