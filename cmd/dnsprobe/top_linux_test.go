package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/internal/testkit/screen"
)

func startTop(t *testing.T, flags string) screen.Terminal {
	cmd := exec.CommandContext(t.Context(), "dnsprobe", strings.Fields("top "+flags)...)
	cmd.Dir = root
	return screen.Start(t, cmd)
}

const escape, down = "\x1b", "\x1b[B"

func TestTopInATerminal(t *testing.T) {
	t.Parallel()
	top := startTop(t, recorded("two-faults"))
	top.Await("DNS is degraded at the upstream", `TREND *\nshop/deployment/web +10 .*!`, `192.168.77.4 +upstream`, `sort: harm.*servers\s*$`)
	top.Press("ss")
	top.Await("sort: waste")
	top.Press("/API\r")
	kit.Equal(t, "web is still listed", false, strings.Contains(top.Await(`1/1 +q quit +/ API`), "\nshop/deployment/web"))
	top.Press("\r")
	top.Await(`^shop/deployment/api`, `ordrs\S* +not found`)
	top.Press("t")
	top.Await(`api-\S+ +ordrs\S* +not found`, "lookups in all")
	top.Press(down)
	top.Await("Paused", `final .* 10\.244\.`)
	top.Press(escape)
	top.Await(`1/1 +q quit +/ API`)
	top.Press("v")
	top.Await(`SERVER +IS`, "esc back")
	top.Press(escape)
	top.Await("WORKLOAD")

	for _, size := range [][2]uint16{{30, 8}, {3, 2}, {160, 50}} {
		top.Resize(size[0], size[1])
		top.Await(`\n1/`)
	}
	top.Await(`(?s)^([^\n]*\n){49}1/1`, "the upstream 192.168.77.4 takes 1.5s")
	top.Press("q")
	kit.Equal(t, "error", nil, top.Wait())
	kit.Eventually(t, time.Minute, func() error {
		if !top.Restored() {
			return errors.New("the screen has not been given back")
		}
		return nil
	})
}

func TestTopScrollsAndKeepsNamesText(t *testing.T) {
	t.Parallel()
	top := startTop(t, thousand(t))
	top.Await("1/1000")
	top.Press("\x1b[F")
	top.Await("1000/1000", "WORKLOAD", "SERVER")

	node := kit.NewNode(1, kit.Zone(nil))
	node.Pod("10.244.0.5", "shop", kit.Glibc).Repeat(8, `clear\027[2J\255.test.`)
	top = startTop(t, written(t, node))
	top.Await("1/1")
	top.Press("t")
	top.Await(`clear\\027\[2j\\255.test +not found`, "It is not DNS")
}

func TestTopAndUIOnAnInterface(t *testing.T) {
	t.Parallel()
	node := kit.NewNetns(t)
	serve(t, node, nil, nil)
	pod := plug(t, node, 1)
	var top screen.Terminal
	var out, notices kit.Buffer
	ui := exec.CommandContext(t.Context(), "dnsprobe", "ui", "-i", "veth1")
	ui.Stdout, ui.Stderr = &out, &notices
	node.Do(t, func() error { top = startTop(t, "-i any"); return ui.Start() })
	t.Cleanup(func() { _ = ui.Wait() })
	url := awaitURL(t, &out, &notices)

	top.Await("from the interface any +live", "No lookups")
	kit.Equal(t, "error", nil, ask(pod, "udp", "10.1.0.1:53", "first.test"))
	top.Await("DNS is healthy: 1 lookup", `10\.1\.0\.2`)
	top.Press("t")
	top.Await("first.test")
	kit.Equal(t, "error", nil, ask(pod, "udp", "10.1.0.1:53", "second.test"))
	top.Await(`second.test.*\n.*first.test`)

	client := &http.Client{Transport: &http.Transport{DialContext: dialerIn(node)}}
	kit.Eventually(t, time.Minute, func() error {
		page, err := kit.Get(t.Context(), client, url+"?name=*.test")
		if err == nil && !strings.Contains(string(page), "tried by 1 workload") {
			err = errors.New(string(page))
		}
		return err
	})
}

func TestTheK9sPluginsCommandsWork(t *testing.T) {
	t.Chdir(root)
	var file struct {
		Plugins map[string]struct{ Scopes, Args []string }
	}
	kit.Must(0, yaml.Unmarshal(kit.Must(os.ReadFile("deploy/k9s/dnsprobe.yaml")), &file))
	for name, plugin := range file.Plugins {
		selected := map[string]string{"RESOURCE_NAME": "deployments", "NAME": "web", "NAMESPACE": "shop", "CONTEXT": "any"}
		if plugin.Scopes[0] == "namespaces" {
			selected["NAME"] = "shop"
		}
		out, err := execute(t, os.Expand(strings.Join(plugin.Args, " "), func(key string) string { return selected[key] })+" "+recorded("healthy"))
		want := "shop/deployment/web"
		if plugin.Scopes[0] == "nodes" {
			want = "node/NAME is for a cluster"
		}
		kit.Equal(t, fmt.Sprint(name, ": ", out, err), true, strings.Contains(fmt.Sprint(out, err), want))
	}
}
