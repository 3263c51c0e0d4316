package redact

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
)

// common words are the same in every cluster, and rules depend on them.
var common = strings.Fields(`svc cluster local default kube system dns kubernetes host unknown other
	com net org io internal test arpa in addr ip6 grpc grpclb config tcp udp`)

// domains stand in for the other top-level domains, which a name needs to count as complete.
var domains = strings.Fields(`bike cafe camp cool farm fish golf haus kiwi land moda navy pink rest silk surf taxi tips toys wine yoga
	ac ad ag am bz cc cx fm gg gl je li lu ms mu nu pw sc sh sm so sx tc tk vc vg ws`)

// token matches a word, or an escaped byte.
var token = regexp.MustCompile(`\\\d{3}|[\pL\d]+`)

// pseudonyms gives each word and address a stand-in, in the order in which they are met. No key can reverse that.
type pseudonyms struct {
	words map[string]string
	// taken holds the originals and the stand-ins, and endings the originals that end a name as a top-level domain.
	taken, endings map[string]bool
	// made holds the latest words that were made up, by their length. random has a fixed seed, and sees no original.
	made   map[int][]string
	random *rand.Rand

	addrs      map[netip.Addr]netip.Addr
	takenAddrs map[netip.Addr]bool
	// networks holds the latest stand-in for each network's addresses.
	networks map[netip.Prefix]netip.Addr
	blocks   int
}

func newPseudonyms() *pseudonyms {
	p := &pseudonyms{
		words: map[string]string{}, taken: map[string]bool{}, endings: map[string]bool{}, made: map[int][]string{}, random: rand.New(rand.NewPCG(0, 0)),
		addrs: map[netip.Addr]netip.Addr{}, takenAddrs: map[netip.Addr]bool{}, networks: map[netip.Prefix]netip.Addr{},
	}
	for _, word := range common {
		p.words[word], p.taken[word] = word, true
	}
	return p
}

func (p *pseudonyms) learnText(text string) string {
	if addr, err := netip.ParseAddr(text); err == nil {
		p.learnAddr(addr)
	}
	for _, word := range token.FindAllString(text, -1) {
		p.taken[word] = true
	}
	if i := strings.LastIndexByte(text, '.'); i >= 0 {
		_, p.endings[text[i+1:]] = publicsuffix.PublicSuffix(text[i+1:])
	}
	return text
}

func (p *pseudonyms) learnAddr(addr netip.Addr) netip.Addr {
	p.takenAddrs[addr] = true
	return addr
}

// text keeps a name's punctuation, and the length of its words as far as it can.
func (p *pseudonyms) text(text string) string {
	if addr, err := netip.ParseAddr(text); err == nil {
		return p.addr(addr).String()
	}
	if reversed, ok := p.reverseName(text); ok {
		return reversed
	}
	if snapshot.Known(text) != text {
		return snapshot.Hash(token.ReplaceAllStringFunc(text, p.word))
	}
	return token.ReplaceAllStringFunc(text, p.word)
}

func (p *pseudonyms) word(word string) string {
	if word[0] == '\\' {
		return `\255`
	}
	if p.words[word] == "" {
		var standIn string
		if i := slices.IndexFunc(domains, func(domain string) bool { return !p.taken[domain] }); p.endings[word] && i >= 0 {
			standIn = domains[i]
		}
		if standIn == "" {
			standIn = p.makeUp(len(word))
		}
		p.words[word], p.taken[standIn] = standIn, true
	}
	return p.words[word]
}

// makeUp returns a new word of some length that can be pronounced, or a longer one when those run short.
// Of a few, it takes the one that is least like the latest others, so that a reader can tell them apart.
func (p *pseudonyms) makeUp(length int) (best string) {
	const tries, remembered = 12, 32
	alphabets, least := []string{"bcdfghjklmnprstvwz", "aeiou"}, math.MaxInt
	for range tries {
		word := make([]byte, length)
		for i := range word {
			word[i] = alphabets[i%2][p.random.IntN(len(alphabets[i%2]))]
		}
		likeness := 0
		for _, other := range p.made[length] {
			same := 0
			for i := range word {
				if word[i] == other[i] {
					same += 1 + 2*max(0, 1-i) // the first letter counts most
				}
			}
			likeness = max(likeness, same)
		}
		if likeness < least && !p.taken[string(word)] {
			best, least = string(word), likeness
		}
	}
	if best == "" {
		return p.makeUp(length + 1)
	}
	p.made[length] = append(p.made[length][max(0, len(p.made[length])-remembered):], best)
	return best
}

// addr keeps an address's kind, and which addresses share a network.
func (p *pseudonyms) addr(addr netip.Addr) netip.Addr {
	if !addr.IsValid() || addr.IsLoopback() || addr.IsUnspecified() {
		return addr
	}
	if known, ok := p.addrs[addr]; ok {
		return known
	}
	network, first := p.network(addr)
	standIn, ok := p.networks[network]
	if !ok {
		standIn = first()
	}
	for standIn = standIn.Next(); p.takenAddrs[standIn]; {
		standIn = standIn.Next()
	}
	p.addrs[addr], p.networks[network], p.takenAddrs[standIn] = standIn, standIn, true
	return standIn
}

var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

// network returns the addresses that keep together with one, and where their stand-ins begin.
func (p *pseudonyms) network(addr netip.Addr) (netip.Prefix, func() netip.Addr) {
	fixed := func(start string) (netip.Prefix, func() netip.Addr) {
		return netip.PrefixFrom(netip.MustParseAddr(start), 0), func() netip.Addr { return netip.MustParseAddr(start) }
	}
	switch private := addr.IsPrivate() || sharedSpace.Contains(addr); {
	case addr.Is6() && private:
		return fixed("fd77::")
	case addr.Is6():
		return fixed("2001:db8:77::")
	case addr.IsLinkLocalUnicast():
		return fixed("169.254.77.0")
	case !private:
		return fixed("203.0.113.0") // for documentation, as far as that goes
	}
	return netip.PrefixFrom(addr, 16).Masked(), func() netip.Addr {
		p.blocks++
		return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, 10<<24|uint32(p.blocks%256)<<16|77<<8)))
	}
}

// reverseName redacts a name under in-addr.arpa, which may be folded to its /16, by its address.
func (p *pseudonyms) reverseName(name string) (string, bool) {
	octets, ok := strings.CutSuffix(name, ".in-addr.arpa")
	octets, folded := strings.CutPrefix(octets, "*.")
	if folded {
		octets = "0.0." + octets
	}
	addr, err := netip.ParseAddr(reverseLabels(octets))
	if !ok || err != nil {
		return "", false
	}
	octets = reverseLabels(p.addr(addr).String())
	if folded {
		octets = "*." + strings.SplitN(octets, ".", 3)[2]
	}
	return octets + ".in-addr.arpa", true
}

func reverseLabels(name string) string {
	labels := strings.Split(name, ".")
	slices.Reverse(labels)
	return strings.Join(labels, ".")
}
