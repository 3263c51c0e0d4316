package analyze_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dnsprobe/dnsprobe/internal/testkit"
	"github.com/dnsprobe/dnsprobe/pkg/analyze"
)

func TestALookupLastsWhileItsClientWaits(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		want   time.Duration
	}{
		"a slow answer": {`
			0 1 1 A a~1 ok +900ms`, 900 * time.Millisecond},
		"the slower of two types": {`
			0 1 1 A a~1 ok +1ms
			0 1 2 AAAA a~1 nodata +900ms`, 900 * time.Millisecond},
		"the faster of two servers": {`
			0 1 1 A a~1 ok +90ms
			0 1 1 A a~1 ok second +2ms`, 2 * time.Millisecond},
		"the second of two servers, if the first fails": {`
			0 1 1 A a~1 servfail +2ms
			0 1 1 A a~1 ok second +90ms`, 90 * time.Millisecond},
		"a slow server answers the retry too": {`
			0 1 1 A a~1 ok +5500ms
			5000 1 1 A a~1 ok +5500ms`, 5500 * time.Millisecond},
		"musl takes an error for silence, and waits out its timeout": {`
			0 1 1 A a~1 servfail
			2500 1 1 A a~1 servfail`, 5 * time.Second},
		"an error comes after the next step": {`
			0 1 1 A a.test~1 nx
			1 2 2 A a.test~2 servfail +6s
			5001 2 2 A a.test~2 servfail +4s
			6002 3 3 A a.test ok +1ms`, 6003 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			packets := exchanges(c.script)
			end := packets[len(packets)-1].At
			r := newRecorder(analyze.Config{Recorded: true, Identify: given(kubelets)}).add(packets).wait(end, end+time.Minute)
			testkit.Equal(t, "lookups", 1, len(r.lookups))
			l := r.lookups[0]
			testkit.Equal(t, "the duration", c.want, l.Duration)
			testkit.Equal(t, "the last step's end", c.want, l.FinalStep().Offset+l.FinalStep().Duration)
			testkit.Equal(t, "the last step's wait", l.FinalStep().Duration, l.FinalStep().Waited())
		})
	}
}

// glibc's steps that come whole seconds after another call's look like Bun's retries.
func TestCallsThatHangKeepTheirOwnSteps(t *testing.T) {
	const calls = 8
	for _, apart := range []int{250, 402, 500, 598, 1000} {
		for _, delay := range []int{2, 210} { // the longer one is taken for a retry, until that call retransmits
			var script strings.Builder
			for i := range calls {
				at, id := i*apart, 10*i
				fmt.Fprintf(&script, "%d %d %[2]d A a.test~1 nx\n%d %d %[4]d A a.test~2 nx\n", at, id+1, at+2, id+2)
				at += 2 + delay
				fmt.Fprintf(&script, "%d %d %[2]d A a.test~3 servfail +6s\n%d %[2]d %[2]d A a.test~3 -\n", at, id+3, at+5000)
				fmt.Fprintf(&script, "%d %d %[2]d A a.test ok +1ms\n", at+6001, id+4)
			}
			packets := exchanges(script.String())
			end := packets[len(packets)-1].At
			r := newRecorder(analyze.Config{Recorded: true, Identify: given(kubelets)}).add(packets).wait(end, end+time.Minute)
			what := fmt.Sprintf(" of calls %d ms apart, with a delay of %d ms", apart, delay)
			testkit.Equal(t, "the lookups"+what, slices.Repeat([]string{"a.test resolved 5/4"}, calls), r.brief())
			for _, l := range r.lookups {
				testkit.Equal(t, "the duration"+what, time.Duration(6004+delay)*time.Millisecond, l.Duration)
			}
		}
	}
}

// Some of these paces put a call's last step where Erlang's retry of an earlier one would be.
func TestCallsThatFailAgainAndAgainKeepTheirLastSteps(t *testing.T) {
	const calls = 12
	for _, apart := range []int{205, 300, 500, 750, 1510} {
		var script strings.Builder
		for i := range calls {
			at, id := i*apart, 10*i
			fmt.Fprintf(&script, "%d %d %[2]d A a.test~1 nx\n%d %d %[4]d A a.test~2 nx\n%d %d %[6]d A a.test~3 nx\n", at, id+1, at+2, id+2, at+4, id+3)
			fmt.Fprintf(&script, "%d %d %[2]d A a.test servfail\n", at+6, id+4)
		}
		packets := exchanges(script.String())
		end := packets[len(packets)-1].At
		r := newRecorder(analyze.Config{Recorded: true, Identify: given(kubelets)}).add(packets).wait(end, end+time.Minute)
		testkit.Equal(t, fmt.Sprint("the lookups of calls ", apart, " ms apart"), slices.Repeat([]string{"a.test failed 4/3"}, calls), r.brief())
	}
}
