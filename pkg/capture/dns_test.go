package capture

import "testing"

// The shortcut for plain names must agree with the library.
func FuzzQuestionName(f *testing.F) {
	for _, wire := range []string{"\x00", "\x01a\x04test\x00", "\x01A\x00", "\x03a.b\x00", "\x01a\xc0\x00", "\xc0\x0c", "\x41a\x00"} {
		f.Add([]byte(wire))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		end := skipName(data, 0)
		if end > min(len(data), 255) {
			t.Skip()
		}
		if got, want := questionName(data[:end]), unpackName(data[:end], 0); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
