package capture

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/miekg/dns"
)

const maxWireName = 255

// Dots inside labels get a numeric escape, so that every dot in a name separates labels.
var dotEscaper = strings.NewReplacer(`\\`, `\\`, `\.`, `\046`)

// unpackName returns the name at off as [Message.Name] describes it, or "" if it is malformed.
func unpackName(data []byte, off int) string {
	name, _, err := dns.UnpackDomainName(data, off)
	if err != nil {
		return ""
	}
	if name == "." {
		return name
	}
	if strings.Contains(name, `\`) {
		name = dotEscaper.Replace(name)
	}
	return strings.ToLower(name[:len(name)-1])
}

// A nameCache remembers recent questions, each of which is on the wire at least
// twice and usually a dozen times. A new name replaces the one in its slot.
type nameCache struct {
	slots  [256]cachedName
	latest uint8 // the slot last used
}

type cachedName struct {
	wire []byte
	name string
}

// get returns the name in a message's first question, or "" if it is malformed
// or incomplete, and what [questionEnd] would.
func (c *nameCache) get(message []byte) (name string, end int) {
	question := message[headerLen:]
	slot := &c.slots[c.latest]
	if !slot.begins(question) {
		c.latest = slotOf(question)
		if slot = &c.slots[c.latest]; !slot.begins(question) {
			end, whole := questionEnd(message)
			if !whole || end-headerLen-questionTailLen > maxWireName {
				return "", end
			}
			slot.wire = append(slot.wire[:0], message[headerLen:end-questionTailLen]...)
			slot.name = questionName(slot.wire)
		}
	}
	return slot.name, headerLen + len(slot.wire) + questionTailLen
}

// slotOf hashes what tells most names apart: their start, and their length, taken
// to be up to the first zero. A collision costs no more than a miss.
func slotOf(question []byte) uint8 {
	const golden = 0x9e3779b97f4a7c15
	sum := uint64(bytes.IndexByte(question, 0))
	if len(question) >= 16 {
		sum += binary.LittleEndian.Uint64(question)*golden + binary.LittleEndian.Uint64(question[8:])
	}
	return uint8(sum * golden >> 56)
}

// begins reports whether data begins with a whole question for the name.
func (n *cachedName) begins(data []byte) bool {
	return len(n.wire) > 0 && len(data) >= len(n.wire)+questionTailLen && bytes.HasPrefix(data, n.wire)
}

// questionName is [unpackName] for a first question, which has nothing to point
// to. It has a shortcut for the usual name, which needs no escapes and no change of case.
func questionName(wire []byte) string {
	var buffer [maxWireName]byte
	text := buffer[:copy(buffer[:], wire)]
	var dots, lengths uint8
	for i := 0; i < len(text); i += 1 + int(wire[i]) {
		text[i], dots, lengths = '.', dots+1, lengths|wire[i]
	}
	if lengths&pointerBits != 0 || dots == 1 || countUnusual(text) != dots {
		return unpackName(wire, 0)
	}
	return string(text[1 : len(text)-1])
}

func countUnusual(text []byte) (n uint8) {
	for ; len(text) >= 4; text = text[4:] {
		n += unusual[text[0]] + unusual[text[1]] + unusual[text[2]] + unusual[text[3]]
	}
	for _, c := range text {
		n += unusual[c]
	}
	return n
}

// unusual is 1 for the bytes that a label may not be able to show as they are.
var unusual = func() (set [256]uint8) {
	for c := range set {
		if !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789-_", rune(c)) {
			set[c] = 1
		}
	}
	return set
}()
