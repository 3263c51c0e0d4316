// Package gateway serves the agents as an aggregated API, so that Kubernetes
// authenticates each caller, authorises her by namespace, and audits the use.
//
// It filters nothing itself. It marks a request with its tenant, and the agent keeps to that.
package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/transport/client"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// A Fleet is a [client.Fleet].
type Fleet interface {
	Agents() map[string]client.Agent
	Ask(ctx context.Context, agent client.Agent, request wire.Request, out io.Writer) error
}

// A Gateway is the handler of the API.
type Gateway struct {
	// Authenticator has to accept only what comes through the API server.
	Authenticator authenticator.Request
	Authorizer    authorizer.UnconditionalAuthorizer
	Fleet         Fleet
	// Created returns when a namespace was.
	Created func(ctx context.Context, namespace string) (time.Time, error)
	// Ready reports whether the API server trusts this replica.
	Ready func() bool
	Log   *slog.Logger

	quota quota
}

var resource = schema.GroupResource{Group: wire.APIGroup, Resource: wire.APIResource}

// Handler returns its routes. Only /healthz is open to all.
func (g *Gateway) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if !g.Ready() {
			http.Error(w, "not registered yet", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.Handle("GET "+wire.APIPath, g.guard("", "", discover))
	for _, scope := range []string{"", "/namespaces/{namespace}"} {
		agents := wire.APIPath + scope + "/" + wire.APIResource
		mux.Handle("GET "+agents, g.guard("list", "", g.list))
		mux.Handle("POST "+agents+"/{node}/"+wire.APISubresource, g.guard("create", wire.APISubresource, g.proxy))
	}
	return mux
}

// guard serves a route to those who may use a verb on it. Discovery has none.
func (g *Gateway) guard(verb, subresource string, serve func(http.ResponseWriter, *http.Request, user.Info) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := g.admit(r, verb, subresource)
		if err == nil {
			err = serve(w, r, caller)
		}
		if err == nil {
			return
		}
		refusal, ok := errors.AsType[*apierrors.StatusError](err)
		if !ok {
			// The cause may name what the caller is not to see.
			g.Log.Error("request failed", "path", r.URL.Path, "error", err)
			refusal = apierrors.NewServiceUnavailable("the gateway could not serve this; its log says why")
		}
		status := refusal.Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		respond(w, int(status.Code), status)
	})
}

func (g *Gateway) admit(r *http.Request, verb, subresource string) (user.Info, error) {
	caller, ok, err := g.Authenticator.AuthenticateRequest(r)
	if err != nil || !ok {
		return nil, apierrors.NewUnauthorized("requests have to come through the API server")
	}
	return caller.User, g.authorise(r, caller.User, verb, subresource)
}

func (g *Gateway) authorise(r *http.Request, caller user.Info, verb, subresource string) error {
	namespace := r.PathValue("namespace")
	switch {
	case verb == "":
		return nil
	case namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0:
		return apierrors.NewBadRequest("that is no namespace")
	}
	decision, _, err := g.Authorizer.Authorize(r.Context(), authorizer.AttributesRecord{
		User: caller, Verb: verb, ResourceRequest: true, Namespace: namespace,
		APIGroup: wire.APIGroup, APIVersion: wire.APIVersion, Resource: wire.APIResource, Subresource: subresource, Name: r.PathValue("node"),
	})
	switch {
	case decision == authorizer.DecisionAllow:
		return nil
	case err != nil:
		return fmt.Errorf("authorise: %w", err)
	}
	return apierrors.NewForbidden(resource, r.PathValue("node"), fmt.Errorf("%s may not %s it there", caller.GetName(), verb))
}

func respond(w http.ResponseWriter, code int, document any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(document) // if the caller is still there
}

func discover(w http.ResponseWriter, _ *http.Request, _ user.Info) error {
	respond(w, http.StatusOK, metav1.APIResourceList{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: wire.APIGroup + "/" + wire.APIVersion,
		APIResources: []metav1.APIResource{
			{Name: wire.APIResource, SingularName: "agent", Namespaced: true, Kind: "Agent", Verbs: []string{"list"}},
			{Name: wire.APIResource + "/" + wire.APISubresource, Namespaced: true, Kind: "Agent", Verbs: []string{"create"}},
		},
	})
	return nil
}

func (g *Gateway) list(w http.ResponseWriter, _ *http.Request, _ user.Info) error {
	agents := g.Fleet.Agents()
	list := wire.AgentList{TypeMeta: metav1.TypeMeta{APIVersion: wire.APIGroup + "/" + wire.APIVersion, Kind: "AgentList"}, Items: []wire.AgentItem{}}
	for _, node := range slices.Sorted(maps.Keys(agents)) {
		item := wire.AgentItem{Metadata: metav1.ObjectMeta{Name: node}, Ready: agents[node].Ready, Unscheduled: agents[node].Unscheduled}
		if node == wire.HubName {
			list.Hub = &item
		} else {
			list.Items = append(list.Items, item)
		}
	}
	respond(w, http.StatusOK, list)
	return nil
}

func (g *Gateway) proxy(w http.ResponseWriter, r *http.Request, caller user.Info) error {
	namespace, agent := r.PathValue("namespace"), g.Fleet.Agents()[r.PathValue("node")]
	if !agent.Ready {
		return apierrors.NewServiceUnavailable("no ready agent on that node")
	}
	release, ok := g.quota.take(namespace, agent.Node)
	if !ok {
		return apierrors.NewTooManyRequests("too many traces and reports at once; end one and try again", 0)
	}
	defer release()

	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(wire.Silence))
	request, err := wire.ReadRequest(r.Body)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	if request.Tenant = (workload.Tenant{Namespace: namespace}); namespace != "" {
		if request.Tenant.Since, err = g.Created(r.Context(), namespace); err != nil {
			return err
		}
	}
	if err := request.Confine(); err != nil {
		return apierrors.NewForbidden(resource, agent.Node, err)
	}

	w.Header().Set("Content-Type", "application/x-ndjson")
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	watching.Go(func() {
		defer cancel()
		g.awaitRevocation(r.Clone(ctx), caller, request.Tenant)
	})
	out := &streamWriter{w: w}
	if err := g.Fleet.Ask(ctx, agent, *request, out); err != nil && !out.began && r.Context().Err() == nil {
		return fmt.Errorf("ask the agent on %s: %s", agent.Node, err.Error()) // as text, so that no status in it reaches the caller
	}
	return nil
}

// recheckEvery is how long a trace can outlast its caller's right, or her namespace, besides the authoriser's cache.
const recheckEvery = 5 * time.Second

// awaitRevocation returns when a request ends, or would no longer be served as it was.
func (g *Gateway) awaitRevocation(r *http.Request, caller user.Info, tenant workload.Tenant) {
	ticker := time.NewTicker(recheckEvery)
	defer ticker.Stop()
	for {
		select {
		case <-r.Context().Done():
			return
		case <-ticker.C:
		}
		if g.authorise(r, caller, "create", wire.APISubresource) != nil {
			return
		}
		if tenant.Confined() {
			if created, err := g.Created(r.Context(), tenant.Namespace); err != nil || !created.Equal(tenant.Since) {
				return
			}
		}
	}
}

// A streamWriter sends each write at once, and gives up on a caller who does not read.
type streamWriter struct {
	w     http.ResponseWriter
	began bool
}

func (s *streamWriter) Write(p []byte) (int, error) {
	s.began = true
	controller := http.NewResponseController(s.w)
	_ = controller.SetWriteDeadline(time.Now().Add(wire.Silence))
	n, err := s.w.Write(p)
	return n, errors.Join(err, controller.Flush())
}
