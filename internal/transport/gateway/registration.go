package gateway

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// While an APIService is unavailable, no namespace finishes deleting. So the manifests
// do not hold it: a replica that serves makes it, and the last one to leave removes it.

const (
	// name is that of the gateway's Service and ClusterRole, and its pods' label.
	name           = "dnsprobe-gateway"
	apiServiceName = wire.APIVersion + "." + wire.APIGroup
	apiServicePath = "/apis/apiregistration.k8s.io/v1/apiservices/" + apiServiceName

	// checkEvery is the pace once all is in order, and settleTime the pace until then.
	// That is also ample for each API server to learn of a new caBundle.
	checkEvery, settleTime = 10 * time.Second, time.Second
	// maxUnavailable is twice the time after which the API server probes an APIService again.
	maxUnavailable = time.Minute
	requestTimeout = 5 * time.Second
)

// A Registration keeps the APIService in step with one replica.
type Registration struct {
	api       rest.Interface
	namespace string
	log       *slog.Logger
	certs     certificates
	ready     atomic.Bool
	// unavailableSince is zero unless the APIService is, although this replica is ready.
	unavailableSince time.Time
}

// NewRegistration returns that of a pod, with its first certificate. It makes no request.
func NewRegistration(api rest.Interface, pod types.NamespacedName, renewEvery time.Duration, log *slog.Logger) (*Registration, error) {
	r := &Registration{api: api, namespace: pod.Namespace, log: log}
	r.certs.pod, r.certs.host, r.certs.renewEvery = pod.Name, name+"."+pod.Namespace+".svc", renewEvery
	return r, r.certs.renew()
}

// Certificate is a [tls.Config.GetCertificate].
func (r *Registration) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return r.certs.serving.Load(), nil
}

// Ready reports whether the API server trusts this replica.
func (r *Registration) Ready() bool { return r.ready.Load() }

var errUnreachable = errors.New("the API server cannot reach the gateway, so the APIService was removed; " +
	"open the gateway's port to the control plane, or put it on the host network")

// Run registers a replica that is listening, until ctx ends or the API server proves unable to reach it.
func (r *Registration) Run(ctx context.Context) error {
	var failure string
	for {
		settled, err := r.sync(ctx)
		switch {
		case errors.Is(err, errUnreachable):
			return errors.Join(err, r.remove(ctx))
		case err == nil || apierrors.IsConflict(err) || ctx.Err() != nil:
			failure = ""
		case err.Error() != failure:
			failure = err.Error()
			r.log.Warn("cannot register the APIService", "error", err)
		}
		pause := settleTime
		if settled {
			pause = checkEvery
		}
		select {
		case <-ctx.Done():
			return r.leave(context.WithoutCancel(ctx))
		case <-time.After(pause):
		}
	}
}

// An apiService is what the gateway uses of one, which spares it the aggregator's module.
type apiService struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            apiServiceSpec    `json:"spec"`
	Status          struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status,omitzero"`
}

type apiServiceSpec struct {
	Group                 string         `json:"group"`
	Version               string         `json:"version"`
	GroupPriorityMinimum  int            `json:"groupPriorityMinimum"`
	VersionPriority       int            `json:"versionPriority"`
	Service               map[string]any `json:"service"`
	CABundle              []byte         `json:"caBundle"`
	InsecureSkipTLSVerify bool           `json:"insecureSkipTLSVerify"`
}

// sync takes one step, and reports whether none was needed.
func (r *Registration) sync(ctx context.Context) (settled bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := r.certs.renew(); err != nil {
		return false, err
	}
	var present apiService
	if err := get(ctx, r.api.Get().AbsPath(apiServicePath), &present); err != nil && !apierrors.IsNotFound(err) {
		return false, err
	}
	// After the APIService, so that any replica whose certificate is in that is among these.
	replicas, err := r.replicas(ctx)
	if err != nil {
		return false, err
	}
	var names []string
	for _, pod := range replicas {
		names = append(names, pod.Name)
	}
	bundle, trusted, err := r.certs.bundle(present.Spec.CABundle, names)
	if err != nil {
		return false, err
	}
	if !bytes.Equal(bundle, present.Spec.CABundle) {
		if err := r.apply(ctx, present.Metadata.ResourceVersion, bundle); err != nil || !trusted {
			return false, err
		}
	}
	r.certs.promote()
	r.ready.Store(true)

	switch available := meta.FindStatusCondition(present.Status.Conditions, "Available"); {
	case available == nil || available.Status == metav1.ConditionTrue:
		r.unavailableSince = time.Time{}
	case r.unavailableSince.IsZero():
		r.unavailableSince = time.Now()
	case time.Since(r.unavailableSince) > maxUnavailable:
		return false, fmt.Errorf("%w (%s)", errUnreachable, available.Message)
	}
	return true, nil
}

// apply writes the APIService, unless it has changed since some version. Unlike a plain create, that takes a right to only this one.
func (r *Registration) apply(ctx context.Context, version string, bundle []byte) error {
	// Whatever uninstalls the gateway deletes its ClusterRole, and the garbage collector then deletes this.
	var owner metav1.PartialObjectMetadata
	if err := get(ctx, r.api.Get().AbsPath("/apis/rbac.authorization.k8s.io/v1/clusterroles", name), &owner); err != nil {
		return err
	}
	body, err := json.Marshal(apiService{
		TypeMeta: metav1.TypeMeta{APIVersion: "apiregistration.k8s.io/v1", Kind: "APIService"},
		Metadata: metav1.ObjectMeta{
			Name: apiServiceName, ResourceVersion: version, Labels: map[string]string{"app.kubernetes.io/name": name},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Name: name, UID: owner.UID}},
		},
		Spec: apiServiceSpec{
			Group: wire.APIGroup, Version: wire.APIVersion, GroupPriorityMinimum: 100, VersionPriority: 100,
			Service: map[string]any{"name": name, "namespace": r.namespace}, CABundle: bundle,
		},
	})
	if err != nil {
		return err
	}
	return r.api.Patch(types.ApplyPatchType).AbsPath(apiServicePath).Param("fieldManager", name).Param("force", "true").Body(body).Do(ctx).Error()
}

// leave removes the APIService unless another replica stays. One that is only starting will make it again.
func (r *Registration) leave(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	replicas, err := r.replicas(ctx)
	if err != nil {
		return err
	}
	for _, pod := range replicas {
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil && pod.Name != r.certs.pod {
				time.Sleep(2 * settleTime) // the API server comes here until it learns that this pod is leaving
				return nil
			}
		}
	}
	return r.remove(ctx)
}

func (r *Registration) remove(ctx context.Context) error {
	if err := r.api.Delete().AbsPath(apiServicePath).Timeout(requestTimeout).Do(ctx).Error(); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("remove the APIService: %w", err)
	}
	return nil
}

func (r *Registration) replicas(ctx context.Context) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := get(ctx, r.api.Get().AbsPath("/api/v1/namespaces", r.namespace, "pods").Param("labelSelector", "app.kubernetes.io/name="+name), &list)
	return list.Items, err
}

func get(ctx context.Context, request *rest.Request, into any) error {
	body, err := request.SetHeader("Accept", "application/json").Do(ctx).Raw()
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
