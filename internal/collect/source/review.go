package source

import (
	"errors"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

// Review warns of what is amiss with the files, and returns an error if one was damaged.
func Review(nodes []*Node, warn func(format string, args ...any)) error {
	var errs []error
	for _, n := range nodes {
		for _, err := range n.Errs {
			switch {
			case errors.Is(err, capture.ErrTruncated):
				warn("warning: %v; the results cover what came before", err)
			case errors.Is(err, ErrDisordered):
				warn("warning: %v", err)
			default:
				errs = append(errs, err)
			}
		}
		switch c := &n.Capture; {
		case len(n.Errs) > 0:
		case c.Queries+c.Responses == 0:
			warn("warning: %s: no DNS in %d packets; if it uses another port, give that with --port", n.Name, c.Packets)
		case c.Queries == 0 || c.Responses == 0 && c.Rejected == 0:
			warn("warning: %s: DNS in one direction only; unless nothing was answered, capture with tcpdump -i any port 53 or icmp or icmp6", n.Name)
		}
		if n.Capture.CutShort > 0 {
			warn("warning: %s: %d messages were cut short; record with tcpdump -s 0", n.Name, n.Capture.CutShort)
		}
	}
	return errors.Join(errs...)
}
