package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/client"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// echo is a fleet whose agent answers with the request.
type echo struct{}

func (echo) Agents() map[string]client.Agent {
	return map[string]client.Agent{"n1": {Node: "n1", Pod: "secret-1", Ready: true}, "busy": {Node: "busy", Ready: true}, "broken": {Node: "broken", Ready: true}}
}

func (echo) Ask(ctx context.Context, agent client.Agent, request wire.Request, out io.Writer) error {
	if agent.Node == "broken" {
		return errors.New("exec in pod secret-2")
	}
	err := json.NewEncoder(out).Encode(request)
	if agent.Node == "busy" {
		select {
		case <-ctx.Done():
		case <-time.After(time.Hour):
		}
	}
	return err
}

// call asks as a user who may see the namespace of her name, or as admin.
func call(t testing.TB, caller, method, path, body string, changes ...func(*Gateway)) *httptest.ResponseRecorder {
	g := &Gateway{
		Fleet: echo{}, Log: slog.New(slog.DiscardHandler),
		Created: func(context.Context, string) (time.Time, error) { return kit.Epoch, nil },
		Authenticator: authenticator.RequestFunc(func(*http.Request) (*authenticator.Response, bool, error) {
			return &authenticator.Response{User: &user.DefaultInfo{Name: caller}}, caller != "", nil
		}),
		Authorizer: authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
			if caller == "admin" || caller == a.GetNamespace() {
				return authorizer.DecisionAllow, "", nil
			}
			return authorizer.DecisionNoOpinion, "", nil
		}),
	}
	for _, change := range changes {
		change(g)
	}
	response := httptest.NewRecorder()
	g.Handler().ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), method, wire.APIPath+path, strings.NewReader(body)))
	return response
}

func TestWhoIsServed(t *testing.T) {
	const request = `{"Version": 3, "Op": "summarize"}` + "\n"
	for _, c := range []struct {
		caller, method, path, body string
		want                       int
	}{
		{"", "GET", "", "", 401}, {"", "GET", "/namespaces/shop/agents", "", 401}, {"shop", "GET", "", "", 200},
		{"shop", "GET", "/namespaces/shop/agents", "", 200}, {"shop", "GET", "/namespaces/bank/agents", "", 403}, {"shop", "GET", "/agents", "", 403},
		{"shop", "POST", "/namespaces/shop/agents/n1/proxy", request, 200},
		{"shop", "POST", "/namespaces/shop/agents/n1/proxy", strings.TrimSpace(request), 200},
		{"shop", "POST", "/namespaces/shop/agents/n1/proxy", "nonsense\n", 400},
		{"shop", "POST", "/namespaces/shop/agents/n2/proxy", request, 503},
		{"shop", "POST", "/namespaces/shop/agents/broken/proxy", request, 503},
		{"shop", "POST", "/agents/n1/proxy", request, 403}, {"admin", "POST", "/agents/n1/proxy", request, 200},
		{"(host)", "POST", "/namespaces/(host)/agents/n1/proxy", request, 400},
	} {
		response := call(t, c.caller, c.method, c.path, c.body)
		if response.Code != c.want || strings.Contains(response.Body.String(), "secret") {
			t.Errorf("%+v: %d %s", c, response.Code, response.Body)
		}
	}
}

func TestATraceEndsWithHerRightOrHerNamespace(t *testing.T) {
	kit.Bubble(t, func(t *testing.T) {
		var began time.Time
		late := func() bool { return time.Since(began) >= time.Minute }
		lasts := func(change func(*Gateway)) time.Duration {
			began = time.Now()
			call(t, "shop", "POST", "/namespaces/shop/agents/busy/proxy", `{"Version": 3, "Op": "trace"}`, change)
			return time.Since(began)
		}
		kit.Equal(t, "with both", time.Hour, lasts(func(*Gateway) {}))
		kit.Equal(t, "without the right", time.Minute, lasts(func(g *Gateway) {
			g.Authorizer = authorizer.AuthorizerFunc(func(context.Context, authorizer.Attributes) (authorizer.Decision, string, error) {
				return map[bool]authorizer.Decision{false: authorizer.DecisionAllow, true: authorizer.DecisionDeny}[late()], "", nil
			})
		}))
		kit.Equal(t, "in a new namespace", time.Minute, lasts(func(g *Gateway) {
			g.Created = func(context.Context, string) (time.Time, error) { return map[bool]time.Time{true: began}[late()], nil }
		}))
	})
}

func TestATenantLeavesRoomOnANode(t *testing.T) {
	var q quota
	served, releases := map[string]int{}, []func(){}
	for tenant := range strings.SplitSeq("a a a a b b b c ", " ") {
		if release, ok := q.take(tenant, "n1"); ok {
			served[tenant]++
			releases = append(releases, release)
		}
	}
	kit.Equal(t, "requests", map[string]int{"a": 3, "b": 3, "": 1}, served)
	for _, release := range releases {
		release()
	}
	kit.Equal(t, "what is left", nil, q.used)
}

// Whatever she sends, what reaches the agent is confined to her namespace.
func FuzzRequest(f *testing.F) {
	f.Add(`{"Version": 3, "Op": "trace", "Target": {"Namespace": "shop", "Name": "web"}, "Tenant": {"Namespace": "", "Since": "2001-01-01T00:00:00Z"}}`)
	f.Add(`{"Version": 3, "Op": "summarize", "Scope": {"Target": {"Namespace": "bank"}, "Workloads": [{"namespace": "bank"}]}}`)
	f.Fuzz(func(t *testing.T, body string) {
		if response := call(t, "shop", "POST", "/namespaces/shop/agents/n1/proxy", body); response.Code == http.StatusOK {
			got := kit.Must(wire.ReadRequest(response.Body))
			kit.Equal(t, "the tenant", workload.Tenant{Namespace: "shop", Since: kit.Epoch}, got.Tenant)
			kit.Equal(t, "the namespaces", "shop shop", got.Target.Namespace+" "+got.Scope.Target.Namespace)
		}
	})
}
