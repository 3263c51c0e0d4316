package gateway

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/dnsprobe/dnsprobe/internal/kube"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

// An aggregator is an API server with at most one APIService.
type aggregator struct {
	mu          sync.Mutex
	service     *apiService
	writes      int
	replicas    map[string]*Registration
	unreachable bool
}

func (a *aggregator) RoundTrip(request *http.Request) (*http.Response, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	w := httptest.NewRecorder()
	var body any = metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: "role"}}
	switch resource := path.Base(request.URL.Path); {
	case resource == "pods":
		var list corev1.PodList
		for name, r := range a.replicas {
			pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}
			if r.Ready() {
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			}
			list.Items = append(list.Items, pod)
		}
		body = list
	case resource != apiServiceName:
	case request.Method == http.MethodPatch:
		var applied apiService
		kit.Must(0, json.NewDecoder(request.Body).Decode(&applied))
		if version := applied.Metadata.ResourceVersion; version != "" && (a.service == nil || version != a.service.Metadata.ResourceVersion) {
			w.WriteHeader(http.StatusConflict)
			break
		}
		a.writes++
		a.service, applied.Metadata.ResourceVersion = &applied, fmt.Sprint(a.writes)
	case a.service == nil:
		w.WriteHeader(http.StatusNotFound)
	case request.Method == http.MethodDelete:
		a.service = nil
	default:
		if body = a.service; a.unreachable {
			a.service.Status.Conditions = []metav1.Condition{{Type: "Available", Status: metav1.ConditionFalse, Message: "i/o timeout"}}
		}
	}
	_ = json.NewEncoder(w).Encode(body)
	return w.Result(), nil
}

// start runs a replica until it fails, or stop is called.
func (a *aggregator) start(t *testing.T, pod string) (stop func() error) {
	client := kit.Must(kube.NewClient(&rest.Config{Host: "http://api.invalid", Transport: a, QPS: -1}))
	r := kit.Must(NewRegistration(client.Core, types.NamespacedName{Namespace: "obs", Name: pod}, 5*time.Minute, slog.New(slog.DiscardHandler)))
	a.mu.Lock()
	defer a.mu.Unlock()
	a.replicas[pod] = r
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- r.Run(ctx) }()
	return func() error {
		cancel()
		err := <-ended
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.replicas, pod)
		return err
	}
}

// registered returns a copy of the APIService, or nil.
func (a *aggregator) registered() *apiService {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.service == nil {
		return nil
	}
	return new(*a.service)
}

// verify lets time pass, in which the API server has to accept each ready replica at any moment. It returns the certificates that it met.
func (a *aggregator) verify(d time.Duration) map[*x509.Certificate]bool {
	met := map[*x509.Certificate]bool{}
	for range d / time.Second {
		time.Sleep(time.Second)
		synctest.Wait()
		roots := kit.Must(cert.NewPoolFromBytes(a.registered().Spec.CABundle))
		for _, r := range a.replicas {
			if leaf := kit.Must(r.Certificate(nil)).Leaf; r.Ready() {
				met[leaf] = true
				kit.Must(leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "dnsprobe-gateway.obs.svc"}))
			}
		}
	}
	return met
}

func TestRegistrationLastsAsLongAsAReplicaServes(t *testing.T) {
	kit.Bubble(t, func(t *testing.T) {
		a := &aggregator{replicas: map[string]*Registration{}}
		stopFirst, stopSecond := a.start(t, "first"), a.start(t, "second")
		kit.Equal(t, "certificates, with one renewal each", 4, len(a.verify(6*time.Minute)))
		kit.Equal(t, "the owner", "role", a.registered().Metadata.OwnerReferences[0].UID)
		kit.Equal(t, "skips verification", false, a.registered().Spec.InsecureSkipTLSVerify)

		kit.Equal(t, "error", nil, stopFirst())
		a.verify(time.Minute)
		kit.Equal(t, "certificates left", 1, len(kit.Must(cert.ParseCertsPEM(a.registered().Spec.CABundle))))
		version := a.registered().Metadata.ResourceVersion
		a.verify(time.Minute)
		kit.Equal(t, "the version while nothing changes", version, a.registered().Metadata.ResourceVersion)

		kit.Equal(t, "error", nil, stopSecond())
		kit.Equal(t, "registered after the last has left", false, a.registered() != nil)
	})
}

func TestAGatewayOutOfReachIsWithdrawn(t *testing.T) {
	kit.Bubble(t, func(t *testing.T) {
		a := &aggregator{replicas: map[string]*Registration{}, unreachable: true}
		stop := a.start(t, "first")
		time.Sleep(2 * maxUnavailable)
		synctest.Wait()
		kit.Equal(t, "registered", false, a.registered() != nil)
		kit.Equal(t, "error", errUnreachable, stop())
	})
}
