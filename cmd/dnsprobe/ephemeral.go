package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/dnsprobe/dnsprobe/internal/collect/agent"
	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

type ephemeralCommand struct {
	streams
	inputFlags
	socket string
	client workload.Client
}

// newEphemeralCommand returns what trace --ephemeral runs in a pod.
func newEphemeralCommand(s streams) *cobra.Command {
	c := &ephemeralCommand{streams: s}
	cmd := &cobra.Command{
		Use:     "ephemeral-agent",
		Short:   "Serve one pod's lookups from inside it, until the first connection ends",
		Example: "  dnsprobe ephemeral-agent --socket /dev/shm/dnsprobe.sock --namespace shop --pod web-1 --kind Pod --workload web-1",
		Hidden:  true,
		Args:    atMost(0),
		RunE:    c.run,
	}
	flags := cmd.Flags()
	flags.UintSliceVar(&c.ports, "port", []uint{53}, "DNS port `N`")
	flags.StringVar(&c.socket, "socket", "", "where to listen")
	flags.StringVar(&c.client.Workload.Namespace, "namespace", "", "the pod's namespace")
	flags.StringVar(&c.client.Pod, "pod", "", "its name")
	flags.StringVar(&c.client.Workload.Kind, "kind", "", "its workload's kind")
	flags.StringVar(&c.client.Workload.Name, "workload", "", "its workload's name")
	return cmd
}

func (c *ephemeralCommand) run(cmd *cobra.Command, _ []string) error {
	in, err := c.load(cmd, c.streams)
	if err != nil {
		return err
	}
	conf, err := readFile(resolvConfPath, pods.ReadResolvConf)
	if err != nil {
		return err
	}
	packets, err := source.Listen(in.ports)
	if err != nil {
		return err
	}
	defer packets.Close()
	listener, err := wire.Listen(cmd.Context(), c.socket)
	if err != nil {
		return fmt.Errorf("%w; the pod needs a /dev/shm that can be written", err)
	}

	return agent.RunEphemeral(cmd.Context(), pods.NewPodDirectory(&c.client, conf), packets, listener)
}
