package capture

import (
	"reflect"
	"testing"
)

func FuzzTheShortcutAgreesWithTheLayers(f *testing.F) {
	const question = "\x00\x07\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x01a\x00\x00\x01\x00\x01"
	f.Add([]byte("\x45\x00\x00\x2f\x12\x34\x40\x00\x40\x11\x00\x00\x0a\x00\x00\x01\x0a\x00\x00\x02" + "\x9c\x40\x00\x35\x00\x1b\x00\x00" + question))
	f.Fuzz(func(t *testing.T, packet []byte) {
		cfg := Config{Signals: true, Records: true}
		short, long := newDecoder([]uint16{53}, cfg), newDecoder([]uint16{53}, cfg)
		if !short.decodeUsual(packet) {
			t.Skip()
		}
		long.decodeIP(packet)
		if short.count != long.count || short.stats != long.stats || !reflect.DeepEqual(short.message, long.message) {
			t.Fatalf("the shortcut gives %+v, %+v\nand the layers %+v, %+v", short.message, short.stats, long.message, long.stats)
		}
	})
}
