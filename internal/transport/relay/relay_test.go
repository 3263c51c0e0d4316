//go:build unix

package relay_test

import (
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/transport/relay"
)

func TestRelayEndsWithEitherSide(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	listener := kit.Must(new(net.ListenConfig).Listen(t.Context(), "unix", socket))
	defer listener.Close()

	// The agent has not even accepted, so only the client's end can end this one.
	kit.Equal(t, "error", nil, relay.Run(t.Context(), socket, strings.NewReader("request"), io.Discard))
	kit.Equal(t, "what the agent got", "request", string(kit.Must(io.ReadAll(kit.Must(listener.Accept())))))

	go func() {
		conn := kit.Must(listener.Accept())
		_, _ = io.WriteString(conn, "last words")
		_ = conn.Close()
	}()
	silent, w := io.Pipe()
	defer w.Close()
	var out kit.Buffer
	kit.Equal(t, "error", nil, relay.Run(t.Context(), socket, silent, &out))
	kit.Equal(t, "what the client got", "last words", out.String())
}
