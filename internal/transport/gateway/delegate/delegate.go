// Package delegate asks the API server who a caller is, and what she may do.
// It is apart from the gateway because its libraries take minutes to compile.
package delegate

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
)

// Authenticator believes the user's name in a request's headers only if its certificate is the API server's. It takes no tokens.
func Authenticator(ctx context.Context, kube kubernetes.Interface) (authenticator.Request, error) {
	const name = "extension-apiserver-authentication"
	ca, err := dynamiccertificates.NewDynamicCAFromConfigMapController("front-proxy", metav1.NamespaceSystem, name, "requestheader-client-ca-file", kube)
	if err != nil {
		return nil, err
	}
	headers := headerrequest.NewRequestHeaderAuthRequestController(name, metav1.NamespaceSystem, kube, "requestheader-username-headers",
		"requestheader-uid-headers", "requestheader-group-headers", "requestheader-extra-headers-prefix", "requestheader-allowed-names")
	if err := headers.RunOnce(ctx); err != nil {
		return nil, err
	}
	go ca.Run(ctx, 1)
	go headers.Run(ctx, 1)
	loaded := func(context.Context) (bool, error) { return len(ca.CurrentCABundleContent()) > 0, nil }
	if wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, loaded) != nil {
		return nil, errors.New("kube-system/" + name + " has no requestheader-client-ca-file; the API server needs its aggregation layer")
	}
	return headerrequest.NewDynamicVerifyOptionsSecure(ca.VerifyOptions,
		headerrequest.StringSliceProviderFunc(headers.AllowedClientNames), headerrequest.StringSliceProviderFunc(headers.UsernameHeaders),
		headerrequest.StringSliceProviderFunc(headers.UIDHeaders), headerrequest.StringSliceProviderFunc(headers.GroupHeaders),
		headerrequest.StringSliceProviderFunc(headers.ExtraHeaderPrefixes)), nil
}

// Authorizer returns one with the defaults of k8s.io/apiserver's options.
func Authorizer(kube kubernetes.Interface) (authorizer.UnconditionalAuthorizer, error) {
	return authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: kube.AuthorizationV1(), AllowCacheTTL: 10 * time.Second, DenyCacheTTL: 10 * time.Second,
		WebhookRetryBackoff: &wait.Backoff{Duration: 500 * time.Millisecond, Factor: 1.5, Jitter: 0.2, Steps: 5},
	}.New()
}
