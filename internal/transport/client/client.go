// Package client is the laptop's side of `trace` and `report`. It finds pods
// and agents with the user's credentials, and talks to the agents through the gateway
// or pods/exec. It changes nothing in the cluster, but for [Client.Inject].
package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"

	"github.com/dnsprobe/dnsprobe/internal/kube"
)

// requestTimeout bounds each request to the API server that is not a stream.
const requestTimeout = 30 * time.Second

// A Dialer opens a stream to an agent's socket. It may report a failure only when the stream is read.
type Dialer func(context.Context, Agent) (io.ReadWriteCloser, error)

// A Client reads a cluster and its agents.
type Client struct {
	api      *kube.Client
	dynamic  dynamic.Interface
	metadata metadata.Interface
	// dial is exec, or else the gateway's.
	dial, exec Dialer
	// namespace is the agents', once it is known.
	namespace string
	// gateway is the path of its agents, if that is in use, and confined is set if it shows only one namespace.
	gateway  string
	confined bool
	// gatewayHub is the hub that it has listed, if any.
	gatewayHub *Agent
	// ephemeral, if set, is the only agent.
	ephemeral *Agent
	notice    func(format string, args ...any)
	cronJobs  *lru.Cache
}

// Config sets up a [Client].
type Config struct {
	REST *rest.Config
	// Namespace is where dnsprobe is installed. If it is empty, the client looks.
	Namespace string
	// Notice receives what the user should know besides the results.
	Notice func(format string, args ...any)
}

// New returns a client. It makes no request.
func New(cfg Config) (*Client, error) {
	config := rest.CopyConfig(cfg.REST)
	config.QPS, config.Burst = 50, 100
	c := &Client{namespace: cfg.Namespace, notice: cfg.Notice, cronJobs: lru.New(maxJobs)}
	var errs [3]error
	c.api, errs[0] = kube.NewClient(config)
	c.dynamic, errs[2] = dynamic.NewForConfig(config)
	c.metadata, errs[1] = metadata.NewForConfig(config)
	for _, err := range errs {
		if err != nil {
			return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
		}
	}
	c.exec = execDialer(config, c.api.Core)
	c.dial = c.exec
	return c, nil
}

// may asks the API server whether the user has a right. In doubt it says yes.
func (c *Client) may(ctx context.Context, right authorizationv1.ResourceAttributes) bool {
	review := authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}
	body, err := json.Marshal(review)
	if err == nil {
		body, err = c.api.Core.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews").Timeout(requestTimeout).
			SetHeader("Content-Type", "application/json").SetHeader("Accept", "application/json").Body(body).Do(ctx).Raw()
	}
	return err != nil || json.Unmarshal(body, &review) != nil || review.Status.Allowed
}

// A PermissionError names a right that the user lacks.
type PermissionError struct{ Verb, Resource, Namespace string }

func (e *PermissionError) Error() string {
	scope, role := "in all namespaces", "ClusterRole dnsprobe-reader"
	if e.Namespace != "" {
		scope = "in namespace " + e.Namespace
	}
	if e.Resource == execResource {
		role = "Role dnsprobe-user there"
	}
	if e.Resource != execResource && e.Namespace != "" {
		role += ", or to edit there if dnsprobe has its gateway"
	}
	return fmt.Sprintf("permission denied: you cannot %s %s %s; ask an administrator to bind you to the %s", e.Verb, e.Resource, scope, role)
}

// explain adds the remedy to an error from the API server.
func explain(err error, verb, resource, namespace string) error {
	var unreachable *url.Error
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err):
		return &PermissionError{verb, resource, namespace}
	case apierrors.IsUnauthorized(err):
		return errors.New("the cluster does not accept your credentials; log in again, and check with kubectl get pods")
	case errors.As(err, &unreachable):
		return fmt.Errorf("cannot reach the cluster (%w); check --context, and that kubectl get pods works", unreachable.Err)
	}
	return fmt.Errorf("%s %s: %w", verb, resource, err)
}
