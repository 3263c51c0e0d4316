// Command dnsprobe-gateway lets people use dnsprobe within their own namespaces.
// It is a binary of its own so that the API server's libraries stay out of the agent's memory.
package main

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/dnsprobe/dnsprobe/internal/cluster"
	"github.com/dnsprobe/dnsprobe/internal/gateway"
)

func main() {
	listen := flag.String("listen", ":8443", "the `ADDR` of the HTTPS server")
	namespace := flag.String("agent-namespace", "dnsprobe", "where the agents are, and the gateway")
	renewEvery := flag.Duration("renew-every", 30*24*time.Hour, "how often to make a new certificate")
	flag.Parse()
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	klog.SetSlogLogger(log)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *listen, types.NamespacedName{Namespace: *namespace, Name: os.Getenv("POD_NAME")}, *renewEvery, log)
	stop()
	if err != nil {
		log.Error("cannot serve", "error", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, listen string, pod types.NamespacedName, renewEvery time.Duration, log *slog.Logger) error {
	if pod.Name == "" {
		return errors.New("POD_NAME is not set; use this release's manifests")
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	config.QPS, config.Burst = 200, 400 // as Kubernetes gives its own delegating clients
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	agents, err := cluster.New(cluster.Config{REST: config, Namespace: pod.Namespace})
	if err != nil {
		return err
	}
	registration, err := gateway.NewRegistration(kube.CoreV1().RESTClient(), pod, renewEvery, log)
	if err != nil {
		return err
	}
	g := &gateway.Gateway{Log: log, Ready: registration.Ready, Fleet: agents.WatchFleet(ctx), Created: func(ctx context.Context, name string) (time.Time, error) {
		found, err := kube.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
		return found.CreationTimestamp.Time, err
	}}
	if g.Authenticator, err = frontProxy(ctx, kube); err != nil {
		return err
	}
	// These are the defaults of k8s.io/apiserver's options.
	g.Authorizer, err = authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: kube.AuthorizationV1(), AllowCacheTTL: 10 * time.Second, DenyCacheTTL: 10 * time.Second,
		WebhookRetryBackoff: &wait.Backoff{Duration: 500 * time.Millisecond, Factor: 1.5, Jitter: 0.2, Steps: 5},
	}.New()
	if err != nil {
		return err
	}
	return serve(ctx, listen, g.Handler(), registration, log)
}

// frontProxy believes the user's name in a request's headers only if its certificate is the API server's. It takes no tokens.
func frontProxy(ctx context.Context, kube kubernetes.Interface) (authenticator.Request, error) {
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

func serve(ctx context.Context, listen string, handler http.Handler, registration *gateway.Registration, log *slog.Logger) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listen)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 90 * time.Second,
		TLSConfig: &tls.Config{GetCertificate: registration.Certificate, ClientAuth: tls.RequestClientCert, MinVersion: tls.VersionTLS12},
		ErrorLog:  slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	log.Info("started", "listen", listen)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer server.Close() // a trace resumes through the other replica
		return registration.Run(ctx)
	})
	group.Go(func() error {
		if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return group.Wait()
}
