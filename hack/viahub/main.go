// Command viahub is dnsprobe report -r FILE... -o json by way of a hub: an agent's store for each file, their deltas,
// the hub's files, a restart, and its answer. It lets the corpora of faults be scored on that path.
package main

import (
	"encoding/json"
	"io"
	"log"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/dnsprobe/dnsprobe/internal/collect/pods"
	"github.com/dnsprobe/dnsprobe/internal/diagnose"
	"github.com/dnsprobe/dnsprobe/internal/diagnose/forecast"
	"github.com/dnsprobe/dnsprobe/internal/hub/hubtest"
	"github.com/dnsprobe/dnsprobe/internal/kube"
	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/report"
	"github.com/dnsprobe/dnsprobe/internal/transport/wire"
)

func main() {
	paths := pflag.StringArrayP("read", "r", nil, "a node's capture")
	objects := pflag.String("objects", "", "the cluster's objects")
	resolvConf := pflag.String("resolv-conf", "", "the clients' resolv.conf")
	pace := pflag.Duration("pace", 30*time.Second, "the time between two deltas")
	pflag.StringP("output", "o", "json", "ignored")
	pflag.Parse()
	if err := run(*paths, *objects, *resolvConf, *pace); err != nil {
		log.Fatal(err)
	}
}

// readFile returns nil for no path.
func readFile[T any](path string, read func(io.Reader) (*T, error)) (*T, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return read(file)
}

func run(paths []string, objectsPath, resolvConf string, pace time.Duration) error {
	conf, err := readFile(resolvConf, pods.ReadResolvConf)
	if err != nil {
		return err
	}
	objects, err := readFile[workload.Objects](objectsPath, kube.ReadObjects)
	if err != nil {
		return err
	}
	var defaults pods.Defaults
	if conf != nil {
		defaults = pods.GivenDefaults(conf)
	}
	directory := pods.NewAddressDirectory(defaults)
	if objects != nil {
		directory = pods.NewRecordedDirectory(objects, defaults)
	}
	dir, err := os.MkdirTemp("", "viahub")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	var stored time.Time
	c, err := hubtest.Replay(dir, paths, directory, pace, func(c *hubtest.Cluster) {
		if c.Now.Sub(stored) >= 20*pace {
			stored = c.Now
			c.Tidy()
			_ = c.Checkpoint() // the answer tells of any trouble
		}
	})
	if err != nil {
		return err
	}
	c.Restart(func() {})
	defer c.Close()
	// A period that has ended, since the hub has not been told which pods run.
	c.Now = c.Now.Add(time.Microsecond)
	answer, err := c.Ask(wire.Request{Window: snapshot.Window{Until: c.Now.Add(-time.Microsecond)}})
	if err != nil {
		return err
	}

	set := answer.Set()
	return json.NewEncoder(os.Stdout).Encode(report.New(set, diagnose.Diagnose(set, objects, forecast.DefaultMinObservation)))
}
