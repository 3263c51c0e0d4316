package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"

	"github.com/dnsprobe/dnsprobe/internal/transport/push"
)

const (
	// nodeKey is where the API server states the node of a token's pod, from Kubernetes 1.30 on.
	nodeKey = "authentication.kubernetes.io/node-name"
	// reviewEvery is how long a token can outlast its pod. While the API server is away it stays good, since kubelet cannot renew it then.
	reviewEvery, retryAfter = 10 * time.Minute, time.Minute
	reviewTime              = 10 * time.Second
	// maxTokens has room for those of Kubernetes's 5,000 nodes, and the ones before them.
	maxTokens = 1 << 14
)

// Tokens asks the API server whose a token is. It is safe for concurrent use.
type Tokens struct {
	api  rest.Interface
	user string
	// known holds a review by the hash of each good token, and askers a limit for each address that has shown a new one.
	known, askers *lru.Cache
}

type review struct {
	node string
	due  time.Time
}

// NewTokens returns one that accepts those of a ServiceAccount.
func NewTokens(api rest.Interface, namespace, account string) *Tokens {
	return &Tokens{api: api, user: "system:serviceaccount:" + namespace + ":" + account, known: lru.New(maxTokens), askers: lru.New(maxTokens)}
}

// Node returns that of an agent's token. An error that is not [push.ErrNoAgent] says nothing about it.
func (t *Tokens) Node(ctx context.Context, token string, from netip.Addr) (string, error) {
	key := sha256.Sum256([]byte(token))
	if cached, ok := t.known.Get(key); ok {
		r := cached.(review)
		overdue := time.Since(r.due)
		if overdue > 0 {
			t.known.Add(key, review{r.node, time.Now().Add(retryAfter)})
		}
		switch {
		case overdue > retryAfter: // an agent that lives would have come sooner
			if _, err := t.review(ctx, token); errors.Is(err, push.ErrNoAgent) {
				return "", err
			}
		case overdue > 0:
			go t.review(context.WithoutCancel(ctx), token) //nolint:errcheck // the next request gets its result
		}
		return r.node, nil
	}
	if token == "" {
		return "", push.ErrNoAgent
	}
	// No pod may use up the hub's share of the API server.
	limit, ok := t.askers.Get(from)
	if !ok {
		limit = rate.NewLimiter(rate.Every(10*time.Second), 4)
		t.askers.Add(from, limit)
	}
	if !limit.(*rate.Limiter).Allow() {
		return "", errors.New("too many new tokens from one address")
	}
	return t.review(ctx, token)
}

func (t *Tokens) review(ctx context.Context, token string) (node string, err error) {
	ctx, cancel := context.WithTimeout(ctx, reviewTime)
	defer cancel()
	r := authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{push.Name}}}
	body, err := json.Marshal(r)
	if err == nil {
		body, err = t.api.Post().AbsPath("/apis/authentication.k8s.io/v1/tokenreviews").
			SetHeader("Content-Type", "application/json").SetHeader("Accept", "application/json").Body(body).Do(ctx).Raw()
	}
	if err == nil {
		err = json.Unmarshal(body, &r)
	}
	if err != nil {
		return "", err
	}
	key, nodes := sha256.Sum256([]byte(token)), r.Status.User.Extra[nodeKey]
	switch t.known.Remove(key); {
	case !r.Status.Authenticated || r.Status.User.Username != t.user || !slices.Contains(r.Status.Audiences, push.Name):
		return "", push.ErrNoAgent
	case len(nodes) != 1:
		return "", fmt.Errorf("%w: it names no node, which takes a pod's token and Kubernetes 1.30", push.ErrNoAgent)
	}
	t.known.Add(key, review{nodes[0], time.Now().Add(reviewEvery)})
	return nodes[0], nil
}
