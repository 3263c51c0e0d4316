package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/dnsprobe/dnsprobe/internal/hub/alarm"
	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/transport/push"
)

// Events writes them at a bounded rate, with an allowance for faults and one for the rest.
type Events struct {
	client   *kube.Client
	metadata metadata.Interface
	log      *slog.Logger
	limits   map[bool]*rate.Limiter
	queue    chan alarm.Event
}

// NewEvents returns one.
func NewEvents(client *kube.Client, metadata metadata.Interface, log *slog.Logger) *Events {
	const burst = 50
	return &Events{client, metadata, log,
		map[bool]*rate.Limiter{true: rate.NewLimiter(rate.Every(5*time.Second), burst), false: rate.NewLimiter(rate.Every(30*time.Second), burst)},
		make(chan alarm.Event, 2*burst),
	}
}

// Announce is for [alarm.Config].
func (e *Events) Announce(event alarm.Event) bool {
	if !e.limits[event.Fault].Allow() {
		return false
	}
	select {
	case e.queue <- event:
		return true
	default:
		return false
	}
}

// Run writes them until ctx ends.
func (e *Events) Run(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case event := <-e.queue:
			err := e.write(ctx, event)
			if err != nil && !failing {
				e.log.Warn("cannot write an Event", "error", err)
			}
			failing = err != nil
		}
	}
}

func (e *Events) write(ctx context.Context, event alarm.Event) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	ref, now := event.About, metav1.Now()
	about := corev1.ObjectReference{Namespace: ref.Namespace, Kind: ref.Kind, Name: ref.Name}
	// kubectl describe finds an object's Events by its UID. For a node, it takes the name as well.
	resource, known := kube.Resources[ref.Kind]
	if ref.Kind == workload.KindPod {
		resource, known = corev1.SchemeGroupVersion.WithResource("pods"), true
	}
	if known {
		about.APIVersion = resource.GroupVersion().String()
		if found, err := e.metadata.Resource(resource).Namespace(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{}); err == nil {
			about.UID = found.UID
		}
	} else if ref.Kind == workload.KindNode {
		about.UID, ref.Namespace = types.UID(ref.Name), metav1.NamespaceDefault
	}
	kind := corev1.EventTypeNormal
	if event.Warning {
		kind = corev1.EventTypeWarning
	}
	_, err := e.client.Events(ref.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", push.Name, now.UnixNano())},
		InvolvedObject: about, Type: kind, Reason: event.Reason, Message: strings.ToValidUTF8(event.Message, "?"),
		Source: corev1.EventSource{Component: push.Name}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	return err
}
