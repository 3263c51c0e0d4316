package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report/text"
)

// inputFlags say where packets, and facts about their senders, come from.
type inputFlags struct {
	paths               []string
	objects, resolvConf string
	ports               []uint
	// device is for the commands that have -i.
	device string
}

// An input is what those flags name.
type input struct {
	ports []uint16
	// objects and defaults are nil without their flags.
	objects  *workload.Objects
	defaults *pods.Defaults
}

func (f *inputFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.paths, "read", "r", nil, "read a pcap or pcapng `FILE`, or - for standard input; repeat it, or use a pattern like dns*.pcap, for several")
	flags.StringVar(&f.objects, "objects", "", "with -r or -i, a `FILE` from: kubectl get pods,services,endpointslices,nodes -A -o json")
	flags.StringVar(&f.resolvConf, "resolv-conf", "", "a resolv.conf `FILE` for clients that are no known pod; pods take the cluster domain and node suffixes from it")
	flags.UintSliceVar(&f.ports, "port", []uint{53}, "DNS port `N`; repeat it for several")
}

func (f *inputFlags) recorded() bool { return len(f.paths) > 0 }

// local reports whether no cluster is asked.
func (f *inputFlags) local() bool { return f.recorded() || f.device != "" }

const resolvConfPath = "/etc/resolv.conf"

// ownDefaults are the given ones, or else what this machine's resolv.conf shows. Without that, the traffic has to.
func (in input) ownDefaults() pods.Defaults {
	if in.defaults != nil {
		return *in.defaults
	}
	if conf, err := readFile(resolvConfPath, pods.ReadResolvConf); err == nil {
		return pods.OwnDefaults(conf)
	}
	return pods.Defaults{}
}

func (f *inputFlags) load(cmd *cobra.Command, s streams) (in input, err error) {
	var paths []string
	for _, path := range f.paths {
		// A pattern comes as it is if it was quoted, or from a shell that does not expand it.
		if _, err := os.Stat(path); err != nil {
			if matches, _ := filepath.Glob(path); len(matches) > 0 {
				paths = append(paths, matches...)
				continue
			}
		}
		paths = append(paths, path)
	}
	f.paths = paths
	for _, port := range f.ports {
		if port == 0 || port > math.MaxUint16 {
			return in, usageError(cmd, fmt.Errorf("--port %d is not between 1 and 65535", port))
		}
		in.ports = append(in.ports, uint16(port))
	}
	if f.objects != "" && !f.local() {
		return in, usageError(cmd, errors.New("--objects goes with -r or -i"))
	}
	if slices.Contains(f.paths, "-") && text.IsTerminal(s.in) {
		return in, errors.New("-r - reads a capture from a pipe, not a terminal; try: tcpdump -U -w - port 53 | dnsprobe trace -r -")
	}
	if f.objects != "" {
		if in.objects, err = readFile(f.objects, kube.ReadObjects); err != nil {
			return in, fmt.Errorf("--objects: %w", err)
		}
	}
	if f.resolvConf != "" {
		conf, err := readFile(f.resolvConf, pods.ReadResolvConf)
		if err != nil {
			return in, fmt.Errorf("--resolv-conf: %w", err)
		}
		in.defaults = new(pods.GivenDefaults(conf))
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
func (in input) directory(strangers func(pods.Defaults) *pods.Directory) *pods.Directory {
	var defaults pods.Defaults
	if in.defaults != nil {
		defaults = *in.defaults
	}
	if in.objects != nil {
		return pods.NewRecordedDirectory(in.objects, defaults)
	}
	return strangers(defaults)
}

// takeCaptures moves to the paths those arguments that are files, since a shell turns -r dns*.pcap into one -r and the rest.
func (f *inputFlags) takeCaptures(args []string) (rest []string) {
	for _, arg := range args {
		// A workload may be named like a file or a folder that happens to be here.
		if info, err := os.Stat(arg); f.recorded() && err == nil && info.Mode().IsRegular() && (len(args) > 1 || strings.ContainsAny(filepath.Base(arg), ".0123456789")) {
			f.paths = append(f.paths, arg)
		} else {
			rest = append(rest, arg)
		}
	}
	return rest
}
