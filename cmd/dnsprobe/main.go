// Command dnsprobe shows the DNS lookups that a Kubernetes cluster's workloads
// make, what they waste, and which fix is safe.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // for auth-provider in a kubeconfig
	"k8s.io/klog/v2"

	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
)

// streams are a command's surroundings. Results go to out, and all else to status.
type streams struct {
	in       io.Reader
	out, err io.Writer
	status   status
}

// A status takes notices, and a line of progress that it can clear.
type status interface {
	Noticef(format string, args ...any)
	Progress(what string, done, total int64, unit string)
	Clear()
}

func main() {
	// Its errors come back to us as well, and are reported once, with a remedy.
	klog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills

	s := streams{os.Stdin, os.Stdout, os.Stderr, text.NewStatus(os.Stderr)}
	if err := newRootCommand(s, os.Args[0]).ExecuteContext(ctx); err != nil {
		s.status.Noticef("dnsprobe: %v", err)
		if _, failed := errors.AsType[*report.GateError](err); failed {
			os.Exit(2)
		}
		os.Exit(1)
	}
}

func newRootCommand(s streams, program string) *cobra.Command {
	name := "dnsprobe"
	if strings.HasPrefix(filepath.Base(program), "kubectl-") {
		name = "kubectl dnsprobe"
	}
	root := &cobra.Command{
		Use:   "dnsprobe",
		Short: "Show the DNS lookups that workloads make, what they waste, and which fix is safe",
		Example: `  dnsprobe report -r dns.pcap      # a tcpdump file; needs no cluster and no root
  dnsprobe report -A               # the whole cluster, from its agents
  dnsprobe ui -A                   # the same, live in a browser
  dnsprobe trace deploy/web        # each lookup of a workload, as it happens`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: name},
		SilenceUsage:  true,
		SilenceErrors: true,
		// Suggestions take several lines.
		DisableSuggestions: true,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageError(cmd, fmt.Errorf("unknown command %q", args[0]))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	root.SetIn(s.in)
	root.SetOut(s.out)
	root.SetErr(s.err)
	root.SetFlagErrorFunc(usageError)
	root.AddCommand(
		newAgentCommand(s), newTraceCommand(s), newReportCommand(s), newCallersCommand(s), newNamesCommand(s), newTopCommand(s), newUICommand(s),
		newVersionCommand(s), newRelayCommand(s), newEphemeralCommand(s),
	)
	for _, cmd := range append(root.Commands(), root) {
		cmd.Example = strings.ReplaceAll(cmd.Example, " dnsprobe ", " "+name+" ")
	}
	return root
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// atMost accepts up to n arguments.
func atMost(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > n {
			return usageError(cmd, fmt.Errorf("unexpected argument %q", args[n]))
		}
		return nil
	}
}
