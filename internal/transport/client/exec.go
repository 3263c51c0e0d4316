package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/dnsprobe/dnsprobe/internal/kube"
)

const execResource = "pods/exec"

// execDialer runs the relay in an agent's pod, over WebSocket or else SPDY, as kubectl exec does.
func execDialer(config *rest.Config, client rest.Interface) Dialer {
	return func(ctx context.Context, agent Agent) (io.ReadWriteCloser, error) {
		command := []string{"/dnsprobe", "relay"}
		if agent.socket != "" {
			command = append(command, "--socket="+agent.socket)
		}
		url := client.Post().Namespace(agent.Namespace).Resource("pods").Name(agent.Pod).SubResource("exec").
			VersionedParams(&corev1.PodExecOptions{
				Container: cmp.Or(agent.container, agentContainer), Command: command, Stdin: true, Stdout: true, Stderr: true,
			}, kube.ParameterCodec).URL()
		websocket, err := remotecommand.NewWebSocketExecutor(config, http.MethodGet, url.String())
		if err != nil {
			return nil, err
		}
		spdy, err := remotecommand.NewSPDYExecutor(config, http.MethodPost, url)
		if err != nil {
			return nil, err
		}
		executor, err := remotecommand.NewFallbackExecutor(websocket, spdy, func(err error) bool {
			return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
		})
		if err != nil {
			return nil, err
		}

		ctx, cancel := context.WithCancel(ctx)
		stdin, toStdin := io.Pipe()
		fromStdout, stdout := io.Pipe()
		go func() {
			var stderr lockedBuffer
			err := executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &stderr})
			switch said := stderr.String(); {
			// The SPDY executor keeps only the text of the API server's refusal.
			case apierrors.IsForbidden(err), err != nil && strings.Contains(err.Error(), `resource "pods/exec"`):
				err = &PermissionError{"create", execResource, agent.Namespace}
			case err != nil && said != "":
				err = errors.New(strings.TrimPrefix(said, "dnsprobe: "))
			case err != nil:
				err = fmt.Errorf("exec in pod %s: %w", agent.Pod, err)
			}
			stdout.CloseWithError(err)
			stdin.CloseWithError(err)
		}()
		return &execStream{fromStdout, toStdin, cancel}, nil
	}
}

type execStream struct {
	*io.PipeReader
	stdin  *io.PipeWriter
	cancel context.CancelFunc
}

func (s *execStream) Write(p []byte) (int, error) { return s.stdin.Write(p) }

func (s *execStream) Close() error {
	defer s.cancel()
	return errors.Join(s.stdin.Close(), s.PipeReader.Close())
}

// A lockedBuffer keeps the start of what is written to it, which may go on after a stream is cancelled.
type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.buffer.Write(p[:min(len(p), 1024-b.buffer.Len())])
	return len(p), nil
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.TrimSpace(b.buffer.String())
}
