package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dnsprobe/dnsprobe/internal/recording"
	"github.com/dnsprobe/dnsprobe/internal/render"
	"github.com/dnsprobe/dnsprobe/internal/workload"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// inputFlags say where packets, and facts about their senders, come from.
type inputFlags struct {
	paths               []string
	objects, resolvConf string
	ports               []uint
}

// An input is what those flags name.
type input struct {
	ports []uint16
	// objects and defaults are nil without their flags.
	objects  *workload.Objects
	defaults *workload.Defaults
}

func (f *inputFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.paths, "read", "r", nil, "read a pcap or pcapng `FILE`, or - for standard input; repeat it for several nodes")
	flags.StringVar(&f.objects, "objects", "", "with -r, a `FILE` from: kubectl get pods,services,endpointslices,nodes -A -o json")
	flags.StringVar(&f.resolvConf, "resolv-conf", "", "a resolv.conf `FILE` for clients that are no known pod; pods take the cluster domain and node suffixes from it")
	flags.UintSliceVar(&f.ports, "port", []uint{53}, "DNS port `N`; repeat it for several")
}

func (f *inputFlags) recorded() bool { return len(f.paths) > 0 }

func (f *inputFlags) load(cmd *cobra.Command, s streams) (in input, err error) {
	for _, port := range f.ports {
		if port == 0 || port > math.MaxUint16 {
			return in, usageError(cmd, fmt.Errorf("--port %d is not between 1 and 65535", port))
		}
		in.ports = append(in.ports, uint16(port))
	}
	if f.objects != "" && !f.recorded() {
		return in, usageError(cmd, errors.New("--objects goes with -r"))
	}
	if slices.Contains(f.paths, "-") && render.IsTerminal(s.in) {
		return in, errors.New("-r - reads a capture from a pipe, not a terminal; try: tcpdump -U -w - port 53 | dnsprobe trace -r -")
	}
	if f.objects != "" {
		if in.objects, err = readFile(f.objects, workload.ReadObjects); err != nil {
			return in, fmt.Errorf("--objects: %w", err)
		}
	}
	if f.resolvConf != "" {
		conf, err := readFile(f.resolvConf, workload.ReadResolvConf)
		if err != nil {
			return in, fmt.Errorf("--resolv-conf: %w", err)
		}
		in.defaults = new(workload.GivenDefaults(conf))
	}
	return in, nil
}

func readFile[T any](path string, read func(io.Reader) (*T, error)) (*T, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; check the path and its permissions", err)
	}
	defer file.Close()
	value, err := read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

// directory returns who is who in a recording. Without objects it is made by strangers.
func (in input) directory(strangers func(workload.Defaults) *workload.Directory) *workload.Directory {
	var defaults workload.Defaults
	if in.defaults != nil {
		defaults = *in.defaults
	}
	if in.objects != nil {
		return workload.NewRecordedDirectory(in.objects, defaults)
	}
	return strangers(defaults)
}

// review warns of what is amiss with the files, and returns an error if one was damaged.
func review(files []*recording.File, warn func(format string, args ...any)) error {
	var errs []error
	for _, f := range files {
		switch c := &f.Capture; {
		case errors.Is(f.Err, capture.ErrTruncated):
			warn("warning: %v; the results cover what came before", f.Err)
		case f.Err != nil:
			errs = append(errs, f.Err)
		case c.Queries+c.Responses == 0:
			warn("warning: %s: no DNS in %d packets; if it uses another port, give that with --port", f.Name, c.Packets)
		case c.Queries == 0 || c.Responses == 0:
			warn("warning: %s: DNS in one direction only; unless nothing was answered, capture with tcpdump -i any port 53", f.Name)
		}
		if f.Capture.CutShort > 0 {
			warn("warning: %s: %d messages were cut short; record with tcpdump -s 0", f.Name, f.Capture.CutShort)
		}
	}
	return errors.Join(errs...)
}
