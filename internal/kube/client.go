// Package kube is all that dnsprobe knows of Kubernetes's API: clients for the few kinds that it reads,
// and their translation into package workload's terms, from the API server or from a file that kubectl wrote.
package kube

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
)

// scheme has two groups. Each of client-go's typed clients links all sixty, which would double the binary and its build time.
var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(corev1.AddToScheme(s))
	utilruntime.Must(discoveryv1.AddToScheme(s))
	return s
}()

// ParameterCodec writes options into a request's URL.
var ParameterCodec = runtime.NewParameterCodec(scheme)

// A Client reaches an API server.
type Client struct {
	// These are for watches, and for requests that have no typed client.
	Core, Discovery rest.Interface
}

// NewClient returns one. It makes no request.
func NewClient(config *rest.Config) (*Client, error) {
	group := func(path string, version schema.GroupVersion) (*rest.RESTClient, error) {
		c := rest.CopyConfig(config)
		c.APIPath, c.GroupVersion, c.NegotiatedSerializer = path, &version, serializer.NewCodecFactory(scheme).WithoutConversion()
		if err := rest.SetKubernetesDefaults(c); err != nil {
			return nil, err
		}
		return rest.RESTClientFor(c)
	}
	core, err := group("/api", corev1.SchemeGroupVersion)
	if err != nil {
		return nil, err
	}
	discovery, err := group("/apis", discoveryv1.SchemeGroupVersion)
	return &Client{core, discovery}, err
}

type object[T any] interface {
	*T
	runtime.Object
	metav1.Object
}

type list[L any] interface {
	*L
	runtime.Object
}

func typed[T, L any, PT object[T], PL list[L]](client rest.Interface, resource, namespace string) *gentype.ClientWithList[PT, PL] {
	return gentype.NewClientWithList(resource, client, ParameterCodec, namespace, func() PT { return new(T) }, func() PL { return new(L) }, gentype.PrefersProtobuf[PT]())
}

// Pods returns the client for those of a namespace, or of all for "".
func (c *Client) Pods(namespace string) *gentype.ClientWithList[*corev1.Pod, *corev1.PodList] {
	return typed[corev1.Pod, corev1.PodList](c.Core, "pods", namespace)
}

// Services returns the client for those of a namespace, or of all for "".
func (c *Client) Services(namespace string) *gentype.ClientWithList[*corev1.Service, *corev1.ServiceList] {
	return typed[corev1.Service, corev1.ServiceList](c.Core, "services", namespace)
}

// EndpointSlices returns the client for those of a namespace, or of all for "".
func (c *Client) EndpointSlices(namespace string) *gentype.ClientWithList[*discoveryv1.EndpointSlice, *discoveryv1.EndpointSliceList] {
	return typed[discoveryv1.EndpointSlice, discoveryv1.EndpointSliceList](c.Discovery, "endpointslices", namespace)
}

// Events returns the client for those of a namespace, or of all for "".
func (c *Client) Events(namespace string) *gentype.ClientWithList[*corev1.Event, *corev1.EventList] {
	return typed[corev1.Event, corev1.EventList](c.Core, "events", namespace)
}

// Secrets returns the client for those of a namespace, or of all for "".
func (c *Client) Secrets(namespace string) *gentype.ClientWithList[*corev1.Secret, *corev1.SecretList] {
	return typed[corev1.Secret, corev1.SecretList](c.Core, "secrets", namespace)
}

// ConfigMaps returns the client for those of a namespace.
func (c *Client) ConfigMaps(namespace string) *gentype.ClientWithList[*corev1.ConfigMap, *corev1.ConfigMapList] {
	return typed[corev1.ConfigMap, corev1.ConfigMapList](c.Core, "configmaps", namespace)
}

// Namespaces returns the client for those.
func (c *Client) Namespaces() *gentype.ClientWithList[*corev1.Namespace, *corev1.NamespaceList] {
	return typed[corev1.Namespace, corev1.NamespaceList](c.Core, "namespaces", "")
}
