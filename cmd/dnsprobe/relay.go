package main

import (
	"github.com/spf13/cobra"

	"github.com/dnsprobe/dnsprobe/internal/transport/relay"
)

// newRelayCommand returns what trace and report run in an agent's pod.
func newRelayCommand(s streams) *cobra.Command {
	var socket string
	cmd := &cobra.Command{
		Use:     "relay",
		Short:   "Connect standard input and output to the agent's socket",
		Example: "  dnsprobe relay --socket /tmp/agent.sock",
		Hidden:  true,
		Args:    atMost(0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return relay.Run(cmd.Context(), socket, s.in, s.out) },
	}
	cmd.Flags().StringVar(&socket, "socket", relay.Socket, "the agent's Unix socket")
	return cmd
}
