package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/dnsprobe/dnsprobe/internal/live/top"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
)

type topCommand struct {
	liveQuery
	order string
}

func newTopCommand(s streams) *cobra.Command {
	c := &topCommand{liveQuery: newLiveQuery(s)}
	cmd := &cobra.Command{
		Use:   "top [TYPE/NAME]",
		Short: "Show the verdict, workloads and servers live, in a terminal",
		Long: `Show the verdict, the workloads and the servers, and keep them fresh. The last line lists the keys.

If the output is not a terminal, it prints them once.`,
		Example: `  dnsprobe top -A                    # the whole cluster
  dnsprobe top -n shop --sort waste  # who wastes most in a namespace
  sudo dnsprobe top -i any           # this machine`,
		RunE: c.run,
	}
	c.register(cmd)
	cmd.Flags().StringVar(&c.order, "sort", "harm", "order the workloads by `harm|queries|waste`")
	return cmd
}

func (c *topCommand) run(cmd *cobra.Command, args []string) error {
	order := top.Order(c.order)
	if !slices.Contains(top.Orders, order) {
		return usageError(cmd, fmt.Errorf("--sort takes harm, queries or waste, not %q", c.order))
	}
	views, err := c.open(cmd, args)
	if err != nil {
		return err
	}
	if text.IsTerminal(c.out) && text.IsTerminal(c.in) {
		return top.Run(cmd.Context(), views, order, c.in, c.out)
	}
	if c.watch != nil {
		const sample = 5 * time.Second
		c.status.Noticef("Capturing on %s for %v.", c.device, sample)
		select {
		case <-cmd.Context().Done():
		case <-time.After(sample):
		}
	}
	return top.Print(cmd.Context(), views, order, c.out)
}
