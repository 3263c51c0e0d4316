//go:build linux

// Command bench times `dnsprobe report -r` beside an earlier release and other programs that read
// the same captures, and checks every answer. It needs 3 GB in the temporary folder.
//
//	go run ./hack/bench bin/dnsprobe bin/dnsprobe-released
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"
)

const rounds = 5

// A contender is a command, and the least time and the most memory that it has taken.
type contender struct {
	name    string
	command []string
	// answer is a pattern for its output, without thousands separators.
	answer    string
	wall, cpu time.Duration
	mib       float64
}

func (c *contender) run(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, c.command[0], c.command[1:]...)
	began := time.Now()
	out, err := cmd.CombinedOutput()
	wall := time.Since(began)
	if err != nil || !regexp.MustCompile(c.answer).MatchString(strings.ReplaceAll(string(out), ",", "")) {
		return errors.Join(err, fmt.Errorf("%s: want %q in: %.2000s", c.name, c.answer, out))
	}
	cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	c.wall, c.cpu = min(wall, cmp.Or(c.wall, wall)), min(cpu, cmp.Or(c.cpu, cpu))
	if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
		c.mib = max(c.mib, float64(usage.Maxrss)/1024)
	}
	return nil
}

// A capture is a generated file, and the truth about it.
type capture struct {
	path                      string
	Packets, Lookups, Queries int
	Wasted                    int `json:"wasted_queries"`
}

func generate(ctx context.Context, dir string, packets int) (c capture, err error) {
	c.path = filepath.Join(dir, strconv.Itoa(packets)+".pcap")
	cmd := exec.CommandContext(ctx, "go", "run", "./hack/bench/gen", "-o", c.path, "-packets", strconv.Itoa(packets))
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return c, err
	}
	syscall.Sync() // or writing it back would run beside the first round
	return c, json.Unmarshal(out, &c)
}

func (c capture) report(name, program string) *contender {
	return &contender{name: name, command: []string{program, "report", "-r", c.path}, answer: fmt.Sprintf(" %d lookups %d queries %d wasted", c.Lookups, c.Queries, c.Wasted)}
}

// day returns contenders for the files of a realistic day on six nodes.
func day(ctx context.Context, dir, program, released string) (ours, before *contender, err error) {
	var truth struct{ Queries int }
	if err := exec.CommandContext(ctx, "go", "run", "./hack/bench/day", "-o", dir, "-incident", "replica-slow").Run(); err != nil {
		return nil, nil, err
	}
	text, err := os.ReadFile(filepath.Join(dir, "truth.json"))
	err = errors.Join(err, json.Unmarshal(text, &truth))
	args, answer := []string{"report", "-r", filepath.Join(dir, "*.pcap"), "--objects", filepath.Join(dir, "objects-all.json")}, fmt.Sprintf(" %d queries ", truth.Queries)
	return &contender{name: "dnsprobe, six nodes", command: append([]string{program}, args...), answer: answer},
		&contender{name: "the release, six nodes", command: append([]string{released}, args...), answer: answer}, err
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: bench DNSPROBE RELEASED")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, program, released string) error {
	dir, err := os.MkdirTemp("", "dnsprobe-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ourDay, releasedDay, err := day(ctx, filepath.Join(dir, "day"), program, released)
	if err != nil {
		return err
	}
	small, err := generate(ctx, dir, 2_000_000)
	if err != nil {
		return err
	}
	large, err := generate(ctx, dir, 20_000_000)
	if err != nil {
		return err
	}

	ours, tenfold := small.report("dnsprobe", program), large.report("dnsprobe, 20M packets", program)
	tcpdump := &contender{name: "tcpdump", command: []string{"tcpdump", "-r", small.path, "-w", os.DevNull}, answer: "reading from file"}
	tshark := &contender{name: "tshark", command: []string{"tshark", "-n", "-q", "-z", "dns,tree", "-r", small.path}, answer: fmt.Sprintf(`Total Packets +%d `, small.Packets)}
	dnstop := &contender{name: "dnstop", command: []string{"dnstop", "-l", "9", small.path}, answer: fmt.Sprintf(`10\.96\.0\.10 +%d `, small.Queries)}
	// A short run can fit into a quiet second of the machine, and a long one cannot. So growth is judged between runs of equal length.
	tenTimes := small.report("dnsprobe, 2M ten times", program)
	tenTimes.command = []string{"sh", "-ec", `for i in $(seq 10); do "$0" report -r "$1"; done`, program, small.path}
	before := small.report("the release", released)
	all := []*contender{ours, before, ourDay, releasedDay, tcpdump, tenTimes, tenfold, tshark, dnstop}
	// In turns, so that a busy spell of the machine hits all of them.
	for range rounds {
		for _, c := range all {
			if err := c.run(ctx); err != nil {
				return err
			}
		}
	}

	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "PROGRAM\tWALL\tCPU\tMEMORY")
	for _, c := range all {
		fmt.Fprintf(w, "%s\t%.2f s\t%.2f s\t%.0f MiB\n", c.name, c.wall.Seconds(), c.cpu.Seconds(), c.mib)
	}
	fmt.Fprintln(w, "\nFIGURE\tMEASURED\tGOAL")
	goal := func(name string, got, limit float64) {
		fmt.Fprintf(w, "%s\t%.2f\t%g\t%s\n", name, got, limit, map[bool]string{true: "met", false: "MISSED"}[got <= limit])
	}
	for _, pair := range [][2]*contender{{ours, before}, {ourDay, releasedDay}} {
		goal(pair[0].name+": wall time over the release's", float64(pair[0].wall)/float64(pair[1].wall), 0.55)
		goal(pair[0].name+": CPU over the release's", float64(pair[0].cpu)/float64(pair[1].cpu), 1)
		goal(pair[0].name+": memory in MiB", pair[0].mib, 112)
	}
	goal("CPU over tshark's", float64(ours.cpu)/float64(tshark.cpu), 1)
	goal("CPU over dnstop's", float64(ours.cpu)/float64(dnstop.cpu), 1)
	goal("CPU of 20M over 2M packets", 10*float64(tenfold.cpu)/float64(tenTimes.cpu), 11)
	goal("memory of 20M over 2M packets", tenfold.mib/ours.mib, 1.5)
	return w.Flush()
}
