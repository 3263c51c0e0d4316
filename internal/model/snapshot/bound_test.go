package snapshot_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/model/snapshot"
	kit "github.com/dnsprobe/dnsprobe/internal/testkit"
)

func TestBounds(t *testing.T) {
	time.Local = time.FixedZone("", 3600)
	present := time.Date(2026, 1, 5, 10, 0, 0, 0, time.Local)
	for _, c := range []struct{ since, until, want string }{
		{"90m", "", "Jan 5 08:30, open"},
		{"2H", " 1h", "Jan 5 08:00, Jan 5 09:00"},
		{"03:00", "3:30", "Jan 5 03:00, Jan 5 03:30"},
		{"23:50", "00:10", "Jan 4 23:50, Jan 5 00:10"},
		{"09:30", "11:00", "Jan 5 09:30, Jan 5 11:00"},
		{"", "11:00", "open, Jan 4 11:00"},
		{"2026-01-05t02:00:00z", "2026-01-05 04:00:00+01:00", "Jan 5 03:00, Jan 5 04:00"},
		{"1h", "2h", "has to be later"},
		{"-5m", "", "cannot be negative"},
		{"yesterday", "", "give a duration like 30m"},
	} {
		var b snapshot.Bounds
		var err error
		for bound, text := range map[*snapshot.Bound]string{&b.Since: c.since, &b.Until: c.until} {
			if text != "" {
				err = cmp.Or(err, bound.Parse(text))
			}
		}
		w, disorder := b.Window(present)
		show := func(t time.Time) string {
			if t.IsZero() {
				return "open"
			}
			return t.Local().Format("Jan 2 15:04")
		}
		got := show(w.Since) + ", " + show(w.Until)
		if err = cmp.Or(err, disorder); err != nil {
			got = fmt.Sprint(err)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q to %q: got %s, want %s", c.since, c.until, got, c.want)
		}
	}
}

func TestDurationsTakeDays(t *testing.T) {
	for text, want := range map[string]string{
		"7d": "168h0m0s", "\t1D12H": "36h0m0s", "0.5d": "12h0m0s", "90s": "1m30s", "0": "0s", "-1d1h": "-25h0m0s",
		"d": "error", "1h1d": "error", "1d1d": "error", "1d-1h": "error", "999999d": "error", "7": "error", "": "error",
	} {
		got := "error"
		if d, err := snapshot.ParseDuration(text); err == nil {
			got = d.String()
		}
		kit.Equal(t, text, want, got)
	}
}
