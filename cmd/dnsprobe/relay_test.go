package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestTheRelayDoesNotInitialiseKubernetes(t *testing.T) {
	// The test binary has the program's packages. Only an agent's pod has the socket.
	cmd := exec.CommandContext(t.Context(), os.Args[0], "relay")
	cmd.Env = append(os.Environ(), "GODEBUG=inittrace=1")
	said, _ := cmd.CombinedOutput()
	if text := string(said); !strings.Contains(text, "init net ") || !strings.Contains(text, "the agent is not listening") || strings.Contains(text, "k8s.io/api/core") {
		t.Errorf("it said: %s", text)
	}
}
