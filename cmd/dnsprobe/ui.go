package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/dnsprobe/dnsprobe/internal/live/ui"
)

type uiCommand struct {
	liveQuery
	address string
}

func newUICommand(s streams) *cobra.Command {
	c := &uiCommand{liveQuery: newLiveQuery(s)}
	cmd := &cobra.Command{
		Use:   "ui [TYPE/NAME]",
		Short: "Show the report live, in a browser",
		Long: `Serve the page of report -o html from this machine, with your rights, and keep it fresh.

It prints a URL. That has a secret in it, and works only here and until Ctrl-C.`,
		Example: `  dnsprobe ui -A           # the whole cluster
  dnsprobe ui -n shop      # one namespace
  dnsprobe ui -r dns.pcap  # a tcpdump file
  sudo dnsprobe ui -i any  # this machine`,
		RunE: c.run,
	}
	c.register(cmd)
	cmd.Flags().StringVar(&c.address, "listen", "127.0.0.1:0", "the `ADDRESS` to serve on, which has to be loopback; port 0 takes any that is free")
	return cmd
}

func (c *uiCommand) run(cmd *cobra.Command, args []string) error {
	server, err := ui.Listen(cmd.Context(), c.address)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer server.Close()
	views, err := c.open(cmd, args)
	if err != nil {
		return err
	}
	c.status.Noticef("Open this in a browser. Ctrl-C ends it.")
	if _, err := fmt.Fprintln(c.out, server.URL()); err != nil {
		return err
	}
	return server.Serve(cmd.Context(), views)
}
