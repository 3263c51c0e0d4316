// Command aslive stands in for `dnsprobe trace -r FILE -o json [--resolv-conf FILE]`,
// but analyses the file as a live agent would. With it, the corpora score that mode too.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/spf13/pflag"

	"github.com/dnsprobe/dnsprobe/internal/collect/pipeline"
	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/collect/source"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/report"
)

func main() {
	paths := pflag.StringArrayP("read", "r", nil, "a capture")
	resolvConf := pflag.String("resolv-conf", "", "the clients' resolv.conf")
	pflag.StringP("output", "o", "json", "ignored")
	pflag.Parse()
	if err := run(*paths, *resolvConf); err != nil {
		log.Fatal(err)
	}
}

func run(paths []string, resolvConf string) error {
	var defaults pods.Defaults
	if resolvConf != "" {
		file, err := os.Open(resolvConf)
		if err != nil {
			return err
		}
		defer file.Close()
		conf, err := pods.ReadResolvConf(file)
		if err != nil {
			return err
		}
		defaults = pods.GivenDefaults(conf)
	}
	encoder := json.NewEncoder(os.Stdout)
	_, _, err := source.ReadFiles(context.Background(), source.Files{
		Paths: paths, Directory: pods.NewAddressDirectory(defaults), AsLive: true,
		Sinks: pipeline.Sinks{Lookup: func(r snapshot.Lookup) { _ = encoder.Encode(report.NewLookup(r.Lookup, r.Client)) }},
	})
	return err
}
