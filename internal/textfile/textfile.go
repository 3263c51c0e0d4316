// Package textfile reads the text files that users hand over.
package textfile

import (
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Reader returns a file as UTF-8, up to a limit. A byte order mark selects UTF-16, which PowerShell's > writes.
func Reader(r io.Reader, limit int64) io.Reader {
	return transform.NewReader(&limitedReader{r, limit, limit}, unicode.BOMOverride(transform.Nop))
}

type limitedReader struct {
	r           io.Reader
	limit, left int64
}

func (l *limitedReader) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	if l.left -= int64(n); l.left < 0 {
		return 0, fmt.Errorf("larger than the limit of %d MiB", l.limit>>20)
	}
	return n, err
}
