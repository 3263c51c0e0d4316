package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
)

type namesCommand struct {
	gatherer
	outside      bool
	baselinePath string
}

func newNamesCommand(s streams) *cobra.Command {
	c := &namesCommand{gatherer: gatherer{query: query{streams: s}, lately: allKept}}
	cmd := &cobra.Command{
		Use:   "names [TYPE/NAME]",
		Short: "List the names that workloads resolve",
		Long: `List each name as it resolved, with the ways in which it was written and the aliases that it led to.
A client that holds a connection or knows an address makes no lookup.`,
		Example: `  dnsprobe names deploy/web -n shop               # what does it depend on?
  dnsprobe names -n shop --outside -o csv         # for an egress allowlist
  dnsprobe names -n shop --baseline names.json    # what is new since names -o json wrote that?`,
		RunE: c.run,
	}
	c.register(cmd, "text", "json", "csv")
	c.registerDuration(cmd)
	cmd.Flags().BoolVar(&c.outside, "outside", false, "list only the names that lead out of the cluster")
	cmd.Flags().StringVar(&c.baselinePath, "baseline", "", "list only what a `FILE` from names -o json lacks")
	return cmd
}

func (c *namesCommand) run(cmd *cobra.Command, args []string) (err error) {
	var baseline *report.Inventory
	if c.baselinePath != "" {
		if baseline, err = readFile(c.baselinePath, report.ReadInventory); err != nil {
			return fmt.Errorf("--baseline: %w", err)
		}
	}
	if err := c.prepare(cmd, args); err != nil {
		return err
	}
	set, incomplete := c.gather(cmd.Context(), false)
	if set == nil {
		return incomplete
	}
	set.Total.CompleteSearchLists()
	list := report.NewInventory(set, c.outside || baseline != nil && baseline.OnlyOutside, c.unwatched())
	if baseline != nil {
		list.Since(baseline)
	}
	return errors.Join(incomplete, c.print(list))
}

func (c *namesCommand) print(list *report.Inventory) error {
	switch c.output {
	case "json":
		return writeJSON(c.out, list)
	case "csv": // it has no place for the coverage
		c.status.Noticef("%s", list.Answer())
		for _, note := range list.Notes() {
			c.status.Noticef("%s: %s", note.Label, note.Text)
		}
		return text.InventoryCSV(c.out, list)
	}
	printer := text.New(c.out)
	printer.Inventory(list)
	return printer.Flush()
}
