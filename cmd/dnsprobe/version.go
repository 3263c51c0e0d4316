package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
	"golang.org/x/mod/module"
)

// Set with -ldflags by the Makefile and by GoReleaser.
var version, commit string

// buildVersion falls back on what the go command recorded, as after go install.
func buildVersion() (string, string) {
	var recorded, revision string
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
		revision, _ = module.PseudoVersionRev(recorded)
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				revision = setting.Value
			}
		}
	}
	return cmp.Or(version, recorded, "unknown"), cmp.Or(commit, revision, "unknown")
}

func newVersionCommand(s streams) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version and commit",
		Example: "  dnsprobe version",
		Args:    atMost(0),
		RunE: func(*cobra.Command, []string) error {
			version, commit := buildVersion()
			_, err := fmt.Fprintf(s.out, "dnsprobe %s, commit %s, %s %s/%s\n", version, commit, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
