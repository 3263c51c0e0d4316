// Command dnsprobe-gateway lets people use dnsprobe within their own namespaces.
// It is a binary of its own so that the API server's libraries stay out of the agent's memory.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/dnsprobe/dnsprobe/internal/transport/client"
	"github.com/dnsprobe/dnsprobe/internal/transport/gateway"
	"github.com/dnsprobe/dnsprobe/internal/transport/gateway/delegate"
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
	agents, err := client.New(client.Config{REST: config, Namespace: pod.Namespace})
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
	if g.Authenticator, err = delegate.Authenticator(ctx, kube); err != nil {
		return err
	}
	if g.Authorizer, err = delegate.Authorizer(kube); err != nil {
		return err
	}
	return g.Serve(ctx, listen, registration)
}
