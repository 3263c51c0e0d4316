// Package scrapetoken keeps the bearer token with which Prometheus gets the DNS names in the metrics.
//
// The token is random, and means nothing to the API server, so it may cross plain HTTP. It is read
// from a file, so scraping needs no API server. In a cluster that file is a Secret's. The manifests
// ship the Secret empty, since kustomize cannot make a random value and helm template would make
// another at each run, and the first agent to start fills it.
package scrapetoken

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/textfile"
)

const (
	// key is the token's in the Secret.
	key      = "token"
	maxBytes = 1 << 20
	// checkEvery is a third of the time that kubelet can take to update the file.
	checkEvery = 30 * time.Second
)

// A Token is safe for concurrent use.
type Token struct {
	// File holds the token, once there is one.
	File string
	// fetched stands in for that until kubelet has written it.
	fetched atomic.Pointer[[]byte]
}

// Is reports whether a scrape has presented the token.
func (t *Token) Is(presented string) bool {
	token, _ := t.Read()
	if fetched := t.fetched.Load(); len(token) == 0 && fetched != nil {
		token = *fetched
	}
	return len(token) > 0 && subtle.ConstantTimeCompare(token, []byte(presented)) == 1
}

// Read returns what is in the file, less the space around it, as Prometheus does.
func (t *Token) Read() ([]byte, error) {
	file, err := os.Open(t.File)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	token, err := io.ReadAll(textfile.Reader(file, maxBytes))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.File, err)
	}
	return bytes.TrimSpace(token), nil
}

// Provide makes sure, until ctx ends, that the Secret behind the file has a token. It makes no request while the file does.
func (t *Token) Provide(ctx context.Context, client *kube.Client, secret types.NamespacedName, log *slog.Logger) {
	failing := false
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		if token, _ := t.Read(); len(token) > 0 {
			t.fetched.Store(nil)
			return
		}
		request, cancel := context.WithTimeout(ctx, checkEvery)
		defer cancel()
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return t.fill(request, client, secret) })
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("cannot set up the token for scrapes; metrics may lack names until this clears", "secret", secret.String(), "error", err)
		}
		failing = err != nil
	}, checkEvery, 0.5, true)
}

func (t *Token) fill(ctx context.Context, client *kube.Client, name types.NamespacedName) error {
	secrets := client.Secrets(name.Namespace)
	secret, err := secrets.Get(ctx, name.Name, metav1.GetOptions{})
	if err == nil && len(bytes.TrimSpace(secret.Data[key])) == 0 {
		secret.Data = map[string][]byte{key: []byte(rand.Text())}
		secret, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	t.fetched.Store(new(bytes.TrimSpace(secret.Data[key])))

	// The Prometheus Operator passes over a PodMonitor whose Secret lacks its key, and by default watches
	// no Secret in this namespace. It looks again when the PodMonitor's labels change.
	label := fmt.Appendf(nil, `{"metadata": {"labels": {"dnsprobe.github.io/token-version": %q}}}`, secret.ResourceVersion)
	err = client.Core.Patch(types.MergePatchType).AbsPath("/apis/monitoring.coreos.com/v1/namespaces", name.Namespace, "podmonitors/dnsprobe").
		Body(label).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
