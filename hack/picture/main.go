// Command picture runs dnsprobe on the examples, and writes its output as SVG.
//
//	go run ./hack/picture bin/dnsprobe >docs/output.svg
package main

import (
	"context"
	"fmt"
	"html"
	"log"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

const (
	example = " -r examples/cluster/node1.pcap -r examples/cluster/node2.pcap --objects examples/cluster/objects.json"
	outage  = " -r examples/outage/*.pcap.gz --objects examples/outage/objects.json"

	columns, columnWidth, lineHeight, margin = 100, 8.4, 18, 16
)

// styles maps the SGR codes that dnsprobe uses to attributes.
var styles = map[string]string{
	"1": `font-weight="bold" fill="#fff"`, "2": `fill="#8b949e"`,
	"31": `fill="#ff7b72"`, "32": `fill="#7ee787"`, "33": `fill="#e3b341"`,
}

var styled = regexp.MustCompile(`\x1b\[(\d+)m(.*?)\x1b\[0m`)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: picture DNSPROBE")
	}
	lines := slices.Concat(run("report", outage)[:16], []string{"…", ""}, run("trace -n shop deploy/checkout", example)[:8], []string{"…"})

	fmt.Printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%d" font-family="ui-monospace, Menlo, Consolas, monospace" font-size="14" fill="#c9d1d9">`+"\n",
		columns*columnWidth+2*margin, len(lines)*lineHeight+2*margin)
	fmt.Println(`<rect width="100%" height="100%" rx="6" fill="#0d1117"/>`)
	for i, line := range lines {
		text := styled.ReplaceAllStringFunc(html.EscapeString(line), func(span string) string {
			parts := styled.FindStringSubmatch(span)
			return "<tspan " + styles[parts[1]] + ">" + parts[2] + "</tspan>"
		})
		fmt.Printf(`<text x="%d" y="%d" xml:space="preserve">%s</text>`+"\n", margin, margin+(i+1)*lineHeight-4, text)
	}
	fmt.Println("</svg>")
}

// run returns a prompt and the lines of a command's output.
func run(args, input string) []string {
	cmd := exec.CommandContext(context.Background(), os.Args[1], strings.Fields(args+input)...)
	cmd.Env, cmd.Stderr = []string{"CLICOLOR_FORCE=1", "TZ=UTC"}, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		log.Fatal(err)
	}
	return strings.Split("\x1b[1m$ dnsprobe "+args+" -r …\x1b[0m\n"+string(out), "\n")
}
