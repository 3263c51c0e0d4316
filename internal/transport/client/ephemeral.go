package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

// startTimeout allows for pulling the image.
const startTimeout = 2 * time.Minute

// onlyNetRaw holds two ways to leave a container that one capability. The first works with any runtime. Pod Security's
// baseline level refuses it, but checks only what is added, and NET_RAW is among the defaults of containerd and Docker.
// So the second drops the rest of those; see defaultUnixCaps in containerd's oci/spec.go.
var onlyNetRaw = []corev1.Capabilities{
	{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"NET_RAW"}},
	{Drop: []corev1.Capability{
		"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
	}},
}

// Inject adds an ephemeral container to a pod, with an agent that captures on some ports. The client then
// asks that one and no other. That agent ends when release is called, or when this process is no longer heard.
func (c *Client) Inject(ctx context.Context, target workload.Target, image string, ports []uint16) (release func(), err error) {
	pods := c.api.Pods(target.Namespace)
	pod, err := pods.Get(ctx, target.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, notFound(target)
	case err != nil:
		return nil, explain(err, "get", "pods", target.Namespace)
	case pod.Spec.HostNetwork:
		return nil, fmt.Errorf("%s uses the host network, so a container in it sees the whole node; trace node/%s, or use kubectl debug there", target, pod.Spec.NodeName)
	case pod.Status.Phase != corev1.PodRunning && pod.Status.PodIP == "" || !kube.NewPod(pod).Finished.IsZero():
		return nil, fmt.Errorf("%s is not running", target)
	}

	// A container that cannot be reached cannot be taken out again.
	if !c.may(ctx, authorizationv1.ResourceAttributes{Verb: "create", Resource: "pods", Subresource: "exec", Namespace: pod.Namespace, Name: pod.Name}) {
		return nil, cannotExec(pod.Namespace)
	}

	name := "dnsprobe-" + rand.String(5)
	agent := Agent{Node: pod.Spec.NodeName, Namespace: pod.Namespace, Pod: pod.Name, Ready: true, container: name, socket: "/dev/shm/" + name + ".sock"}
	for _, capabilities := range onlyNetRaw {
		var patch []byte
		if patch, err = json.Marshal(map[string]corev1.PodSpec{"spec": {
			Containers: []corev1.Container{}, EphemeralContainers: []corev1.EphemeralContainer{ephemeralContainer(agent, kube.NewPod(pod).Workload, image, ports, capabilities)},
		}}); err != nil {
			return nil, err
		}
		if _, err = pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "ephemeralcontainers"); !violatesPodSecurity(err) {
			break
		}
	}
	if err != nil {
		return nil, explainInjection(err, pod.Namespace)
	}
	c.notice("Added the ephemeral container %s to %s. It ends with this command, but stays in the pod's spec until the pod is deleted.", name, target)
	if err := c.awaitStart(ctx, agent, image); err != nil {
		return nil, err
	}
	c.ephemeral = &agent
	return c.keepAlive(ctx)
}

func cannotExec(namespace string) error {
	return fmt.Errorf("permission denied: you cannot create pods/exec in namespace %s; ask an administrator for that", namespace)
}

func ephemeralContainer(agent Agent, ref workload.Ref, image string, ports []uint16, capabilities corev1.Capabilities) corev1.EphemeralContainer {
	args := []string{"ephemeral-agent", "--socket=" + agent.socket, "--namespace=" + ref.Namespace, "--pod=" + agent.Pod, "--kind=" + ref.Kind, "--workload=" + ref.Name}
	for _, port := range ports {
		args = append(args, fmt.Sprint("--port=", port))
	}
	const nonRoot = 65532
	return corev1.EphemeralContainer{EphemeralContainerCommon: corev1.EphemeralContainerCommon{
		Name: agent.container, Image: image, Command: []string{"/dnsprobe"}, Args: args,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(nonRoot)), RunAsGroup: new(int64(nonRoot)), RunAsNonRoot: new(true),
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities:   &capabilities,
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}}
}

func violatesPodSecurity(err error) bool {
	return err != nil && strings.Contains(err.Error(), "violates PodSecurity")
}

func explainInjection(err error, namespace string) error {
	switch {
	case violatesPodSecurity(err):
		return fmt.Errorf("namespace %s's Pod Security level allows no container that can capture; install the agents, or capture on the pod's node with kubectl debug (%w)", namespace, err)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), `resource "pods/ephemeralcontainers"`):
		return fmt.Errorf("permission denied: you cannot patch pods/ephemeralcontainers in namespace %s; ask an administrator for a Role with that and pods/exec", namespace)
	}
	return fmt.Errorf("add an ephemeral container: %w", err)
}

func (c *Client) awaitStart(ctx context.Context, agent Agent, image string) error {
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, startTimeout, false, func(ctx context.Context) (bool, error) {
		pod, err := c.api.Pods(agent.Namespace).Get(ctx, agent.Pod, metav1.GetOptions{})
		if err != nil {
			return false, explain(err, "get", "pods", agent.Namespace)
		}
		i := slices.IndexFunc(pod.Status.EphemeralContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == agent.container })
		if i < 0 {
			return false, nil
		}
		switch state := pod.Status.EphemeralContainerStatuses[i].State; {
		case state.Terminated != nil && strings.Contains(state.Terminated.Message, "NET_RAW"):
			return false, errors.New("the node's runtime gives the container no NET_RAW; install the agents, or capture on the pod's node with kubectl debug")
		case state.Terminated != nil:
			return false, fmt.Errorf("the container ended at once (%s); check that %s is this release's image", strings.TrimSpace(state.Terminated.Message), image)
		case state.Waiting != nil && state.Waiting.Message != "":
			return false, fmt.Errorf("the container cannot start (%s: %s); check --image", state.Waiting.Reason, state.Waiting.Message)
		default:
			return state.Running != nil, nil
		}
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the container has not started after %v; see kubectl describe -n %s pod %s", startTimeout, agent.Namespace, agent.Pod)
	}
	return err
}

// keepAlive makes the agent's first connection, for as long as which it lives: a trace of nobody.
func (c *Client) keepAlive(ctx context.Context) (release func(), err error) {
	const attempts = 20 // it may not be listening yet
	holding, cancel := context.WithCancel(context.WithoutCancel(ctx))
	request := wire.Request{Op: wire.Trace, Target: workload.Target{Namespace: "-"}}
	for range attempts {
		heard, ended := make(chan struct{}, 1), make(chan error, 1)
		go func() {
			ended <- converse(holding, c.dial, *c.ephemeral, request, wire.Silence, func(*wire.Event) bool {
				select {
				case heard <- struct{}{}:
				default:
				}
				return true
			})
		}()
		select {
		case <-heard:
			return func() {
				cancel()
				<-ended
			}, nil
		case err = <-ended:
		}
		if fatal(err) || ctx.Err() != nil {
			break
		}
		time.Sleep(250 * time.Millisecond)
	}
	cancel()
	if fatal(err) {
		return nil, cannotExec(c.ephemeral.Namespace)
	}
	return nil, fmt.Errorf("cannot reach the container: %w", err)
}
