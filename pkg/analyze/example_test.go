package analyze_test

import (
	"fmt"
	"log"
	"os"

	"github.com/dnsprobe/dnsprobe/pkg/analyze"
	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// This example finds the first lookup in a tcpdump file that wasted queries.
func Example() {
	file, err := os.Open("../../examples/cluster/node2.pcap")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	source, err := capture.Read(file, capture.Config{})
	if err != nil {
		log.Panic(err)
	}

	var first *analyze.Lookup
	analyzer := analyze.New(analyze.Config{
		Recorded: true,
		Lookup: func(l *analyze.Lookup) {
			if l.Wasted > 0 && (first == nil || l.Start.Before(first.Start)) {
				first = l.Clone() // l is reused
			}
		},
	})
	for m, err := source.Next(); err == nil; m, err = source.Next() {
		analyzer.Add(m)
	}
	analyzer.Flush()

	fmt.Printf("%s %s: %d of %d queries wasted\n", first.Name, first.Outcome, first.Wasted, first.Queries)
	for _, step := range first.Steps {
		fmt.Println(step.Name, step.Result)
	}
	// Output:
	// api.example.com resolved: 8 of 10 queries wasted
	// api.example.com.shop.svc.cozy.local nxdomain
	// api.example.com.svc.cozy.local nxdomain
	// api.example.com.cozy.local nxdomain
	// api.example.com.corp.test nxdomain
	// api.example.com answer
}
