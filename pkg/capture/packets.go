package capture

import (
	"time"

	"github.com/gopacket/gopacket/layers"
)

// A Decoder finds the messages in IP packets that have come by some other way than a [Source]. It is not safe for concurrent use.
type Decoder struct{ decoder *decoder }

// NewDecoder returns one that has seen nothing.
func NewDecoder(cfg Config) (*Decoder, error) {
	ports, err := cfg.ports()
	return &Decoder{newDecoder(ports, cfg)}, err
}

// Decode passes each message that a packet completes to take, in which it is valid.
func (d *Decoder) Decode(packet []byte, at time.Time, point Point, take func(*Message)) {
	d.decoder.decode(&frame{data: packet, time: at, link: layers.LinkTypeRaw, point: point})
	for i := range d.decoder.earlier {
		take(&d.decoder.earlier[i])
	}
	if d.decoder.count > 0 {
		take(&d.decoder.message)
	}
}
