package pods

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/dnsprobe/dnsprobe/internal/model/workload"
	"github.com/dnsprobe/dnsprobe/internal/textfile"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

// Limits of kubelet and of the resolvers.
const (
	maxSuffixes    = 32
	maxSearchChars = 2048
	maxNdots       = 15
	maxTimeout     = 30
	maxAttempts    = 5

	kubeletNdots = 5
)

// Defaults are the resolver settings that no pod spec shows. The zero value knows none.
type Defaults struct {
	// Domain is the cluster domain, and NodeSearch the suffixes that pods inherit from their node.
	Domain     string
	NodeSearch []string
	// Host is for the node's own processes, and Stranger for other clients that are no known pod.
	Host, Stranger *analyze.Settings
}

// GivenDefaults returns the defaults for a resolv.conf that the user named.
func GivenDefaults(conf *analyze.Settings) Defaults {
	d := Defaults{NodeSearch: conf.Search, Host: conf, Stranger: conf}
	if _, domain := conf.ClusterDomain(); domain != "" {
		d.Domain, d.NodeSearch = domain, conf.Search[max(1, slices.Index(conf.Search, domain)+1):]
	}
	return d
}

// OwnDefaults returns the defaults that the agent's own resolv.conf reveals.
// Under ClusterFirstWithHostNet, that is the cluster's suffixes and then the node's.
func OwnDefaults(conf *analyze.Settings) Defaults {
	d := GivenDefaults(conf)
	if d.Stranger = nil; d.Domain != "" {
		d.Host = &analyze.Settings{Search: d.NodeSearch, Ndots: 1, Source: conf.Source}
	}
	return d
}

// podSettings follows GetPodDNS in kubelet's pkg/kubelet/network/dns.
func (d Defaults) podSettings(pod *workload.Pod) *analyze.Settings {
	s := &analyze.Settings{Ndots: 1, Timeout: 5 * time.Second, Attempts: 2, Source: "pod spec"}
	switch policy := pod.DNSPolicy; {
	case policy == workload.DNSNone:
	case policy == workload.DNSDefault, pod.HostNetwork && policy != workload.DNSClusterFirstWithHostNet:
		// The node's options apply too, and nothing shows them.
		s.Search, s.Timeout, s.Attempts = d.NodeSearch, 0, 0
	case d.Domain == "":
		s.Namespace, s.Ndots = pod.Workload.Namespace, kubeletNdots
	default:
		s.Search, s.Ndots = slices.Concat(analyze.ClusterSearch(pod.Workload.Namespace, d.Domain), d.NodeSearch), kubeletNdots
	}

	if config := pod.DNSConfig; config != nil {
		if s.Namespace == "" {
			s.Search = slices.Concat(s.Search, config.Searches)
		}
		for _, option := range config.Options {
			if option.Value != nil {
				setOption(s, option.Name, *option.Value)
			}
		}
	}
	s.Search = cleanSearch(s.Search)
	s.Search = s.Search[:min(len(s.Search), maxSuffixes)]
	for len(strings.Join(s.Search, " ")) > maxSearchChars {
		s.Search = s.Search[:len(s.Search)-1]
	}
	return s
}

func setOption(s *analyze.Settings, name, value string) {
	switch n, err := strconv.Atoi(value); {
	case err != nil || n < 0:
	case name == "ndots":
		s.Ndots = min(n, maxNdots)
	case name == "timeout":
		s.Timeout = time.Duration(min(max(n, 1), maxTimeout)) * time.Second
	case name == "attempts":
		s.Attempts = min(max(n, 1), maxAttempts)
	}
}

// cleanSearch writes suffixes as names on the wire are written, and drops the root and repeats.
func cleanSearch(search []string) (clean []string) {
	for _, suffix := range search {
		if suffix = strings.ToLower(strings.Trim(suffix, ".")); suffix != "" && !slices.Contains(clean, suffix) {
			clean = append(clean, suffix)
		}
	}
	return clean
}

var (
	comment      = regexp.MustCompile(`[#;][^\r\n]*`)
	directive    = regexp.MustCompile(`(?m)^\s*(nameserver|search|domain|options|sortlist)\b`)
	numberOption = regexp.MustCompile(`\s(ndots|timeout|attempts)(\S*)`)
	numberValue  = regexp.MustCompile(`^:\d+$`)
	plainSuffix  = regexp.MustCompile(`^[a-z0-9_.-]+$`)
)

// ReadResolvConf reads a resolv.conf.
func ReadResolvConf(r io.Reader) (*analyze.Settings, error) {
	text, err := io.ReadAll(textfile.Reader(r, 1<<20))
	if err != nil {
		return nil, err
	}
	text = bytes.ToLower(bytes.ReplaceAll(comment.ReplaceAll(text, nil), []byte("\r"), []byte("\n")))
	if !directive.Match(text) {
		return nil, errors.New("no nameserver, search or options line; save one with: kubectl exec POD -- cat /etc/resolv.conf")
	}
	for line := range bytes.Lines(text) {
		for _, option := range numberOption.FindAllSubmatch(line, -1) {
			if bytes.HasPrefix(bytes.TrimSpace(line), []byte("options")) && !numberValue.Match(option[2]) {
				return nil, fmt.Errorf("cannot read option %q; write it as %s:NUMBER", bytes.TrimSpace(option[0]), option[1])
			}
		}
	}
	conf, err := dns.ClientConfigFromReader(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	for _, suffix := range conf.Search {
		if !plainSuffix.MatchString(suffix) {
			return nil, fmt.Errorf("%q in the search list is no domain name; separate suffixes with spaces", suffix)
		}
	}
	return &analyze.Settings{
		Search: cleanSearch(conf.Search), Ndots: conf.Ndots, Source: "resolv.conf",
		Timeout: time.Duration(min(conf.Timeout, maxTimeout)) * time.Second, Attempts: min(conf.Attempts, maxAttempts),
	}, nil
}
